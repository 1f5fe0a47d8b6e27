#include "hardware.hpp"

#include <CL/cl_ext.h>

#include <algorithm>
#include <array>
#include <backplane/plugin/error.hpp>
#include <backplane/plugin/host.hpp>
#include <cstdlib>
#include <filesystem>

namespace backplane::opencl {
namespace {

// Drivers take their settings from the environment alone, and read it when they start.
void configure_drivers() {
  // PoCL would otherwise skip over integer divisions by zero, in the host program too.
  setenv("POCL_SIGFPE_HANDLER", "0", 0);

  if (plugin::host().cache_is_private == 0) return;
  const char* cache = plugin::host().cache_folder();
  if (cache == nullptr) return;
  const std::filesystem::path folder = std::filesystem::path(cache) / "opencl";
  std::error_code left_to_the_driver;
  std::filesystem::create_directories(folder, left_to_the_driver);
  // PoCL's, Intel's two, AMD's, Mesa's and NVIDIA's.
  for (const char* variable : {"POCL_CACHE_DIR", "NEO_CACHE_DIR", "cl_cache_dir", "AMD_COMGR_CACHE_DIR",
                               "MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH"}) {
    setenv(variable, folder.c_str(), 1);
  }
}

std::vector<cl_platform_id> platforms() {
  cl_uint count = 0;
  const cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR || (status == CL_SUCCESS && count == 0)) {
    const char* chosen = std::getenv("OCL_ICD_VENDORS");
    throw plugin::Error(BP_UNAVAILABLE,
                        "found no OpenCL driver in " +
                            (chosen ? "OCL_ICD_VENDORS=" + std::string(chosen) : "/etc/OpenCL/vendors") +
                            "; install your GPU's (such as intel-opencl-icd, mesa-opencl-icd or AMD's ROCm), "
                            "or pocl-opencl-icd for the processor");
  }
  check(status, "clGetPlatformIDs");
  std::vector<cl_platform_id> found(count);
  check(clGetPlatformIDs(count, found.data(), nullptr), "clGetPlatformIDs");
  return found;
}

std::vector<cl_device_id> devices_of(cl_platform_id platform) {
  cl_uint count = 0;
  const cl_int status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND || (status == CL_SUCCESS && count == 0)) return {};
  check(status, "clGetDeviceIDs");
  std::vector<cl_device_id> found(count);
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, found.data(), nullptr), "clGetDeviceIDs");
  return found;
}

std::string why_empty(const std::string& platform) {
  if (platform == "Portable Computing Language")
    return "check POCL_DEVICES, and that POCL_CACHE_DIR or else ~/.cache can be written";
  if (platform == "rusticl") return "name the GPU's driver in RUSTICL_ENABLE, such as radeonsi or iris";
  return "if its GPU is there, check that you may open it, which often takes the group 'render'";
}

template <class T>
T fact(cl_device_id device, cl_device_info name) {
  return query<T>(clGetDeviceInfo, device, name);
}

// Empty if the kernels can run there.
std::string objection_to(cl_device_id device) {
  if (fact<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_FALSE) return "is not available";
  if (fact<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "has no compiler";
  if (fact<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE) return "is big-endian";
  // The form is "OpenCL C major.minor", with one digit in each.
  const auto language = fact<std::string>(device, CL_DEVICE_OPENCL_C_VERSION);
  if (language < "OpenCL C 1.2") return "has " + language + ", and needs a driver with 1.2";
  if (fact<std::string>(device, CL_DEVICE_PROFILE) != "FULL_PROFILE" &&
      fact<std::string>(device, CL_DEVICE_EXTENSIONS).find("cles_khr_int64") == std::string::npos) {
    return "has no 64-bit integers";
  }
  return {};
}

Hardware inspect(cl_platform_id platform, cl_device_id id) {
  Hardware hardware;
  hardware.platform = platform;
  hardware.id = id;
  hardware.name = fact<std::string>(id, CL_DEVICE_NAME);
  if (const std::string objection = objection_to(id); !objection.empty())
    throw plugin::Error(BP_UNAVAILABLE, hardware.name + " " + objection);

  const auto type = fact<cl_device_type>(id, CL_DEVICE_TYPE);
  if ((type & CL_DEVICE_TYPE_GPU) != 0) hardware.kind = BP_DEVICE_GPU;
  if ((type & CL_DEVICE_TYPE_CPU) != 0) hardware.kind = BP_DEVICE_CPU;
  hardware.integrated = fact<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE;
  hardware.fp64 = fact<std::string>(id, CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos;
  hardware.compute_units = fact<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  const auto floats = fact<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  while (hardware.vector_bytes < std::min(4 * floats, 64U)) hardware.vector_bytes *= 2;
  // There is one size for each dimension, and every known device has three.
  hardware.largest_group = fact<std::array<std::size_t, 16>>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0];
  hardware.alignment = fact<cl_uint>(id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
  hardware.memory_bytes = fact<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  hardware.largest_allocation = fact<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  return hardware;
}

int place_of(const Hardware& hardware) {
  if (hardware.kind == BP_DEVICE_GPU) return hardware.integrated ? 1 : 0;
  return hardware.kind == BP_DEVICE_CPU ? 2 : 3;
}

}  // namespace

std::vector<Hardware> find_hardware() {
  configure_drivers();
  std::vector<Hardware> usable;
  std::string reasons;
  // One broken driver or device must not hide the others.
  const auto attempt = [&](const std::string& subject, const auto& action) {
    try {
      action();
    } catch (const plugin::Error& error) {
      plugin::debug(subject + ": " + error.what());
      reasons += ". " + subject + ": " + error.what();
    }
  };
  for (cl_platform_id platform : platforms()) {
    std::string name = "A driver";
    std::vector<cl_device_id> devices;
    attempt(name, [&] {
      name = query<std::string>(clGetPlatformInfo, platform, CL_PLATFORM_NAME);
      devices = devices_of(platform);
      if (devices.empty()) throw plugin::Error(BP_UNAVAILABLE, "it lists none; " + why_empty(name));
    });
    for (cl_device_id id : devices) attempt(name, [&] { usable.push_back(inspect(platform, id)); });
  }
  if (usable.empty()) throw plugin::Error(BP_UNAVAILABLE, "found no usable OpenCL device" + reasons);
  std::stable_sort(usable.begin(), usable.end(),
                   [](const Hardware& a, const Hardware& b) { return place_of(a) < place_of(b); });
  return usable;
}

std::map<std::string, std::string> drivers_without_devices() {
  std::map<std::string, std::string> drivers;
  if (cl_uint count = 0; clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return drivers;
  for (cl_platform_id platform : platforms()) {
    const auto name = query<std::string>(clGetPlatformInfo, platform, CL_PLATFORM_NAME);
    if (devices_of(platform).empty()) drivers[name] = why_empty(name);
  }
  return drivers;
}

Hardware part_of(Hardware whole, cl_uint compute_units) {
  if (compute_units >= whole.compute_units) return whole;
  const std::array<cl_device_partition_property, 4> counts{CL_DEVICE_PARTITION_BY_COUNTS, compute_units,
                                                           CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
  cl_device_id part = nullptr;
  if (const cl_int status = clCreateSubDevices(whole.id, counts.data(), 1, &part, nullptr);
      status != CL_SUCCESS) {
    plugin::warn(whole.name + " cannot be divided (" + status_name(status) + "), so it computes on " +
                 std::to_string(whole.compute_units) + " threads, not " + std::to_string(compute_units));
    return whole;
  }
  whole.id = part;
  whole.compute_units = compute_units;
  return whole;
}

}  // namespace backplane::opencl
