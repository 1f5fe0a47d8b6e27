// OpenCL's C interface, with ownership and exceptions.
#pragma once

#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

namespace backplane::opencl {

template <class Handle, cl_int (*release)(Handle)>
struct Release {
  void operator()(Handle handle) const { release(handle); }
};

/// OpenCL keeps a released object for as long as queued work uses it.
template <class Handle, cl_int (*release)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<Handle, release>>;

using Event = Owned<cl_event, clReleaseEvent>;

/// Such as "CL_OUT_OF_RESOURCES".
std::string status_name(cl_int status);

/// Throws unless `status` is success. `call` names what returned it.
void check(cl_int status, const char* call);

/// Calls a function that returns an object, and its status through its last argument.
template <class Create, class... Arguments>
auto create(const char* call, Create function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto made = function(arguments..., &status);
  check(status, call);
  return made;
}

/// Calls a clGet...Info function, given the arguments that come before the size.
template <class T, class Get, class... Arguments>
T query(Get get, Arguments... arguments) {
  constexpr const char* call = "a query of the driver";
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    std::size_t size = 0;
    check(get(arguments..., 0, nullptr, &size), call);
    value.resize(size);
    check(get(arguments..., size, value.data(), nullptr), call);
    value.erase(value.find_last_not_of(std::string(" \n") + '\0') + 1);
  } else {
    check(get(arguments..., sizeof value, &value, nullptr), call);
  }
  return value;
}

/// CL_COMPLETE, above it while the command is in the queue, or the negative status of its failure.
inline cl_int state_of(cl_event event) {
  return query<cl_int>(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

constexpr cl_long divide_up(cl_long dividend, cl_long divisor) { return (dividend + divisor - 1) / divisor; }

}  // namespace backplane::opencl
