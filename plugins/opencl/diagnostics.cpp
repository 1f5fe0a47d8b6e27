#include "diagnostics.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "hardware.hpp"

namespace backplane::opencl {
namespace {

namespace fs = std::filesystem;

// Such a file holds the name of its driver's library.
void examine_entry(const fs::path& entry, const plugin::Examination& examination) {
  std::string library;
  std::getline(std::ifstream(entry), library);
  library.erase(library.find_last_not_of(" \t\r") + 1);
  if (library.empty() || dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL)) return;
  examination.report(BP_SEVERITY_WARNING, "missing-library",
                     "the driver of " + entry.string() + " does not load: " + dlerror(),
                     "install that driver again, or remove the file");
}

}  // namespace

void examine_drivers(const plugin::Examination& examination) {
  const char* chosen = std::getenv("OCL_ICD_VENDORS");
  const fs::path vendors = chosen && *chosen != '\0' ? chosen : "/etc/OpenCL/vendors";
  if (vendors.extension() == ".icd") examine_entry(vendors, examination);
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(vendors, no_folder)) {
    if (entry.path().extension() == ".icd") examine_entry(entry.path(), examination);
  }
  for (const auto& [name, remedy] : drivers_without_devices())
    examination.report(BP_SEVERITY_WARNING, "driver-failed", "the driver '" + name + "' lists no device",
                       remedy);
}

}  // namespace backplane::opencl
