#pragma once

#include <backplane/plugin.hpp>
#include <memory>

namespace backplane::reference {

inline constexpr const char* conv_algorithm = "loops";

/// For a convolution or one of its gradients. It leaves the Tuning to the caller.
std::unique_ptr<plugin::Plan> plan_conv(plugin::Request& request);
std::unique_ptr<plugin::Plan> plan_heat(plugin::Request& request);

}  // namespace backplane::reference
