#include <fmt/core.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <backplane/machine.hpp>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "environment.hpp"

namespace backplane {
namespace {

// This process's control group and those above it, any of which may set a limit.
std::vector<std::filesystem::path> control_groups() {
  std::vector<std::filesystem::path> folders{"/sys/fs/cgroup"};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const auto& part : std::filesystem::path(line.substr(4))) folders.push_back(folders.back() / part);
  }
  return folders;
}

int allowed_cores() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

// Read as the library loads: under OMP_PROC_BIND, a plugin's OpenMP runtime later pins this thread.
const int cores_at_start = allowed_cores();

std::string processor_name(const std::string& fallback) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return fallback;
}

}  // namespace

std::int64_t host_memory_bytes() {
  static const std::int64_t bytes = [] {
    std::int64_t least = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    for (const auto& group : control_groups()) {
      for (const char* name : {"memory.max", "memory/memory.limit_in_bytes"}) {
        std::int64_t limit = 0;
        if (std::ifstream(group / name) >> limit) least = std::min(least, limit);
      }
    }
    return least;
  }();
  return bytes;
}

std::int64_t host_cache_bytes() {
  static const std::int64_t bytes = [] {
    // Every core lists the caches that it uses, so each is known by its level and by who shares it.
    std::map<int, std::map<std::string, std::int64_t>> levels;
    std::error_code absent;
    for (const auto& core : std::filesystem::directory_iterator("/sys/devices/system/cpu", absent)) {
      for (const auto& cache : std::filesystem::directory_iterator(core.path() / "cache", absent)) {
        const auto read = [&](const char* name, auto& value) {
          return static_cast<bool>(std::ifstream(cache.path() / name) >> value);
        };
        int level = 0;
        std::string type;
        std::string sharers;
        std::int64_t kibibytes = 0;
        if (read("level", level) && read("type", type) && type != "Instruction" &&
            read("shared_cpu_list", sharers) && read("size", kibibytes)) {
          levels[level][sharers] = kibibytes * 1024;
        }
      }
    }
    std::int64_t total = 0;
    if (levels.empty()) return total;
    for (const auto& [sharers, size] : levels.rbegin()->second) total += size;
    return total;
  }();
  return bytes;
}

int default_threads() {
  const std::string asked = detail::environment("OMP_NUM_THREADS");
  int threads = 0;
  std::from_chars(asked.data(), asked.data() + asked.size(), threads);
  if (threads > 0) return threads;

  std::int64_t cores = cores_at_start;
  for (const auto& group : control_groups()) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (std::ifstream(group / "cpu.max") >> quota >> period && period > 0) {
      cores = std::min(cores, (quota + period - 1) / period);
    }
  }
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

Machine this_machine() {
  static const Machine machine = [] {
    utsname system{};
    uname(&system);
    return Machine{.processor = processor_name(system.machine),
                   .logical_cores = cores_at_start,
                   .memory_bytes = host_memory_bytes(),
                   .system = fmt::format("{} {} {}", system.sysname, system.release, system.machine),
                   .version = BACKPLANE_VERSION,
                   .compiler = BACKPLANE_COMPILER,
                   .build_type = BACKPLANE_BUILD_TYPE};
  }();
  return machine;
}

}  // namespace backplane
