#include "loading/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <backplane/backends.hpp>
#include <backplane/error.hpp>
#include <boost/dll/runtime_symbol_info.hpp>
#include <charconv>
#include <map>

#include "environment.hpp"

namespace backplane {
namespace {

namespace fs = std::filesystem;

// Found as the library loads, since the loader may know it by a path relative to the working directory.
const fs::path own_folder = fs::absolute(boost::dll::this_line_location().parent_path());

// An empty entry does not mean the working directory, as it would in PATH.
std::vector<fs::path> search_path() {
  std::vector<fs::path> folders;
  for (const std::string& entry : detail::environment_list("BACKPLANE_PLUGIN_PATH", ':')) {
    folders.push_back(fs::absolute(entry));
  }
  folders.push_back(own_folder);
  return folders;
}

std::map<std::string, fs::path> plugin_files() {
  constexpr std::string_view prefix = "libbackplane-";
  std::map<std::string, fs::path> files;
  for (const fs::path& folder : search_path()) {
    std::error_code missing;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, missing)) {
      const std::string stem = entry.path().stem().string();
      if (entry.path().extension() == ".so" && stem.starts_with(prefix) && stem != prefix) {
        files.emplace(stem.substr(prefix.size()), entry.path().lexically_normal());
      }
    }
  }
  return files;
}

bool is_hidden(const std::string& name) {
  return std::ranges::count(detail::environment_list("BACKPLANE_HIDE", ','), name) > 0;
}

}  // namespace

const fs::path& detail::library_folder() { return own_folder; }

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const auto& [name, file] : plugin_files()) {
    if (!is_hidden(name)) names.push_back(name);
  }
  return names;
}

std::string default_backend() {
  const std::string name = detail::environment("BACKPLANE_BACKEND");
  return name.empty() ? "auto" : name;
}

detail::DeviceId detail::parse_device_id(std::string_view id) {
  const std::size_t colon = id.find(':');
  DeviceId parsed{std::string(id.substr(0, colon))};
  if (colon == std::string_view::npos) return parsed;
  const auto [end, error] = std::from_chars(id.data() + colon + 1, id.data() + id.size(), parsed.index);
  if (error != std::errc() || end != id.data() + id.size() || parsed.index < 0) {
    throw InvalidInput(
        fmt::format("'{}' is not a device; write NAME, or NAME:INDEX with an index from 0", id));
  }
  return parsed;
}

fs::path detail::find_plugin(const std::string& name, Hidden hidden) {
  const auto files = plugin_files();
  const auto found = files.find(name);
  if (found == files.end()) {
    const std::vector<std::string> names = backend_names();
    const std::string known = names.empty() ? "none was found in " + own_folder.string()
                                            : fmt::format("the known ones are {}", fmt::join(names, ", "));
    throw Unavailable(fmt::format("unknown backend '{}'; {}", name, known));
  }
  if (hidden == Hidden::refuse && is_hidden(name)) {
    throw Unavailable(fmt::format("{}: hidden by BACKPLANE_HIDE", name));
  }
  return found->second;
}

}  // namespace backplane
