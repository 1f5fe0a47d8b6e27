#include "tiling.hpp"

namespace backplane::openmp {

Tiling::Tiling(const Problem& problem, const Machine& machine, Index steps, const Triple& counts, Stay stay)
    : problem_(&problem),
      steps_(steps),
      counts_(counts),
      stay_(stay),
      scratch_(lay_out_scratch(machine.vector_bytes / problem.cell_bytes)) {}

Tile Tiling::tile(Index number) const {
  const Index line = number / counts_[2];
  return {span(0, line / counts_[1]), span(1, line % counts_[1]), span(2, number % counts_[2])};
}

Span Tiling::widest(std::size_t axis) const {
  const Index size = problem_->size[axis];
  const Index core = std::min(size, round_up(divide_up(size, counts_[axis]), granule(axis)));
  if (wraps_through_halo(axis)) return {0, core + 2 * steps_, {steps_, steps_ + core}};
  const Index halos = std::min(size - core, std::min<Index>(2, counts_[axis] - 1) * steps_);
  const Index low = std::min(halos, steps_);
  return {0, core + halos, {low, low + core}};
}

ScratchLayout Tiling::lay_out_scratch(Index lanes) const {
  const Problem& problem = *problem_;
  ScratchLayout layout{};
  // Conductances belong to faces, of which a row has one more than it has cells.
  layout.pitch = round_up(widest(2).size + (problem.has_resistivity ? 1 : 0), lanes);
  layout.margin = problem.folded(1) ? 0 : layout.pitch;
  // An odd number of lines spreads the same cell of successive planes over the cache's sets.
  const Index lines =
      divide_up(widest(1).size * layout.pitch + 2 * layout.margin, problem.cells_per_line()) | 1;
  layout.plane_cells = lines * problem.cells_per_line();

  // From the plane that is being read to the one that is taking its last step.
  const Index depth = widest(0).size;
  const Index in_flight = std::min(depth, steps_ + 1);
  layout.planes[ScratchLayout::Temperature] =
      resident() ? depth + steps_ + 1 : 2 * std::min(depth, steps_) + 1;
  if (problem.has_resistivity) {
    layout.planes[ScratchLayout::Resistivity] = std::min<Index>(depth, 2);
    layout.planes[ScratchLayout::XFaces] = in_flight + 1;
    layout.planes[ScratchLayout::YFaces] = in_flight;
    layout.planes[ScratchLayout::ZFaces] = in_flight;
  }
  if (problem.has_capacity) layout.planes[ScratchLayout::InverseCapacity] = in_flight;
  if (problem.has_source) layout.planes[ScratchLayout::Source] = in_flight;
  return layout;
}

Span Tiling::span(std::size_t axis, Index number) const {
  const Index size = problem_->size[axis];
  const Index granules = divide_up(size, granule(axis));
  const auto edge = [&](Index i) {
    const Index count = counts_[axis];
    return std::min(size, (granules / count * i + std::min(i, granules % count)) * granule(axis));
  };
  const Range core{edge(number), edge(number + 1)};
  Range read{core.begin - steps_, core.end + steps_};
  if (!wraps_through_halo(axis)) read = {std::max<Index>(0, read.begin), std::min(size, read.end)};
  return {read.begin, read.size(), {core.begin - read.begin, core.end - read.begin}};
}

// Rows are cut between cache lines, so that two threads seldom write to one.
Index Tiling::granule(std::size_t axis) const { return axis == 2 ? problem_->cells_per_line() : 1; }

// A tile that holds all of a periodic y or z finds the far end in its own plane. The far end of x is
// never at hand.
bool Tiling::wraps_through_halo(std::size_t axis) const {
  return problem_->periodic[axis] && (axis == 0 || counts_[axis] > 1);
}

}  // namespace backplane::openmp
