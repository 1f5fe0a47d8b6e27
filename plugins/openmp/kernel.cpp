// Highway includes this file once for each instruction set.
#include "kernel.hpp"

#include "targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel.cpp"
#include <hwy/foreach_target.h>
// Only after foreach_target.h:
#include <hwy/highway.h>

#include "wavefront-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace backplane::openmp::HWY_NAMESPACE {
namespace {

template <class T>
void advance_tile(const Pass<T>& pass, const Tile& tile, T* scratch) {
  Wavefront<T>(pass, tile, scratch).run();
}

constexpr Kernel kernel{.instruction_set = instruction_set,
                        .vector_bytes = lanes<double> * Index{sizeof(double)},
                        .advance_f32 = &advance_tile<float>,
                        .advance_f64 = &advance_tile<double>};

}  // namespace
}  // namespace backplane::openmp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace backplane::openmp {

// Asks the compiler's run-time library and not hwy::SupportedTargets(), because merely loading
// libhwy takes milliseconds.
std::vector<Kernel> runnable_kernels() {
  std::vector<Kernel> kernels;
#if HWY_TARGETS & HWY_AVX3 && HWY_STATIC_TARGET != HWY_AVX3
  if (__builtin_cpu_supports("x86-64-v4")) kernels.push_back(N_AVX3::kernel);
#endif
#if HWY_TARGETS & HWY_AVX2 && HWY_STATIC_TARGET != HWY_AVX2
  if (__builtin_cpu_supports("x86-64-v3")) kernels.push_back(N_AVX2::kernel);
#endif
#if HWY_TARGETS & HWY_SSE4 && HWY_STATIC_TARGET != HWY_SSE4
  if (__builtin_cpu_supports("x86-64-v2")) kernels.push_back(N_SSE4::kernel);
#endif
  kernels.push_back(HWY_STATIC_DISPATCH(kernel));
  return kernels;
}

}  // namespace backplane::openmp
#endif
