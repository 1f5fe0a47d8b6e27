#include "tracer.hpp"

#include <algorithm>
#include <utility>

namespace backplane::opencl {

std::chrono::nanoseconds device_time(cl_event event, cl_profiling_info moment) {
  return std::chrono::nanoseconds(query<cl_long>(clGetEventProfilingInfo, event, moment));
}

void Tracer::add(const char* name, std::chrono::steady_clock::time_point queued, cl_event event) {
  constexpr std::size_t most_launches = 1U << 17U;
  if (launches_.size() < most_launches) {
    check(clRetainEvent(event), "clRetainEvent");
    launches_.push_back({name, queued, Event(event)});
  } else {
    ++lost_;
  }
}

void Tracer::collect(const bp_kernel_sink& sink) {
  for (; !launches_.empty(); launches_.pop_front()) {
    const Launch& launch = launches_.front();
    cl_event event = launch.event.get();
    const cl_int state = state_of(event);
    if (state > CL_COMPLETE) break;
    if (state < CL_COMPLETE) continue;  // it failed, which the next wait reports

    // OpenCL 1.2 relates no clocks, but both saw the launch being queued. The host saw that a little early.
    const std::chrono::nanoseconds start = device_time(event, CL_PROFILING_COMMAND_START);
    const std::chrono::nanoseconds delay = start - device_time(event, CL_PROFILING_COMMAND_QUEUED);
    const std::chrono::nanoseconds begin = std::max(launch.queued.time_since_epoch() + delay, last_end_);
    last_end_ = begin + device_time(event, CL_PROFILING_COMMAND_END) - start;
    sink.launch(sink.context, launch.name, begin.count(), last_end_.count());
  }
  if (lost_ > 0) sink.lost(sink.context, std::exchange(lost_, 0));
}

}  // namespace backplane::opencl
