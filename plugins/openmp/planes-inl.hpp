// A thread's planes of scratch, and the copies between them and the grid.
#if defined(BACKPLANE_OPENMP_PLANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef BACKPLANE_OPENMP_PLANES_INL
#undef BACKPLANE_OPENMP_PLANES_INL
#else
#define BACKPLANE_OPENMP_PLANES_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernel.hpp"
#include "prefetch.hpp"
#include "vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace backplane::openmp::HWY_NAMESPACE {

/// Rows of cells anywhere in memory.
template <class T>
struct Block {
  T* corner;
  Index row_stride;
  Index stride;
};

template <class T>
void copy_block(Block<const T> from, Block<T> to, Index rows, Index count) {
  const bool whole_vectors = from.stride == 1 && to.stride == 1 && count >= lanes<T>;
  for (Index y = 0; y < rows; ++y) {
    const T* in = from.corner + y * from.row_stride;
    T* out = to.corner + y * to.row_stride;
    if (whole_vectors) {
      // The last vector overlaps the one before it, so nothing outside the row is touched.
      const Index last = count - lanes<T>;
      for (Index z = 0; z < last; z += lanes<T>) hn::StoreU(hn::LoadU(tag<T>, in + z), tag<T>, out + z);
      hn::StoreU(hn::LoadU(tag<T>, in + last), tag<T>, out + last);
    } else {
      for (Index z = 0; z < count; ++z) out[z * to.stride] = in[z * from.stride];
    }
  }
}

/// For unit strides. Whole cache lines go straight to memory, without first being fetched from it.
template <class T>
void stream_block(Block<const T> from, Block<T> to, Index rows, Index count) {
  constexpr Index line = cache_line / sizeof(T);
  for (Index y = 0; y < rows; ++y) {
    const T* in = from.corner + y * from.row_stride;
    T* out = to.corner + y * to.row_stride;
    const auto to_next_line =
        static_cast<Index>(-reinterpret_cast<std::uintptr_t>(out) % cache_line / sizeof(T));
    const Index begin = std::min(count, to_next_line);
    const Index end = count - (count - begin) % line;
    std::copy(in, in + begin, out);
    for (Index z = begin; z < end; z += lanes<T>) hn::Stream(hn::LoadU(tag<T>, in + z), tag<T>, out + z);
    std::copy(in + end, in + count, out + end);
  }
}

/// Planes that are reused in turn: slot n is the same memory as slot n + count. By default, every
/// slot is null.
template <class T>
struct Ring {
  T* first = nullptr;
  Index count = 1;
  Index plane_cells = 0;

  [[nodiscard]] T* operator[](Index slot) const { return first + slot % count * plane_cells; }
};

/// The scratch of one tile.
template <class T>
class Planes {
 public:
  Planes(const Pass<T>& pass, const Tile& tile, T* scratch)
      : pass_(pass), tile_(tile), layout_(pass.tiling->scratch()), scratch_(scratch) {}

  [[nodiscard]] const Tile& tile() const { return tile_; }
  [[nodiscard]] Index pitch() const { return layout_.pitch; }
  [[nodiscard]] Index margin() const { return layout_.margin; }
  /// From the first row of a plane to the end of its last.
  [[nodiscard]] Index cells() const { return tile_[1].size * pitch(); }

  [[nodiscard]] Ring<T> ring(ScratchLayout::Ring ring) const {
    if (layout_.planes[ring] == 0) return {};
    return {scratch_ + layout_.start(ring) + margin(), layout_.planes[ring], layout_.plane_cells};
  }

  /// Fills `plane` with the tile's cross-section `x` of `field`, halo included.
  void read(const View<const T>& field, Index x, T* plane) const {
    const Triple& size = pass_.problem->size;
    // A halo that wraps around the grid comes in several blocks.
    for (Index y = 0; y < tile_[1].size;) {
      const Index rows = std::min(tile_[1].size - y, size[1] - in_grid(1, y));
      for (Index z = 0; z < tile_[2].size;) {
        const Index count = std::min(tile_[2].size - z, size[2] - in_grid(2, z));
        copy_block<T>(block_at(field, x, y, z), {plane + y * pitch() + z, pitch(), 1}, rows, count);
        z += count;
      }
      y += rows;
    }
  }

  /// Writes the core of `plane` to the tile's cross-section `x` of the pass's result.
  void write(const T* plane, Index x) const {
    const Range y = tile_[1].core;
    const Range z = tile_[2].core;
    const Block<const T> from{plane + y.begin * pitch() + z.begin, pitch(), 1};
    const Block<T> to = block_at(pass_.to, x, y.begin, z.begin);
    if (pass_.bypass_cache && to.stride == 1) {
      stream_block(from, to, y.size(), z.size());
    } else {
      copy_block(from, to, y.size(), z.size());
    }
  }

  /// Where each input has row `y` of cross-section `x`, to prefetch it. An input that is absent, or
  /// whose row is not in one piece, gives `otherwise`.
  [[nodiscard]] std::array<const T*, 4> input_rows(Index x, Index y, const T* otherwise) const {
    const bool whole = x < tile_[0].size && in_grid(2, 0) + tile_[2].size <= pass_.problem->size[2];
    const auto row = [&](const View<const T>& field) {
      return whole && field.data && field.strides[2] == 1 ? block_at(field, x, y, 0).corner : otherwise;
    };
    return {row(pass_.from), row(pass_.resistivity), row(pass_.inverse_capacity), row(pass_.source)};
  }

  /// One of `parts` shares of the rows of the temperature's cross-section `x`, less what wraps around the
  /// grid.
  [[nodiscard]] ByteRows share_of_input(Index x, Index part, Index parts) const {
    const View<const T>& field = pass_.from;
    if (x >= tile_[0].size || field.strides[2] != 1) return {};
    const Range y = unwrapped(1);
    const Range z = unwrapped(2);
    const Range rows{y.begin + y.size() * part / parts, y.begin + y.size() * (part + 1) / parts};
    constexpr Index bytes = sizeof(T);
    return {block_at(field, x, rows.begin, z.begin).corner, field.strides[1] * bytes, rows.size(),
            z.size() * bytes};
  }

 private:
  [[nodiscard]] Range unwrapped(std::size_t axis) const {
    const Span& span = tile_[axis];
    return {std::max<Index>(0, -span.origin), std::min(span.size, pass_.problem->size[axis] - span.origin)};
  }

  [[nodiscard]] Index in_grid(std::size_t axis, Index cell) const {
    const Index size = pass_.problem->size[axis];
    const Index place = tile_[axis].origin + cell;
    return place >= 0 && place < size ? place : (place % size + size) % size;
  }

  template <class Cell>
  [[nodiscard]] Block<Cell> block_at(const View<Cell>& field, Index x, Index y, Index z) const {
    const Triple& strides = field.strides;
    return {
        field.data + (in_grid(0, x) * strides[0] + in_grid(1, y) * strides[1] + in_grid(2, z) * strides[2]),
        strides[1], strides[2]};
  }

  const Pass<T>& pass_;
  const Tile& tile_;
  const ScratchLayout& layout_;
  T* scratch_;
};

}  // namespace backplane::openmp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
