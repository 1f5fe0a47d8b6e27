// The times of launches, from their profiling events, on the host's clock.
#pragma once

#include <backplane/plugin.h>

#include <chrono>
#include <deque>

#include "api.hpp"

namespace backplane::opencl {

/// A moment in the life of a finished command, on the device's clock.
std::chrono::nanoseconds device_time(cl_event event, cl_profiling_info moment);

class Tracer {
 public:
  /// `name` is a string literal, and `queued` the host's time just before the launch was enqueued.
  void add(const char* name, std::chrono::steady_clock::time_point queued, cl_event event);
  /// Reports the launches that have finished, and forgets them.
  void collect(const bp_kernel_sink& sink);

 private:
  struct Launch {
    const char* name;
    std::chrono::steady_clock::time_point queued;
    Event event;
  };

  std::deque<Launch> launches_;
  std::int64_t lost_ = 0;
  std::chrono::nanoseconds last_end_{};
};

}  // namespace backplane::opencl
