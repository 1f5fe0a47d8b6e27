// What the tables of results put in their cells.
#pragma once

#include <algorithm>
#include <backplane/report.hpp>
#include <backplane/text.hpp>
#include <span>
#include <string>

namespace backplane::cli {

inline constexpr const char* not_measured = "-";

/// A column's unit, which suits its least value so that none is a string of zeros.
class Scale {
 public:
  template <class Time>
  Scale(std::span<const Result> rows, Time time) {
    Seconds least(1);
    for (const Result& row : rows) {
      if (row.measurement && time(*row.measurement) > Seconds::zero())
        least = std::min(least, time(*row.measurement));
    }
    unit_ = unit_for(least);
  }
  /// For the rows' iteration costs.
  explicit Scale(std::span<const Result> rows)
      : Scale(rows, [](const Measurement& m) { return m.iteration.median; }) {}

  [[nodiscard]] std::string heading(std::string_view name) const;
  std::string operator()(Seconds time) const { return format_significant(time / unit_.length); }
  std::string operator()(const std::optional<Interval>& interval) const;

 private:
  TimeUnit unit_{};
};

/// Whether the row is right, and has an iteration cost.
bool is_timed(const Result& row);
/// Of the row's plan.
std::string property(const Result& row, const char* name, const char* fallback = "");
/// For a row that is not ok, its status and the reason.
std::string implementation_of(const Result& row);
std::string error_of(const Measurement& measurement);

}  // namespace backplane::cli
