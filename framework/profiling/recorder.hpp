// The ways in which one device's kernels reach the log.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace backplane::detail {

class DeviceState;
class KernelLog;
class PerfCounters;

/// A device has one while the kernel profiler runs. Hold the device's lock for every call.
class Recorder {
 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder() = default;

  /// Calls `enqueue`, which executes the plan that `kernel` names.
  virtual void execute(const std::string& kernel, const std::function<void()>& enqueue) = 0;
  /// Waits for what is queued, and brings the log up to date. An error of the queued work is left for
  /// the device's next wait.
  virtual void flush() {}
  /// Around a call in which the plugin may try its kernels out. Those launches would pass for the work's
  /// own, so they are logged under one name, and counters would spoil its choice, so they pause.
  virtual void begin_trials() {}
  virtual void end_trials(std::string_view /*name*/) {}
};

/// Null if the plugin has no tracing, or if that cannot start, which a note then says.
std::unique_ptr<Recorder> trace_in_plugin(DeviceState& device, KernelLog& log);

/// By the plugin's tracing, or else by events or the host's clock.
std::unique_ptr<Recorder> time_kernels(DeviceState& device, KernelLog& log);

/// By the plugin's counters, and with no times. Throws InvalidInput for an unknown metric, and another
/// Error if there are no counters to be had.
std::unique_ptr<Recorder> count_in_plugin(DeviceState& device, KernelLog& log,
                                          const std::vector<std::string>& metrics);

/// As time_kernels(), with the processor's counters read outside the timed span.
std::unique_ptr<Recorder> count_on_host(DeviceState& device, KernelLog& log,
                                        std::shared_ptr<const PerfCounters> counters);

}  // namespace backplane::detail
