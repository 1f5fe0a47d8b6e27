// A heat operation as the kernel sees it: axes reordered, and boundaries turned into ghost cells.
#pragma once

#include <array>
#include <backplane/plugin/heat.hpp>
#include <limits>

#include "index.hpp"

namespace backplane::openmp {

using Triple = std::array<Index, 3>;

/// Beyond each cell on an outer face lies a ghost, whose value is `scale * u + offset`. On a periodic
/// axis, u is that of the cell at the far end. The defaults insulate.
struct Face {
  double scale = 1;
  double offset = 0;
  double resistivity = std::numeric_limits<double>::infinity();  ///< the ghost's, if resistivity varies
  double flux = 0;  ///< what the ghost cannot carry, and is added to the source instead
};

/// The kernel advances along x, through planes of rows, and its vectors lie along z.
struct Problem {
  Problem(const plugin::HeatGrid& grid, const plugin::HeatExchange& exchange,
          const plugin::HeatMaterials& materials);

  /// An operand's extents or strides, in the kernel's order.
  [[nodiscard]] Triple reorder(const Index* values) const {
    return {values[axes[0]], values[axes[1]], values[axes[2]]};
  }
  [[nodiscard]] Index cells_per_line() const { return cache_line / cell_bytes; }
  /// Whether the axis has one cell, and its faces have been folded into heating and cooling.
  [[nodiscard]] bool folded(std::size_t axis) const { return size[axis] == 1 && !has_resistivity; }
  /// How many of the three material fields the kernel reads.
  [[nodiscard]] int field_count() const {
    return (has_resistivity ? 1 : 0) + (has_capacity ? 1 : 0) + (has_source ? 1 : 0);
  }

  Index cell_bytes;
  std::array<std::size_t, 3> axes;  ///< which of the operation's axes are the kernel's x, y and z
  Triple size;
  std::array<double, 3> weights{};
  std::array<bool, 3> periodic{};
  std::array<Face, 6> faces{};  ///< x low, x high, y low, ...

  /// Every cell gains `heating - cooling * u`. Only a folded axis cools, and those come first.
  double heating;
  double cooling = 0;

  bool has_resistivity;
  bool has_capacity;
  bool has_source;  ///< an operand, or a Face::flux
};

}  // namespace backplane::openmp
