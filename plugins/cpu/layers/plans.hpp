// The operations of networks besides conv.
#pragma once

#include <backplane/plugin.hpp>
#include <memory>

#include "context.hpp"

namespace backplane::cpu::layers {

/// On oneDNN's primitives where they are optimized and compute what docs/operations.md defines, or else on
/// threaded loops. Returns no plan for other operations, and for rare cases of these.
std::unique_ptr<plugin::Plan> plan(const Context& context, plugin::Request& request);

}  // namespace backplane::cpu::layers
