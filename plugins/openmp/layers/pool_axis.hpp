#pragma once

#include <algorithm>

#include "index.hpp"

namespace backplane::openmp::layers {

/// The inputs that one output reads along an axis.
struct Window {
  Index first;
  Index count;
  Index divisor;  ///< this axis's factor of an average's
};

struct PoolAxis {
  Index inputs = 1;
  Index outputs = 1;
  Index taps = 1;
  Index stride = 1;
  Index dilation = 1;
  Index padding = 0;
  Index padded_end = 1;  ///< the inputs and the high padding
  bool count_padding = false;

  [[nodiscard]] Index start(Index output) const { return output * stride - padding; }
  /// One past the last input that an output could read.
  [[nodiscard]] Index end(Index output) const {
    return std::clamp<Index>(start(output) + (taps - 1) * dilation + 1, 0, inputs);
  }

  [[nodiscard]] Window window(Index output) const {
    const Index first = start(output);
    if (first >= 0 && first + (taps - 1) * dilation < inputs) return {first, taps, taps};
    const auto taps_before = [&](Index position) {
      return std::min(divide_up(std::max<Index>(position - first, 0), dilation), taps);
    };
    const Index skipped = taps_before(0);
    const Index count = taps_before(inputs) - skipped;
    return {count > 0 ? first + skipped * dilation : 0, count,
            count_padding ? taps_before(padded_end) : count};
  }

  /// One past the last output whose window ends inside the inputs, if there is one.
  [[nodiscard]] Index end_of_whole_windows() const {
    return std::min((inputs - 1 + padding - (taps - 1) * dilation) / stride + 1, outputs);
  }

  /// Whether each input is in exactly one window.
  [[nodiscard]] bool tiles_inputs() const {
    return padding == 0 && (dilation == 1 || taps == 1) && stride == taps && inputs == outputs * taps;
  }

  /// The first input of the part that begins at this output.
  [[nodiscard]] Index origin(Index output) const { return std::clamp<Index>(start(output), 0, inputs); }

  /// The axis of some outputs, and of only the inputs that they read.
  [[nodiscard]] PoolAxis part(Index first, Index count) const {
    PoolAxis axis = *this;
    axis.outputs = count;
    axis.inputs = end(first + count - 1) - origin(first);
    axis.padding = origin(first) - start(first);
    axis.padded_end = padded_end - origin(first);
    return axis;
  }
};

}  // namespace backplane::openmp::layers
