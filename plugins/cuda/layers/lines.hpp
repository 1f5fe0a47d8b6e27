#pragma once

#include <backplane/functions.hpp>
#include <backplane/plugin/backend.hpp>
#include <memory>

#include "queue.hpp"

namespace backplane::cuda::layers {

/// Over the axes on which the extents differ, for any operation that comes down to that.
std::unique_ptr<plugin::Plan> plan_reduction(const Queue& queue, Reduction reduction,
                                             const plugin::Operand& source, const plugin::Operand& result);

}  // namespace backplane::cuda::layers
