#include "heat/ranks/devices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <backplane/error.hpp>
#include <backplane/text.hpp>
#include <optional>

namespace backplane::heat {
namespace {

std::string own_entry(const Team& team, const std::string& list) {
  std::vector<std::string> entries(1);
  for (const char letter : list) {
    if (letter == ',') {
      entries.emplace_back();
    } else {
      entries.back() += letter;
    }
  }
  const std::int64_t most = std::ranges::max(team.gather(std::ssize(team.local_ranks())));
  if (std::ssize(entries) > most) {
    throw InvalidInput(
        fmt::format("'{}' lists {} backends, one for each rank of a machine, but none has over {}", list,
                    entries.size(), format_count(most, "rank")));
  }
  return entries[static_cast<std::size_t>(team.local_rank()) % entries.size()];
}

// A backend may list processors beside its cards, and the first device decides which are meant.
std::string device_in_turn(const std::string& backend, int first, std::size_t turn) {
  std::vector<DeviceInfo> devices = describe_backend(backend).devices;
  const auto model = std::ranges::find(devices, first, &DeviceInfo::index);
  if (model == devices.end()) return backend;  // opening it will say why
  std::erase_if(devices, [kind = model->kind](const DeviceInfo& device) { return device.kind != kind; });
  return devices[turn % devices.size()].id();
}

}  // namespace

DeviceChoice choose_own_device(const Team& team, const std::string& backends, const Workload& workload,
                               DeviceOptions options) {
  const std::string entry = own_entry(team, backends);
  if (team.alone()) return choose_device(entry, workload, options);
  if (options.threads == 0) options.threads = team.default_threads();

  std::optional<DeviceChoice> best;
  if (entry == "auto") best = choose_device(entry, workload, options);
  const std::string backend = best ? best->device.info().backend : entry;
  const std::vector<std::string> chosen = team.gather_text(backend);
  const auto turn = std::ranges::count_if(
      team.local_ranks(), [&](int other) { return other < team.rank() && chosen[other] == backend; });
  const std::string id =
      turn == 0 || backend.find(':') != std::string::npos
          ? backend
          : device_in_turn(backend, best ? best->device.info().index : 0, static_cast<std::size_t>(turn));
  if (best && (turn == 0 || best->device.info().id() == id)) return *best;
  DeviceChoice choice = choose_device(id, workload, options);
  if (best) choice.passed_over = best->passed_over;
  return choice;
}

}  // namespace backplane::heat
