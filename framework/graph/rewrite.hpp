// The changes of graph mode that need no device.
#pragma once

#include <backplane/graph.hpp>
#include <map>
#include <string>
#include <vector>

namespace backplane::detail {

/// What the nodes of a rewritten graph stand for. Empty for a graph as it was built.
struct Provenance {
  std::vector<int> origins;                        ///< the node that each was made for
  std::map<int, std::vector<std::string>> layers;  ///< of those that do the work of several
};

struct Rewritten {
  Graph graph;
  Provenance provenance;
};

/// Folds scales and shifts into the constant weights of the conv, matmul or multiply_add before them, and
/// reorders constant weights to suit the channels-last activations that are flattened for them. It moves a
/// ReLU's gradient ahead of a max pool's. It computes nothing. The inputs, variables, outputs and updates
/// keep their order.
Rewritten rewrite(const Graph& graph);

}  // namespace backplane::detail
