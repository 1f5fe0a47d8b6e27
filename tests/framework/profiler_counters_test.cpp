#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include "mocks/profiled/fixture.hpp"

namespace backplane::tests {
namespace {

using Counters = ProfilerTest;

TEST_F(Counters, OfACpuCoverOldAndNewThreadsAndKeepTheTimes) {
  const Plan touch = plan("touch", open_device("paging"));
  touch.execute({});
  start_kernel_profiler({.metrics = {"page-faults", "task-clock", "page-faults"}});
  if (notes().find("read around each launch") == std::string::npos) GTEST_SKIP() << notes();
  touch.execute({}, {.steps = 1000});
  touch.execute({}, {.steps = 3000});

  const KernelTime kernel = current_profile().kernels.at(0);
  EXPECT_EQ(kernel.count, 2);
  EXPECT_GT(kernel.min.count(), 0);
  EXPECT_EQ(kernel.metrics.size(), 2);
  // Three threads touch 2,000 pages each in the mean, and a new thread has pages of its own.
  EXPECT_GE(kernel.metrics.at("page-faults"), 6000);
  EXPECT_LE(kernel.metrics.at("page-faults"), 6500);
  EXPECT_GT(kernel.metrics.at("task-clock"), 0);
}

TEST_F(Counters, OfACpuAreEachGivenOrExplained) {
  const Plan touch = plan("touch", open_device("paging"));
  start_kernel_profiler(
      {.metrics = {"memory", "cache", "occupancy", "tensor", "context-switches", "LLC-loads", "r00c0"}});
  for (int i = 0; i < 20; ++i) touch.execute({}, {.steps = 1000});  // a turn at the hardware for each
  const KernelTime kernel = current_profile().kernels.at(0);
  for (const std::string name :
       {"cache-misses", "dTLB-load-misses", "page-faults", "L1-dcache-loads", "L1-dcache-load-misses",
        "cache-references", "task-clock", "cycles", "instructions", "context-switches", "LLC-loads", "r00c0"})
    EXPECT_NE(kernel.metrics.contains(name), notes().find(name) != std::string::npos) << name << notes();
  EXPECT_CONTAINS(notes(), "tensor does not apply to a CPU");
  EXPECT_EQ(kernel.count, 20);
}

// As a container's default rules do. It cannot be undone, so it is for a process of the test's own.
bool forbid_perf_event() {
  std::array<sock_filter, 4> rules{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_perf_event_open},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog filter{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

TEST_F(Counters, ThatLinuxForbidsGiveTheRemedyAndKeepTheTimes) {
  if (prctl(PR_GET_SECCOMP) < 0) GTEST_SKIP() << "this Linux has no seccomp";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    if (!forbid_perf_event()) std::_Exit(2);
    start_kernel_profiler({.metrics = {"occupancy"}});
    plan("nap", open_device("paging")).execute({});
    std::fputs(notes().c_str(), stderr);
    std::_Exit(current_profile().kernels.at(0).total >= std::chrono::milliseconds(1) ? 0 : 1);
  };
  EXPECT_EXIT(
      run(), testing::ExitedWithCode(0),
      "task-clock, cycles, instructions: not permitted; run `sudo sysctl kernel.perf_event_paranoid=2`");
}

TEST_F(Counters, ThatNoOpenDeviceKnowsAreRefusedWithThoseThatExist) {
  const Plan nap = plan("nap", open_device("paging"));
  for (const std::string name : {"cylces", "", "r", "r1g", "r-1", "r11111111111111111"}) {
    const auto start = [&] { start_kernel_profiler({.metrics = {"cycles", name}}); };
    EXPECT_REFUSED(InvalidInput, start(), "a CPU has no metric '" + name + "'; use a set (memory, cache,");
    EXPECT_REFUSED(InvalidInput, start(), "an event (cycles, instructions,");
  }
  EXPECT_FALSE(kernel_profiler_running());
  nap.execute({});
  EXPECT_TRUE(current_profile().kernels.empty());
}

TEST_F(Counters, AreCheckedByTheFirstDeviceToOpenAndOnlyNotedByLaterOnes) {
  start_kernel_profiler({.metrics = {"ticks"}});
  EXPECT_REFUSED(InvalidInput, open_device("paging"), "a CPU has no metric 'ticks'");
  clockwork({{"counters", "yes"}});
  plan("nap", open_device("paging")).execute({});
  EXPECT_CONTAINS(notes(), "a CPU has no metric 'ticks'");
  EXPECT_GT(named(current_profile().kernels, "nap: asleep").total.count(), 0);
}

TEST_F(Counters, OfAPluginReplaceTheTimesAndSaySo) {
  const Plan wind = plan("wind", clockwork({{"counters", "yes"}, {"trace", "yes"}}));
  start_kernel_profiler({.mode = trace, .metrics = {"ticks"}});
  wind.execute({}, {.steps = 3});
  stop_kernel_profiler();

  const Profile profile = current_profile();
  const KernelTime spring = named(profile.kernels, "spring");
  EXPECT_EQ(spring.count, 3);
  EXPECT_EQ(spring.metrics.at("ticks"), mock::step.count());
  EXPECT_EQ(spring.total.count(), 0);
  EXPECT_TRUE(profile.launches.empty());
  EXPECT_CONTAINS(notes(), "so its kernels are not timed, and every other time of this run is too long");
  EXPECT_FALSE(ledger(wind.device()).table_running);
}

TEST_F(Counters, OfAPluginPauseWhileItTriesItsKernelsOut) {
  start_kernel_profiler({.metrics = {"ticks"}});
  plan("wind", clockwork({{"counters", "yes"}})).execute({});
  const Profile profile = current_profile();
  EXPECT_EQ(profile.kernels.size(), 2);
  EXPECT_EQ(named(profile.kernels, "spring").count, 1);
}

TEST_F(Counters, ThatAPluginForbidsOrLacksKeepTheTimes) {
  start_kernel_profiler({.metrics = {"ticks"}});
  plan("wind", clockwork({{"counters", "refuse"}})).execute({});
  plan("wind", clockwork()).execute({});
  EXPECT_DOUBLE_EQ(current_profile().kernels.at(0).total / mock::step, 2);
  EXPECT_EQ(notes(),
            "clockwork: ask the watchmaker. Its kernels are timed without counters.\n"
            "clockwork: has no counters. Its kernels are timed without counters.\n");
}

}  // namespace
}  // namespace backplane::tests
