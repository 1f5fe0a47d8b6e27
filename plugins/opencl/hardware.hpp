// Finding the devices of every platform.
#pragma once

#include <backplane/plugin.h>

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "api.hpp"

namespace backplane::opencl {

/// What a device says of itself.
struct Hardware {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  std::string name;
  bp_device_kind kind = BP_DEVICE_OTHER;
  bool integrated = false;  ///< its memory is the host's
  bool fp64 = false;
  cl_uint compute_units = 1;
  cl_uint vector_bytes = 16;
  std::size_t largest_group = 1;  ///< work-items along the first dimension
  std::size_t alignment = 0;      ///< in bytes
  cl_ulong memory_bytes = 0;
  cl_ulong largest_allocation = 0;
};

/// Starts the drivers. Graphics cards come first, then integrated GPUs, then the rest. If there is no usable
/// device, throws BP_UNAVAILABLE with the cause and the remedy.
std::vector<Hardware> find_hardware();

/// Each one's name, and what may help.
std::map<std::string, std::string> drivers_without_devices();

/// A part of a processor with that many compute units, or the whole if it has no more or cannot be divided.
Hardware part_of(Hardware whole, cl_uint compute_units);

}  // namespace backplane::opencl
