#include "conv/winograd/squares.hpp"

namespace backplane::openmp::conv::winograd {

Squares::Squares(const Correlation& problem) : counts_(problem.outputs()), inputs_{}, outputs_{} {
  for (std::size_t side = 0; side < 2; ++side) {
    const Axis& axis = problem.axes[2 + side];
    counts_[2 + side] = divide_up(axis.outputs, 2);
    inputs_[side] = {4, axis.padding, axis.inputs};
    outputs_[side] = {2, 0, axis.outputs};
  }
}

std::span<const Square> Squares::list(const Range& range, const Sides& sides, const Quad& strides,
                                      Square* table) const {
  // The bits of the pixels that are inside, `step` apart.
  const auto inside = [](const Side& side, Index first, Index step) {
    unsigned bits = 0;
    for (Index i = std::max<Index>(0, -first); i < std::min(side.length, side.extent - first); ++i)
      bits |= 1U << (i * step);
    return bits;
  };
  for (Index done = 0; done < range.count;) {
    const Index line = (range.first + done) / counts_[3];
    const Index image = line / counts_[2];
    const Index top = 2 * (line % counts_[2]) - sides[0].padding;
    const Index offset = image / counts_[1] * strides[0] + image % counts_[1] * strides[1];
    const unsigned rows = inside(sides[0], top, 4);
    for (Index w = (range.first + done) % counts_[3]; w < counts_[3] && done < range.count; ++w, ++done) {
      const Index left = 2 * w - sides[1].padding;
      const unsigned pixels = rows * inside(sides[1], left, 1);
      // A square that is wholly in the padding may be any distance away.
      table[done] = {pixels == 0 ? 0 : offset + top * strides[2] + left * strides[3], pixels};
    }
  }
  return {table, static_cast<std::size_t>(range.count)};
}

}  // namespace backplane::openmp::conv::winograd
