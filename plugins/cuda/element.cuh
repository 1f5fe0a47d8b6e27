// Conversions between elements. Most take the type at run time: all threads take the same branch, and a
// kernel that waits for memory has time for it, so this spares an instance for every pair of types.
#pragma once

#include <backplane/plugin.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <limits>
#include <type_traits>

namespace backplane::cuda {

/// To the narrowest type that arithmetic is done in, and back to the nearest.
__device__ inline double widen(double value) { return value; }
__device__ inline float widen(float value) { return value; }
__device__ inline float widen(__half value) { return __half2float(value); }
__device__ inline float widen(__nv_bfloat16 value) { return __bfloat162float(value); }

template <class T, class Wide>
__device__ T narrow(Wide value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __float2bfloat16_rn(value);
  } else {
    return value;
  }
}

/// Adjacent elements that one instruction loads or stores.
template <class T, int Count>
struct alignas(Count * sizeof(T)) Vector {
  T at[Count];
};

/// `type` is a floating-point one. The result is exact.
__device__ inline double load_real(bp_type type, const void* data, std::int64_t index) {
  switch (type) {
    case BP_F64: return static_cast<const double*>(data)[index];
    case BP_F32: return static_cast<const float*>(data)[index];
    case BP_F16: return __half2float(static_cast<const __half*>(data)[index]);
    default: return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[index]);
  }
}

/// `type` is any other.
__device__ inline std::int64_t load_integer(bp_type type, const void* data, std::int64_t index) {
  switch (type) {
    case BP_I64: return static_cast<const std::int64_t*>(data)[index];
    case BP_I32: return static_cast<const std::int32_t*>(data)[index];
    case BP_U8: return static_cast<const std::uint8_t*>(data)[index];
    default: return static_cast<const std::uint8_t*>(data)[index] != 0 ? 1 : 0;
  }
}

template <class Integer, class Value>
__device__ Integer to_integer(Value value) {
  if constexpr (std::is_floating_point_v<Value>) {
    using Limits = std::numeric_limits<Integer>;
    if (value != value) return 0;
    if (value <= static_cast<Value>(Limits::min())) return Limits::min();
    if (value >= static_cast<Value>(Limits::max())) return Limits::max();
  }
  return static_cast<Integer>(value);
}

/// Converts a double or an int64 as the copy operation says.
template <class Value>
__device__ void store(bp_type type, void* data, std::int64_t index, Value value) {
  switch (type) {
    case BP_F64: static_cast<double*>(data)[index] = static_cast<double>(value); break;
    case BP_F32: static_cast<float*>(data)[index] = static_cast<float>(value); break;
    case BP_F16: static_cast<__half*>(data)[index] = __double2half(static_cast<double>(value)); break;
    case BP_BF16:
      static_cast<__nv_bfloat16*>(data)[index] = __double2bfloat16(static_cast<double>(value));
      break;
    case BP_I64: static_cast<std::int64_t*>(data)[index] = to_integer<std::int64_t>(value); break;
    case BP_I32: static_cast<std::int32_t*>(data)[index] = to_integer<std::int32_t>(value); break;
    case BP_U8: static_cast<std::uint8_t*>(data)[index] = to_integer<std::uint8_t>(value); break;
    default: static_cast<bool*>(data)[index] = value != 0;
  }
}

}  // namespace backplane::cuda
