// An OpenCL driver that lists devices and runs nothing. LISTED_DEVICES has a letter for each.
#include <CL/cl_icd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

cl_icd_dispatch functions{};

// The loader expects each handle to begin with the functions.
struct Listed {
  const cl_icd_dispatch* dispatch;
  char letter;
  const char* name;
  cl_device_type type;
  cl_bool integrated;
  const char* language = "OpenCL C 1.2 ";
  cl_bool compiler = CL_TRUE;
};

Listed platform{&functions};
std::array<Listed, 5> devices{
    {{&functions, 'p', "processor", CL_DEVICE_TYPE_CPU, CL_TRUE},
     {&functions, 'i', "integrated", CL_DEVICE_TYPE_GPU, CL_TRUE},
     {&functions, 'c', "card", CL_DEVICE_TYPE_GPU, CL_FALSE},
     {&functions, 'o', "old card", CL_DEVICE_TYPE_GPU, CL_FALSE, "OpenCL C 1.1 "},
     {&functions, 'f', "fpga", CL_DEVICE_TYPE_ACCELERATOR, CL_FALSE, "", CL_FALSE}}};

struct Answer {
  std::size_t capacity;
  void* to;
  std::size_t* size;

  cl_int bytes(const void* from, std::size_t count) const {
    if (size != nullptr) *size = count;
    if (to == nullptr) return CL_SUCCESS;
    if (count > capacity) return CL_INVALID_VALUE;
    std::memcpy(to, from, count);
    return CL_SUCCESS;
  }
  cl_int text(const char* words) const { return bytes(words, std::strlen(words) + 1); }
  template <class T>
  [[nodiscard]] cl_int value(T number) const {
    return bytes(&number, sizeof number);
  }
};

// NOLINTNEXTLINE(readability-non-const-parameter): written through Answer
cl_int platform_info(cl_platform_id, cl_platform_info name, std::size_t capacity, void* to,
                     std::size_t* size) {
  const Answer answer{capacity, to, size};
  if (name == CL_PLATFORM_EXTENSIONS) return answer.text("cl_khr_icd");
  return answer.text(name == CL_PLATFORM_VERSION ? "OpenCL 1.2 " : "Listing");
}

// NOLINTNEXTLINE(readability-non-const-parameter): written through Answer
cl_int device_info(cl_device_id id, cl_device_info name, std::size_t capacity, void* to, std::size_t* size) {
  const Answer answer{capacity, to, size};
  const Listed& device = *reinterpret_cast<const Listed*>(id);
  switch (name) {
    case CL_DEVICE_NAME: return answer.text(device.name);
    case CL_DEVICE_OPENCL_C_VERSION: return answer.text(device.language);
    case CL_DEVICE_PROFILE: return answer.text("FULL_PROFILE");
    case CL_DEVICE_EXTENSIONS: return answer.text(device.integrated == CL_TRUE ? "" : "cl_khr_fp64");
    case CL_DRIVER_VERSION: return answer.text("1.0");
    case CL_DEVICE_TYPE: return answer.value(device.type);
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return answer.value(device.integrated);
    case CL_DEVICE_COMPILER_AVAILABLE: return answer.value(device.compiler);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN: return answer.value(cl_uint{1024});
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return answer.value(std::array<std::size_t, 3>{256, 256, 256});
    case CL_DEVICE_GLOBAL_MEM_SIZE:
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return answer.value(cl_ulong{1} << 30U);
    default: return answer.value(cl_uint{1});
  }
}

cl_int device_ids(cl_platform_id, cl_device_type type, cl_uint capacity, cl_device_id* ids, cl_uint* count) {
  const char* variable = std::getenv("LISTED_DEVICES");
  const std::string_view letters = variable == nullptr ? "" : variable;
  cl_uint found = 0;
  for (Listed& device : devices) {
    if (letters.find(device.letter) == std::string_view::npos || (device.type & type) == 0) continue;
    if (found < capacity) ids[found] = reinterpret_cast<cl_device_id>(&device);
    ++found;
  }
  if (count != nullptr) *count = found;
  return found == 0 ? CL_DEVICE_NOT_FOUND : CL_SUCCESS;
}

cl_context create_context(const cl_context_properties*, cl_uint, const cl_device_id*,
                          void(CL_CALLBACK*)(const char*, const void*, std::size_t, void*), void*,
                          cl_int* status) {
  *status = CL_DEVICE_NOT_AVAILABLE;
  return nullptr;
}

cl_int platform_ids(cl_uint capacity, cl_platform_id* ids, cl_uint* count) {
  functions.clGetPlatformInfo = platform_info;
  functions.clGetDeviceIDs = device_ids;
  functions.clGetDeviceInfo = device_info;
  functions.clCreateContext = create_context;
  if (capacity > 0) ids[0] = reinterpret_cast<cl_platform_id>(&platform);
  if (count != nullptr) *count = 1;
  return CL_SUCCESS;
}

}  // namespace

void* clGetExtensionFunctionAddress(const char* func_name) {
  const std::string_view name = func_name;
  if (name == "clGetPlatformInfo") return reinterpret_cast<void*>(platform_info);
  return name == "clIcdGetPlatformIDsKHR" ? reinterpret_cast<void*>(platform_ids) : nullptr;
}
