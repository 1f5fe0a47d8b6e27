#include "conv/window.hpp"

#include "conv/transfer.hpp"

namespace backplane::openmp::conv {
namespace {

// Pixels that are a large power of two apart would compete for a few cache sets.
Index unaliased(Index pitch) { return pitch % (8 * cache_line) == 0 ? pitch + cache_line : pitch; }

}  // namespace

Range inputs_of(const Axis& axis, const Range& outputs) {
  const auto clipped = [&](Index position) {
    return std::clamp<Index>(axis.input_from(position), 0, axis.inputs);
  };
  const Index first = clipped(axis.position(outputs.first, 0));
  return {first, clipped(axis.position(outputs.last(), axis.taps - 1) + 1) - first};
}

Window::Window(const Correlation& problem, const Kernels& kernels, const WindowShape& shape)
    : problem_(&problem),
      kernels_(&kernels),
      shape_(shape),
      replicas_(shape.algorithm == Algorithm::depthwise ? problem.filters : 1),
      pixel_bytes_(unaliased(shape.groups * shape.channels * replicas_ * kernels.sum_bytes)),
      strides_(problem.input.pixel),
      group_stride_(problem.channels * problem.input.channel),
      channel_stride_(problem.input.channel) {
  for (std::size_t a = 0; a < rank; ++a) {
    const Axis& axis = problem.axes[a];
    const Index span = axis.position(shape.tile[a] - 1, axis.taps - 1) - axis.position(0, 0);
    const Index in_a_row = std::min(axis.inputs, span / axis.spread + 1);
    const Index by_tap = axis.taps * divide_up(shape.tile[a], axis.spread);
    by_tap_[a] = shape.staged && by_tap < in_a_row;
    strips_[a] = by_tap_[a] ? axis.taps : 1;
    slots_[a] = std::min(by_tap, in_a_row);
  }
  if (!shape.staged) return;
  strides_ = dense_strides(slots_, pixel_bytes_);
  const bool direct = shape.algorithm != Algorithm::depthwise;
  group_stride_ = (direct ? shape.channels : replicas_) * kernels.sum_bytes;
  channel_stride_ = direct ? kernels.sum_bytes : shape.groups * group_stride_;
}

Window::Strip Window::strip(std::size_t a, Index tap) const {
  const Axis& axis = problem_->axes[a];
  if (!by_tap_[a]) return {inputs_of(axis, tile_[a]), 0};
  const Index first = axis.input_from(axis.position(tile_[a].first, tap));
  const Index end = std::min(axis.input_from(axis.position(tile_[a].last(), tap) + 1), axis.inputs);
  const Index skipped = first < 0 ? divide_up(-first, axis.stride) : 0;
  const Index count = end > first ? divide_up(end - first, axis.stride) - skipped : 0;
  return {{first + skipped * axis.stride, std::max<Index>(count, 0), axis.stride},
          tap * (slots_[a] / axis.taps) + skipped};
}

void Window::open(const std::byte* input, const Box& tile, const Range& groups, const Range& channels,
                  std::byte* stage) {
  const ImageStrides& source = problem_->input;
  const Index source_group = problem_->channels * source.channel;
  tile_ = tile;
  base_ = input + groups.first * source_group + channels.first * source.channel;
  if (!shape_.staged) return;

  for (std::size_t a = 0; a < rank; ++a) first_input_[a] = inputs_of(problem_->axes[a], tile[a]).first;
  for_each_line(strips_, [&](Index n, Index d, Index h) {
    for (Index w = 0; w < strips_[3]; ++w) {
      const std::array strips{strip(0, n), strip(1, d), strip(2, h), strip(3, w)};
      const Box inputs{strips[0].inputs, strips[1].inputs, strips[2].inputs, strips[3].inputs};
      if (volume(counts(inputs)) == 0) continue;
      const Walk from = Walk::of(inputs, source.pixel);
      Index to = 0;
      for (std::size_t a = 0; a < rank; ++a) to += strips[a].slot * strides_[a];
      transfer(kernels_->widen, base_ + from.first, stage + to, {counts(inputs), from.steps, strides_},
               {{groups.count, source_group, group_stride_},
                {channels.count, source.channel, channel_stride_},
                {replicas_, 0, kernels_->sum_bytes}});
    }
  });
  base_ = stage;
}

Index Window::offset(std::size_t a, Index output, Index tap) const {
  const Axis& axis = problem_->axes[a];
  const Index slot = by_tap_[a] ? tap * (slots_[a] / axis.taps) + (output - tile_[a].first) / axis.spread
                                : axis.input_from(axis.position(output, tap)) - first_input_[a];
  return slot * strides_[a];
}

Reads Window::reads(const Box& outputs, const Box& taps) const {
  Reads reads;
  for (std::size_t a = 0; a < rank; ++a) {
    const Index output = outputs[a].first;
    const Index tap = taps[a].first;
    const Index first = offset(a, output, tap);
    reads.outputs.first += first;
    if (outputs[a].count > 1) reads.outputs.steps[a] = offset(a, output + outputs[a].step, tap) - first;
    if (taps[a].count > 1) reads.taps.steps[a] = offset(a, output, tap + taps[a].step) - first;
  }
  return reads;
}

}  // namespace backplane::openmp::conv
