// The inner loop of all three passes. A few rows of a few vectors of sums stay in registers, while each
// term loads a line of the panel once and an input for each row. Every row has an address of its own, so
// rows may wrap around the edge of an image. The limit is the processor's two multiply-adds a cycle, or
// its two loads where a row is one vector.
#if defined(BACKPLANE_OPENMP_CONV_MULTIPLY_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef BACKPLANE_OPENMP_CONV_MULTIPLY_INL
#undef BACKPLANE_OPENMP_CONV_MULTIPLY_INL
#else
#define BACKPLANE_OPENMP_CONV_MULTIPLY_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <utility>

#include "conv/kernels.hpp"
#include "vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace backplane::openmp::HWY_NAMESPACE {

// Every shape is compiled, so f64 and the instruction sets of old processors get only small ones.
template <class T>
inline constexpr int registers = sizeof(T) == 8 || lanes<T> == 1 || HWY_TARGET == HWY_SSE4 ? 11
                                 : HWY_TARGET == HWY_AVX2                                  ? 16  // NOLINT
                                                                                           : 32;
template <class T>
inline constexpr int most_vectors = registers<T> == 32 ? 4 : 2;

// A line of the panel and an input need registers too, and so does each row's address.
template <class T, conv::Algorithm Kind, int Vectors>
inline constexpr int most_rows = std::min((registers<T> - Vectors - 1) / Vectors,
                                          Kind == conv::Algorithm::direct && registers<T> > 11 ? 8 : 4);

template <class T, conv::Algorithm Kind, int Vectors, int Rows>
class RegisterTile {
 public:
  /// Computes the rows [first, end), which are a multiple of Rows.
  static HWY_NOINLINE void multiply(const conv::Product& product, conv::Lookahead& lookahead, Index first,
                                    Index end) {
    std::uintptr_t ahead = lookahead.address;
    const Index ahead_step = std::min(lookahead.bytes_a_term * unrolled, cache_line);
    for (Index row = first; row < end; row += Rows) {
      RegisterTile tile(product.start);
      if (embeds_loads && product.term_stride == sizeof(T)) {
        tile.add_adjacent_terms(product, row, ahead, ahead_step);
      } else {
        tile.add_terms(product, row, ahead, ahead_step);
      }
      if (product.carry.base) tile.add(product.carry, row);
      if (product.residual.base) tile.add(product.residual, row);
      if (product.relu) tile.rectify();
      if (product.bypass_cache) {
        tile.template store<true>(product.result, row);
      } else {
        tile.template store<false>(product.result, row);
      }
    }
    lookahead.address = ahead;
  }

 private:
  using Addresses = std::array<const std::byte*, Rows>;

  static constexpr Index vector_bytes = lanes<T> * Index{sizeof(T)};
  static constexpr Index line_bytes = Vectors * vector_bytes;
  static constexpr bool full = Kind == conv::Algorithm::direct && Rows == most_rows<T, Kind, Vectors>;
  static constexpr int unrolled = full && registers<T> > 11 ? (Rows* Vectors > 16 ? 2 : 4) : 1;  // NOLINT
  // AVX-512 can broadcast an input within a multiply-add, for free if the address has no index.
  static constexpr bool embeds_loads = HWY_TARGET <= HWY_AVX3 && Vectors == 1 && unrolled > 1;

  static HWY_INLINE Vector<T> load(const std::byte* line, int vector) {
    return hn::LoadU(tag<T>, reinterpret_cast<const T*>(line + vector * vector_bytes));
  }

