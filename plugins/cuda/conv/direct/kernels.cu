// Convolution of thin channels on the tensor cores, with no shared memory and no rearranged input.
//
// A warp computes 16 filters for 16 pixels of a few rows. Eight adjacent elements of a filter row, times
// the same eight under each pixel, are one m16n8k8 product, whose fragments are plain loads from
// channels-last memory. The warp issues all its loads first, and keeps each for every row that it serves.
// The limit is therefore the registers, which hold only small filters.
#include <limits>

#include "conv/direct/instructions.cuh"
#include "conv/direct/kernels.hpp"

namespace backplane::cuda::conv::direct {
namespace {

/// The two elements at `address`, which is `column` bytes into a line of `length` and `tap` bytes into a
/// filter row's `span`. What is outside either gives 0: it may be NaN, so a weight of 0 would not do.
template <bool Pairs>
__device__ unsigned load_two(const std::byte* address, int column, unsigned length, int tap, int span) {
  const auto wanted = [&](int ahead) {
    return static_cast<unsigned>(tap + ahead < span ? column + ahead : -1) < length;
  };
  if constexpr (Pairs) {
    return load_if<4>(wanted(0), address);
  } else {
    return load_if<2>(wanted(0), address) | load_if<2>(wanted(element_bytes), address + element_bytes) << 16;
  }
}

template <class T>
__device__ void finish(float (&sums)[2], unsigned bias, unsigned residual, float least) {
#pragma unroll
  for (int place = 0; place < 2; ++place) {
    const float value = sums[place] + unpack<T>(bias, place) + unpack<T>(residual, place);
    sums[place] = value < least ? least : value;  // unlike fmax, this keeps NaN
  }
}
template <class T>
__device__ void finish(unsigned& sums, unsigned bias, unsigned residual, float least) {
  float wide[2] = {unpack<T>(sums, 0), unpack<T>(sums, 1)};
  finish<T>(wide, bias, residual, least);
  sums = pack<T>(wide[0], wide[1]);
}

template <class T>
__device__ unsigned rounded(const float (&sums)[2]) {
  return pack<T>(sums[0], sums[1]);
}
template <class T>
__device__ unsigned rounded(unsigned sums) {
  return sums;
}

/// `Sums` holds two: it is float[2], or one register of f16.
template <class T, class Sums, int FilterRows, int Step, int Chunks, bool Pairs, int Rows>
__global__ void __launch_bounds__(block_threads) convolve(const Arguments conv) {
  const unsigned tile = blockIdx.x * blockDim.z + threadIdx.z;
  if (tile >= conv.tiles) return;
  const int group = threadIdx.x / 4;
  const int pair = threadIdx.x % 4;
  const int first_filter = threadIdx.y * tile_filters;
  const unsigned band = tile / conv.tiles_across;
  const int image = band / conv.tiles_down;
  const int y_row = band % conv.tiles_down * Rows;
  const int pixel = tile % conv.tiles_across * tile_pixels + group;
  const int first_tap = 2 * pair * element_bytes;

  constexpr int held_rows = (Rows - 1) * Step + FilterRows;
  unsigned in[held_rows][Chunks][2];
  const int top = y_row * conv.row_stride - conv.row_padding;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int left = (pixel + 8 * half) * conv.column_stride - conv.column_padding + first_tap;
    const std::byte* const corner =
        conv.x + (std::int64_t{image} * conv.x_rows + top) * conv.x_columns + left;
#pragma unroll
    for (int held = 0; held < held_rows; ++held) {
      const int down = Step < FilterRows ? held : held / Step * conv.row_stride + held % Step;
      const std::byte* const line = corner + std::int64_t{down} * conv.x_columns;
      const unsigned length =
          static_cast<unsigned>(top + down) < static_cast<unsigned>(conv.x_rows) ? conv.x_columns : 0;
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk) {
        const int ahead = chunk * chunk_bytes;
        in[held][chunk][half] =
            load_two<Pairs>(line + ahead, left + ahead, length, first_tap + ahead, conv.span);
      }
    }
  }

