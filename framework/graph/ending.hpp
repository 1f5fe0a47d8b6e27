#pragma once

#include "graph/calls.hpp"
#include "graph/placement.hpp"

namespace backplane::detail {

/// Adds the steps that follow the last node: the outputs become dense on the runner's device, and then the
/// variables are updated.
void add_ending(const Known& known, Program& program, Emitter& emitter, Placement& placement);

}  // namespace backplane::detail
