#include <fmt/format.h>

#include <algorithm>
#include <backplane/backends.hpp>
#include <backplane/error.hpp>
#include <backplane/workload.hpp>
#include <map>

#include "loading/discovery.hpp"
#include "loading/plugin.hpp"
#include "profiling/profiler.hpp"

namespace backplane {
namespace {

using detail::Plugin;

Plugin& load(const std::string& name) { return Plugin::load(name, detail::find_plugin(name)); }

Device open_profiled(Plugin& plugin, int index, const DeviceOptions& options) {
  const std::shared_ptr<detail::DeviceState> state = plugin.open(index, options);
  detail::offer_to_profiler(state);
  return Device(state);
}

Device open_named(std::string_view id, const DeviceOptions& options) {
  const auto [backend, index] = detail::parse_device_id(id);
  return open_profiled(load(backend), index, options);
}

struct Candidate {
  Plugin* plugin;
  int index;
  int priority;
};

// Best first. Backends without a device are added to `reasons`.
std::vector<Candidate> rank_devices(const std::string& operation, std::vector<std::string>& reasons) {
  std::vector<Candidate> candidates;
  for (const std::string& name : backend_names()) {
    try {
      Plugin& plugin = load(name);
      for (const DeviceInfo& device : plugin.devices()) {
        const int priority = plugin.priority(device.index, operation);
        if (priority > BP_PRIORITY_NEVER) candidates.push_back({&plugin, device.index, priority});
      }
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::priority);
  return candidates;
}

// From "a: why" and "b: why", "a, b: why".
std::string merged(const std::vector<std::string>& reasons) {
  std::map<std::string, std::vector<std::string>> backends;
  for (const std::string& reason : reasons) {
    const std::size_t colon = std::min(reason.find(": "), reason.size());
    backends[reason.substr(colon)].push_back(reason.substr(0, colon));
  }
  std::string text;
  for (const auto& [cause, names] : backends)
    text += fmt::format("{}{}{}", text.empty() ? "" : "; ", fmt::join(names, ", "), cause);
  return text;
}

// `workload` is null if any device will do.
DeviceChoice open_best(const Workload* workload, const DeviceOptions& options) {
  std::vector<std::string> reasons;
  const std::vector<Candidate> candidates = rank_devices(workload ? workload->info().operation : "", reasons);
  for (const Candidate& candidate : candidates) {
    try {
      const Device device = open_profiled(*candidate.plugin, candidate.index, options);
      const Support support = workload ? workload->supports(device) : Support{};
      if (support) return {device, reasons};
      reasons.push_back(fmt::format("{}: {}", device.info().id(), support.reason));
    } catch (const InvalidInput&) {
      throw;
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }
  if (reasons.empty())
    throw Unavailable("no backend was found; see BACKPLANE_PLUGIN_PATH and BACKPLANE_HIDE");
  const std::string list = merged(reasons);
  if (!workload || candidates.empty()) throw Unavailable("no backend is available: " + list);
  throw Unsupported(fmt::format("no backend can run {}: {}", workload->info().name, list));
}

}  // namespace

BackendInfo describe_backend(const std::string& name) {
  BackendInfo info{.name = name};
  try {
    info.file = detail::find_plugin(name);
    info.devices = Plugin::load(name, info.file).devices();
  } catch (const Error& error) {
    info.reason = detail::without_backend(error.what(), name);
  }
  return info;
}

Device open_device(std::string_view id, const DeviceOptions& options) {
  return id == "auto" ? open_best(nullptr, options).device : open_named(id, options);
}

// Checking an answer is no part of the work, so the kernel profiler does not hear of the oracle.
Device open_reference() {
  const std::string name = "reference";
  return Device(Plugin::load(name, detail::find_plugin(name, detail::Hidden::allow)).open(0, {.threads = 1}));
}

DeviceChoice choose_device(std::string_view id, const Workload& workload, const DeviceOptions& options) {
  if (id == "auto") return open_best(&workload, options);
  const Device device = open_named(id, options);
  if (const Support support = workload.supports(device); !support) {
    throw Unsupported(fmt::format("{}: {}", device.info().id(), support.reason));
  }
  return {.device = device};
}

}  // namespace backplane
