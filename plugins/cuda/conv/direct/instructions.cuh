// The instructions that the direct kernel names itself. A register holds two adjacent elements, the first
// in its low half. Code for an architecture that lacks an instruction traps, and is never launched.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstddef>
#include <type_traits>

namespace backplane::cuda::conv::direct {

/// 2 or 4 bytes if they are `wanted`, and otherwise 0. Written as a condition, each such load would get
/// address arithmetic of its own, which outnumbers all other instructions.
template <int Bytes>
__device__ unsigned load_if(bool wanted, const std::byte* address) {
  unsigned value = 0;
  if constexpr (Bytes == 2) {
    asm("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.nc.u16 %0, [%1];}"
        : "+r"(value)
        : "l"(address), "r"(unsigned{wanted}));
  } else {
    asm("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.nc.u32 %0, [%1];}"
        : "+r"(value)
        : "l"(address), "r"(unsigned{wanted}));
  }
  return value;
}

/// Four elements, on a multiple of 8 bytes.
using Four = std::array<unsigned, 2>;

__device__ inline Four load_four_if(bool wanted, const std::byte* address) {
  Four value{};
  asm("{.reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.nc.v2.u32 {%0,%1}, [%2];}"
      : "+r"(value[0]), "+r"(value[1])
      : "l"(address), "r"(unsigned{wanted}));
  return value;
}

__device__ inline void store_four_if(bool wanted, std::byte* address, Four value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %3, 0; @p st.global.v2.u32 [%2], {%0,%1};}"
               :
               : "r"(value[0]), "r"(value[1]), "l"(address), "r"(unsigned{wanted})
               : "memory");
}

/// The tensor cores' m16n8k8 product, sums += a b, which a whole warp issues. With group = lane / 4 and
/// pair = lane % 4, a lane's a[half] and sums[half] are the columns 2 pair and 2 pair + 1 of the row
/// group + 8 half, and its b is the rows 2 pair and 2 pair + 1 of the column group.
template <class T>
__device__ void mma(float (&sums)[2][2], const unsigned (&a)[2], unsigned b) {
#if __CUDA_ARCH__ >= 750
  if constexpr (std::is_same_v<T, __half>) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"
                 : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
                 : "r"(a[0]), "r"(a[1]), "r"(b));
    return;
  }
#endif
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"
        : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
        : "r"(a[0]), "r"(a[1]), "r"(b));
    return;
  }
#endif
  __trap();
}

/// With sums in f16.
template <class T>
__device__ void mma(unsigned (&sums)[2], const unsigned (&a)[2], unsigned b) {
  static_assert(std::is_same_v<T, __half>);
#if __CUDA_ARCH__ >= 750
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1},{%2,%3},{%4},{%0,%1};"
               : "+r"(sums[0]), "+r"(sums[1])
               : "r"(a[0]), "r"(a[1]), "r"(b));
#else
  __trap();
#endif
}

/// Rounds two numbers into one register.
template <class T>
__device__ unsigned pack(float low, float high) {
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 both = __floats2half2_rn(low, high);
    return reinterpret_cast<const unsigned&>(both);
  } else {
    const __nv_bfloat162 both = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const unsigned&>(both);
  }
}

/// The element at `place`, 0 or 1, of a register.
template <class T>
__device__ float unpack(unsigned both, int place) {
  const auto bits = static_cast<unsigned short>(both >> (16 * place));
  if constexpr (std::is_same_v<T, __half>) {
    return __half2float(__ushort_as_half(bits));
  } else {
    return __bfloat162float(__ushort_as_bfloat16(bits));
  }
}

}  // namespace backplane::cuda::conv::direct
