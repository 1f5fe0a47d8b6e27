// The kernel of pool and its gradient: output by output, a vector of channels at a time. The gradient clears
// each line of dx just before it first adds to it, so dx crosses the memory bus once. Windows that tile the
// inputs just store.
#if defined(BACKPLANE_OPENMP_LAYERS_POOL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef BACKPLANE_OPENMP_LAYERS_POOL_INL
#undef BACKPLANE_OPENMP_LAYERS_POOL_INL
#else
#define BACKPLANE_OPENMP_LAYERS_POOL_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cstring>
#include <utility>

#include "layers/floats-inl.hpp"
#include "layers/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace backplane::openmp::HWY_NAMESPACE {

using Windows = std::array<layers::Window, 3>;

/// How a window's gradient reaches dx.
enum class Scatter { add, store, stream };

/// The inputs of one output in an image, as lines of taps.
class Taps {
 public:
  HWY_INLINE Taps(const layers::Pooling& pooling, const layers::Image& image, const Windows& windows)
      : first_(image.first), next_(pooling.axes[2].stride * image.strides[2]) {
#pragma GCC unroll 3
    for (std::size_t a = 0; a < 3; ++a) {
      first_ += windows[a].first * image.strides[a];
      steps_[a] = pooling.axes[a].dilation * image.strides[a];
    }
  }

  /// Of a later output on the same line.
  [[nodiscard]] HWY_INLINE float* line(Index output, Index d, Index h) const {
    return first_ + output * next_ + d * steps_[0] + h * steps_[1];
  }
  [[nodiscard]] HWY_INLINE Index step() const { return steps_[2]; }

 private:
  float* first_;
  Index next_;
  std::array<Index, 3> steps_{};
};

/// A vector of channels of one output. A `Side` other than 0 says that the window is that square, which
/// unrolls the loops over its taps.
template <Index Side>
class PoolWindow {
 public:
  HWY_INLINE PoolWindow(const Windows& windows, Index output, Index channel, Index count)
      : depth_(Side > 0 ? 1 : windows[0].count),
        height_(Side > 0 ? Side : windows[1].count),
        width_(Side > 0 ? Side : windows[2].count),
        output_(output),
        channel_(channel),
        count_(count) {}

  /// Computes the output at `y`, or passes the gradient there on to dx.
  template <bool Average, bool Gradient>
  HWY_INLINE void apply(const Taps& x, float* y, const Taps& dx, Floats divisor, Scatter how) const {
    if constexpr (!Gradient) {
      store_up_to(Average ? hn::Div(sum(x), divisor) : greatest(x), y, count_);
    } else if constexpr (Average) {
      scatter<true>(hn::Div(load_up_to(y, count_), divisor), all(0), dx, how);
    } else {
      scatter<false>(load_up_to(y, count_), winner(x), dx, how);
    }
  }

 private:
  [[nodiscard]] HWY_INLINE float* tap(const Taps& taps, Index d, Index h, Index w) const {
    return taps.line(output_, d, h) + w * taps.step() + channel_;
  }

  [[nodiscard]] HWY_INLINE Floats greatest(const Taps& x) const {
    Floats most = all(-HUGE_VALF);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        for (Index w = 0; w < width_; ++w) most = larger(most, load_up_to(tap(x, d, h, w), count_));
      }
    }
    return most;
  }

  [[nodiscard]] HWY_INLINE Floats sum(const Taps& x) const {
    Floats total = all(0);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        Floats line = all(0);
        for (Index w = 0; w < width_; ++w) line = hn::Add(line, load_up_to(tap(x, d, h, w), count_));
        total = hn::Add(total, line);
      }
    }
    return total;
  }

  // The number of the first greatest tap, or of the first NaN.
  [[nodiscard]] HWY_INLINE Floats winner(const Taps& x) const {
    Floats most = all(-HUGE_VALF);
    Floats found = all(0);
    Floats number = all(0);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        for (Index w = 0; w < width_; ++w, number = hn::Add(number, all(1))) {
          const Floats value = load_up_to(tap(x, d, h, w), count_);
          const auto loses = hn::Or(hn::Le(value, most), hn::IsNaN(most));
          most = hn::IfThenElse(loses, most, value);
          found = hn::IfThenElse(loses, found, number);
        }
      }
    }
    return found;
  }

  // Adds `gradient` to every tap, or to the one whose number is `chosen`.
  template <bool Everywhere>
  HWY_INLINE void scatter(Floats gradient, Floats chosen, const Taps& dx, Scatter how) const {
    Floats number = all(0);
    for (Index d = 0; d < depth_; ++d) {
      for (Index h = 0; h < height_; ++h) {
        for (Index w = 0; w < width_; ++w, number = hn::Add(number, all(1))) {
          float* const sum = tap(dx, d, h, w);
          const Floats share = Everywhere ? gradient : hn::IfThenElseZero(hn::Eq(number, chosen), gradient);
          const Floats total = hn::Add(how == Scatter::add ? load_up_to(sum, count_) : all(0), share);
          if (how == Scatter::stream) {
            hn::Stream(total, floats, sum);
          } else {
            store_up_to(total, sum, count_);
          }
        }
      }
    }
  }

  Index depth_;
  Index height_;
  Index width_;
  Index output_;
  Index channel_;
  Index count_;
};

