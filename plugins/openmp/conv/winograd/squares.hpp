// The outputs in squares of 2×2, numbered in the order of channels-last memory.
#pragma once

#include "conv/correlation.hpp"
#include "conv/winograd/transforms.hpp"

namespace backplane::openmp::conv::winograd {

class Squares {
 public:
  explicit Squares(const Correlation& problem);

  [[nodiscard]] Index count() const { return volume(counts_); }

  /// The inputs, or the outputs, of some squares in the tensor at `base`. `table` has room for as many.
  template <class Byte>
  Pixels<Byte> inputs(const Range& range, Byte* base, const ImageStrides& strides, Square* table) const {
    return {base, strides.pixel[2], strides.pixel[3], list(range, inputs_, strides.pixel, table)};
  }
  template <class Byte>
  Pixels<Byte> outputs(const Range& range, Byte* base, const ImageStrides& strides, Square* table) const {
    return {base, strides.pixel[2], strides.pixel[3], list(range, outputs_, strides.pixel, table)};
  }

 private:
  // Along the height or the width, square i has `length` pixels from 2 i − padding on.
  struct Side {
    Index length;
    Index padding;
    Index extent;
  };
  using Sides = std::array<Side, 2>;

  std::span<const Square> list(const Range& range, const Sides& sides, const Quad& strides,
                               Square* table) const;

  Quad counts_;
  Sides inputs_;
  Sides outputs_;
};

}  // namespace backplane::openmp::conv::winograd
