// Why a file did not load, and what to do about it. The probe never sets a locale, so glibc speaks English.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "loading/doctor/examination.hpp"
#include "loading/elf_file.hpp"

namespace backplane::detail {
namespace {

namespace fs = std::filesystem;

struct Explanation {
  std::string topic;
  std::string cause;
  std::string remedy;
};

struct Rule {
  std::string_view words;
  const char* topic;
  const char* remedy;
};

constexpr const char* get_again = "build or copy the plugin again, or remove the file";

constexpr std::array<Rule, 10> rules{{
    {"contract version", "contract-version",
     "rebuild the plugin against this Backplane's headers, or install the Backplane that it was built for"},
    {"undefined symbol", "undefined-symbol",
     "link the plugin with the library that defines it, and run it with the version that it was built with"},
    {"does not export", "not-a-plugin",
     "define backplane_plugin as extern \"C\" with default visibility, or remove the file"},
    {"its table has no", "incomplete",
     "fill in that function of bp_plugin; only the queue and find_table are optional"},
    {"it was built for", "architecture", "build the plugin for this machine, or remove the file"},
    {"is truncated", "truncated", get_again},
    {"broken link", "broken-link", "restore what it points to, or remove the link"},
    {"working directory", "working-directory",
     "link the plugin with a RUNPATH of absolute folders or $ORIGIN, with no empty entry"},
    {"Permission denied", "permission", "let this user read the file, as with chmod a+r"},
    {"failed to map segment", "permission", "move the plugin off a file system that is mounted noexec"},
}};

// As "libx.so.1: cannot open shared object file: No such file or directory".
std::optional<Explanation> missing_library(const fs::path& file, const std::string& words) {
  const std::size_t end = words.find(": cannot open shared object file: No such file");
  if (end == std::string::npos) return std::nullopt;
  const std::string library = words.substr(0, end);
  const bool direct = std::ranges::count(read_elf(file).needed, library) > 0;
  return Explanation{
      "missing-library",
      fmt::format("{} needs {}{}, which was not found", file.string(), library,
                  direct ? "" : " through another library"),
      fmt::format("install the package that has {}, or add its folder to LD_LIBRARY_PATH", library)};
}

// As "/lib/libx.so.1: version `X_2' not found (required by /lib/liby.so)".
std::optional<Explanation> old_library(const fs::path& file, const std::string& words) {
  constexpr std::string_view opening = ": version `";
  const std::size_t begin = words.find(opening);
  const std::size_t end = words.find("' not found");
  if (begin == std::string::npos || end == std::string::npos || end < begin) return std::nullopt;
  const fs::path library = words.substr(0, begin);
  const std::string version = words.substr(begin + opening.size(), end - begin - opening.size());
  const std::string newest = newest_version(library, version.substr(0, version.rfind('_') + 1));
  const std::string cause = fmt::format("{} needs {}, but {} is too old{}", file.string(), version,
                                        library.string(), newest.empty() ? "" : ": it ends at " + newest);
  if (library.filename().string().starts_with("libstdc++")) {
    return Explanation{"old-libstdc++", cause,
                       "rebuild the plugin with this system's compiler or with -static-libstdc++, or put the "
                       "newer compiler's libstdc++.so.6 first on LD_LIBRARY_PATH"};
  }
  return Explanation{
      "old-library", cause,
      fmt::format("rebuild the plugin on this system, or install a newer {}", library.filename().string())};
}

Explanation explain(const fs::path& file, const std::string& words) {
  if (auto found = missing_library(file, words)) return *found;
  if (auto found = old_library(file, words)) return *found;
  const std::string cause = fmt::format("{}: {}", file.string(), words);
  for (const Rule& rule : rules) {
    if (words.find(rule.words) != std::string::npos) return {rule.topic, cause, rule.remedy};
  }
  // The loader puts the path first if the fault is in another file than the one that it was given.
  if (words.starts_with('/')) return {"broken-library", cause, "install that library again"};
  return {"not-a-plugin", fmt::format("{} is no shared library: {}", file.string(), words), get_again};
}

}  // namespace

Symptom explain_refusal(const PluginFile& plugin, const std::string& reason) {
  const std::string opening = fmt::format("cannot load {}: ", plugin.file.string());
  Explanation found =
      explain(plugin.file, reason.starts_with(opening) ? reason.substr(opening.size()) : reason);
  return {Severity::error, plugin.backend, std::move(found.topic), std::move(found.cause),
          std::move(found.remedy)};
}

}  // namespace backplane::detail
