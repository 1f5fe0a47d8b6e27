// How a kernel's thread reads and writes: a format has a Wide type to compute in, and a width.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "element.cuh"
#include "layers/kernels.hpp"

namespace backplane::cuda::layers {

template <class T, int Width>
__device__ Vector<T, Width>& vector_at(void* data, std::int64_t index) {
  return *reinterpret_cast<Vector<T, Width>*>(static_cast<T*>(data) + index);
}
template <class T, int Width>
__device__ Vector<T, Width> vector_at(const void* data, std::int64_t index) {
  return *reinterpret_cast<const Vector<T, Width>*>(static_cast<const T*>(data) + index);
}

template <class T, int Width>
struct Reals {
  using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
  using Values = std::array<Wide, Width>;
  using Scalar = Reals<T, 1>;
  static constexpr int width = Width;

  __device__ static Values read(const void* data, std::int64_t index, bp_type /*type*/ = 0) {
    const Vector<T, Width> stored = vector_at<T, Width>(data, index);
    Values values;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) values[lane] = widen(stored.at[lane]);
    return values;
  }
  __device__ static void write(void* data, std::int64_t index, const Values& values, bp_type /*type*/ = 0) {
    Vector<T, Width> stored;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) stored.at[lane] = narrow<T>(values[lane]);
    vector_at<T, Width>(data, index) = stored;
  }
};

/// All integer types and bool, told apart at run time.
struct Integers {
  using Wide = std::int64_t;
  using Values = std::array<Wide, 1>;
  using Scalar = Integers;
  static constexpr int width = 1;

  __device__ static Values read(const void* data, std::int64_t index, bp_type type) {
    return {load_integer(type, data, index)};
  }
  __device__ static void write(void* data, std::int64_t index, const Values& values, bp_type type) {
    store(type, data, index, values[0]);
  }
};

/// Calls `pick` with the format of an access to a floating-point type.
template <class Pick>
auto with_real_format(Access access, Pick pick) {
  const auto of = [&](auto zero) {
    using T = decltype(zero);
    return access.width == 1 ? pick(Reals<T, 1>{}) : pick(Reals<T, vector_bytes / sizeof(T)>{});
  };
  if (access.type == BP_F32) return of(float{});
  if (access.type == BP_F16) return of(__half{});
  if (access.type == BP_BF16) return of(__nv_bfloat16{});
  return pick(Reals<double, 1>{});
}

template <class Pick>
auto with_format(Access access, Pick pick) {
  const bp_type type = access.type;
  const bool real = type == BP_F64 || type == BP_F32 || type == BP_F16 || type == BP_BF16;
  return real ? with_real_format(access, pick) : pick(Integers{});
}

template <int Width, class T>
__device__ std::array<T, Width> repeated(T value) {
  std::array<T, Width> values;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) values[lane] = value;
  return values;
}

template <class T>
__device__ bool is_nan(T value) {
  return value != value;
}

/// Unlike fmax and fmin, these keep a NaN on either side.
template <class T>
__device__ T larger(T a, T b) {
  return a < b || is_nan(b) ? b : a;
}
template <class T>
__device__ T smaller(T a, T b) {
  return b < a || is_nan(b) ? b : a;
}

/// For a loop that the whole grid shares.
__device__ inline std::int64_t first_turn() { return std::int64_t{blockIdx.x} * block_threads + threadIdx.x; }
__device__ inline std::int64_t grid_threads() { return std::int64_t{gridDim.x} * block_threads; }

}  // namespace backplane::cuda::layers
