#include "layers/nest.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace backplane::cuda::layers {

Nest make_nest(const std::array<const bp_tensor*, most_operands>& tensors, Axes axes) {
  const bp_tensor& first = *tensors[0];
  std::vector<Loop> loops;
  for (int axis = 0; axis < first.rank; ++axis) {
    if ((axes >> axis & 1U) == 0 || first.extents[axis] == 1) continue;
    if (first.extents[axis] == 0) return {.turns = 0};
    Loop& loop = loops.emplace_back(Loop{Divisor(first.extents[axis])});
    for (int i = 0; i < most_operands; ++i) loop.strides[i] = tensors[i] ? tensors[i]->strides[axis] : 0;
  }
  // A stride of 0 wraps around, so that broadcast axes go outermost.
  std::ranges::sort(
      loops, {}, [](const Loop& loop) { return static_cast<std::uint64_t>(std::abs(loop.strides[0])) - 1; });

  Nest nest;
  for (const Loop& loop : loops) {
    Loop& inner = nest.loops[nest.depth - 1];
    const auto continues = [&](std::int64_t outer_stride, std::int64_t inner_stride) {
      return outer_stride == inner_stride * inner.extent.value();
    };
    if (nest.turns == 1) {
      inner = loop;
    } else if (std::ranges::equal(loop.strides, inner.strides, continues)) {
      inner.extent = Divisor(inner.extent.value() * loop.extent.value());
    } else {
      nest.loops[nest.depth++] = loop;
    }
    nest.turns *= loop.extent.value();
  }
  return nest;
}

bool steps_by_vectors(const Nest& nest, int operand, int width, int level) {
  return std::all_of(nest.loops.begin() + level, nest.loops.begin() + nest.depth,
                     [&](const Loop& loop) { return loop.strides[operand] % width == 0; });
}

bool runs_in_vectors(const Nest& nest, int operand, int width) {
  const Loop& row = nest.loops[0];
  return row.extent.value() % width == 0 && row.strides[operand] == 1 &&
         steps_by_vectors(nest, operand, width, 1);
}

void take_vectors(Nest& nest, int width) {
  Loop& row = nest.loops[0];
  row.extent = Divisor(row.extent.value() / width);
  for (std::int64_t& stride : row.strides) stride *= width;
  nest.turns /= width;
}

}  // namespace backplane::cuda::layers
