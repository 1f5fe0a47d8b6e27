#include "heat/ranks/slab.hpp"

#include <fmt/core.h>

#include <backplane/error.hpp>
#include <backplane/text.hpp>
#include <cmath>

#include "heat/grid.hpp"
#include "heat/problem/resolve.hpp"

namespace backplane::heat {
namespace {

// No backend fuses more steps than this.
constexpr std::int64_t deepest_halo = 16;
// Overlapping computes two more halos' worth of planes at each cut, which thinner slabs cannot afford.
constexpr std::int64_t thinnest_overlapped = 96;

// Planes along x are contiguous in files and on devices, so another axis must be much longer to win.
int axis_to_cut(const Dims& shape) {
  const int other = shape[2] > 2 * shape[1] ? 2 : 1;
  return shape[other] > 2 * shape[0] || shape[0] == 1 ? other : 0;
}

void choose_halo(Slab& slab, std::int64_t thinnest, const Team& team, const HaloOptions& options) {
  // An overlapped slab has an edge at each cut and an interior, each at least as thick as a halo.
  const auto deepest = [&](bool overlap) { return overlap ? thinnest / 3 : thinnest; };
  // Within a machine a message is a copy by the cores that compute, so there is nothing to hide.
  const bool networked = std::ssize(team.local_ranks()) < team.size();
  slab.overlap = options.overlap.value_or(networked && thinnest >= thinnest_overlapped &&
                                          options.depth.value_or(1) <= deepest(true));
  // A step costs (thickness + extra x depth) planes, times (1 + 1 / depth) for a pass's trip through
  // memory. This depth makes that least.
  const double extra = slab.overlap ? 6 : 2;
  slab.halo = options.depth.value_or(std::clamp<std::int64_t>(
      std::llround(std::sqrt(static_cast<double>(thinnest) / extra)), 1, deepest_halo));
  if (slab.halo >= 1 && slab.halo <= deepest(slab.overlap)) return;
  throw InvalidInput(fmt::format(
      "a halo of {}{} does not fit: the thinnest slab has {}, and takes {}; use fewer ranks",
      format_count(slab.halo, "plane"), slab.overlap ? " with overlap" : "", format_count(thinnest, "plane"),
      deepest(slab.overlap) > 0 ? fmt::format("1 to {}", deepest(slab.overlap)) : "none"));
}

}  // namespace

Slab cut_slab(const Cell& size, const std::array<Boundary, 6>& boundaries, const Team& team,
              const HaloOptions& options) {
  const Box core = core_of(size, boundaries);
  const int axis = axis_to_cut(core.shape());
  const std::int64_t planes = core.shape()[axis];
  Slab slab{.axis = axis,
            .holders = static_cast<int>(std::min<std::int64_t>(team.size(), planes)),
            .own = {.to = size},
            .window = {.to = size}};
  const int rank = std::min(team.rank(), slab.holders - 1);
  if (slab.holders > 1) {
    choose_halo(slab, planes / slab.holders, team, options);
    const bool periodic = boundaries[std::size_t{2} * axis].kind == Boundary::Kind::periodic;
    const auto start = [&](std::int64_t holder) {
      return core.from[axis] + planes / slab.holders * holder + std::min(holder, planes % slab.holders);
    };
    // A mirror's window has a shell on every face, and so one more plane at a cut.
    const std::int64_t shell = core.from[axis];
    if (rank > 0 || periodic) {
      slab.neighbours[0] = (rank + slab.holders - 1) % slab.holders;
      slab.own.from[axis] = start(rank);
      slab.window.from[axis] = start(rank) - slab.halo - shell;
    }
    if (rank + 1 < slab.holders || periodic) {
      slab.neighbours[1] = (rank + 1) % slab.holders;
      slab.own.to[axis] = start(rank + 1);
      slab.window.to[axis] = start(rank + 1) + slab.halo + shell;
    }
  }
  if (rank != team.rank()) {
    slab.own.to[axis] = slab.own.from[axis];
    slab.neighbours = {};
  }
  return slab;
}

std::vector<Image> images_of(const Box& box, const Slab& slab, const Cell& size) {
  std::vector<Image> images;
  for (const std::int64_t lap : {-1, 0, 1}) {
    Cell origin{};
    origin[slab.axis] = lap * size[slab.axis];
    const Box window = counted_from(origin, slab.window);
    const Box shared = intersection(box, window);
    if (!is_empty(shared)) images.push_back({shared, counted_from(window.from, shared)});
  }
  return images;
}

Array read_window(const Slab& slab, const Cell& size, const std::function<Array(const Box&)>& read) {
  const std::vector<Image> images = images_of({.to = size}, slab, size);
  if (images.size() == 1) return read(images.front().in_grid);
  Array window;
  for (const Image& image : images) {
    const Array planes = read(image.in_grid);
    if (window.count() == 0) window = Array(planes.type(), slab.window.shape());
    copy(planes.view(), part(window.view(), image.in_window));
  }
  return window;
}

std::optional<double> own_value(const Domain& domain, const Array& field, const Cell& cell) {
  const Slab& slab = domain.slab();
  if (cell[slab.axis] < slab.own.from[slab.axis] || cell[slab.axis] >= slab.own.to[slab.axis])
    return std::nullopt;
  const std::int64_t index =
      index_of(domain.window().problem().size, counted_from(slab.window.from, {cell}).from);
  return with_values(field, [&](auto values) -> double { return values[index]; });
}

}  // namespace backplane::heat
