#include <algorithm>
#include <backplane/error.hpp>
#include <backplane/measurement.hpp>
#include <cmath>
#include <functional>
#include <numbers>

namespace backplane {
namespace {

Seconds median_of_sorted(const std::vector<Seconds>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

// The number of samples below the true median is binomial whatever their distribution, so dropping
// from each end as many as leave a tail of at most 2.5 % bounds it at 95 %.
std::optional<Interval> median_interval(const std::vector<Seconds>& sorted) {
  const auto count = static_cast<double>(sorted.size());
  std::optional<Interval> interval;
  double log_term = -count * std::numbers::ln2;
  double tail = 0;
  for (std::size_t dropped = 0;; ++dropped) {
    tail += std::exp(log_term);
    if (tail > 0.025) return interval;
    interval = {sorted[dropped], sorted[sorted.size() - 1 - dropped]};
    log_term += std::log((count - static_cast<double>(dropped)) / static_cast<double>(dropped + 1));
  }
}

template <class Part>
Seconds median_over(std::span<const Measurement> rounds, Part part) {
  std::vector<Seconds> values;
  for (const Measurement& round : rounds) values.push_back(std::invoke(part, round));
  std::ranges::sort(values);
  return median_of_sorted(values);
}

}  // namespace

std::string to_string(Sampling::Ending ending) {
  if (ending == Sampling::Ending::precise) return "precise";
  return ending == Sampling::Ending::budget ? "budget" : "count";
}

IterationCost IterationCost::of(std::vector<Seconds> samples) {
  if (samples.empty()) return {};
  std::vector<Seconds> sorted = samples;
  std::ranges::sort(sorted);
  return {.samples = std::move(samples),
          .median = median_of_sorted(sorted),
          .min = sorted.front(),
          .max = sorted.back(),
          .interval = median_interval(sorted)};
}

Measurement combine_rounds(std::span<const Measurement> rounds) {
  if (rounds.empty()) throw InvalidInput("combine_rounds: there is no round");
  Measurement all = rounds.back();

  std::vector<Seconds> samples;
  for (const Measurement& round : rounds) {
    samples.insert(samples.end(), round.iteration.samples.begin(), round.iteration.samples.end());
    if (round.error && (!all.error || !(*round.error <= *all.error))) all.error = round.error;
  }
  all.iteration = IterationCost::of(std::move(samples));
  // Samples of one process share its luck in memory placement and neighbours, so pooling them
  // understates the spread. The interval also spans what each process found.
  if (auto& interval = all.iteration.interval) {
    for (const Measurement& round : rounds) {
      interval->low = std::min(interval->low, round.iteration.median);
      interval->high = std::max(interval->high, round.iteration.median);
    }
  }

  const auto later = rounds.size() > 1 ? rounds.subspan(1) : rounds;
  for (const InitializationPhase& phase : initialization_phases) {
    all.init.*phase.time =
        median_over(later, [&](const Measurement& round) { return round.init.*phase.time; });
  }
  all.iterating = all.projected ? all.iteration.median * static_cast<double>(all.iterations)
                                : median_over(rounds, &Measurement::iterating);
  all.output = median_over(rounds, &Measurement::output);
  all.other = median_over(later, &Measurement::other);
  return all;
}

}  // namespace backplane
