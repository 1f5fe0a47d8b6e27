// A plugin folder for broken files, with a cache of its own and no shipped backend but the reference.
#pragma once

#include <backplane/backends.hpp>
#include <filesystem>
#include <string>

#include "cli/program.hpp"

namespace backplane::tests {

class Ailing : public Command {
 protected:
  static std::filesystem::path built(const std::string& file) {
    return std::filesystem::path(mock_folder()) / "ailing" / file;
  }
  static std::string here(const std::string& name) { return std::filesystem::absolute(name); }
  static std::string file_of(const std::string& backend) {
    std::filesystem::create_directories("plugins");
    return here("plugins/libbackplane-" + backend + ".so");
  }
  /// tests/mocks/ailing/plugin.c says what the words of `backend` do.
  static void install(const std::string& backend, const std::filesystem::path& from = built("plain.so")) {
    std::filesystem::copy_file(from, file_of(backend), std::filesystem::copy_options::overwrite_existing);
  }
  /// The build's libbackplane, and what lies beside it.
  static std::filesystem::path library_folder() { return describe_backend("reference").file.parent_path(); }

 private:
  static std::string shipped_but_the_reference() {
    std::string names;
    for (const std::string& name : backend_names()) names += name == "reference" ? "" : name + ",";
    return names;
  }

  ScopedVariable hide_{"BACKPLANE_HIDE", shipped_but_the_reference()};
  ScopedVariable path_{"BACKPLANE_PLUGIN_PATH", std::filesystem::path(file_of("any")).parent_path()};
  ScopedVariable cache_{"BACKPLANE_CACHE_DIR", here("cache")};
  ScopedVariable loader_path_{"LD_LIBRARY_PATH", ""};
};

}  // namespace backplane::tests
