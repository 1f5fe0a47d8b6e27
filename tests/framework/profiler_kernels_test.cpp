#include <atomic>
#include <backplane/backends.hpp>
#include <backplane/copy.hpp>
#include <thread>

#include "mocks/profiled/fixture.hpp"
#include "support/backends.hpp"

namespace backplane::tests {
namespace {

using namespace std::chrono_literals;
using Kernels = ProfilerTest;

double in_steps(Seconds time) { return time / mock::step; }
Seconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }

TEST_F(Kernels, AreNotRecordedBeforeTheStartOrAfterTheStop) {
  const Plan wind = plan("wind", clockwork());
  wind.execute({});
  EXPECT_FALSE(kernel_profiler_running());
  EXPECT_TRUE(current_profile().kernels.empty());

  start_kernel_profiler();
  EXPECT_TRUE(kernel_profiler_running());
  EXPECT_REFUSED(InvalidInput, start_kernel_profiler(), "is running already");
  wind.execute({});
  stop_kernel_profiler();
  wind.execute({});
  EXPECT_EQ(current_profile().kernels.at(0).count, 1);
  EXPECT_EQ(ledger(wind.device()).events_made, 2);
  EXPECT_EQ(ledger(wind.device()).events_alive, 0);
}

TEST_F(Kernels, OnAQueueAreTimedByItsEventsAndTheLongestComesFirst) {
  const Device device = clockwork();
  const Plan brief = plan("wind", device);
  const Plan lengthy = plan("wind", device, {{"name", "by key"}});
  start_kernel_profiler();
  brief.execute({});
  for (const std::int64_t steps : {2, 1, 9}) lengthy.execute({}, {.steps = steps});

  const Profile profile = current_profile();
  ASSERT_EQ(profile.kernels.size(), 2);
  const KernelTime& first = profile.kernels[0];
  EXPECT_EQ(first.device + " " + first.name, "clockwork wind: by key");
  EXPECT_EQ(first.count, 3);
  EXPECT_DOUBLE_EQ(in_steps(first.total), 12);
  EXPECT_DOUBLE_EQ(in_steps(first.min), 1);
  EXPECT_DOUBLE_EQ(in_steps(first.mean()), 4);
  EXPECT_DOUBLE_EQ(in_steps(first.max), 9);
  EXPECT_TRUE(profile.launches.empty());
}

TEST_F(Kernels, OnAQueueNeverDrainItAndHoldFewEvents) {
  const Plan wind = plan("wind", clockwork());
  start_kernel_profiler();
  const mock::Ledger& asked = ledger(wind.device());
  const std::int64_t before = asked.synchronizations;
  for (int i = 0; i < 10000; ++i) wind.execute({});
  EXPECT_EQ(asked.synchronizations, before);
  EXPECT_GE(asked.least_backlog, 1024);
  EXPECT_LE(asked.events_alive, 2 * 1024 + 1);
  EXPECT_EQ(current_profile().kernels.at(0).count, 10000);
}

TEST_F(Kernels, LieOnTheHostsClockBetweenTheirCallAndTheQuery) {
  for (const Plan& each : {plan("nap", open_device("paging")), plan("empty", open_mock("slow-queue"))}) {
    start_kernel_profiler({.mode = trace});
    const Seconds before = now();
    for (int i = 0; i < 3; ++i) each.execute({}, {.steps = 5});
    stop_kernel_profiler();
    const Seconds after = now();

    const Profile profile = current_profile();
    ASSERT_EQ(profile.launches.size(), 3);
    Seconds free_from = before;
    for (const KernelLaunch& launch : profile.launches) {
      EXPECT_GE(launch.duration, 5ms);
      EXPECT_GE(launch.begin + 10ns, free_from);  // for the rounding of seconds since boot
      free_from = launch.begin + launch.duration;
    }
    EXPECT_LE(free_from, after);
    clear_kernels();
  }
}

TEST_F(Kernels, OfDevicesThatOpenAndCloseMeanwhileAreKept) {
  start_kernel_profiler({.mode = trace});
  plan("wind", open_device("clockwork:1")).execute({});
  plan("nap", open_device("paging")).execute({});
  const Profile profile = current_profile();
  ASSERT_EQ(profile.launches.size(), 2);
  EXPECT_EQ(profile.launches[0].device + " " + profile.launches[0].name, "clockwork:1 wind: by hand");
  EXPECT_EQ(profile.launches[1].device + " " + profile.launches[1].name, "paging nap: asleep");
}

TEST_F(Kernels, OfTheOracleAreLeftOut) {
  start_kernel_profiler();
  for (const Device& device : {open_reference(), open_device("reference")}) {
    const Tensor source = Tensor::from_host(device, std::vector<float>(4), {4});
    copy(source, Tensor::allocate(device, Type::f64, {4}));
  }
  EXPECT_EQ(current_profile().kernels.at(0).count, 1);
}

TEST_F(Kernels, ThatAreStillQueuedAreClearedToo) {
  const Plan wind = plan("wind", clockwork());
  start_kernel_profiler({.mode = trace});
  wind.execute({});
  clear_kernels();
  wind.execute({}, {.steps = 7});
  const Profile profile = current_profile();
  EXPECT_EQ(profile.launches.size(), 1);
  EXPECT_DOUBLE_EQ(in_steps(profile.kernels.at(0).total), 7);
}

TEST_F(Kernels, OfALongTraceAreTheLatestAndAllAreCounted) {
  const Plan wind = plan("wind", clockwork({{"trace", "yes"}}));
  start_kernel_profiler({.mode = trace});
  wind.execute({}, {.steps = 99999});
  const Profile profile = current_profile();
  EXPECT_EQ(named(profile.kernels, "spring").count, 99999);
  ASSERT_EQ(profile.launches.size(), 65536);
  EXPECT_EQ(profile.launches.back().name, "bell");
  EXPECT_NEAR(in_steps(profile.launches.back().begin - profile.launches.front().begin), 65535, 0.01);
  EXPECT_CONTAINS(notes(), "keeps the latest 65,536 launches, and dropped 34,464");
}

TEST_F(Kernels, WithEndlessNamesAreSummed) {
  const Device device = clockwork();
  start_kernel_profiler();
  for (int i = 0; i < 5000; ++i) plan("wind", device, {{"name", std::to_string(i)}}).execute({});
  EXPECT_EQ(named(current_profile().kernels, "(others)").count, 5000 - 4096);
  EXPECT_CONTAINS(notes(), "clockwork: a device keeps 4,096 different kernels");
}

TEST_F(Kernels, InsideAnOperationShowThroughThePluginsTableApartFromItsTrials) {
  const Device device = clockwork({{"trace", "yes"}});
  start_kernel_profiler();
  plan("wind", device).execute({}, {.steps = 4});
  plan("wind", device).execute({}, {.steps = 1});
  ledger(device).lost = 1200;
  stop_kernel_profiler();

  const Profile profile = current_profile();
  EXPECT_EQ(profile.kernels.size(), 3);
  EXPECT_DOUBLE_EQ(in_steps(named(profile.kernels, "spring").total), 5);
  EXPECT_DOUBLE_EQ(in_steps(named(profile.kernels, "bell").total), 1);
  EXPECT_DOUBLE_EQ(in_steps(named(profile.kernels, "prepare wind").total), 6);
  EXPECT_CONTAINS(notes(), "no room to record 1,200 of its launches");
  EXPECT_EQ(ledger(device).events_made, 0);
  EXPECT_FALSE(ledger(device).table_running);
}

TEST_F(Kernels, AreTimedByEventsIfThePluginsTracingCannotStart) {
  start_kernel_profiler();
  plan("wind", clockwork({{"trace", "refuse"}})).execute({}, {.steps = 2});
  EXPECT_DOUBLE_EQ(in_steps(named(current_profile().kernels, "wind: by hand").total), 2);
  EXPECT_EQ(notes(), "clockwork: the loupe is missing. Each operation is timed as one kernel instead.\n");
}

TEST_F(Kernels, ThatFailLeaveTheirErrorForTheUsersNextWait) {
  for (const Device& device : {clockwork(), clockwork({{"trace", "yes"}})}) {
    const Plan wind = plan("wind", device);
    start_kernel_profiler();
    wind.execute({});
    ledger(device).fail_next_wait = true;
    stop_kernel_profiler();
    EXPECT_CONTAINS(notes(), "the spring broke; some launches may be missing");
    EXPECT_REFUSED(Error, device.synchronize(), "clockwork: the spring broke");
    EXPECT_NO_THROW(device.synchronize());
    EXPECT_EQ(ledger(device).events_alive, 0);
    clear_kernels();
  }
}

TEST_F(Kernels, AreEachCountedOnceWhileOtherThreadsOpenCloseAndQuery) {
  start_kernel_profiler({.mode = trace});
  std::atomic<int> running = 3;
  {
    std::vector<std::jthread> threads(3);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 100; ++i) {
          const Plan wind = plan("wind", clockwork());
          for (int j = 0; j < 10; ++j) wind.execute({});
        }
        --running;
      });
    }
    while (running > 0) static_cast<void>(current_profile());
  }
  EXPECT_EQ(current_profile().kernels.at(0).count, 3000);
}

}  // namespace
}  // namespace backplane::tests
