#pragma once

#include <filesystem>
#include <string>

namespace backplane::detail {

struct DeviceId {
  std::string backend;
  int index = 0;
};

/// From "NAME" or "NAME:INDEX". Throws InvalidInput.
DeviceId parse_device_id(std::string_view id);

/// Where libbackplane itself is.
const std::filesystem::path& library_folder();

enum class Hidden { refuse, allow };

/// The first libbackplane-NAME.so on the search path. Throws Unavailable with the known names.
std::filesystem::path find_plugin(const std::string& name, Hidden hidden = Hidden::refuse);

}  // namespace backplane::detail
