// The intervals and the test of a difference, on synthetic samples whose truth is known.
#include <gtest/gtest.h>

#include <backplane/report.hpp>
#include <cmath>
#include <functional>
#include <numbers>

#include "support/dice.hpp"

namespace backplane::tests {
namespace {

using namespace std::chrono_literals;

std::vector<Seconds> one_to(int count) {
  std::vector<Seconds> samples;
  for (int i = count; i > 0; --i) samples.emplace_back(i);
  return samples;
}

// The ranks are those of any table of the sign test.
TEST(Intervals, AreTheOrderStatisticsOfTheBinomial) {
  EXPECT_FALSE(IterationCost::of(one_to(5)).interval);
  for (const auto& [count, low] : {std::pair{6, 1}, {9, 2}, {20, 6}, {100, 40}, {10000, 4902}}) {
    const IterationCost cost = IterationCost::of(one_to(count));
    EXPECT_EQ(cost.median.count(), (count + 1) / 2.0);
    EXPECT_EQ(cost.interval->low.count(), low);
    EXPECT_EQ(cost.interval->high.count(), count + 1 - low);
  }
}

TEST(Rounds, KeepTheFirstEverStartApartAndSpanEachProcessesMedian) {
  std::vector<Measurement> rounds;
  for (const auto& [prepare, each] : {std::pair{400.0, 2.0}, {1.0, 2.0}, {3.0, 2.0}, {2.0, 5.0}}) {
    rounds.push_back({.init = {.prepare = Seconds(prepare)},
                      .iteration = IterationCost::of(std::vector(30, Seconds(each))),
                      .iterations = 10,
                      .projected = true,
                      .error = prepare});
  }
  const Measurement all = combine_rounds(rounds);
  EXPECT_EQ(all.init.prepare, 2s);
  EXPECT_EQ(all.iteration.median, 2s);
  EXPECT_GE(all.iteration.interval->high, 5s);
  EXPECT_TRUE(all.init_interval->low <= 1s && all.init_interval->high >= 3s &&
              all.init_interval->high < 400s);
  EXPECT_EQ(all.total(), 22s);
  EXPECT_EQ(all.error, 400);
}

TEST(Rounds, KeepAWarningThatAThirdOfThemGave) {
  std::vector<Measurement> rounds(6);
  rounds[0].warnings = {"once", "twice"};
  rounds[4].warnings = {"twice"};
  EXPECT_EQ(combine_rounds(rounds).warnings, std::vector<std::string>{"twice"});
}

double normal(Dice& dice) {
  return std::sqrt(-2 * std::log(1 - dice.real(0, 1))) * std::cos(2 * std::numbers::pi * dice.real(0, 1));
}

// Factors whose median is 1.
using Noise = std::function<double(Dice&)>;
double bell(Dice& dice) { return std::exp(0.03 * normal(dice)); }
double long_tailed(Dice& dice) { return 1 + 0.05 * (-std::log(1 - dice.real(0, 1)) - std::numbers::ln2); }
// A fifth of the time, a neighbour costs up to half as much again.
double disturbed(Dice& dice) { return dice.one_in(5) ? dice.real(1.1, 1.5) : dice.real(0.975, 1.015); }

// Samples of one process agree far better than processes do.
Measurement process(Dice& dice, double level) {
  std::vector<Seconds> samples(7);
  for (Seconds& sample : samples) sample = Seconds(level * std::exp(0.002 * normal(dice)));
  return {.init = {.load = Seconds(level)}, .iteration = IterationCost::of(std::move(samples))};
}

bool holds_one(const std::optional<Interval>& interval) {
  return interval && interval->low <= 1s && 1s <= interval->high;
}

// Of 2,000 trials, a true 95 % stays within 93.5 and 96.5 at three standard deviations.
double share_of_trials(const std::function<bool(Dice&)>& trial) {
  constexpr int trials = 2000;
  Dice dice(5);
  int count = 0;
  for (int i = 0; i < trials; ++i) count += trial(dice) ? 1 : 0;
  return static_cast<double>(count) / trials;
}

TEST(Intervals, WithinAProcessHoldTheMedianWhateverTheDistribution) {
  for (const Noise& noise : {Noise(bell), Noise(long_tailed), Noise(disturbed)}) {
    for (const int count : {6, 17, 100}) {
      const double covered = share_of_trials([&](Dice& dice) {
        std::vector<Seconds> samples(count);
        for (Seconds& sample : samples) sample = Seconds(noise(dice));
        return holds_one(IterationCost::of(samples).interval);
      });
      EXPECT_TRUE(covered > 0.935 && covered < 0.985) << covered << " with " << count;
    }
  }
}

Measurement combined(Dice& dice, const Noise& noise, int count) {
  std::vector<Measurement> rounds(count);
  for (Measurement& round : rounds) round = process(dice, noise(dice));
  return combine_rounds(rounds);
}

TEST(Intervals, OverProcessesTakeInTheirSpreadWhateverItsDistribution) {
  for (const Noise& noise : {Noise(bell), Noise(long_tailed), Noise(disturbed)}) {
    for (const int count : {7, 12, 25}) {
      const double iteration = share_of_trials(
          [&](Dice& dice) { return holds_one(combined(dice, noise, count).iteration.interval); });
      const double init =
          share_of_trials([&](Dice& dice) { return holds_one(combined(dice, noise, count).init_interval); });
      EXPECT_NEAR(iteration, 0.95, 0.015) << count;
      EXPECT_NEAR(init, 0.95, 0.015) << count;
    }
  }
}

TEST(Intervals, OverUnderSixProcessesHoldTheMedianOfABellCurve) {
  for (const int count : {2, 3, 4, 5}) {
    EXPECT_GT(share_of_trials(
                  [&](Dice& dice) { return holds_one(combined(dice, bell, count).iteration.interval); }),
              0.935)
        << count;
  }
}

// The machine's speed wanders from round to round, for both rows alike.
Difference compared(Dice& dice, const Noise& noise, double ratio, int count, double wander) {
  std::array<Result, 2> rows;
  for (int round = 0; round < count; ++round) {
    const double machine = std::exp(wander * normal(dice));
    rows[0].rounds.push_back(process(dice, machine * ratio * noise(dice)));
    rows[1].rounds.push_back(process(dice, machine * noise(dice)));
  }
  for (Result& row : rows) row.measurement = combine_rounds(row.rounds);
  return difference(rows[0], rows[1], true);
}

TEST(Differences, AreSeldomFoundBetweenEqualBackends) {
  for (const Noise& noise : {Noise(bell), Noise(long_tailed), Noise(disturbed)}) {
    for (const int count : {2, 4, 8, 20}) {
      EXPECT_LT(share_of_trials(
                    [&](Dice& dice) { return compared(dice, noise, 1, count, 0) != Difference::none_shown; }),
                0.03)
          << count;
    }
  }
}

TEST(Differences, OfATenthAreFoundEvenWhileTheMachineWanders) {
  EXPECT_GT(
      share_of_trials([](Dice& dice) { return compared(dice, bell, 1.1, 12, 0.2) == Difference::slower; }),
      0.95);
  EXPECT_GT(share_of_trials([](Dice& dice) {
              return compared(dice, long_tailed, 1 / 1.1, 20, 0.2) == Difference::faster;
            }),
            0.95);
}

TEST(Differences, BetweenSingleProcessesNeedAMarginForTheSpreadThatTheyCannotShow) {
  Dice dice(1);
  const auto row = [&](double level) {
    const Measurement only = process(dice, level);
    return Result{.measurement = only, .rounds = {only}};
  };
  EXPECT_EQ(difference(row(1.05), row(1), false), Difference::none_shown);
  EXPECT_EQ(difference(row(1.2), row(1), false), Difference::slower);
  EXPECT_EQ(difference(row(1.2), Result{.measurement = Measurement()}, false), Difference::unknown);
}

}  // namespace
}  // namespace backplane::tests
