// What a host scope costs, and what the kernel profiler adds to a kernel of 50 µs on each backend that
// the arguments name, or on all that have a device.
#include <backplane/backplane.hpp>
#include <backplane/profiler.hpp>
#include <cmath>
#include <cstdio>
#include <optional>

#include "interleave.hpp"

namespace bp = backplane;

namespace {

using Clock = std::chrono::steady_clock;

void time_scopes() {
  constexpr int scopes = 6000;
  const auto one = [] {
    for (int i = 0; i < scopes; ++i) const bp::Scope scope("step");
  };
  const auto nested = [] {
    for (int i = 0; i < scopes / 3; ++i) {
      const bp::Scope outer("advance the solution");
      for (const std::string_view name : {"exchange the halos", "apply the stencil"})
        const bp::Scope inner(name);
    }
  };
  const auto turns = bp::benchmarks::interleave({one, nested}, 301);
  std::printf("a scope: %.1f ns alone, %.1f ns among nested ones\n\n",
              1e9 * bp::benchmarks::median(turns[0]) / scopes,
              1e9 * bp::benchmarks::median(turns[1]) / scopes);
}

// One step of heat.
class Kernel {
 public:
  Kernel(const bp::Device& device, std::int64_t planes)
      : u_(bp::Tensor::allocate(device, bp::Type::f32, {planes, 8, 32})),
        result_(bp::Tensor::allocate(device, u_.layout())),
        plan_(bp::heat_operation({bp::Operand::of("u", u_), bp::Operand::of("result", result_)},
                                 {.weights = {0.1, 0.1, 0.1}})
                  .prepare(device)),
        workspace_(plan_.allocate_workspace()) {
    u_.fill(1);
  }

  /// Of a launch, with the reading of what the profiler has left pending.
  [[nodiscard]] double seconds() const {
    constexpr int launches = 20;
    const Clock::time_point begin = Clock::now();
    for (int i = 0; i < launches; ++i) plan_.execute({u_, result_}, {.workspace = &workspace_});
    plan_.device().synchronize();
    bp::clear_kernels();
    return bp::Seconds(Clock::now() - begin).count() / launches;
  }

 private:
  bp::Tensor u_;
  bp::Tensor result_;
  bp::Plan plan_;
  bp::Tensor workspace_;
};

Kernel kernel_of_50_microseconds(const bp::Device& device) {
  double planes = 16;
  for (int round = 0; round < 12; ++round) {
    const Kernel kernel(device, std::llround(planes));
    bp::benchmarks::Turns turns(9);
    for (double& turn : turns) turn = kernel.seconds();
    planes = std::max(1.0, planes * std::min(50e-6 / bp::benchmarks::median(turns), 8.0));
  }
  return {device, std::llround(planes)};
}

// The rivals take turns as in interleave(), but starting and stopping are no part of a turn.
void time_profiler(const std::string& id) try {
  using Mode = bp::KernelProfileOptions::Mode;
  const Kernel kernel = kernel_of_50_microseconds(bp::open_device(id));
  const std::array<std::optional<Mode>, 3> modes{std::nullopt, Mode::count, Mode::trace};
  std::array<bp::benchmarks::Turns, 3> turns;
  for (std::size_t i = 0; i < 501 * modes.size(); ++i) {
    const std::size_t rival = (i + i / modes.size()) % modes.size();
    if (const std::optional<Mode> mode = modes[rival]) bp::start_kernel_profiler({.mode = *mode});
    turns[rival].push_back(kernel.seconds());
    bp::stop_kernel_profiler();
  }
  std::printf("%-14s kernel %5.1f µs; count mode adds %5.2f %%, trace mode %5.2f %%\n", id.c_str(),
              1e6 * bp::benchmarks::median(turns[0]), 100 * (bp::benchmarks::ratio(turns[1], turns[0]) - 1),
              100 * (bp::benchmarks::ratio(turns[2], turns[0]) - 1));
} catch (const bp::Unavailable& error) {
  std::printf("%s\n", error.what());
} catch (const bp::Unsupported& error) {
  std::printf("%s\n", error.what());
}

}  // namespace

int main(int count, char** words) try {
  time_scopes();
  for (const std::string& id :
       count > 1 ? std::vector<std::string>(words + 1, words + count) : bp::backend_names())
    time_profiler(id);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
