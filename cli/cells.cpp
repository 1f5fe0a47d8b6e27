#include "cells.hpp"

#include <fmt/core.h>

namespace backplane::cli {

std::string Scale::heading(std::string_view name) const { return fmt::format("{} ({})", name, unit_.symbol); }

std::string Scale::operator()(const std::optional<Interval>& interval) const {
  return interval ? (*this)(interval->low) + " to " + (*this)(interval->high) : not_measured;
}

bool is_timed(const Result& row) {
  return row.status == Status::ok && row.measurement && row.measurement->iteration.median > Seconds::zero();
}

std::string property(const Result& row, const char* name, const char* fallback) {
  if (!row.measurement) return fallback;
  const auto found = row.measurement->properties.find(name);
  return found == row.measurement->properties.end() ? fallback : found->second;
}

std::string implementation_of(const Result& row) {
  if (row.status != Status::ok) return fmt::format("{}: {}", to_string(row.status), row.reason);
  std::string text = property(row, "implementation");
  const auto threads = row.device_properties.find("threads");
  if (row.threads > 1 && threads != row.device_properties.end() && threads->second == "1")
    text += ", 1 thread";
  const std::string cache = property(row, "search_cache");
  if (!cache.empty()) text += cache == "hit" ? ", from the search cache" : ", searched anew";
  return text;
}

std::string error_of(const Measurement& measurement) {
  return measurement.error ? fmt::format("{:.2g}", *measurement.error) : not_measured;
}

}  // namespace backplane::cli
