#include <backplane/report.hpp>

#include "timing/statistics.hpp"

namespace backplane {
namespace {

// Two builds of the same code differ by this much, through where their code and data happen to lie.
constexpr double least_ratio = 1.01;
// One process cannot show the spread between processes, so its interval is widened by this.
constexpr double unseen_spread = 1.05;

std::optional<Interval> interval_of(const Result& row) {
  if (!row.measurement || !row.measurement->iteration.interval) return std::nullopt;
  const Interval stated = *row.measurement->iteration.interval;
  return row.rounds.size() == 1 ? Interval{stated.low / unseen_spread, stated.high * unseen_spread} : stated;
}

// Empty unless each process has one, because they are paired by their place.
std::vector<Seconds> medians_of(const Result& row) {
  std::vector<Seconds> medians;
  for (const Measurement& round : row.rounds) {
    if (round.iteration.samples.empty()) return {};
    medians.push_back(round.iteration.median);
  }
  return medians;
}

}  // namespace

Difference difference(const Result& a, const Result& b, bool same_run) {
  const auto first = interval_of(a);
  const auto second = interval_of(b);
  if (!first || !second || !a.measurement || !b.measurement) return Difference::unknown;
  // Processes of one round ran within moments of each other, so their ratio is free of slow drifts.
  const auto paired = same_run ? detail::paired_ratio(medians_of(a), medians_of(b)) : std::nullopt;
  const double ratio = a.measurement->iteration.median / b.measurement->iteration.median;
  if (ratio > least_ratio && (first->low > second->high || (paired && paired->low > 1)))
    return Difference::slower;
  if (1 / ratio > least_ratio && (first->high < second->low || (paired && paired->high < 1)))
    return Difference::faster;
  return Difference::none_shown;
}

}  // namespace backplane
