// Eight threads on shared devices. Each checks its own answers, and ThreadSanitizer the rest.
#include <gtest/gtest.h>

#include <atomic>
#include <backplane/backplane.hpp>
#include <backplane/profiler.hpp>
#include <backplane/runner.hpp>
#include <latch>
#include <thread>

#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

constexpr int threads = 8;
constexpr int rounds = 12;

class SharedDevices : public testing::Test {
 protected:
  // The mock has a queue with a thread of its own, and opaque buffers.
  static std::vector<std::string> names() {
    std::vector<std::string> all{"reference", "queued"};
    if (std::ranges::count(backend_names(), "openmp") > 0) all.emplace_back("openmp");
    return all;
  }

  static std::vector<Device> open_all() {
    std::vector<Device> devices;
    for (const std::string& name : names()) devices.push_back(open_device(name, {.threads = 1}));
    return devices;
  }

  // Neighbouring threads take neighbouring turns, so that each device has several at once.
  static void together(const std::function<void(int thread, int turn)>& work) {
    std::latch start(threads);
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      team.emplace_back([&, thread] {
        start.arrive_and_wait();
        for (int round = 0; round < rounds; ++round) EXPECT_NO_THROW(work(thread, thread + round));
      });
    }
  }

  static const Device& pick(const std::vector<Device>& devices, int turn) {
    return devices[static_cast<std::size_t>(turn) % devices.size()];
  }

  static Tensor filled(const Device& device, const Dims& shape, double value) {
    Tensor tensor = Tensor::allocate(device, Type::f32, shape);
    tensor.fill(value);
    return tensor;
  }

  // A filter of three ones triples a constant.
  static void expect_conv(const Device& device, std::int64_t width, float value) {
    const Tensor y = conv(filled(device, {1, 1, width + 2}, value), filled(device, {1, 1, 3}, 1));
    EXPECT_EQ(y.to_vector<float>(), std::vector<float>(width, 3 * value));
  }

  ScopedVariable path{"BACKPLANE_PLUGIN_PATH", mock_folder()};
};

TEST_F(SharedDevices, CopyTensorsBetweenThemInBothDirections) {
  const std::vector<Device> devices = open_all();
  together([&](int thread, int turn) {
    const Tensor there =
        filled(pick(devices, turn), {5, 7}, thread).permute({1, 0}).to(pick(devices, turn + 1));
    const Tensor back = Tensor::allocate(pick(devices, turn), Type::f64, {7, 5});
    copy(there, back);
    EXPECT_EQ(back.to_vector<double>(), std::vector<double>(35, thread));
  });
  for (const Device& device : devices) EXPECT_EQ(device.allocated_bytes(), 0);
}

// A column has gaps, so on opaque buffers writing it reads and writes its neighbours too.
TEST_F(SharedDevices, KeepEachThreadsColumnOfOneTensor) {
  for (const Device& device : open_all()) {
    const Tensor shared = filled(device, {4, threads}, 0);
    together([&](int thread, int turn) {
      const Tensor column = shared.slice(1, thread, thread + 1);
      column.fill(turn);
      EXPECT_EQ(column.to_vector<int>(), std::vector<int>(4, turn));
    });
  }
}

TEST_F(SharedDevices, ShareEagerPlansAndEvictThoseInUse) {
  for (const Device& device : open_all()) {
    const Tensor row = filled(device, {1, 1, 1200}, 1);
    const Tensor result = filled(device, {1, 1, 1200}, 0);
    std::atomic<int> distinct = 0;
    together([&](int thread, int turn) {
      expect_conv(device, 1 + turn % 3, static_cast<float>(thread));
      for (int i = 0; i < 12; ++i) {
        const int width = ++distinct;  // to more than the 1,024 that the cache holds
        copy(row.slice(2, 0, width), result.slice(2, 0, width));
      }
    });
    EXPECT_EQ(result.slice(2, 0, distinct).to_vector<float>(), std::vector<float>(distinct, 1));
  }
}

TEST_F(SharedDevices, RunAndMoveARunnerForEachThread) {
  const std::vector<Device> devices = open_all();
  Graph graph;
  const Value x = graph.input("x", Type::f32, {2, 4});
  const Value ones = graph.broadcast(graph.scalar(Type::f32, 1), {4, 3});
  graph.output("y", graph.apply(Function::relu, {graph.matmul(x, ones)}));
  together([&](int thread, int turn) {
    Runner runner(graph, pick(devices, turn), {.mode = thread % 2 == 0 ? Mode::graph : Mode::eager});
    const std::vector<float> values(8, static_cast<float>(turn));
    const std::array inputs{dense_view(values, {2, 4})};
    EXPECT_EQ(runner.timing(inputs).outputs.at(0).values<float>()[5], 4 * turn);
    runner.move_to(pick(devices, turn + 1));
    EXPECT_EQ(runner.run(inputs).at(0).values<float>()[0], 4 * turn);
  });
}

TEST_F(SharedDevices, OrderEventsOfDifferentThreads) {
  for (const Device& device : open_all()) {
    const Event first = device.record();
    together([&](int thread, int /*turn*/) {
      const Event before = device.record();
      expect_conv(device, 4, static_cast<float>(thread));
      EXPECT_GE(device.record().since(before), Seconds(0));
      EXPECT_GE(before.since(first), Seconds(0));
      device.synchronize();
    });
  }
}

// The first open loads the plugin, and whichever thread lets go last closes the device.
TEST_F(SharedDevices, OpenAndCloseOnAnyThread) {
  const std::vector<std::string> all = names();
  std::mutex mutex;
  Tensor passed;
  together([&](int thread, int turn) {
    const Device device = open_device(all[static_cast<std::size_t>(turn) % all.size()], {.threads = 1});
    expect_conv(device, 4, static_cast<float>(thread));
    Tensor held = filled(device, {3}, 7);
    {
      const std::scoped_lock lock(mutex);
      std::swap(held, passed);
    }
    EXPECT_TRUE(!held || held.to_vector<int>() == std::vector<int>(3, 7));
  });
}

TEST_F(SharedDevices, CountEveryScopeWhileProfilesAreReadAndKernelsTraced) {
  const std::vector<Device> devices = open_all();
  clear_scopes();
  together([&](int thread, int turn) {
    const Scope scope("turn");
    if (thread == 0) start_kernel_profiler({.mode = KernelProfileOptions::Mode::trace});
    if (thread == 1) static_cast<void>(current_profile());
    if (thread == 2) static_cast<void>(current_trace());
    if (thread == 3) clear_kernels();
    expect_conv(thread == 4 ? open_device("queued") : pick(devices, turn), 4, 1);
    if (thread == 0) stop_kernel_profiler();
  });
  const std::vector<ScopeTime> scopes = current_profile().scopes;
  const auto turns = std::ranges::find(scopes, "turn", &ScopeTime::name);
  ASSERT_NE(turns, scopes.end());
  EXPECT_EQ(turns->count, threads * rounds);
}

TEST_F(SharedDevices, KeepWorkingWhileScopesAreCleared) {
  const std::vector<Device> devices = open_all();
  together([&](int thread, int turn) {
    const Scope scope("thread " + std::to_string(thread));
    if (thread < 2) clear_scopes();
    expect_conv(pick(devices, turn), 4, 2);
  });
}

}  // namespace
}  // namespace backplane::tests
