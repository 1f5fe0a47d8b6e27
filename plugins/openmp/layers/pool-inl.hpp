// The kernel of pool and its gradient: output by output, a vector of channels at a time. The gradient clears
// each line of dx just before it first adds to it, so dx crosses the memory bus once.
#if defined(BACKPLANE_OPENMP_LAYERS_POOL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef BACKPLANE_OPENMP_LAYERS_POOL_INL
#undef BACKPLANE_OPENMP_LAYERS_POOL_INL
#else
#define BACKPLANE_OPENMP_LAYERS_POOL_INL
#endif

#include <hwy/highway.h>

#include <cstring>
#include <utility>

#include "layers/floats-inl.hpp"
#include "layers/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace backplane::openmp::HWY_NAMESPACE {

/// The inputs of one output in an image, as lines of taps.
class Taps {
 public:
  using Windows = std::array<layers::Window, 3>;

  HWY_INLINE Taps(const layers::Pooling& pooling, const layers::Image& image, const Windows& windows)
      : first_(image.first) {
#pragma GCC unroll 3
    for (std::size_t a = 0; a < 3; ++a) {
      first_ += windows[a].first * image.strides[a];
      steps_[a] = pooling.axes[a].dilation * image.strides[a];
    }
  }

  [[nodiscard]] HWY_INLINE float* line(Index d, Index h) const {
    return first_ + d * steps_[0] + h * steps_[1];
  }
  [[nodiscard]] HWY_INLINE Index step() const { return steps_[2]; }

 private:
  float* first_;
  std::array<Index, 3> steps_{};
};

/// The vectors of one output. `Flat` says that a window is one plane deep, which spares a loop.
template <bool Flat>
class PoolWindow {
 public:
  HWY_INLINE explicit PoolWindow(const Taps::Windows& windows)
      : depth_(Flat ? 1 : windows[0].count), height_(windows[1].count), width_(windows[2].count) {}

  [[nodiscard]] HWY_INLINE Floats greatest(const Taps& x, Index channel, Index count) const {
    Floats most = all(-HUGE_VALF);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        const float* const line = x.line(d, h) + channel;
        for (Index w = 0; w < width_; ++w) most = larger(most, load_up_to(line + w * x.step(), count));
      }
    }
    return most;
  }

  [[nodiscard]] HWY_INLINE Floats sum(const Taps& x, Index channel, Index count) const {
    Floats total = all(0);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        const float* const line = x.line(d, h) + channel;
        Floats part = all(0);
        for (Index w = 0; w < width_; ++w) part = hn::Add(part, load_up_to(line + w * x.step(), count));
        total = hn::Add(total, part);
      }
    }
    return total;
  }

  /// The number of the first greatest tap, or of the first NaN.
  [[nodiscard]] HWY_INLINE Floats winner(const Taps& x, Index channel, Index count) const {
    Floats most = all(-HUGE_VALF);
    Floats found = all(0);
    Floats number = all(0);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        const float* const line = x.line(d, h) + channel;
        for (Index w = 0; w < width_; ++w, number = hn::Add(number, all(1))) {
          const Floats value = load_up_to(line + w * x.step(), count);
          const auto loses = hn::Or(hn::Le(value, most), hn::IsNaN(most));
          most = hn::IfThenElse(loses, most, value);
          found = hn::IfThenElse(loses, found, number);
        }
      }
    }
    return found;
  }

  /// Adds `gradient` to every tap, or to the one whose number is `chosen`.
  template <bool Everywhere>
  HWY_INLINE void scatter(Floats gradient, Floats chosen, const Taps& dx, Index channel, Index count) const {
    Floats number = all(0);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        float* const line = dx.line(d, h) + channel;
        for (Index w = 0; w < width_; ++w, number = hn::Add(number, all(1))) {
          float* const tap = line + w * dx.step();
          const Floats share = Everywhere ? gradient : hn::IfThenElseZero(hn::Eq(number, chosen), gradient);
          store_up_to(hn::Add(load_up_to(tap, count), share), tap, count);
        }
      }
    }
  }

 private:
  Index depth_;
  Index height_;
  Index width_;
};

/// One line of outputs, whose windows on the two outer axes are given.
template <bool Flat, bool Average, bool Gradient>
HWY_NOINLINE void pool_line(const layers::Pooling& original, Taps::Windows windows, float* y) {
  const layers::Pooling pooling = original;  // which no store can change
  for (Index output = 0; output < pooling.axes[2].outputs; ++output, y += pooling.y.strides[2]) {
    windows[2] = pooling.axes[2].window(output);
    const PoolWindow<Flat> window(windows);
    const Taps x(pooling, pooling.x, windows);
    const Taps dx(pooling, Gradient ? pooling.dx : pooling.x, windows);
    const Index taps = windows[0].divisor * windows[1].divisor * windows[2].divisor;
    const Floats divisor = all(static_cast<float>(std::max<Index>(taps, 1)));
    for (Index channel = 0; channel < pooling.channels; channel += lanes<float>) {
      const Index count = pooling.channels - channel;
      if constexpr (!Gradient) {
        store_up_to(
            Average ? hn::Div(window.sum(x, channel, count), divisor) : window.greatest(x, channel, count),
            y + channel, count);
      } else if constexpr (Average) {
        window.template scatter<true>(hn::Div(load_up_to(y + channel, count), divisor), all(0), dx, channel,
                                      count);
      } else {
        window.template scatter<false>(load_up_to(y + channel, count), window.winner(x, channel, count), dx,
                                       channel, count);
      }
    }
  }
}

/// Clears the lines [first, end) of dx, which are counted over the two outer axes.
inline void clear_lines(const layers::Pooling& pooling, Index first, Index end) {
  const auto& [dx, strides] = pooling.dx;
  const Index height = pooling.axes[1].inputs;
  const bool adjacent = strides[2] == pooling.channels;
  const Index pieces = adjacent ? 1 : pooling.axes[2].inputs;
  const Index bytes = (adjacent ? pooling.axes[2].inputs : 1) * pooling.channels * layers::float_bytes;
  for (Index line = first; line < end; ++line) {
    for (Index piece = 0; piece < pieces; ++piece)
      std::memset(dx + line / height * strides[0] + line % height * strides[1] + piece * strides[2], 0,
                  bytes);
  }
}

template <bool Flat>
inline constexpr std::array pool_lines{&pool_line<Flat, false, false>, &pool_line<Flat, true, false>,
                                       &pool_line<Flat, false, true>, &pool_line<Flat, true, true>};

inline void pool_image(const layers::Pooling& pooling) {
  const auto& [depth, height, width] = pooling.axes;
  const bool gradient = pooling.dx.first != nullptr;
  const std::size_t kind = (gradient ? 2 : 0) + (pooling.average ? 1 : 0);
  Index cleared = 0;
  for (Index d = 0; d < depth.outputs; ++d) {
    for (Index h = 0; h < height.outputs; ++h) {
      if (const Index needed = (depth.end(d) - 1) * height.inputs + height.end(h);
          gradient && needed > cleared)
        clear_lines(pooling, std::exchange(cleared, needed), needed);
      const Taps::Windows windows{depth.window(d), height.window(h)};
      (windows[0].count == 1 ? pool_lines<true> : pool_lines<false>)[kind](
          pooling, windows, pooling.y.first + d * pooling.y.strides[0] + h * pooling.y.strides[1]);
    }
  }
  if (gradient) clear_lines(pooling, cleared, depth.inputs * height.inputs);
}

}  // namespace backplane::openmp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
