// A sleep lasts at least as long as asked, and each instant is charged once. So a lower bound on one
// phase shows where the time went, however busy the machine is.
#include <backplane/heat/workload.hpp>
#include <backplane/stop.hpp>
#include <cmath>
#include <thread>

#include "mocks/traits.hpp"
#include "support/backends.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

Measurement measure_on(const std::string& mock) {
  heat::Workload workload(heat::two_stimuli({6, 6, 6}));
  const Device device = open_mock(mock);
  const auto begin = Clock::now();
  Measurement m = measure(workload, device, {.iterations = 200, .full = true, .check = false});
  EXPECT_LE(m.total() - device.opening_cost().total(), Clock::now() - begin);
  for (const InitializationPhase& phase : initialization_phases)
    EXPECT_GE(m.init.*phase.time, 0s) << phase.name;
  EXPECT_GE(m.iterating, 0s);
  EXPECT_GE(m.other, 0s);
  return m;
}

TEST(Phases, HoldLoading) { EXPECT_GE(measure_on("slow-load").init.load, mock::delay); }
TEST(Phases, HoldOpeningTheDevice) { EXPECT_GE(measure_on("slow-open").init.device, mock::delay); }
TEST(Phases, HoldPreparing) { EXPECT_GE(measure_on("slow-prepare").init.prepare, mock::delay); }
TEST(Phases, HoldAllocationsInTheQueue) {
  EXPECT_GE(measure_on("slow-allocate").init.allocate, 3 * mock::delay);
}
TEST(Phases, HoldUploadsInTheQueue) { EXPECT_GE(measure_on("slow-upload").init.upload, mock::delay); }
TEST(Phases, HoldAHandleThatIsMadeOnFirstUse) {
  EXPECT_GE(measure_on("slow-handle").init.device, mock::delay);
}

TEST(Phases, HoldASlowFirstCallAndKeepItOutOfTheIterations) {
  const Measurement m = measure_on("slow-first-call");
  EXPECT_GE(m.init.first_run, mock::delay / 2);
  EXPECT_LT(m.iteration.max, m.init.first_run / 2);
}

TEST(Phases, ChargeQueuedWorkToTheIterationsThatEnqueuedIt) {
  const Measurement m = measure_on("slow-queue");
  EXPECT_GE(m.iteration.min, mock::queued_step);
  EXPECT_GE(m.iterating, 200 * mock::queued_step);
}

// Spends time where it is told to.
struct Sleeper final : Workload {
  [[nodiscard]] WorkloadInfo info() const override {
    return {.name = "sleeper", .iterations = 30, .natural_batch = batch, .tolerance = 0.5};
  }
  Properties set_up(const Device& /*device*/) override {
    std::this_thread::sleep_for(20ms);
    return {{"implementation", "naps"}};
  }
  std::int64_t run(std::int64_t count) override {
    count = std::min(count, ends_after - done);
    done += count;
    largest_batch = std::max(largest_batch, count);
    std::this_thread::sleep_for(count * 1ms);
    const PhaseScope scope(Phase::output);
    std::this_thread::sleep_for(count * 2ms);
    return count;
  }
  void finish() override { std::this_thread::sleep_for(40ms); }
  std::optional<double> check(const Device& /*reference*/) override { return error; }

  std::int64_t batch = 1;
  std::int64_t ends_after = 1'000'000;
  double error = 0.25;
  std::int64_t done = 0;
  std::int64_t largest_batch = 0;
};

TEST(Measure, InFullRunsEachIterationOnceAndAddsUpToTheWallClock) {
  Sleeper sleeper;
  const Device device = open_reference();
  const auto begin = Clock::now();
  const Measurement m = measure(sleeper, device, {.full = true});
  EXPECT_EQ(sleeper.done, 30);
  EXPECT_FALSE(m.projected);
  EXPECT_GE(m.iterating, 30ms);
  EXPECT_GE(m.output, 100ms);
  EXPECT_GE(m.other, 20ms);
  EXPECT_LE(m.total() - device.opening_cost().total(), Clock::now() - begin);
  EXPECT_EQ(m.properties.at("implementation"), "naps");
}

TEST(Measure, OtherwiseProjectsTheTotalFromTheMedian) {
  Sleeper sleeper;
  const Measurement m = measure(sleeper, open_reference(), {.iterations = 1'000'000, .budget = 0s});
  EXPECT_TRUE(m.projected);
  EXPECT_EQ(m.iteration.samples.size(), 6);
  EXPECT_DOUBLE_EQ(m.total().count(), (m.init.total() + 1e6 * m.iteration.median).count());
}

TEST(Measure, GrowsBatchesToTheWorkloadsNaturalSize) {
  Sleeper sleeper;
  sleeper.batch = 40;
  measure(sleeper, open_reference(), {.budget = 0s, .min_samples = 1});
  EXPECT_GT(sleeper.largest_batch, 20) << "20 iterations fill a batch's time";
}

TEST(Measure, CountsOnlyTheIterationsOfAJobThatEndsEarly) {
  for (const std::int64_t end : {0, 1, 2, 7}) {
    Sleeper sleeper;
    sleeper.ends_after = end;
    const Measurement m = measure(sleeper, open_reference(), {.full = true});
    EXPECT_EQ(m.iterations, end);
    EXPECT_EQ(m.iteration.samples.empty(), end < 2);
  }
}

TEST(Measure, DoesNotJudgeAShortJobByItsSingleIterations) {
  Sleeper sleeper;
  sleeper.batch = 64;
  const Measurement m = measure(sleeper, open_reference(), {.iterations = 7, .full = true});
  EXPECT_EQ(sleeper.largest_batch, 5);
  EXPECT_EQ(m.iteration.samples.size(), 1);
}

TEST(Measure, CallsAnErrorAboveTheToleranceOrNanWrong) {
  for (const double error : {0.5, 0.6, std::nan("")}) {
    Sleeper sleeper;
    sleeper.error = error;
    EXPECT_EQ(measure(sleeper, open_reference(), {.iterations = 1, .full = true}).wrong(), error != 0.5);
  }
}

TEST(Measure, StopsBetweenBatchesWhenAsked) {
  Sleeper sleeper;
  const auto stop = [](const Progress& progress) {
    if (progress.done == 1) request_stop();
  };
  EXPECT_THROW(measure(sleeper, open_reference(), {.on_progress = stop}), Interrupted);
  EXPECT_EQ(sleeper.done, 2);
}

}  // namespace
}  // namespace backplane::tests
