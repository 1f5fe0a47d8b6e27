// Copies of strided matrices between the operands' type and that of the sums. They pack weights, and
// bring the tiles of any layout and type to the multipliers and back.
#if defined(BACKPLANE_OPENMP_CONV_COPY_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef BACKPLANE_OPENMP_CONV_COPY_INL
#undef BACKPLANE_OPENMP_CONV_COPY_INL
#else
#define BACKPLANE_OPENMP_CONV_COPY_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <backplane/half.hpp>
#include <type_traits>
#include <utility>

#include "conv/kernels.hpp"
#include "vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace backplane::openmp::HWY_NAMESPACE {

// Where the processor does not convert f16, Highway truncates and knows neither infinity nor NaN.
inline constexpr bool converts_f16 = HWY_TARGET <= HWY_AVX2 || HWY_TARGET == HWY_NEON;

template <class Element, class D>
HWY_INLINE hn::Vec<D> load_as(D d, const std::byte* from) {
  if constexpr (std::is_floating_point_v<Element>) {
    return hn::LoadU(d, reinterpret_cast<const Element*>(from));
  } else if constexpr (std::is_same_v<Element, BFloat16>) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>(), reinterpret_cast<const std::uint16_t*>(from));
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  } else if constexpr (converts_f16) {
    const hn::Rebind<hwy::float16_t, D> halves;
    return hn::PromoteTo(d, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    std::array<float, hn::MaxLanes(D())> values{};
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(static_cast<double>(reinterpret_cast<const Half*>(from)[i]));
    return hn::LoadU(d, values.data());
  }
}

/// Rounds to nearest, ties to even.
template <class Element, class D>
HWY_INLINE void store_as(D d, hn::Vec<D> vector, std::byte* to) {
  if constexpr (std::is_floating_point_v<Element>) {
    hn::StoreU(vector, d, reinterpret_cast<Element*>(to));
  } else if constexpr (std::is_same_v<Element, BFloat16>) {
    const hn::RebindToUnsigned<D> words;
    const hn::Rebind<std::uint16_t, D> halves;
    const auto bits = hn::BitCast(words, vector);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7FFF)));
    const auto kept = hn::IfThenElse(hn::RebindMask(words, hn::Eq(vector, vector)), rounded,  // NOLINT
                                     hn::Set(words, 0x7FC0));  // rounding could carry out of a NaN
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<D>(), kept)), halves,
               reinterpret_cast<std::uint16_t*>(to));
  } else if constexpr (converts_f16) {
    const hn::Rebind<hwy::float16_t, D> halves;
    hn::StoreU(hn::DemoteTo(halves, vector), halves, reinterpret_cast<hwy::float16_t*>(to));
  } else {
    std::array<float, hn::MaxLanes(D())> values{};
    hn::StoreU(vector, d, values.data());
    for (std::size_t i = 0; i < values.size(); ++i) reinterpret_cast<Half*>(to)[i] = Half(values[i]);
  }
}

// Here and below, the last vector overlaps the one before it, so that none reaches outside.
template <class From, class To, class D>
void copy_rows(D d, const std::byte* from, std::byte* to, conv::Extent rows, conv::Extent columns) {
  constexpr Index width = hn::MaxLanes(D());
  for (Index row = 0; row < rows.count; ++row) {
    for (Index next = 0; next < columns.count; next += width) {
      const Index column = std::min(next, columns.count - width);
      store_as<To>(d, load_as<From>(d, from + row * rows.from + column * columns.from),
                   to + row * rows.to + column * columns.to);
    }
  }
}

// Four adjacent elements for each 128 bits of the vector, from places that are `stride` apart.
template <class Element, class D>
HWY_INLINE hn::Vec<D> load_fours(D d, const std::byte* from, Index stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return load_as<Element>(d, from);
  } else {
    const hn::Half<D> half;
    constexpr Index fours_a_half = hn::MaxLanes(D()) / 8;
    return Combine(d, load_fours<Element>(half, from + fours_a_half * stride, stride),
                   load_fours<Element>(half, from, stride));
  }
}

// Four rows at a time, in bands that use up each cache line of `from`.
template <class From, class To, class D>
void transpose(D d, const std::byte* from, std::byte* to, conv::Extent rows, conv::Extent columns) {
  constexpr Index width = hn::MaxLanes(D());
  constexpr Index band = cache_line / sizeof(From);
  for (Index first = 0; first < rows.count; first += band) {
    for (Index next_column = 0; next_column < columns.count; next_column += width) {
      const Index column = std::min(next_column, columns.count - width);
      for (Index next_row = first; next_row < std::min(first + band, rows.count); next_row += 4) {
        const Index row = std::min(next_row, rows.count - 4);
        const std::byte* const in = from + row * Index{sizeof(From)} + column * columns.from;
        std::byte* const out = to + row * rows.to + column * Index{sizeof(To)};
        const auto in0 = load_fours<From>(d, in, 4 * columns.from);
        const auto in1 = load_fours<From>(d, in + columns.from, 4 * columns.from);
        const auto in2 = load_fours<From>(d, in + 2 * columns.from, 4 * columns.from);
        const auto in3 = load_fours<From>(d, in + 3 * columns.from, 4 * columns.from);
        const auto low02 = InterleaveLower(d, in0, in2);
        const auto low13 = InterleaveLower(d, in1, in3);
        const auto high02 = InterleaveUpper(d, in0, in2);
        const auto high13 = InterleaveUpper(d, in1, in3);
        store_as<To>(d, InterleaveLower(d, low02, low13), out);
        store_as<To>(d, InterleaveUpper(d, low02, low13), out + rows.to);
        store_as<To>(d, InterleaveLower(d, high02, high13), out + 2 * rows.to);
        store_as<To>(d, InterleaveUpper(d, high02, high13), out + 3 * rows.to);
      }
    }
  }
}

// With the longest vectors that fit in a row.
template <class From, class To, class D>
void copy_vectors(D d, const std::byte* from, std::byte* to, conv::Extent rows, conv::Extent columns) {
  constexpr Index width = hn::MaxLanes(D());
  if constexpr (width > 4) {
    if (columns.count < width) return copy_vectors<From, To>(hn::Half<D>(), from, to, rows, columns);
  }
  if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
    if (columns.from != sizeof(From)) return transpose<From, To>(d, from, to, rows, columns);
  }
  copy_rows<From, To>(d, from, to, rows, columns);
}

template <class Sum, class From, class To>
void copy_matrix(const std::byte* from, std::byte* to, conv::Extent rows, conv::Extent columns) {
  if constexpr (lanes<Sum> > 1) {
    const bool transposes = std::is_same_v<Sum, float> && rows.from == sizeof(From) && rows.count >= 4;
    if (columns.to == sizeof(To) && columns.count >= 4 && (columns.from == sizeof(From) || transposes))
      return copy_vectors<From, To>(tag<Sum>, from, to, rows, columns);
  }
  if (columns.count < 4) std::swap(rows, columns);
  copy_rows<From, To>(hn::CappedTag<Sum, 1>(), from, to, rows, columns);
}

}  // namespace backplane::openmp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
