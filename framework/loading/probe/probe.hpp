// Trying a plugin in another process, where it may crash, hang or exit.
#pragma once

#include <backplane/doctor.hpp>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace backplane::detail {

class Plugin;

inline constexpr const char* patience_variable = "BACKPLANE_PROBE_TIMEOUT";
/// Where the child finds its pipe. Its standard output and error go there too.
inline constexpr int probe_descriptor = 3;

struct RankedDevice {
  DeviceInfo info;
  std::map<std::string, int> priorities;  ///< by operation
  std::string failure;                    ///< why it did not open, if that was tried
};

/// In this process. Throws Error if there is none.
std::vector<RankedDevice> rank_devices(Plugin& plugin, const std::set<std::string>& operations);

struct ProbeRequest {
  enum class Depth {
    choose,  ///< ranks the devices, and opens the first that "auto" might take
    examine  ///< opens them all, and asks for all of the plugin's diagnostics
  };

  std::string backend;
  std::filesystem::path file;
  std::set<std::string> operations;
  Depth depth = Depth::choose;
};

/// What became of a plugin.
struct Verdict {
  enum class Outcome { answered, refused, died, hung, not_probed };

  Outcome outcome = Outcome::not_probed;
  std::string reason;  ///< why there is no device, or no probe; without the backend's name
  std::string stage;   ///< the last that it began, as "loading"
  std::vector<RankedDevice> devices;
  std::vector<Symptom> symptoms;      ///< from its diagnostics
  std::vector<std::string> warnings;  ///< that it logged
  std::string last_words;             ///< the last other line that it printed
  std::vector<std::filesystem::path> openmp_runtimes;
  std::set<std::string> files_read;  ///< libraries and folders
  std::set<std::string> variables_read;
  std::string transcript;  ///< the lines that give this verdict again

  /// Whether loading the plugin here could end or stall this process.
  [[nodiscard]] bool is_fatal() const { return outcome == Outcome::died || outcome == Outcome::hung; }

  /// Takes in a line from the child. Returns its first field, or "" if the plugin printed it.
  std::string hear(std::string_view line);
};

/// A line for Verdict::hear(), with its line break.
std::string probe_line(const std::vector<std::string>& fields);

/// Runs several at once. Throws Interrupted, and InvalidInput for a patience that is no number.
std::vector<Verdict> probe(const std::vector<ProbeRequest>& requests);

}  // namespace backplane::detail
