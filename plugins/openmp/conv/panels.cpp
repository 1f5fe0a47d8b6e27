#include "conv/panels.hpp"

#include <cstring>

#include "conv/transfer.hpp"

namespace backplane::openmp::conv {
namespace {

Index offset_of(const WeightStrides& strides, const Block& block, const Range& slab) {
  return strides.first + block.groups.first * strides.group + block.filters.first * strides.filter +
         slab.first * strides.channel;
}

}  // namespace

void Panels::pack(Index panel, const std::byte* weights, std::byte* lines) const {
  const WeightStrides& strides = problem_->weights;
  const Quad taps = problem_->taps();
  const Block block = block_of(panel);
  const Range slab = slab_of(panel);
  if (block.ragged) std::memset(lines, 0, volume(taps) * slab.count * block.line_bytes);
  const Index together = paired_ ? 2 : 1;
  const Index filter_bytes = together * kernels_->sum_bytes;
  transfer(kernels_->widen, weights + offset_of(strides, block, slab), lines,
           {taps, strides.tap, dense_strides(taps, slab.count * block.line_bytes)},
           {{slab.count / together, together * strides.channel, together * block.line_bytes},
            {together, strides.channel, kernels_->sum_bytes},
            {block.groups.count, strides.group, block.filters.count * filter_bytes},
            {block.filters.count, strides.filter, filter_bytes}});
}

void Panels::unpack(Index panel, const std::byte* lines, std::byte* weights) const {
  const WeightStrides& strides = problem_->weights;
  const Quad taps = problem_->taps();
  const Block block = block_of(panel);
  const Range slab = slab_of(panel);
  transfer(kernels_->narrow, lines, weights + offset_of(strides, block, slab),
           {taps, dense_strides(taps, slab.count * block.line_bytes), strides.tap},
           {{slab.count, block.line_bytes, strides.channel},
            {block.groups.count, block.filters.count * kernels_->sum_bytes, strides.group},
            {block.filters.count, kernels_->sum_bytes, strides.filter}});
}

}  // namespace backplane::openmp::conv
