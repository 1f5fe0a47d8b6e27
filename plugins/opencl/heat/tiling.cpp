#include "heat/tiling.hpp"

#include <algorithm>
#include <limits>

#include "api.hpp"

namespace backplane::opencl {
namespace {

constexpr std::int64_t line_bytes = 64;
constexpr std::int64_t ring_bytes = 512
                                    << 10;  // of a core's second-level cache, which OpenCL does not report
constexpr std::int64_t longest_row = 8192;

// Rough costs, in steps of a cell that is in the cache.
constexpr double launch_cost = 60000;
constexpr double tile_cost = 2000;
constexpr double memory_cost = 1;  // for each cell, once in a launch

// The extent of a tile with its margins, as a mean over the steps.
double swept(const Grid& grid, const Tiling& tiling, int axis) {
  const std::int64_t parts = tiling.parts[axis];
  const std::int64_t margins = grid.periodic[axis] ? 2 : std::min<std::int64_t>(parts - 1, 2);
  return static_cast<double>(divide_up(grid.extents[axis], parts)) +
         static_cast<double>(margins * (tiling.steps - 1)) / 2;
}

double cost_of_a_step(const Grid& grid, const Tiling& tiling, std::int64_t threads) {
  const auto steps = static_cast<double>(tiling.steps);
  const double cells = swept(grid, tiling, 0) * swept(grid, tiling, 1) *
                       static_cast<double>(divide_up(grid.extents[2], tiling.parts[2]));
  const auto rounds = static_cast<double>(divide_up(tiling.tasks(), threads));
  return rounds * cells * (1 + memory_cost / steps) +
         (launch_cost + tile_cost * static_cast<double>(tiling.tasks())) / steps;
}

}  // namespace

Tiling columns(const Grid& grid) {
  return {{divide_up(grid.extents[0], column_height), grid.extents[1], grid.extents[2]}};
}

Tiling tiles(const Grid& grid, std::int64_t threads) {
  const auto [nx, ny, nz] = grid.extents;
  const std::int64_t z_parts = divide_up(nz, longest_row);
  const std::int64_t line = line_bytes / grid.cell_bytes;
  const std::int64_t row = divide_up(divide_up(nz, z_parts), line) * line;

  Tiling best;
  double least = std::numeric_limits<double>::infinity();
  // There are no margins along z, so rows that are cut take one step at a time.
  for (std::int64_t steps = 1; steps <= (z_parts == 1 ? 32 : 1); steps *= 2) {
    const std::int64_t margins = 2 * (steps - 1);
    // A single step has no rings, but reads each of its planes three times.
    const std::int64_t rows = ring_bytes / (3 * std::max<std::int64_t>(steps - 1, 1) * row * grid.cell_bytes);
    const bool whole = !grid.periodic[1] && ny <= rows;
    if (!whole && rows <= margins) break;
    const std::int64_t fewest = whole ? 1 : divide_up(ny, rows - margins);
    for (std::int64_t y_parts = fewest; y_parts <= std::min(ny, fewest + threads - 1); ++y_parts) {
      const std::int64_t tall = divide_up(ny, y_parts) + margins;
      // The spare line keeps planes from falling on the same sets of the cache.
      const std::int64_t plane = (grid.periodic[1] ? tall : std::min(tall, ny)) * row + line;
      for (std::int64_t x_parts = 1; x_parts <= std::min(nx, threads); ++x_parts) {
        const Tiling tiling{{x_parts, y_parts, z_parts}, steps, row, plane};
        if (const double cost = cost_of_a_step(grid, tiling, threads); cost < least) {
          least = cost;
          best = tiling;
        }
      }
    }
  }
  return best;
}

}  // namespace backplane::opencl
