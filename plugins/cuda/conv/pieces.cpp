#include "conv/pieces.hpp"

#include <algorithm>
#include <limits>

#include "kernel.hpp"

namespace backplane::cuda::conv {
namespace {

using plugin::ConvPass;

/// What a piece should have. It may have up to twice as much, which leaves room for the halo.
struct Size {
  std::int64_t elements;
  std::int64_t extent;
};

constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t most_whole_elements = std::numeric_limits<std::int32_t>::max();
// Enough to fill a card, and little enough to repack in the workspace.
constexpr std::int64_t piece_elements = std::int64_t{1} << 27;
// Some engines lay an axis along a side of the launch grid that ends at 65,535.
constexpr std::int64_t piece_extent = std::int64_t{1} << 15;
// Beyond this the pieces grow, since each costs a launch and some of the host's memory.
constexpr std::int64_t most_pieces = 4096;

void slice_x(Problem& problem, int axis, std::int64_t begin, std::int64_t end) {
  problem.x.slice(axis, begin, end);
  if (axis >= 2) problem.padding[axis - 2] += begin;
}

void slice_y(Problem& problem, int axis, std::int64_t begin, std::int64_t end) {
  problem.y.slice(axis, begin, end);
  if (problem.residual) problem.residual->slice(axis, begin, end);
  if (axis >= 2) problem.padding[axis - 2] -= begin * problem.stride[axis - 2];
}

Problem as_zeros(Problem problem) {
  problem.all_zero = true;
  return problem;
}

/// Without the inputs that are not read, and in a gradient without the outputs that read only padding.
Problem trimmed(const Problem& whole) {
  if (whole.y.count() == 0) return as_zeros(whole);
  Problem problem = whole;
  for (int axis = 0; axis < problem.spatial_rank(); ++axis) {
    const std::int64_t stride = problem.stride[axis];
    const std::int64_t inputs = problem.x.extents[axis + 2];
    const auto outputs_before = [&](std::int64_t input) {  // those whose window starts before it
      return std::min(divide_up(std::max<std::int64_t>(input + problem.padding[axis], 0), stride),
                      problem.y.extents[axis + 2]);
    };
    const std::int64_t first = outputs_before(1 - problem.window(axis));
    const std::int64_t end = outputs_before(inputs);
    if (first == end) return as_zeros(whole);
    if (problem.pass != ConvPass::forward) slice_y(problem, axis + 2, first, end);
    // Less than a stride may stay unread, so that ordinary layers need no repacking.
    slice_x(problem, axis + 2, std::max<std::int64_t>(-problem.padding[axis], 0),
            inputs + std::min<std::int64_t>(problem.overhang(axis) + stride - 1, 0));
  }
  return problem;
}

/// Divides the output along the batch or a spatial axis; in a weights gradient, dy.
void cut_along(int axis, const Problem& whole, Size size, std::int64_t most_parts, Pieces& pieces) {
  const Problem read = trimmed(whole);
  const bool of_x = whole.pass == ConvPass::data_gradient;
  const std::int64_t extent = (of_x ? whole.x : whole.y).extents[axis];
  const std::int64_t wanted = std::max(std::max(read.x.count(), read.y.count()) / size.elements,
                                       std::max(read.x.extents[axis], read.y.extents[axis]) / size.extent);
  const std::int64_t parts = std::min(wanted, most_parts);
  if (read.all_zero || parts < 2) {
    pieces.push_back(whole);
    return;
  }

  // Pieces that start alike stay aligned, and share an engine.
  const std::int64_t unit = tensor_alignment * (of_x && axis >= 2 ? whole.stride[axis - 2] : 1);
  std::int64_t length = divide_up(extent, parts);
  if (length >= 4 * unit) length = round_up(length, unit);
  for (std::int64_t begin = 0; begin < extent; begin += length) {
    Problem& piece = pieces.emplace_back(whole);
    const std::int64_t end = std::min(begin + length, extent);
    if (of_x || axis == 0) slice_x(piece, axis, begin, end);
    if (!of_x || axis == 0) slice_y(piece, axis, begin, end);
  }
}

Pieces cut(const Problem& whole, Size size) {
  Pieces parts{whole};
  parts.front().dbias.reset();
  for (int axis = 0; axis < whole.x.rank; ++axis) {
    if (axis == 1) continue;
    Pieces finer;
    for (const Problem& part : parts) cut_along(axis, part, size, most_pieces / std::ssize(parts), finer);
    parts = std::move(finer);
  }

  Pieces pieces;
  for (const Problem& part : parts) {
    const Problem piece = trimmed(part);
    if (piece.all_zero && whole.pass == ConvPass::weights_gradient) continue;
    if (whole.pass == ConvPass::data_gradient && piece.x.count() < part.x.count())
      pieces.push_back(as_zeros(part));
    pieces.push_back(piece);
  }
  if (pieces.empty()) pieces.push_back(as_zeros(parts.front()));
  return pieces;
}

}  // namespace

bool sums_nothing(const Problem& problem) { return trimmed(problem).all_zero; }

std::vector<Pieces> ways_to_cut(const Problem& problem) {
  const bool large = std::max(problem.x.count(), problem.y.count()) > most_whole_elements;
  std::vector<Pieces> ways{cut(problem, {large ? piece_elements : unlimited, unlimited})};
  if (Pieces finer = cut(problem, {piece_elements, piece_extent}); finer.size() > ways.front().size())
    ways.push_back(std::move(finer));
  return ways;
}

}  // namespace backplane::cuda::conv
