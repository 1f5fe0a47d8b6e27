// The inputs that a tile reads. They stay where they are if the multipliers can read them there, and
// are otherwise staged: copied once each, channels last and in the type of the sums.
#pragma once

#include "conv/correlation.hpp"
#include "conv/kernels.hpp"

namespace backplane::openmp::conv {

struct WindowShape {
  bool staged;
  Algorithm algorithm;
  Quad tile;       ///< the largest
  Index groups;    ///< the most that are opened at once
  Index channels;  ///< likewise, of each group
};

/// Where the inputs of a region lie, from Window::base().
struct Reads {
  Walk outputs;  ///< through the first tap
  Walk taps;     ///< from an output's first
};

class Window {
 public:
  Window(const Correlation& problem, const Kernels& kernels, const WindowShape& shape);

  /// Of the inputs of a tile, were they staged.
  [[nodiscard]] Index bytes() const { return volume(slots_) * pixel_bytes_; }
  /// Spare lanes read on beyond the last pixel.
  [[nodiscard]] Index stage_bytes() const { return shape_.staged ? bytes() + cache_line : 0; }
  [[nodiscard]] bool staged() const { return shape_.staged; }

  void open(const std::byte* input, const Box& tile, const Range& groups, const Range& channels,
            std::byte* stage);

  /// Of the first group and channel that were opened.
  [[nodiscard]] const std::byte* base() const { return base_; }
  [[nodiscard]] Index group_stride() const { return group_stride_; }
  [[nodiscard]] Index channel_stride() const { return channel_stride_; }
  /// For a region of the open tile that has a tap.
  [[nodiscard]] Reads reads(const Box& outputs, const Box& taps) const;

 private:
  // Inputs that are staged in a row, from `slot` on.
  struct Strip {
    Range inputs;
    Index slot;
  };

  [[nodiscard]] Strip strip(std::size_t a, Index tap) const;
  [[nodiscard]] Index offset(std::size_t a, Index output, Index tap) const;

  const Correlation* problem_;
  const Kernels* kernels_;
  WindowShape shape_;
  Index replicas_;  // of each input: `depthwise` needs one for each filter
  Index pixel_bytes_;
  // An axis is staged as one strip, or as a strip for each tap where strides or dilation leave most
  // inputs unread.
  Quad strips_{};
  std::array<bool, rank> by_tap_{};
  Quad slots_{};
  Quad strides_;
  Index group_stride_;
  Index channel_stride_;

  Box tile_;
  Quad first_input_{};  // in slot 0
  const std::byte* base_ = nullptr;
};

/// The inputs from the first to the last that `outputs` could read. The count may be 0.
Range inputs_of(const Axis& axis, const Range& outputs);

}  // namespace backplane::openmp::conv
