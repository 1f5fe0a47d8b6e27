#pragma once

#include <array>
#include <backplane/plugin/conv.hpp>
#include <optional>
#include <vector>

namespace backplane::cpu {

struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 1;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

/// Images, and then places on each spatial axis. It has all the channels.
using Box = std::array<Span, 4>;

/// A part of a convolution that is one itself, and whose padding is not negative.
struct Piece {
  Box x;
  Box y;
  std::array<std::int64_t, 3> low_padding{};
  std::array<std::int64_t, 3> high_padding{};
};

/// The part of x or y in `box`. Its offset counts from the operand's first element.
plugin::Operand crop(plugin::Operand operand, const Box& box);

/// Whether some output may have all its taps beside the inputs, or between them.
bool may_read_only_padding(const plugin::ConvGeometry& conv, const Piece& piece);

/// From the first element to the end of the last, for positive strides and at least one element.
std::int64_t reach_bytes(const bp_tensor& tensor);

/// Any of the three passes, in pieces that oneDNN can take: it has no negative padding, and its kernels
/// keep some offsets in 32 bits. Nearly every convolution is one piece.
struct Problem {
  /// Declines what no algorithm could do.
  Problem(plugin::Request& request, std::int64_t piece_bytes);

  /// Makes pieces whose x and y have at most `bytes` each. Declines if there is no such cut.
  void cut_to(std::int64_t bytes);
  /// Whether the pieces leave elements of a gradient unwritten, which are then 0.
  [[nodiscard]] bool leaves_gaps() const;
  [[nodiscard]] std::vector<plugin::Operand> operands() const;

  plugin::ConvGeometry conv;
  std::optional<plugin::Operand> bias;  ///< or dbias
  std::optional<plugin::Operand> residual;
  bool relu = false;
  std::vector<Piece> pieces;  ///< which share no element of y, or of dx
};

}  // namespace backplane::cpu
