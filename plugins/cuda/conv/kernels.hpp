// The kernels that do what cuDNN's engines leave undone.
#pragma once

#include <backplane/plugin.h>

#include <array>
#include <cstdint>

#include "kernel.hpp"

namespace backplane::cuda::conv {

constexpr int block_threads = 256;

/// Applies the bias, the residual and the relu in place to a y without gaps.
struct EpilogueArguments {
  void* y;
  const void* bias;      ///< or null
  const void* residual;  ///< laid out as y, or null
  bool relu;
  std::int64_t count;
  std::int64_t channels;
  std::int64_t channel_stride;
};

/// What a thread takes at a time. y and the residual must be aligned to it.
constexpr int epilogue_bytes = 16;

/// For a grid of any size.
Kernel<EpilogueArguments> epilogue_kernel(bp_type type);

struct Loop {
  std::int64_t extent;
  std::int64_t stride;
};

/// Sums each channel's terms in f64, in a fixed order. The terms lie in rows, which are cut into runs of
/// terms_per_thread for each y of a block. The x of the block and the grid takes the channels. The grid's y
/// takes the runs in turns, and each of its slices writes sums of its own.
struct SumArguments {
  const void* terms;
  bp_type term_type;
  Loop channel;
  Loop row;
  std::array<Loop, 3> outer;  ///< innermost first; those left over have an extent of 1
  std::int64_t runs_per_row;
  std::int64_t runs;
  void* sums;  ///< slice after slice
  bp_type sum_type;
  std::int64_t sum_stride;
};

constexpr int terms_per_thread = 8;

/// For blocks of block_threads, each with a double of shared memory.
Kernel<SumArguments> sum_kernel();

}  // namespace backplane::cuda::conv
