// matmul for any strides, and the epilogue of sums that cuBLAS left in the workspace. A block takes 64×64
// results and a thread 4×4 of them, through tiles in shared memory that are read along whichever axis is
// denser. The limit is that it uses no tensor cores.
#include "layers/format.cuh"
#include "shared_memory.cuh"

namespace backplane::cuda::layers {
namespace {

constexpr int thread_side = 4;
constexpr int threads_along = tile_side / thread_side;
static_assert(threads_along * threads_along == block_threads);

/// The part of a factor from a tile's corner on.
struct Factor {
  const void* data;
  std::int64_t corner;
  std::int64_t side_stride;
  std::int64_t depth_stride;
  std::int64_t side;
};

/// With zeros past the factor's edges.
template <class Format>
__device__ void fill(Tile<typename Format::Wide>& tile, const Factor& factor, std::int64_t done,
                     std::int64_t depth) {
  const bool along_depth = std::abs(factor.depth_stride) < std::abs(factor.side_stride);
#pragma unroll
  for (int turn = 0; turn < tile_side * tile_depth / block_threads; ++turn) {
    const int cell = turn * block_threads + static_cast<int>(threadIdx.x);
    const int i = along_depth ? cell / tile_depth : cell % tile_side;
    const int k = along_depth ? cell % tile_depth : cell / tile_side;
    const std::int64_t index = factor.corner + i * factor.side_stride + (done + k) * factor.depth_stride;
    tile[k][i] = i < factor.side && done + k < depth ? Format::read(factor.data, index)[0] : 0;
  }
}

/// `at` holds the offsets of the result, of nothing, of the residual and of the bias.
template <class Format, class Job>
__device__ void finish(const Job& job, const Offsets& at, typename Format::Wide sum) {
  if (job.bias) sum += Format::read(job.bias, at[3])[0];
  if (job.residual) sum += Format::read(job.residual, at[2])[0];
  Format::write(job.result, at[0], {job.relu && sum < 0 ? 0 : sum});
}

template <class Format>
__global__ void __launch_bounds__(block_threads) matmul(const MatmulArguments job) {
  using Wide = typename Format::Wide;
  auto& tiles = shared_memory<std::array<Tile<Wide>, 2>>();
  const int own_row = static_cast<int>(threadIdx.x) / threads_along;
  const int own_column = static_cast<int>(threadIdx.x) % threads_along;
  const std::int64_t count = job.batch.turns * job.row_tiles.value() * job.column_tiles.value();

  for (std::int64_t tile = blockIdx.x; tile < count; tile += gridDim.x) {
    std::int64_t rest = tile;
    const std::int64_t left = job.column_tiles.take_remainder(rest) * tile_side;
    const std::int64_t top = job.row_tiles.take_remainder(rest) * tile_side;
    const Offsets start = job.batch.offsets(rest);
    const MatrixStrides of_a = job.strides[1];
    const MatrixStrides of_b = job.strides[2];
    const Factor a{job.a, start[1] + top * of_a.row, of_a.row, of_a.column, job.rows - top};
    const Factor b{job.b, start[2] + left * of_b.column, of_b.column, of_b.row, job.columns - left};

    std::array<Wide, thread_side * thread_side> totals{};
    for (std::int64_t done = 0; done < job.depth; done += tile_depth) {
      fill<Format>(tiles[0], a, done, job.depth);
      fill<Format>(tiles[1], b, done, job.depth);
      __syncthreads();
#pragma unroll 4
      for (int k = 0; k < tile_depth; ++k) {
#pragma unroll
        for (int cell = 0; cell < thread_side * thread_side; ++cell) {
          totals[cell] += tiles[0][k][own_row + cell / thread_side * threads_along] *
                          tiles[1][k][own_column + cell % thread_side * threads_along];
        }
      }
      __syncthreads();
    }

#pragma unroll
    for (int cell = 0; cell < thread_side * thread_side; ++cell) {
      const std::int64_t row = top + own_row + cell / thread_side * threads_along;
      const std::int64_t column = left + own_column + cell % thread_side * threads_along;
      if (row >= job.rows || column >= job.columns) continue;
      const auto offset = [&](int i) {
        return start[i] + row * job.strides[i].row + column * job.strides[i].column;
      };
      finish<Format>(job, {offset(0), 0, offset(3), column * job.bias_stride}, totals[cell]);
    }
  }
}

template <class Format>
__global__ void __launch_bounds__(block_threads) matmul_epilogue(const EpilogueArguments job) {
  for (std::int64_t turn = first_turn(); turn < job.nest.turns; turn += grid_threads()) {
    const Offsets at = job.nest.offsets(turn);
    finish<Format>(job, at, static_cast<const typename Format::Wide*>(job.sums)[at[1]]);
  }
}

}  // namespace

Kernel<MatmulArguments> matmul_kernel(bp_type type) {
  return with_real_format({type}, [](auto format) -> Kernel<MatmulArguments> {
    return matmul<typename decltype(format)::Scalar>;
  });
}

Kernel<EpilogueArguments> epilogue_kernel(bp_type type) {
  return with_real_format({type}, [](auto format) -> Kernel<EpilogueArguments> {
    return matmul_epilogue<typename decltype(format)::Scalar>;
  });
}

}  // namespace backplane::cuda::layers
