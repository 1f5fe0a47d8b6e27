// Computing constants while a model is imported. A few bytes can describe a constant that takes days.
#pragma once

#include <backplane/graph.hpp>

namespace backplane::network {

/// Graph::evaluate(), which refuses with the figure where that would take too many operations.
std::shared_ptr<const Array> evaluated(Graph& graph, Value constant);

/// Whether evaluated() would take it.
bool can_evaluate(const Graph& graph, Value constant);

}  // namespace backplane::network
