#include "timing/conditions.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <numeric>
#include <sstream>

namespace backplane::detail {
namespace {

namespace fs = std::filesystem;

// Read as the library loads: under OMP_PROC_BIND, a plugin's OpenMP runtime later pins this thread.
const cpu_set_t allowed_cores = []() noexcept {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  return set;
}();

Seconds from_ticks(std::int64_t ticks) {
  return Seconds(static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

// The number after `key`, in a file of lines that each begin with a name.
std::int64_t value_of(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string name; file >> name;) {
    if (std::int64_t value = 0; name == key && file >> value) return value;
  }
  return 0;
}

std::int64_t thermal_events_of(const fs::path& root, int core) {
  std::int64_t events = 0;
  for (const char* part : {"core", "package"}) {
    std::int64_t count = 0;
    std::ifstream(
        root / fmt::format("sys/devices/system/cpu/cpu{}/thermal_throttle/{}_throttle_count", core, part)) >>
        count;
    events += count;
  }
  return events;
}

Seconds own_time(const fs::path& root) {
  std::string line;
  std::getline(std::ifstream(root / "proc/self/stat"), line);
  // The program's name may hold anything. The user and system times are the 12th and 13th fields after it.
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < 11; ++i) fields >> skipped;
  std::int64_t user = 0;
  std::int64_t system = 0;
  fields >> user >> system;
  return from_ticks(user + system);
}

}  // namespace

Conditions Conditions::now(const fs::path& root) {
  Conditions conditions{.own = own_time(root)};
  std::ifstream file(root / "proc/stat");
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    std::istringstream fields(line.substr(3));
    int core = 0;
    if (line[3] == ' ' || !(fields >> core) || !CPU_ISSET(core, &allowed_cores)) continue;
    std::array<std::int64_t, 8> ticks{};  // user, nice, system, idle, iowait, irq, softirq, steal
    for (std::int64_t& field : ticks) fields >> field;
    const std::int64_t all = std::accumulate(ticks.begin(), ticks.end(), std::int64_t{0});
    conditions.cores_elapsed += from_ticks(all);
    conditions.cores_busy += from_ticks(all - ticks[3] - ticks[4]);
    conditions.thermal_events += thermal_events_of(root, core);
  }
  // Version 2 of control groups, and version 1.
  conditions.quota_throttled =
      std::chrono::microseconds(value_of(root / "sys/fs/cgroup/cpu.stat", "throttled_usec")) +
      std::chrono::nanoseconds(value_of(root / "sys/fs/cgroup/cpu/cpu.stat", "throttled_time"));
  return conditions;
}

std::vector<std::string> disturbances(const Conditions& before, const Conditions& after) {
  // The kernel counts in ticks, so a few of them prove nothing.
  const Seconds noticeable = from_ticks(4);
  const Seconds elapsed = after.cores_elapsed - before.cores_elapsed;
  std::vector<std::string> found;
  if ((after.cores_busy - before.cores_busy) - (after.own - before.own) > std::max(noticeable, 0.1 * elapsed))
    found.emplace_back("other programs kept the processor busy");
  if (after.quota_throttled - before.quota_throttled > 0.01 * elapsed)
    found.emplace_back("the container's CPU quota throttled the process");
  if (after.thermal_events > before.thermal_events) found.emplace_back("the processor throttled for heat");
  return found;
}

Resident Resident::now() {
  constexpr std::int64_t kibibyte = 1024;
  return {value_of("/proc/self/status", "VmRSS:") * kibibyte,
          value_of("/proc/self/status", "VmHWM:") * kibibyte};
}

}  // namespace backplane::detail
