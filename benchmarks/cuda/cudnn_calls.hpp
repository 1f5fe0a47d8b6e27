// A convolution by cuDNN's graph API alone, sharing no code with the plugin that it is the baseline for.
#pragma once

#include <backplane/backplane.hpp>
#include <cstdint>
#include <functional>
#include <vector>

namespace backplane::benchmarks {

struct CudnnCall {
  std::int64_t engine;
  bool exact;  ///< has no note of Winograd, FFT or reduced precision, as the plugin demands
  std::function<void()> enqueue;  ///< on the tensors' device, with everything bound in advance
};

/// One for each suggestion of cuDNN's three heuristics that runs. The tensors are f16 and must outlive them.
/// They have two or three spatial axes, and `options` has every value for each.
std::vector<CudnnCall> cudnn_calls(const Tensor& x, const Tensor& w, const Tensor& y,
                                   const ConvOptions& options);

}  // namespace backplane::benchmarks
