// A verdict holds for as long as all that the probe was seen to depend on is unchanged, and for an hour at
// most. A crash is not kept beyond the process, because finding it again is quick.
#include "loading/verdicts.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <backplane/error.hpp>
#include <backplane/profiler.hpp>
#include <fstream>
#include <mutex>

#include "environment.hpp"
#include "loading/host_services.hpp"
#include "loading/plugin.hpp"

namespace backplane::detail {
namespace {

namespace fs = std::filesystem;
using Outcome = Verdict::Outcome;

constexpr std::int64_t lifetime_seconds = 3600;

std::string identity_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "absent;";
  // The time of the last change of status, unlike that of modification, cannot be set back by a copy.
  return fmt::format("{} {} {} {} {};", status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

// What any plugin depends on: device nodes, the loader's choice of libraries, and the user's permissions.
std::string surroundings() {
  std::string text = fmt::format("{} {}", geteuid(), getegid());
  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  groups.resize(std::max(getgroups(static_cast<int>(groups.size()), groups.data()), 0));
  for (const gid_t group : groups) text += fmt::format(" {}", group);
  for (const char* path : {"/dev", "/dev/dri", "/dev/accel", "/etc/ld.so.cache"}) text += identity_of(path);
  for (const std::string& folder : environment_list("LD_LIBRARY_PATH", ':')) text += identity_of(folder);
  for (const char* name : {"LD_LIBRARY_PATH", "LD_PRELOAD", patience_variable})
    text += environment(name) + '\n';
  return text + identity_of(library_file());
}

// A hash, so that no variable's value is stored. It covers the transcript, which makes damage show.
std::size_t stamp_of(const fs::path& file, const Verdict& verdict) {
  std::string text = surroundings() + identity_of(file) + verdict.transcript;
  for (const std::string& path : verdict.files_read) text += identity_of(path);
  for (const std::string& name : verdict.variables_read) {
    const char* value = std::getenv(name.c_str());
    text += value ? fmt::format("={}\n", value) : "unset\n";
  }
  return std::hash<std::string>()(text);
}

struct Record {
  std::int64_t time = 0;
  std::size_t stamp = 0;
  Verdict verdict;

  [[nodiscard]] bool holds_for(const fs::path& file) const {
    const std::int64_t age = std::time(nullptr) - std::max<std::int64_t>(time, 0);
    return age >= 0 && age < lifetime_seconds && stamp == stamp_of(file, verdict);
  }
};

// Empty if there is no cache. The machines of a cluster share one.
fs::path record_file(const fs::path& file) {
  const fs::path cache = cache_path();
  if (cache.empty()) return {};
  utsname system{};
  uname(&system);
  return cache / "plugins" /
         fmt::format("{}-{:016x}", file.stem().string(),
                     std::hash<std::string>()(system.nodename + file.string()));
}

Record read_record(const fs::path& path) {
  Record record;
  std::error_code absent;
  if (!fs::is_regular_file(path, absent)) return record;
  std::ifstream stream(path);
  stream >> record.time >> record.stamp;
  for (std::string line; std::getline(stream, line);) record.verdict.hear(line);
  return record;
}

void remove_expired(const fs::path& folder) {
  const auto oldest = fs::file_time_type::clock::now() - std::chrono::seconds(lifetime_seconds);
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored), end; entry != end; entry.increment(ignored)) {
    if (entry->path().filename().string().starts_with("libbackplane-") &&
        entry->last_write_time(ignored) < oldest)
      fs::remove(entry->path(), ignored);
  }
}

// A cache that cannot be written costs time, and nothing else.
void write_record(const fs::path& path, const Record& record) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  remove_expired(path.parent_path());
  const fs::path aside = fmt::format("{}.{}", path.string(), getpid());
  std::ofstream(aside) << record.time << ' ' << record.stamp << '\n' << record.verdict.transcript;
  fs::rename(aside, path, ignored);
}

