// Which outputs read which inputs. Padding is never stored or multiplied: the outputs are cut into
// segments that each use one set of taps, and the taps that would fall outside are left out.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "index.hpp"

namespace backplane::openmp::conv {

/// Images, depth, height and width. The images are an axis with one tap.
inline constexpr std::size_t rank = 4;
using Quad = std::array<Index, rank>;

constexpr Index volume(const Quad& extents) { return extents[0] * extents[1] * extents[2] * extents[3]; }

/// `count` indices, `step` apart.
struct Range {
  Index first = 0;
  Index count = 0;
  Index step = 1;

  [[nodiscard]] Index last() const { return first + (count - 1) * step; }
};

using Box = std::array<Range, rank>;

constexpr Quad counts(const Box& box) { return {box[0].count, box[1].count, box[2].count, box[3].count}; }

/// The bytes from a tensor's first element to the box's.
constexpr Index offset_of(const Box& box, const Quad& strides) {
  Index offset = 0;
  for (std::size_t a = 0; a < rank; ++a) offset += box[a].first * strides[a];
  return offset;
}

/// Piece `index` of [0, count), cut into pieces of `size`.
constexpr Range piece(Index index, Index size, Index count) {
  return {index * size, std::min(size, count - index * size)};
}

/// The least size that cuts `count` into no more pieces than `most` does.
constexpr Index even_size(Index count, Index most) {
  return count <= most ? std::max<Index>(count, 1) : divide_up(count, divide_up(count, most));
}

/// Share `index` of [0, count), cut into `shares` that differ by at most 1.
constexpr Range share(Index index, Index shares, Index count) {
  const Index longer = count % shares;
  return {count / shares * index + std::min(index, longer), count / shares + (index < longer ? 1 : 0)};
}

/// Outputs that read an input through each of these taps, and through no other.
struct Segment {
  Range outputs;
  Range taps;
};

/// Input i lies at the position `i * spread`. The data gradient of a strided convolution is an
/// unstrided one over spread inputs, so `stride` or `spread` is 1.
struct Axis {
  Index inputs = 1;
  Index outputs = 1;
  Index taps = 1;
  Index stride = 1;
  Index dilation = 1;
  Index padding = 0;
  Index spread = 1;

  [[nodiscard]] Index position(Index output, Index tap) const {
    return output * stride - padding + tap * dilation;
  }
  /// The first input at or after a position, as if the inputs had no ends.
  [[nodiscard]] Index input_from(Index position) const;
  /// The longest segment that starts at the output `first` and stays below `end`.
  [[nodiscard]] Segment segment(Index first, Index end) const;

  /// The outputs of `range` that read an input through this tap. The count may be 0.
  [[nodiscard]] Range readers(const Range& range, Index tap) const;

  /// Visits segments that hold each output of `range` once.
  template <class Visit>
  void for_each_segment(const Range& range, const Visit& visit) const {
    const Index end = range.first + range.count;
    for (Index phase = 0; phase < std::min(spread, range.count); ++phase) {
      for (Index first = range.first + phase; first < end;) {
        const Segment found = segment(first, end);
        visit(found);
        first = found.outputs.last() + spread;
      }
    }
  }
};

using Axes = std::array<Axis, rank>;

/// Visits (outputs, taps) for each product of the axes' segments.
template <class Visit>
void for_each_region(const Axes& axes, const Box& outputs, const Visit& visit) {
  axes[0].for_each_segment(outputs[0], [&](const Segment& n) {
    axes[1].for_each_segment(outputs[1], [&](const Segment& d) {
      axes[2].for_each_segment(outputs[2], [&](const Segment& h) {
        axes[3].for_each_segment(outputs[3], [&](const Segment& w) {
          visit(Box{n.outputs, d.outputs, h.outputs, w.outputs}, Box{n.taps, d.taps, h.taps, w.taps});
        });
      });
    });
  });
}

/// Byte offsets that are affine in the four indices of a box.
struct Walk {
  Index first = 0;
  Quad steps{};

  /// Of `box`, in a tensor with these strides.
  static Walk of(const Box& box, const Quad& strides);

  /// The offset of a line along the last axis.
  [[nodiscard]] Index line(Index n, Index d, Index h) const {
    return first + n * steps[0] + d * steps[1] + h * steps[2];
  }
  /// Writes every offset, the last axis fastest.
  void list(const Quad& extents, Index* offsets) const;
};

/// Visits the first three indices of each line of a box.
template <class Visit>
void for_each_line(const Quad& extents, const Visit& visit) {
  for (Index n = 0; n < extents[0]; ++n) {
    for (Index d = 0; d < extents[1]; ++d) {
      for (Index h = 0; h < extents[2]; ++h) visit(n, d, h);
    }
  }
}

/// Visits (outputs, tap) for each tap in order, with all of `outputs` that read an input through it.
template <class Visit>
void for_each_tap(const Axes& axes, const Box& outputs, const Visit& visit) {
  for_each_line({axes[1].taps, axes[2].taps, axes[3].taps}, [&](Index d, Index h, Index w) {
    visit(Box{outputs[0], axes[1].readers(outputs[1], d), axes[2].readers(outputs[2], h),
              axes[3].readers(outputs[3], w)},
          Box{Range{0, 1}, Range{d, 1}, Range{h, 1}, Range{w, 1}});
  });
}

/// Of a box without gaps whose last axis is fastest.
constexpr Quad dense_strides(const Quad& extents, Index pitch) {
  return {extents[1] * extents[2] * extents[3] * pitch, extents[2] * extents[3] * pitch, extents[3] * pitch,
          pitch};
}

}  // namespace backplane::openmp::conv
