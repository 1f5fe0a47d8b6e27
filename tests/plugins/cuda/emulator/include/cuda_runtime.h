// What nvcc gives a kernel, so that a host compiler can build the plugin's .cu files unchanged.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#include "../threads.hpp"

#define __global__
#define __device__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

static const dim3& threadIdx = backplane::emulator::position.thread;
static const dim3& blockIdx = backplane::emulator::position.block;
static const dim3& blockDim = backplane::emulator::position.block_size;
static const dim3& gridDim = backplane::emulator::position.grid_size;

using std::fma;
using std::min;

inline float __fdividef(float dividend, float divisor) { return dividend * (1 / divisor); }
inline void __syncthreads() { backplane::emulator::meet(backplane::emulator::Barrier::block); }

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}

/// Only for whole warps. A lane outside the warp stands for the caller's own.
template <class T>
T __shfl_sync(unsigned /*mask*/, T value, int lane) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = backplane::emulator::shuffle(bits, lane);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, backplane::emulator::position.lane - distance);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, backplane::emulator::position.lane + distance);
}

namespace backplane::emulator {
cudaError_t launch(const cudaLaunchConfig_t& configuration, const void* kernel,
                   const std::function<void()>& thread);
}

template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* configuration, void (*kernel)(Arguments),
                               const Arguments& arguments) {
  static_assert(sizeof arguments <= 4096, "more than every card takes");
  return backplane::emulator::launch(*configuration, reinterpret_cast<const void*>(kernel),
                                     [=] { kernel(arguments); });
}
