#pragma once

#include <backplane/plugin/diagnostics.hpp>

namespace backplane::opencl {

/// Reports the drivers that are installed but give no device, which the loader passes over in silence.
void examine_drivers(const plugin::Examination& examination);

}  // namespace backplane::opencl
