// A convolution or one of its gradients, or a piece of one.
#pragma once

#include <backplane/plugin/conv.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace backplane::cuda::conv {

/// What engines and kernels are promised, in bytes. With less, cuDNN would forgo the tensor cores.
constexpr std::int64_t tensor_alignment = 16;

/// What one call binds: each operand's first element, or null.
struct Buffers {
  std::byte* x = nullptr;
  std::byte* w = nullptr;
  std::byte* y = nullptr;
  std::byte* bias = nullptr;  ///< or its gradient
  std::byte* residual = nullptr;
  std::byte* workspace = nullptr;

  friend bool operator==(const Buffers&, const Buffers&) = default;
};

/// Some of the elements in one of the Buffers.
struct View : plugin::Operand {
  using Buffer = std::byte* Buffers::*;

  [[nodiscard]] std::byte* address(const Buffers& buffers) const { return buffers.*home + shift; }
  [[nodiscard]] bool aligned() const {
    return alignment % tensor_alignment == 0 && shift % tensor_alignment == 0;
  }
  [[nodiscard]] std::int64_t count() const;
  /// Without gaps.
  [[nodiscard]] std::size_t bytes() const;
  void slice(int axis, std::int64_t begin, std::int64_t end);

  const char* name = "";
  Buffer role = nullptr;   ///< which operand it is
  Buffer home = nullptr;   ///< where it lies: there, or in the workspace
  std::int64_t shift = 0;  ///< in bytes, from the buffer's address to the first element
};

/// As plugin::ConvGeometry, but with two or three spatial axes, as cuDNN needs. The bias has as many.
struct Problem {
  /// Declines a type that has no conv.
  explicit Problem(plugin::Request& request);

  [[nodiscard]] bp_type type() const { return x.type; }
  [[nodiscard]] int spatial_rank() const { return x.rank - 2; }
  [[nodiscard]] bool has_epilogue() const { return bias || residual || relu; }
  [[nodiscard]] bool strict_f32() const { return type() == BP_F32 && !precision.tf32; }
  /// Which of x, w and y is written.
  [[nodiscard]] View::Buffer output() const;
  /// Those that are read or written, other than dbias.
  [[nodiscard]] std::vector<View*> views();
  [[nodiscard]] std::vector<const View*> views() const;

  /// How many inputs a filter spans along a spatial axis.
  [[nodiscard]] std::int64_t window(int axis) const { return (w.extents[axis + 2] - 1) * dilation[axis] + 1; }
  /// How far the last window reaches past the end of x; negative if it stops short.
  [[nodiscard]] std::int64_t overhang(int axis) const {
    return (y.extents[axis + 2] - 1) * stride[axis] + window(axis) - padding[axis] - x.extents[axis + 2];
  }

  plugin::ConvPass pass{};
  View x;
  View w;
  View y;
  std::optional<View> bias;
  std::optional<View> residual;
  std::optional<View> dbias;
  std::vector<std::int64_t> stride;
  std::vector<std::int64_t> dilation;
  std::vector<std::int64_t> padding;  ///< on the low side
  std::int64_t groups = 1;
  plugin::ConvPrecision precision;
  bool relu = false;
  bool all_zero = false;  ///< every sum is known to have no term, so that the factors are not read
};

/// One line that differs between any two problems that could be computed differently.
std::string describe(const Problem& problem);

}  // namespace backplane::cuda::conv
