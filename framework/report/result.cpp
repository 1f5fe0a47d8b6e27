#include <fmt/core.h>

#include <algorithm>
#include <backplane/report.hpp>

namespace backplane {

std::string to_string(Status status) {
  switch (status) {
    case Status::ok: return "ok";
    case Status::unavailable: return "unavailable";
    case Status::unsupported: return "unsupported";
    case Status::wrong: return "wrong";
    case Status::timeout: return "timeout";
    case Status::failed: break;
  }
  return "failed";
}

Result Result::of(const WorkloadInfo& workload, const Device& device) {
  return {.workload = workload.name,
          .variant = workload.variant,
          .threads = device.threads(),
          .backend = device.info().id(),
          .device = device.info().name,
          .device_properties = device.info().properties,
          .repeats = workload.repeats};
}

Result Result::of(const WorkloadInfo& workload, const Device& device, const Measurement& measurement) {
  Result row = of(workload, device);
  row.measurement = measurement;
  row.rounds = {measurement};
  if (measurement.wrong()) {
    row.status = Status::wrong;
    row.reason = fmt::format("its answer is off by {:.2g}, and {:.2g} is allowed",
                             measurement.error.value_or(0), measurement.tolerance);
  }
  return row;
}

std::string row_label(const Result& row, std::span<const Result> rows) {
  std::string label = row.backend;
  for (const auto& entry : row.variant) {
    const bool differs = std::ranges::any_of(rows, [&](const Result& other) {
      const auto theirs = other.variant.find(entry.first);
      return other.workload == row.workload && (theirs == other.variant.end() || *theirs != entry);
    });
    if (differs) label += fmt::format(" {}={}", entry.first, entry.second);
  }
  return label;
}

}  // namespace backplane