class Memory {
 public:
  static Memory& of_process() {
    static auto* const memory = new Memory;
    return *memory;
  }

  // It may no longer hold.
  Record last(const fs::path& file) {
    const std::scoped_lock lock(mutex_);
    const auto found = records_.find(file);
    return found == records_.end() ? read_record(record_file(file)) : found->second;
  }

  void keep(const fs::path& file, const Verdict& verdict) {
    forget(file);
    const std::scoped_lock lock(mutex_);
    const Record& record = records_[file] = {std::time(nullptr), stamp_of(file, verdict), verdict};
    const fs::path path = record_file(file);
    if (!path.empty() && verdict.outcome != Outcome::died) write_record(path, record);
  }

  void forget(const fs::path& file) {
    const std::scoped_lock lock(mutex_);
    records_.erase(file);
    std::error_code ignored;
    fs::remove(record_file(file), ignored);
  }

 private:
  std::mutex mutex_;
  std::map<fs::path, Record> records_;
};

bool is_enough(const Verdict& verdict, const std::string& operation, Recall recall) {
  if (verdict.outcome == Outcome::hung) return true;
  return recall == Recall::all && verdict.outcome != Outcome::not_probed &&
         (verdict.devices.empty() || verdict.devices.front().priorities.contains(operation));
}

// The shipped workloads' too, so that one probe serves them all.
std::set<std::string> operations_to_rank(const Verdict& earlier, const std::string& operation) {
  std::set<std::string> operations{operation, "", "conv", "heat", "network"};
  if (earlier.devices.empty()) return operations;
  for (const auto& [name, priority] : earlier.devices.front().priorities) operations.insert(name);
  return operations;
}

}  // namespace

Verdict ask_directly(const PluginFile& plugin, const std::string& operation) {
  Verdict verdict{.outcome = Outcome::refused};
  try {
    Plugin& loaded = Plugin::load(plugin.backend, plugin.file);
    verdict.outcome = Outcome::answered;
    verdict.devices = rank_devices(loaded, {operation});
  } catch (const Error& error) {
    verdict.reason = without_backend(error.what(), plugin.backend);
  }
  return verdict;
}

std::vector<Verdict> verdicts_on(const std::vector<PluginFile>& plugins, const std::string& operation,
                                 Recall recall) {
  const Scope scope("probe plugins");
  Memory& memory = Memory::of_process();
  std::vector<Verdict> verdicts(plugins.size());
  std::vector<ProbeRequest> requests;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < plugins.size(); ++i) {
    const auto& [backend, file] = plugins[i];
    if (Plugin::is_loaded(file)) continue;
    Record record = memory.last(file);
    if (is_enough(record.verdict, operation, recall) && record.holds_for(file)) {
      verdicts[i] = std::move(record.verdict);
      if (verdicts[i].outcome == Outcome::hung)
        verdicts[i].reason += " when last tried; `backplane doctor` tries again";
    } else {
      requests.push_back({backend, file, operations_to_rank(record.verdict, operation)});
      places.push_back(i);
    }
  }

  std::vector<Verdict> found = probe(requests);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i].outcome == Outcome::not_probed) {
      host_services().log(BP_LOG_DEBUG, found[i].reason.c_str());
    } else {
      memory.keep(requests[i].file, found[i]);
    }
    verdicts[places[i]] = std::move(found[i]);
  }
  return verdicts;
}

void forget_verdict(const fs::path& file) { Memory::of_process().forget(file); }

std::map<std::string, std::string> fatal_backends() {
  const std::vector<PluginFile> plugins = visible_plugins();
  const std::vector<Verdict> verdicts = verdicts_on(plugins);
  std::map<std::string, std::string> reasons;
  for (std::size_t i = 0; i < plugins.size(); ++i) {
    if (verdicts[i].is_fatal()) reasons[plugins[i].backend] = verdicts[i].reason;
  }
  return reasons;
}

}  // namespace backplane::detail
