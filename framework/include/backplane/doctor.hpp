// Looking at plugins from a safe distance: each is loaded in a process of its own.
#pragma once

#include <backplane/backends.hpp>
#include <filesystem>
#include <string>
#include <vector>

namespace backplane {

/// What describe_backend() gives for each of backend_names(), without loading any into this process.
std::vector<BackendInfo> describe_backends();

enum class Severity {
  note,     ///< nothing is wrong, as when the machine has no GPU
  warning,  ///< something is slower, missing or out of reach, perhaps on purpose
  error     ///< the installation is broken
};

std::string to_string(Severity severity);

struct Symptom {
  Severity severity = Severity::note;
  std::string backend;  ///< empty if it is about no single one
  std::string topic;    ///< a fixed word for scripts; docs/doctor.md lists them
  std::string cause;
  std::string remedy;  ///< may be empty for a note
};

struct SearchedFolder {
  std::filesystem::path path;
  std::string origin;                 ///< "BACKPLANE_PLUGIN_PATH" or "beside libbackplane"
  std::vector<std::string> backends;  ///< that it has a file for, sorted
  std::string failure;                ///< why it could not be read
};

struct Diagnosis {
  std::vector<SearchedFolder> folders;  ///< in the order of the search
  std::vector<BackendInfo> backends;    ///< the hidden ones too; a device that does not open is left out
  std::vector<Symptom> symptoms;        ///< the worst first

  [[nodiscard]] int count(Severity severity) const;
};

/// Loads each plugin, or those of `backends`, opens its devices and asks for its diagnostics. What is wrong
/// is in the result and is not thrown. Afterwards "auto" remembers nothing about these plugins.
Diagnosis diagnose(const std::vector<std::string>& backends = {});

/// What `backplane doctor --json` writes.
std::string to_json(const Diagnosis& diagnosis);

}  // namespace backplane
