// Loops over strided operands, which a kernel enters at any point.
#pragma once

#include <backplane/plugin.h>

#include <array>
#include <cstdint>

namespace backplane::cuda::layers {

/// A card has no instruction that divides, so numbers under 2³¹ are multiplied by a rounded reciprocal,
/// which is exact for them (Granlund and Montgomery's method).
class Divisor {
 public:
  constexpr Divisor() = default;
  /// `value` is positive.
  constexpr explicit Divisor(std::int64_t value) : value_(value) {
    if (value >> 31 != 0) return;
    while (std::int64_t{1} << shift_ < value) ++shift_;
    reciprocal_ = static_cast<std::uint32_t>((((std::int64_t{1} << shift_) - value) << 32) / value + 1);
  }

  [[nodiscard]] constexpr std::int64_t value() const { return value_; }

  /// These three take no negative number.
  [[nodiscard]] constexpr std::int64_t divide(std::int64_t number) const {
    if ((number | value_) >> 31 != 0) return number / value_;
    const auto low = static_cast<std::uint32_t>(number);
    return (static_cast<std::uint32_t>(std::uint64_t{low} * reciprocal_ >> 32) + low) >> shift_;
  }
  [[nodiscard]] constexpr std::int64_t divide_up(std::int64_t number) const {
    return divide(number + value_ - 1);
  }
  /// Leaves the quotient in `number`.
  constexpr std::int64_t take_remainder(std::int64_t& number) const {
    const std::int64_t whole = number;
    number = divide(whole);
    return whole - number * value_;
  }

 private:
  std::int64_t value_ = 1;
  std::uint32_t reciprocal_ = 1;
  int shift_ = 0;
};

constexpr int most_operands = 4;

/// In elements, one for each operand.
using Offsets = std::array<std::int64_t, most_operands>;

struct Loop {
  Divisor extent;
  Offsets strides{};
};

struct Nest {
  [[nodiscard]] constexpr Offsets offsets(std::int64_t turn) const {
    Offsets sums{};
    for (int level = 0; level < depth; ++level) {
      const std::int64_t index = level + 1 == depth ? turn : loops[level].extent.take_remainder(turn);
      for (int i = 0; i < most_operands; ++i) sums[i] += index * loops[level].strides[i];
    }
    return sums;
  }

  std::int64_t turns = 1;
  int depth = 1;
  std::array<Loop, BP_MAX_RANK> loops{};  ///< innermost first
};

/// A bit for each axis.
using Axes = unsigned;
constexpr Axes all_axes = ~Axes{0};

/// The fewest loops over some axes, with the first tensor's extents and in its memory order. The strides of
/// a null tensor are 0.
Nest make_nest(const std::array<const bp_tensor*, most_operands>& tensors, Axes axes = all_axes);

/// Whether an operand's strides, from the loop `level` outwards, are multiples of `width`.
bool steps_by_vectors(const Nest& nest, int operand, int width, int level = 0);
/// Whether the innermost loop runs over whole vectors of an operand, if its first element begins one.
bool runs_in_vectors(const Nest& nest, int operand, int width);
/// Makes one turn of every `width` of the innermost loop.
void take_vectors(Nest& nest, int width);

}  // namespace backplane::cuda::layers