/// Outputs in a line whose windows have one shape. `first` has the windows of the first.
template <Index Side, bool Average, bool Gradient>
void pool_run(const layers::Pooling& pooling, const Windows& first, float* y, Index outputs, Scatter how) {
  // Copies, which no store can change.
  const Windows windows = first;
  const Index channels = pooling.channels;
  const Index y_stride = pooling.y.strides[2];
  const Taps x(pooling, pooling.x, windows);
  const Taps dx(pooling, Gradient ? pooling.dx : pooling.x, windows);
  const Index taps = windows[0].divisor * windows[1].divisor * windows[2].divisor;
  const Floats divisor = all(static_cast<float>(std::max<Index>(taps, 1)));
  for (Index output = 0; output < outputs; ++output) {
    for (Index channel = 0; channel < channels; channel += lanes<float>) {
      PoolWindow<Side>(windows, output, channel, channels - channel)
          .template apply<Average, Gradient>(x, y + output * y_stride + channel, dx, divisor, how);
    }
  }
}

template <Index Side>
inline constexpr std::array pool_runs{&pool_run<Side, false, false>, &pool_run<Side, true, false>,
                                      &pool_run<Side, false, true>, &pool_run<Side, true, true>};

/// One line of outputs, whose windows on the two outer axes are given.
inline void pool_line(const layers::Pooling& pooling, Windows windows, float* y, Scatter how) {
  const layers::PoolAxis& axis = pooling.axes[2];
  const std::size_t kind = (pooling.dx.first ? 2 : 0) + (pooling.average ? 1 : 0);
  for (Index output = 0; output < axis.outputs;) {
    windows[2] = axis.window(output);
    const Index outputs = windows[2].count == axis.taps ? axis.end_of_whole_windows() - output : 1;
    const Index side = windows[0].count == 1 && windows[1].count == windows[2].count ? windows[2].count : 0;
    auto run = pool_runs<0>[kind];
    if (side == 2) run = pool_runs<2>[kind];
    if (side == 3) run = pool_runs<3>[kind];
    run(pooling, windows, y + output * pooling.y.strides[2], outputs, how);
    output += outputs;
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

inline Scatter choose_scatter(const layers::Pooling& pooling) {
  const auto& [dx, strides] = pooling.dx;
  if (!dx || !std::ranges::all_of(pooling.axes, &layers::PoolAxis::tiles_inputs)) return Scatter::add;
  return pooling.bypass_cache && whole_lines(dx, pooling.channels | strides[0] | strides[1] | strides[2])
             ? Scatter::stream
             : Scatter::store;
}

inline void pool_image(const layers::Pooling& pooling) {
  const auto& [depth, height, width] = pooling.axes;
  const Scatter how = choose_scatter(pooling);
  const bool clears = pooling.dx.first != nullptr && how == Scatter::add;
  Index cleared = 0;
  for (Index d = 0; d < depth.outputs; ++d) {
    for (Index h = 0; h < height.outputs; ++h) {
      if (const Index needed = (depth.end(d) - 1) * height.inputs + height.end(h); clears && needed > cleared)
        clear_lines(pooling, std::exchange(cleared, needed), needed);
      pool_line(pooling, {depth.window(d), height.window(h)},
                pooling.y.first + d * pooling.y.strides[0] + h * pooling.y.strides[1], how);
    }
  }
  if (clears) clear_lines(pooling, cleared, depth.inputs * height.inputs);
  if (how == Scatter::stream) hwy::FlushStream();
}

}  // namespace backplane::openmp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
