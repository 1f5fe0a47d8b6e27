// A convolution as the kernels see it. Strides and offsets are in bytes from here on, so that only the
// kernels depend on the type.
#pragma once

#include <backplane/plugin/conv.hpp>

#include "conv/axis.hpp"

namespace backplane::openmp::conv {

/// The strides of [N, C, spatial...].
struct ImageStrides {
  explicit ImageStrides(const bp_tensor& tensor);

  Quad pixel{};
  Index channel;
};

struct WeightStrides {
  Index first = 0;  ///< the offset of tap 0
  Index group = 0;
  Index filter = 0;
  Index channel = 0;
  Quad tap{};
};

/// output[pixel, group, filter] = Σ input[pixel's tap, group, channel] · weights[group, filter, channel, tap]
///
/// The data gradient is one too: from dy to dx, with the taps reversed and the filters for channels.
/// The weights gradient has the forward pass's.
struct Correlation {
  explicit Correlation(const plugin::ConvGeometry& conv);

  [[nodiscard]] Quad outputs() const {
    return {axes[0].outputs, axes[1].outputs, axes[2].outputs, axes[3].outputs};
  }
  [[nodiscard]] Quad taps() const { return {axes[0].taps, axes[1].taps, axes[2].taps, axes[3].taps}; }

  Axes axes;
  Index groups;
  Index channels;  ///< of a group
  Index filters;   ///< of a group
  ImageStrides input;
  ImageStrides output;
  WeightStrides weights;
};

/// In bytes, and 0 where it cannot matter and so may be anything.
Index byte_stride(const bp_tensor& tensor, int axis);

}  // namespace backplane::openmp::conv
