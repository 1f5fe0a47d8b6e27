// What networks often need, and oneDNN lacks or defines otherwise: loops that the compiler vectorizes.
#pragma once

#include <backplane/plugin/layers.hpp>

#include "layers/plans.hpp"

namespace backplane::cpu::layers {

/// These return no plan for a rare case.
std::unique_ptr<plugin::Plan> plan_loops(const Context& context, const plugin::Elementwise& operation);
std::unique_ptr<plugin::Plan> plan_loops(const Context& context, const plugin::Gather& operation);
std::unique_ptr<plugin::Plan> plan_loops(const Context& context, const plugin::Update& update);

}  // namespace backplane::cpu::layers
