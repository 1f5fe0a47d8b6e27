// A direct convolution with sums in f32. One index holds a vector of filters by eight neighbouring
// outputs in registers, so each weight is loaded once for eight products. It uses no tensor cores, and
// wastes lanes on groups of few filters.
#pragma once

#include "element.hpp"
#include "space.hpp"
#include "vector.hpp"

namespace backplane::kokkos {

/// [N or K, C, depth, height, width]. Spatial axes that a convolution lacks come first and have one element.
template <class T>
struct Images {
  T* data;
  Kokkos::Array<Index, 5> extents;
  Kokkos::Array<Index, 5> strides;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T* at(Index image, Index channel, const Index3& place) const {
    return data + (image * strides[0] + channel * strides[1] + place[0] * strides[2] + place[1] * strides[3] +
                   place[2] * strides[4]);
  }
};

/// Weights in f32 as [group, panel, tap, channel, filter], so that neighbouring filters are neighbours in
/// memory. A group's last panel is filled up with zeros.
struct Panels {
  float* data;
  Index width;      ///< filters in a panel
  Index per_group;  ///< panels
  Index filters;    ///< in a group
  Index channels;   ///< in a group
  Index3 window;

  /// The products in one sum.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index terms() const {
    return window[0] * window[1] * window[2] * channels;
  }
};

/// Over [panel, term, filter in the panel].
template <class T>
struct PackKernel {
  static constexpr int vector_bytes = 0;
  static constexpr bool flushes_subnormals = false;
  static Index cost() { return 8; }

  Images<const T> w;
  Panels panels;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(Index panel, Index term, Index begin, Index end) const {
    const Index first = panel % panels.per_group * panels.width;
    Index from = (panel / panels.per_group * panels.filters + first) * w.strides[0] +
                 term % panels.channels * w.strides[1];
    Index tap = term / panels.channels;
    for (int axis = 4; axis >= 2; --axis) {
      from += tap % w.extents[axis] * w.strides[axis];
      tap /= w.extents[axis];
    }
    float* to = panels.data + (panel * panels.terms() + term) * panels.width;
    for (Index i = begin; i < end; ++i) {
      to[i] = first + i < panels.filters ? widen(w.data[from + i * w.strides[0]]) : 0;
    }
  }
};

template <class T>
struct Convolution {
  Images<const T> x;
  Images<T> y;
  Panels panels;
  Index3 stride;
  Index3 dilation;
  Index3 padding;
  const T* bias;  ///< or null
  Index bias_stride;
  Images<const T> residual;  ///< whose data may be null
  bool relu;
};

inline constexpr int strip_outputs = 8;

/// Over [row of outputs, strip in the row, vector of filters].
template <class T, int Lanes>
struct ConvKernel : Convolution<T> {
  using Convolution<T>::x;
  using Convolution<T>::y;
  using Convolution<T>::panels;
  using Convolution<T>::residual;
  using Sums = Kokkos::Array<Vector<float, Lanes>, strip_outputs>;

  static constexpr int vector_bytes = Lanes * sizeof(float);
  static constexpr bool flushes_subnormals = false;
  [[nodiscard]] Index cost() const { return (panels.terms() + Lanes) * strip_outputs; }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(Index row, Index strip, Index begin, Index end) const {
    const Index plane = row / y.extents[3];
    const Index image = plane / y.extents[2];
    const Index3 output{plane % y.extents[2], row % y.extents[3], strip * strip_outputs};
    const Index vectors = (panels.filters + Lanes - 1) / Lanes;  // in a group
    for (Index vector = begin; vector < end; ++vector) {
      const Index group = vector / vectors;
      const Index filter = vector % vectors * Lanes;
      const Index panel = group * panels.per_group + filter / panels.width;
      const Sums sums = sum(image * x.strides[0] + group * panels.channels * x.strides[1],
                            panel * panels.terms() * panels.width + filter % panels.width, output);
      const Index left = panels.filters - filter;
      finish(sums, image, group * panels.filters + filter, left < Lanes ? left : Lanes, output);
    }
  }

 private:
  // Along a spatial axis, or -1 in the padding.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index input_place(int axis, Index output, Index tap) const {
    const Index place = output * this->stride[axis] - this->padding[axis] + tap * this->dilation[axis];
    return place >= 0 && place < x.extents[axis + 2] ? place : -1;
  }

  // `input` and `weight` are the offsets of the group's first channel and of the filter's first term.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Sums sum(Index input, Index weight, const Index3& output) const {
    const Index tap_size = panels.channels * panels.width;
    Sums sums{};
    for (Index d = 0; d < panels.window[0]; ++d) {
      for (Index h = 0; h < panels.window[1]; ++h, weight += panels.window[2] * tap_size) {
        const Index depth = input_place(0, output[0], d);
        const Index height = input_place(1, output[1], h);
        if (depth < 0 || height < 0 || panels.channels == 0) continue;
        const Index row = input + depth * x.strides[2] + height * x.strides[3];
        for (Index w = 0; w < panels.window[2]; ++w) {
          add_tap(sums, row, output[2], w, panels.data + weight + w * tap_size);
        }
      }
    }
    return sums;
  }

  KOKKOS_FORCEINLINE_FUNCTION void add_tap(Sums& sums, Index row, Index output, Index tap,
                                           const float* weights) const {
    Kokkos::Array<const T*, strip_outputs> pixels;
    for (int i = 0; i < strip_outputs; ++i) {
      const Index place = input_place(2, output + i, tap);
      pixels[i] = place < 0 ? nullptr : x.data + (row + place * x.strides[4]);
    }
    for (Index channel = 0; channel < panels.channels; ++channel) {
      const Vector<float, Lanes> factors = load<Lanes>(weights + channel * panels.width);
      for (int i = 0; i < strip_outputs; ++i) {
        if (pixels[i]) sums[i] += widen(pixels[i][channel * x.strides[1]]) * factors;
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void finish(const Sums& sums, Index image, Index filter, Index filters,
                                          const Index3& output) const {
    Kokkos::Array<float, std::size_t{strip_outputs} * Lanes> values;
    for (int i = 0; i < strip_outputs; ++i) store<Lanes>(&values[i * Lanes], sums[i]);

    T* results = y.at(image, filter, output);
    const T* added = residual.data ? residual.at(image, filter, output) : nullptr;
    for (int i = 0; i < strip_outputs && output[2] + i < y.extents[4]; ++i) {
      for (Index lane = 0; lane < filters; ++lane) {
        float value = values[Index{i} * Lanes + lane];
        if (this->bias) value += widen(this->bias[(filter + lane) * this->bias_stride]);
        if (added) value += widen(added[lane * residual.strides[1] + i * residual.strides[4]]);
        if (this->relu) value = value < 0 ? 0 : value;  // NaN stays
        results[lane * y.strides[1] + i * y.strides[4]] = narrow<T>(value);
      }
    }
  }
};

}  // namespace backplane::kokkos
