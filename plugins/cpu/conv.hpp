#pragma once

#include <backplane/plugin.hpp>
#include <memory>

#include "context.hpp"

namespace backplane::cpu {

std::unique_ptr<plugin::Plan> plan_conv(const Context& context, plugin::Request& request);

}  // namespace backplane::cpu
