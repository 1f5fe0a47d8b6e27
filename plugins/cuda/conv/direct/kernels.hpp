#pragma once

#include <cstddef>
#include <vector>

#include "kernel.hpp"

namespace backplane::cuda::conv::direct {

/// All tensors are channels last, without gaps. A row of x is then one line, and a row of
/// the filter meets a span of it, whatever the channels are. Columns, and the span, are in bytes.
struct Arguments {
  const std::byte* x;
  const std::byte* w;
  const std::byte* bias;      ///< or null
  const std::byte* residual;  ///< or null
  std::byte* y;
  bool relu;

  int x_rows;
  int x_columns;
  int row_stride;
  int column_stride;
  int row_padding;
  int column_padding;
  int span;
  int filters;  ///< a multiple of filter_multiple
  int y_rows;
  int y_pixels;  ///< of a row

  /// A tile is tile_pixels of each of Variant::rows rows.
  unsigned tiles_across;
  unsigned tiles_down;
  unsigned tiles;
};

/// A block's x is the lane, its y takes the filters, and its z takes several tiles.
constexpr int block_threads = 128;
constexpr int tile_filters = 16;
constexpr int tile_pixels = 16;
constexpr int element_bytes = 2;
constexpr int chunk_bytes = 8 * element_bytes;
constexpr int filter_multiple = 4;
constexpr int most_filters = tile_filters * block_threads / warp_size;

enum class Arithmetic { f16, f16_with_f16_sums, bf16 };

/// What is fixed when a kernel is compiled, because it says which register holds what.
struct Variant {
  int filter_rows;
  int step;    ///< the row stride, or filter_rows for that and any greater stride
  int chunks;  ///< of chunk_bytes, which cover the span
  bool pairs;  ///< loads two elements at once, for which the channels must be even
  int rows;    ///< of y in a tile
  Kernel<Arguments> kernel;
};

/// Of those that fit a problem, the first is the cheapest.
std::vector<Variant> variants(Arithmetic arithmetic);

}  // namespace backplane::cuda::conv::direct
