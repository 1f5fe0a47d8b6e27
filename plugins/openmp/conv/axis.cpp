#include "conv/axis.hpp"

#include <numeric>

namespace backplane::openmp::conv {
namespace {

// Rounds up for either sign. Most divisors are 1, and a division is slow beside a small tile.
Index ceiling(Index value, Index unit) {
  if (unit == 1) return value;
  return value > 0 ? divide_up(value, unit) : value / unit;
}

// The taps that fall on an input and not between two, as if the inputs had no ends.
Range aligned_taps(const Axis& axis, Index output) {
  if (axis.spread == 1) return {0, axis.taps};
  const Index step = axis.spread / std::gcd(axis.spread, axis.dilation);
  for (Index tap = 0; tap < std::min(step, axis.taps); ++tap) {
    if (axis.position(output, tap) % axis.spread == 0) return {tap, divide_up(axis.taps - tap, step), step};
  }
  return {};
}

}  // namespace

Index Axis::input_from(Index position) const { return ceiling(position, spread); }

Segment Axis::segment(Index first, Index end) const {
  Index count = ceiling(end - first, spread);
  const Range aligned = aligned_taps(*this, first);
  if (aligned.count == 0) return {{first, count, spread}, {}};

  // Output j of the segment reads, through aligned tap m, the input `origin + j * stride + m * gap`.
  const Index origin = input_from(position(first, aligned.first));
  const Index gap = ceiling(aligned.step * dilation, spread);
  const Index low = std::clamp<Index>(ceiling(-origin, gap), 0, aligned.count);
  const Index high = std::clamp<Index>(ceiling(inputs - origin, gap), low, aligned.count);
  // It ends where the tap below `low` comes in, or the one below `high` goes out.
  if (low > 0) count = std::min(count, ceiling(-origin - (low - 1) * gap, stride));
  if (high > low) count = std::min(count, ceiling(inputs - origin - (high - 1) * gap, stride));
  return {{first, count, spread}, {aligned.first + low * aligned.step, high - low, aligned.step}};
}

Range Axis::readers(const Range& range, Index tap) const {
  Axis alone = *this;
  alone.taps = 1;
  alone.padding -= tap * dilation;
  Range found{range.first, 0};
  alone.for_each_segment(range, [&](const Segment& part) {
    if (part.taps.count > 0) found = part.outputs;
  });
  return found;
}

Walk Walk::of(const Box& box, const Quad& strides) {
  Walk walk{.first = offset_of(box, strides)};
  // A step that is never taken may be too long to multiply.
  for (std::size_t a = 0; a < rank; ++a) walk.steps[a] = box[a].count > 1 ? box[a].step * strides[a] : 0;
  return walk;
}

void Walk::list(const Quad& extents, Index* offsets) const {
  const Index width = extents[3];
  const Index step = steps[3];
  for_each_line(extents, [&](Index n, Index d, Index h) {
    const Index start = line(n, d, h);
    for (Index w = 0; w < width; ++w) offsets[w] = start + w * step;
    offsets += width;
  });
}

}  // namespace backplane::openmp::conv
