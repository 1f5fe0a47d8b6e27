// Racing a backend's heat on a cube against a rival.
#pragma once

#include <backplane/backplane.hpp>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cuda/study_kernels.hpp"
#include "interleave.hpp"
#include "openmp/baselines.hpp"

namespace backplane::benchmarks {

using Work = std::function<void()>;

inline constexpr HeatOptions insulated{.weights = {study_weight, study_weight, study_weight}};
inline constexpr HeatFace fixed{.resistance = 0, .ambient = 1};
inline constexpr HeatFace cooled{.resistance = 30, .ambient = 0.5};
inline constexpr HeatOptions exchanging{.weights = {0.12, 0.12, 0.12},
                                        .faces = {fixed, cooled, cooled, fixed, fixed, cooled}};

struct Cube {
  int side;
  int steps;  ///< in one turn
  Type type = Type::f32;
  HeatOptions options = insulated;
  int materials = 0;  ///< the first so many of resistivity, inverse capacity and source

  [[nodiscard]] Dims shape() const { return {side, side, side}; }
  [[nodiscard]] double updates() const { return static_cast<double>(steps * element_count(shape())); }
};

// Those that the device computes on, which Kokkos::Serial has one of whatever it was offered.
inline int threads_of(const Device& device) { return std::stoi(device.info().properties.at("threads")); }

// One plane, repeated, is as costly to compute on as a random field and much quicker to make.
inline Tensor filled(const Device& device, const Layout& layout, double low, double high) {
  Tensor tensor = Tensor::allocate(device, layout);
  const Array plane = Array::random(layout.type, {1, layout.shape[1], layout.shape[2]}, 7, low, high);
  copy(Tensor::from_host(device, plane).broadcast(layout.shape), tensor);
  return tensor;
}

inline Work plugin(const Device& device, const Cube& cube) {
  const Operand field{.layout = Layout::dense(cube.type, cube.shape()), .open_strides = true};
  const auto material = [&](int place) {
    return place < cube.materials ? std::optional(field) : std::nullopt;
  };
  const Plan plan =
      heat_operation({field, field, material(0), material(1), material(2)}, cube.options).prepare(device);

  constexpr std::array<std::pair<double, double>, 5> ranges{{{0, 1}, {0, 1}, {1, 10}, {0.1, 1}, {0, 1e-5}}};
  std::vector<Tensor> tensors;
  for (const auto& [low, high] : std::span(ranges).first(2 + cube.materials)) {
    tensors.push_back(filled(device, plan.layout("u"), low, high));
  }
  return [plan, tensors, steps = cube.steps, workspace = plan.allocate_workspace()] {
    plan.execute(std::vector<Plan::Binding>(tensors.begin(), tensors.end()),
                 {.steps = steps, .workspace = &workspace});
    plan.device().synchronize();
  };
}

// On as many threads as `device`, which is a processor.
inline Work plain_loop(const Device& device, const Cube& cube) {
  return [loop = std::make_shared<PlainLoop>(cube.side, threads_of(device)), cube] {
    loop->advance(cube.steps);
  };
}

inline void race(const std::string& name, const Cube& cube, const Work& work, const char* rival_name,
                 const Work& rival) {
  const std::vector<Turns> seconds = interleave({work, rival}, cube.side < 128 ? 31 : 9);
  std::printf("  %3d^3 %s %-22s %8.2f Gcell/s %6.2f x %s\n", cube.side, to_string(cube.type).c_str(),
              name.c_str(), 1e-9 * cube.updates() / median(seconds[0]), ratio(seconds[1], seconds[0]),
              rival_name);
  std::fflush(stdout);
}

}  // namespace backplane::benchmarks