  static HWY_INLINE void prefetch(std::uintptr_t& address, Index step) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    address += step;
  }

  static HWY_INLINE Addresses addresses(conv::Rows<const std::byte> rows, Index first) {
    Addresses result;
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) result[r] = rows.base + rows.offsets[first + r];
    return result;
  }

  HWY_INLINE explicit RegisterTile(const std::byte* start) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Vector<T> value = start ? load(start, v) : hn::Zero(tag<T>);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) sums_[r * Vectors + v] = value;
    }
  }

  HWY_INLINE void add_term(const Addresses& inputs, Index offset, const std::byte* line) {
    std::array<Vector<T>, Vectors> factors;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) factors[v] = load(line, v);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const std::byte* const input = inputs[r] + offset;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        const Vector<T> value = Kind == conv::Algorithm::direct
                                    ? hn::Set(tag<T>, *reinterpret_cast<const T*>(input))
                                    : load(input, v);
        sums_[r * Vectors + v] = hn::MulAdd(value, factors[v], sums_[r * Vectors + v]);
      }
    }
  }

  HWY_INLINE void add_terms(const conv::Product& product, Index row, std::uintptr_t& ahead,
                            Index ahead_step) {
    const Addresses inputs = addresses(product.inputs, row);
    const Index stride = product.term_stride;
    for (const conv::Run& run : product.runs) {
      Index offset = run.input;
      const std::byte* line = product.panel + run.panel;
      for (const std::byte* end = line + run.terms / unrolled * unrolled * line_bytes; line != end;) {
        prefetch(ahead, ahead_step);
#pragma GCC unroll 4
        for (int i = 0; i < unrolled; ++i, offset += stride, line += line_bytes) {
          asm("" : "+r"(offset));  // or the compiler keeps an address for each row and term, on the stack
          add_term(inputs, offset, line);
        }
      }
#pragma GCC unroll 1
      for (Index i = run.terms % unrolled; i > 0; --i, offset += stride, line += line_bytes)
        add_term(inputs, offset, line);
    }
  }

  HWY_INLINE void add_adjacent_terms(const conv::Product& product, Index row, std::uintptr_t& ahead,
                                     Index ahead_step) {
    constexpr Index stride = sizeof(T);
    for (const conv::Run& run : product.runs) {
      Addresses inputs = addresses({product.inputs.base + run.input, product.inputs.offsets}, row);
      const std::byte* line = product.panel + run.panel;
      for (const std::byte* end = line + run.terms / unrolled * unrolled * line_bytes; line != end;) {
        prefetch(ahead, ahead_step);
#pragma GCC unroll 4
        for (int i = 0; i < unrolled; ++i, line += line_bytes) add_term(inputs, i * stride, line);
#pragma GCC unroll 8
        for (int r = 0; r < Rows; ++r) {
          const std::byte* next = inputs[r] + unrolled * stride;
          asm("" : "+r"(next));  // or the compiler brings the index back
          inputs[r] = next;
        }
      }
#pragma GCC unroll 1
      for (Index i = 0; i < run.terms % unrolled; ++i) add_term(inputs, i * stride, line + i * line_bytes);
    }
  }

  HWY_INLINE void add(conv::Rows<const std::byte> rows, Index first) {
    const Addresses lines = addresses(rows, first);
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i)
      sums_[i] = hn::Add(sums_[i], load(lines[i / Vectors], i % Vectors));
  }

  // A comparison, since the maximum of NaN and 0 depends on the instruction set.
  HWY_INLINE void rectify() {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i)
      sums_[i] = hn::IfThenZeroElse(hn::Lt(sums_[i], hn::Zero(tag<T>)), sums_[i]);
  }

  template <bool BypassCache>
  HWY_INLINE void store(conv::Rows<std::byte> rows, Index first) const {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      T* const line = reinterpret_cast<T*>(rows.base + rows.offsets[first + r]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        if constexpr (BypassCache) {
          hn::Stream(sums_[r * Vectors + v], tag<T>, line + v * lanes<T>);
        } else {
          hn::StoreU(sums_[r * Vectors + v], tag<T>, line + v * lanes<T>);
        }
      }
    }
  }

  std::array<Vector<T>, std::size_t{Rows} * Vectors> sums_;
};

template <class T, conv::Algorithm Kind, int Vectors, int... Less>
void multiply(const conv::Product& product, conv::Lookahead& lookahead) {
  static constexpr std::array tiles{&RegisterTile<T, Kind, Vectors, Less + 1>::multiply...};
  constexpr Index most = sizeof...(Less);
  // A tile of few rows waits for its own sums, so a short remainder shares with the last full tile.
  Index rest = product.rows % most;
  const bool shared = rest > 0 && 2 * rest < most && product.rows > most;
  if (shared) rest += most;
  Index row = product.rows - rest;
  if (row > 0) tiles[most - 1](product, lookahead, 0, row);
  for (const Index rows : {shared ? rest / 2 : 0, shared ? rest - rest / 2 : rest}) {
    if (rows > 0) tiles[rows - 1](product, lookahead, row, row + rows);
    row += rows;
  }
}

template <class T, conv::Algorithm Kind, int Vectors, int... Less>
constexpr conv::Multiplier multiplier(std::integer_sequence<int, Less...>) {
  return {&multiply<T, Kind, Vectors, Less...>, sizeof...(Less)};
}

template <class T, conv::Algorithm Kind, int... Less>
constexpr auto multipliers_up_to(std::integer_sequence<int, Less...>) {
  return std::array{
      multiplier<T, Kind, Less + 1>(std::make_integer_sequence<int, most_rows<T, Kind, Less + 1>>())...};
}

/// For rows of 1, 2, ... vectors.
template <class T, conv::Algorithm Kind>
inline constexpr auto multipliers =
    multipliers_up_to<T, Kind>(std::make_integer_sequence<int, most_vectors<T>>());

}  // namespace backplane::openmp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
