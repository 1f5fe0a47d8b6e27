// How a grid is shared among work-items, and how many steps a launch makes.
#pragma once

#include <array>
#include <cstdint>

namespace backplane::opencl {

/// With z the fastest in memory.
struct Grid {
  std::array<std::int64_t, 3> extents;
  std::array<bool, 3> periodic;
  std::int64_t cell_bytes;
};

struct Tiling {
  std::array<std::int64_t, 3> parts{1, 1, 1};
  std::int64_t steps = 1;
  std::int64_t ring_row = 0;  ///< in cells, as is the next
  std::int64_t ring_plane = 0;

  [[nodiscard]] std::int64_t tasks() const { return parts[0] * parts[1] * parts[2]; }
  /// Of one work-item.
  [[nodiscard]] std::int64_t ring_cells() const { return 3 * (steps - 1) * ring_plane; }
};

inline constexpr std::int64_t column_height = 8;

/// For columns.cl.
Tiling columns(const Grid& grid);

/// For tiles.cl. The cuts along z do not depend on `threads`, so neither do the bits.
Tiling tiles(const Grid& grid, std::int64_t threads);

}  // namespace backplane::opencl
