#include "driver.hpp"

#include <backplane/plugin/host.hpp>
#include <cstdlib>
#include <mutex>
#include <sstream>
#include <string>

#include "queue.hpp"
#include "status.hpp"

namespace backplane::cuda {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// The newest CUDA that the driver supports, or 0 without a driver.
int driver_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

// The driver reads the variable once, as it starts.
void choose_driver_cache() {
  if (plugin::host().cache_is_private == 0) return;
  if (const char* folder = plugin::host().cache_folder()) {
    setenv("CUDA_CACHE_PATH", (std::string(folder) + "/cuda").c_str(), 1);
  }
}

std::string why_no_card(cudaError_t status) {
  if (status == cudaErrorStubLibrary) return "libcuda.so.1 is the toolkit's stub, not a driver";
  if (status == cudaErrorInsufficientDriver) {
    if (driver_version() == 0) return "no NVIDIA driver is installed (libcuda.so.1 was not found)";
    return "the NVIDIA driver supports CUDA " + version_text(driver_version()) + ", but this build needs " +
           version_text(CUDART_VERSION);
  }
  if (status != cudaErrorNoDevice && status != cudaSuccess) {
    return std::string("the NVIDIA driver did not start: ") + cudaGetErrorString(status);
  }
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return "CUDA_VISIBLE_DEVICES='" + std::string(visible) + "' leaves no card visible";
  }
  return "the NVIDIA driver finds no card";
}

/// As 90 for 9.0.
int compute_capability(int index) {
  return 10 * card_attribute(index, cudaDevAttrComputeCapabilityMajor) +
         card_attribute(index, cudaDevAttrComputeCapabilityMinor);
}

}  // namespace

int count_cards() {
  static std::once_flag cache_chosen;
  std::call_once(cache_chosen, choose_driver_cache);
  const plugin::Scope scope("CUDA driver", BP_PHASE_DEVICE);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) throw plugin::Error(BP_UNAVAILABLE, why_no_card(status));
  return count;
}

void describe_card(int index, bp_device_info& info) {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, index), "describing the card");
  info.kind = BP_DEVICE_GPU;
  info.memory_bytes = card.totalGlobalMem;
  info.alignment = Queue::alignment;
  const plugin::Properties properties(info.properties);
  properties.set("name", card.name);
  properties.set("compute_capability", std::to_string(card.major) + "." + std::to_string(card.minor));
#ifdef BACKPLANE_CUDA_TOOLKIT
  properties.set("cache_bytes", std::to_string(card.l2CacheSize));
#endif
  properties.set("driver", "CUDA " + version_text(driver_version()));
  properties.set("runtime", "CUDA " + version_text(CUDART_VERSION));
}

void require_code_for_card(int index) {
  const int card = compute_capability(index);
  bool has_ptx = false;
  // Entries are CMake's: "90" is machine code and PTX, "90-real" the one, and "90-virtual" the other.
  std::istringstream entries(BACKPLANE_CUDA_ARCHITECTURES);
  for (std::string entry; entries >> entry;) {
    const int built = std::atoi(entry.c_str());
    if (built == 0) return;  // the build left the choice to nvcc
    if (built > card) continue;
    if (built / 10 == card / 10 && !entry.ends_with("-virtual")) return;
    has_ptx = has_ptx || !entry.ends_with("-real");
  }
  const std::string number = std::to_string(card);
  const std::string remedy = "; add " + number + " to CMAKE_CUDA_ARCHITECTURES";
  if (!has_ptx) throw plugin::Error(BP_UNAVAILABLE, "this build has no code for sm_" + number + remedy);
  plugin::warn("this build has no machine code for sm_" + number + ", so the driver compiles PTX first" +
               remedy);
}

}  // namespace backplane::cuda