  // The filters are permuted between the two products, so that a lane ends with four adjacent ones.
  unsigned filter[2][FilterRows][Chunks];
#pragma unroll
  for (int n = 0; n < 2; ++n) {
    // Sums for filters that do not exist are not stored, so any weights will do for them.
    const int k = min(first_filter + group / 2 * 4 + n * 2 + group % 2, conv.filters - 1);
#pragma unroll
    for (int r = 0; r < FilterRows; ++r) {
      const std::byte* const line = conv.w + ((k * FilterRows + r) * conv.span + first_tap);
#pragma unroll
      for (int chunk = 0; chunk < Chunks; ++chunk) {
        const int ahead = chunk * chunk_bytes;
        filter[n][r][chunk] = load_two<Pairs>(line + ahead, 0, chunk_bytes, first_tap + ahead, conv.span);
      }
    }
  }

  Sums sums[Rows][2][2] = {};
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
#pragma unroll
    for (int n = 0; n < 2; ++n) {
#pragma unroll
      for (int r = 0; r < FilterRows; ++r) {
#pragma unroll
        for (int chunk = 0; chunk < Chunks; ++chunk)
          mma<T>(sums[row][n], in[row * Step + r][chunk], filter[n][r][chunk]);
      }
    }
  }

  const int channel = first_filter + 4 * pair;
  const int pixel_bytes = conv.filters * element_bytes;
  const std::int64_t corner =
      ((std::int64_t{image} * conv.y_rows + y_row) * conv.y_pixels + pixel) * pixel_bytes +
      channel * element_bytes;
  const auto place = [&](int row, int half) { return (row * conv.y_pixels + 8 * half) * pixel_bytes; };
  const auto exists = [&](int row, int half) {
    return (channel < conv.filters) & (y_row + row < conv.y_rows) & (pixel + 8 * half < conv.y_pixels);
  };
  if (conv.bias || conv.residual || conv.relu) {
    const Four bias = load_four_if(conv.bias && channel < conv.filters, conv.bias + channel * element_bytes);
    const float least = conv.relu ? 0 : -std::numeric_limits<float>::infinity();
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Four residual = load_four_if((conv.residual != nullptr) & exists(row, half),
                                           conv.residual + corner + place(row, half));
#pragma unroll
        for (int n = 0; n < 2; ++n) finish<T>(sums[row][n][half], bias[n], residual[n], least);
      }
    }
  }
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      store_four_if(exists(row, half), conv.y + corner + place(row, half),
                    {rounded<T>(sums[row][0][half]), rounded<T>(sums[row][1][half])});
    }
  }
}

template <class T, class Sums>
struct Variants {
  template <int FilterRows, int Step, int Chunks, bool Pairs, int Rows>
  static Variant of() {
    return {FilterRows, Step, Chunks, Pairs, Rows, convolve<T, Sums, FilterRows, Step, Chunks, Pairs, Rows>};
  }

  static std::vector<Variant> all() {
    // clang-format off
    return {of<3, 1, 3, true, 4>(), of<3, 1, 6, true, 2>(), of<3, 1, 2, false, 4>(),
            of<3, 2, 3, true, 4>(), of<3, 2, 6, true, 2>(), of<3, 2, 2, false, 4>(),
            of<3, 3, 3, true, 2>(), of<3, 3, 6, true, 1>(), of<3, 3, 2, false, 2>(),
            of<5, 1, 2, false, 4>(),
            of<7, 2, 4, true, 2>(), of<7, 2, 3, false, 2>()};
    // clang-format on
  }
};

}  // namespace

std::vector<Variant> variants(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::f16: return Variants<__half, float[2]>::all();
    case Arithmetic::f16_with_f16_sums: return Variants<__half, unsigned>::all();
    default: return Variants<__nv_bfloat16, float[2]>::all();
  }
}

}  // namespace backplane::cuda::conv::direct
