// Vectors of cells. Like every -inl.hpp, this is compiled once for each instruction set.
#if defined(BACKPLANE_OPENMP_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef BACKPLANE_OPENMP_VECTOR_INL
#undef BACKPLANE_OPENMP_VECTOR_INL
#else
#define BACKPLANE_OPENMP_VECTOR_INL
#endif

#include <hwy/highway.h>

#include "index.hpp"

HWY_BEFORE_NAMESPACE();
namespace backplane::openmp::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET <= HWY_AVX3
inline constexpr const char* instruction_set = "AVX-512";
#elif HWY_TARGET == HWY_AVX2
inline constexpr const char* instruction_set = "AVX2";
#elif HWY_TARGET == HWY_SSE4
inline constexpr const char* instruction_set = "SSE4";
#elif HWY_TARGET == HWY_NEON
inline constexpr const char* instruction_set = "NEON";
#else
inline constexpr const char* instruction_set = "portable";
#endif

template <class T>
inline constexpr hn::ScalableTag<T> tag{};
template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;
template <class T>
inline constexpr Index lanes = hn::MaxLanes(tag<T>);

template <class T>
HWY_INLINE Vector<T> splat(double value) {
  return hn::Set(tag<T>, static_cast<T>(value));
}

template <class T>
HWY_INLINE Vector<T> load(const T* aligned) {
  return hn::Load(tag<T>, aligned);
}

/// The vector that starts `Shift` lanes into `low` and runs on into `high`. It stands in for an
/// unaligned load, which would straddle two cache lines. Highway shifts only within 128 bits.
template <class T, int Shift>
HWY_INLINE Vector<T> straddle(Vector<T> low, Vector<T> high) {
  if constexpr (Shift == 0) {
    return low;
  } else if constexpr (Shift == lanes<T>) {
    return high;
  } else {
    [[maybe_unused]] constexpr int bytes = Shift * sizeof(T);
#if HWY_TARGET <= HWY_AVX3
    const hn::ScalableTag<std::uint32_t> words;
    const __m512i joined =
        _mm512_alignr_epi32(hn::BitCast(words, high).raw, hn::BitCast(words, low).raw, bytes / 4);
    return hn::BitCast(tag<T>, hn::Vec512<std::uint32_t>{joined});
#elif HWY_TARGET == HWY_AVX2
    const Vector<T> middle = hn::ConcatLowerUpper(tag<T>, high, low);
    if constexpr (bytes < 16) {
      return hn::CombineShiftRightBytes<bytes>(tag<T>, middle, low);
    } else {
      return hn::CombineShiftRightBytes<bytes - 16>(tag<T>, high, middle);
    }
#elif HWY_TARGET != HWY_SCALAR
    return hn::CombineShiftRightBytes<bytes>(tag<T>, high, low);
#endif
  }
}

/// A vector of cells and their neighbours, low and high along each axis.
template <class T>
struct Stencil {
  Vector<T> centre;
  Vector<T> x_low, x_high;
  Vector<T> y_low, y_high;
  Vector<T> z_low, z_high;
};

}  // namespace backplane::openmp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
