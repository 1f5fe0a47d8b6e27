// pool and its gradient. A thread owns what it writes, 16 bytes of channels where they are last: an output
// visits its taps, and an input the windows that hold it, so nothing is added atomically. The limit is a few
// large windows, which keep few threads busy.
#include <limits>

#include "layers/format.cuh"

namespace backplane::cuda::layers {
namespace {

using Place = std::array<std::int64_t, 3>;

struct Position {
  std::int64_t image;
  std::int64_t channel;
  Place place;

  __device__ std::int64_t offset(const PoolStrides& strides, const Place& at) const {
    return image * strides[0] + channel * strides[1] + at[0] * strides[2] + at[1] * strides[3] +
           at[2] * strides[4];
  }
};

template <int Width, bool OfInputs>
__device__ Position position_of(const PoolArguments& job, std::int64_t turn) {
  Position position{};
  if (job.channels_fastest) position.channel = job.channels.take_remainder(turn) * Width;
#pragma unroll
  for (int axis = 2; axis >= 0; --axis)
    position.place[axis] = (OfInputs ? job.axes[axis].inputs : job.axes[axis].outputs).take_remainder(turn);
  if (!job.channels_fastest) position.channel = job.channels.take_remainder(turn) * Width;
  position.image = turn;
  return position;
}

struct Range {
  std::int64_t begin;
  std::int64_t end;
};

__device__ std::int64_t start_of(const PoolAxis& axis, std::int64_t output) {
  return output * axis.stride.value() - axis.padding;
}

/// How many taps of an output's window lie before the input `limit`.
__device__ std::int64_t taps_before(const PoolAxis& axis, std::int64_t output, std::int64_t limit) {
  const std::int64_t distance = limit - start_of(axis, output);
  return distance > 0 ? smaller(axis.dilation.divide_up(distance), axis.window) : 0;
}

__device__ Range taps_inside(const PoolAxis& axis, std::int64_t output) {
  return {taps_before(axis, output, 0), taps_before(axis, output, axis.input_count)};
}

/// The outputs whose windows span an input. With dilation, some have no tap on it.
__device__ Range windows_over(const PoolAxis& axis, std::int64_t input) {
  const std::int64_t last_start = input + axis.padding;
  const std::int64_t first_start = last_start - (axis.window - 1) * axis.dilation.value();
  return {first_start > 0 ? axis.stride.divide_up(first_start) : 0,
          smaller(axis.stride.divide(last_start) + 1, axis.output_count)};
}

__device__ std::int64_t divisor_of(const PoolArguments& job, const Place& output) {
  std::int64_t taps = 1;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const PoolAxis& axis = job.axes[i];
    const Range inside = taps_inside(axis, output[i]);
    taps *= job.count_padding ? taps_before(axis, output[i], axis.input_count + axis.high_padding)
                              : inside.end - inside.begin;
  }
  return larger<std::int64_t>(taps, 1);
}

__device__ std::int32_t number_of(const PoolArguments& job, const Place& tap) {
  return static_cast<std::int32_t>((tap[0] * job.axes[1].window + tap[1]) * job.axes[2].window + tap[2]);
}

template <class Visit>
__device__ void for_each_place(Range slow, Range middle, Range fast, Visit visit) {
  for (std::int64_t i = slow.begin; i < slow.end; ++i) {
    for (std::int64_t j = middle.begin; j < middle.end; ++j) {
#pragma unroll 1
      for (std::int64_t k = fast.begin; k < fast.end; ++k) visit(Place{i, j, k});
    }
  }
}

template <class Format>
__global__ void __launch_bounds__(block_threads) pool(const PoolArguments job) {
  using Wide = typename Format::Wide;
  constexpr int width = Format::width;
  for (std::int64_t turn = first_turn(); turn < job.turns; turn += grid_threads()) {
    const Position output = position_of<width, false>(job, turn);
    auto results = repeated<width, Wide>(job.average ? 0 : -std::numeric_limits<Wide>::infinity());
    auto winners = repeated<width, std::int32_t>(-1);
    const auto taps = [&](int axis) { return taps_inside(job.axes[axis], output.place[axis]); };
    for_each_place(taps(0), taps(1), taps(2), [&](const Place& tap) {
      Place input;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis)
        input[axis] =
            start_of(job.axes[axis], output.place[axis]) + tap[axis] * job.axes[axis].dilation.value();
      const auto values = Format::read(job.x, output.offset(job.x_strides, input));
      const std::int32_t number = number_of(job, tap);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) {
        if (job.average) {
          results[lane] += values[lane];
        } else if (winners[lane] < 0 || !(is_nan(results[lane]) || values[lane] <= results[lane])) {
          results[lane] = values[lane];
          winners[lane] = number;
        }
      }
    });

    if (job.winners) {
      Vector<std::int32_t, width> stored;
#pragma unroll
      for (int lane = 0; lane < width; ++lane) stored.at[lane] = winners[lane];
      vector_at<std::int32_t, width>(job.winners, output.offset(job.winner_strides, output.place)) = stored;
      continue;
    }
    if (job.average) {
      const auto divisor = static_cast<Wide>(divisor_of(job, output.place));
#pragma unroll
      for (int lane = 0; lane < width; ++lane) results[lane] /= divisor;
    }
    Format::write(job.y, output.offset(job.y_strides, output.place), results);
  }
}

template <class Format>
__global__ void __launch_bounds__(block_threads) pool_gradient(const PoolArguments job) {
  using Wide = typename Format::Wide;
  constexpr int width = Format::width;
  for (std::int64_t turn = first_turn(); turn < job.turns; turn += grid_threads()) {
    const Position input = position_of<width, true>(job, turn);
    typename Format::Values totals{};
    const auto windows = [&](int axis) { return windows_over(job.axes[axis], input.place[axis]); };
    for_each_place(windows(0), windows(1), windows(2), [&](const Place& output) {
      Place tap;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        tap[axis] = input.place[axis] - start_of(job.axes[axis], output[axis]);
        if (job.axes[axis].dilation.take_remainder(tap[axis]) != 0) return;
      }
      const auto dy = Format::read(job.y, input.offset(job.y_strides, output));
      if (job.average) {
        const auto divisor = static_cast<Wide>(divisor_of(job, output));
#pragma unroll
        for (int lane = 0; lane < width; ++lane) totals[lane] += dy[lane] / divisor;
        return;
      }
      const auto winners =
          vector_at<std::int32_t, width>(job.winners, input.offset(job.winner_strides, output));
      const std::int32_t number = number_of(job, tap);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) totals[lane] += winners.at[lane] == number ? dy[lane] : 0;
    });
    Format::write(job.x, input.offset(job.x_strides, input.place), totals);
  }
}

}  // namespace

Kernel<PoolArguments> pool_kernel(Access access) {
  return with_real_format(access,
                          [](auto format) -> Kernel<PoolArguments> { return pool<decltype(format)>; });
}

Kernel<PoolArguments> pool_gradient_kernel(Access access) {
  return with_real_format(
      access, [](auto format) -> Kernel<PoolArguments> { return pool_gradient<decltype(format)>; });
}

}  // namespace backplane::cuda::layers
