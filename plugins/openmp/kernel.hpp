// The way into the code that is compiled once for each instruction set.
#pragma once

#include <string_view>
#include <vector>

#include "problem.hpp"
#include "tiling.hpp"

namespace backplane::openmp {

/// A field in the kernel's order of axes. An absent one has no data.
template <class T>
struct View {
  T* data = nullptr;
  Triple strides{};
};

/// Advances `from` into `to`.
template <class T>
struct Pass {
  const Problem* problem;
  const Tiling* tiling;
  Index steps;  ///< at most the tiling's
  /// For a resident tiling. After earlier steps, a tile's core is in its scratch and not in `from`. Before
  /// later ones, `to` gets only the planes that are in some tile's halo.
  Index earlier_steps;
  Index later_steps;
  View<const T> from;
  View<T> to;
  View<const T> resistivity;
  View<const T> inverse_capacity;
  View<const T> source;
  bool bypass_cache;  ///< for a grid that would be evicted before the next pass reads it
};

/// `scratch` starts on a cache line and has the tiling's layout.
template <class T>
using AdvanceTile = void (*)(const Pass<T>& pass, const Tile& tile, T* scratch);

struct Kernel {
  std::string_view instruction_set;
  Index vector_bytes;
  AdvanceTile<float> advance_f32;
  AdvanceTile<double> advance_f64;
};

/// Those that this processor can run: at least one, and the fastest first.
std::vector<Kernel> runnable_kernels();

}  // namespace backplane::openmp
