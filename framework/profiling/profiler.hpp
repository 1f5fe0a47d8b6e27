#pragma once

#include <memory>

namespace backplane::detail {

class DeviceState;

/// Gives a newly opened device a recorder whenever the kernel profiler runs. Throws InvalidInput if it
/// runs now, with metrics that neither this device nor any before it knows.
void offer_to_profiler(const std::shared_ptr<DeviceState>& device);

}  // namespace backplane::detail
