#include "conv/kernels.hpp"
#include "element.cuh"
#include "shared_memory.cuh"

namespace backplane::cuda::conv {
namespace {

/// Finishes the `Count` elements from `first` on.
template <class T, int Count>
__device__ void finish(const EpilogueArguments& call, std::int64_t first) {
  using Elements = Vector<T, Count>;
  auto& place = *reinterpret_cast<Elements*>(static_cast<T*>(call.y) + first);
  Elements y = place;
  Elements residual{};
  if (call.residual)
    residual = *reinterpret_cast<const Elements*>(static_cast<const T*>(call.residual) + first);
  std::int64_t channel = first / call.channel_stride % call.channels;
  std::int64_t within_channel = first % call.channel_stride;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    auto value = widen(y.at[i]) + widen(residual.at[i]);
    if (call.bias) value += widen(static_cast<const T*>(call.bias)[channel]);
    y.at[i] = narrow<T>(call.relu && value < 0 ? 0 : value);
    if (++within_channel == call.channel_stride) {
      within_channel = 0;
      if (++channel == call.channels) channel = 0;
    }
  }
  place = y;
}

// It costs one more pass over y than a fused epilogue, and one more rounding.
template <class T>
__global__ void __launch_bounds__(block_threads) epilogue(const EpilogueArguments call) {
  constexpr int width = epilogue_bytes / sizeof(T);
  const std::int64_t thread = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const std::int64_t vectors = call.count / width;
  for (std::int64_t i = thread; i < vectors; i += std::int64_t{gridDim.x} * blockDim.x)
    finish<T, width>(call, i * width);
  if (thread < call.count % width) finish<T, 1>(call, vectors * width + thread);
}

__device__ double sum_of_run(const SumArguments& call, std::int64_t channel, std::int64_t run) {
  std::int64_t start = channel * call.channel.stride;
  std::int64_t row = run / call.runs_per_row;
#pragma unroll
  for (int depth = 0; depth < 3; ++depth) {
    if (row == 0) break;
    start += row % call.outer[depth].extent * call.outer[depth].stride;
    row /= call.outer[depth].extent;
  }
  const std::int64_t first = run % call.runs_per_row * terms_per_thread * blockDim.y + threadIdx.y;
  double sum = 0;
#pragma unroll
  for (int k = 0; k < terms_per_thread; ++k) {
    const std::int64_t i = first + k * blockDim.y;
    if (i < call.row.extent) sum += load_real(call.term_type, call.terms, start + i * call.row.stride);
  }
  return sum;
}

__global__ void __launch_bounds__(block_threads) channel_sums(const SumArguments call) {
  const std::int64_t channel = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  double sum = 0;
  if (channel < call.channel.extent) {
    for (std::int64_t run = blockIdx.y; run < call.runs; run += gridDim.y)
      sum += sum_of_run(call, channel, run);
  }
  double* const own = &shared_memory<double[block_threads]>()[threadIdx.y * blockDim.x + threadIdx.x];
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) *own = sum;
    __syncthreads();
    if (threadIdx.y < half) sum += own[half * blockDim.x];
  }
  if (threadIdx.y == 0 && channel < call.channel.extent)
    store(call.sum_type, call.sums, (blockIdx.y * call.channel.extent + channel) * call.sum_stride, sum);
}

}  // namespace

Kernel<EpilogueArguments> epilogue_kernel(bp_type type) {
  switch (type) {
    case BP_F64: return epilogue<double>;
    case BP_F32: return epilogue<float>;
    case BP_F16: return epilogue<__half>;
    default: return epilogue<__nv_bfloat16>;
  }
}

Kernel<SumArguments> sum_kernel() { return channel_sums; }

}  // namespace backplane::cuda::conv
