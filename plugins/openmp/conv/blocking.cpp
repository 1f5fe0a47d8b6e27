#include "conv/blocking.hpp"

namespace backplane::openmp::conv {

Blocks::Blocks(const Correlation& problem, const Kernels& kernels, Algorithm algorithm)
    : kernels_(&kernels),
      multipliers_(kernels.multipliers(algorithm)),
      lanes_a_filter_(algorithm == Algorithm::paired ? 2 : 1),
      groups_(problem.groups),
      filters_(problem.filters),
      filters_a_block_(filters_) {
  const Index lanes = kernels.lanes();
  const auto lanes_for = [&](Index filters) {
    return even_size(divide_up(filters, lanes), std::ssize(multipliers_)) * lanes;
  };
  if (algorithm == Algorithm::direct) {
    filters_a_block_ = lanes_for(filters_);
    blocks_a_group_ = divide_up(filters_, filters_a_block_);
  } else if (algorithm == Algorithm::depthwise) {
    groups_a_block_ = lanes_for(groups_ * filters_) / filters_;
  }
  widest_ = (*this)[0];
}

Block Blocks::operator[](Index index) const {
  const Range groups = piece(index / blocks_a_group_, groups_a_block_, groups_);
  const Range filters = piece(index % blocks_a_group_, filters_a_block_, filters_);
  const Index count = groups.count * filters.count;
  const Index vectors = divide_up(count * kernels_->sum_bytes, kernels_->vector_bytes);
  return {.groups = groups,
          .filters = filters,
          .outputs = {groups.first * filters_ + filters.first, count},
          .line_bytes = vectors * kernels_->vector_bytes,
          .ragged = vectors * kernels_->vector_bytes != count * kernels_->sum_bytes,
          .multiplier =
              multipliers_[(lanes_a_filter_ * count * kernels_->sum_bytes - 1) / kernels_->vector_bytes]};
}

Slabs::Slabs(const Correlation& problem, Index terms) : channels_(problem.channels) {
  constexpr Index channels_a_line = cache_line / sizeof(float);
  size_ = even_size(channels_, std::max<Index>(terms / volume(problem.taps()), 1));
  if (size_ < channels_) size_ = round_up(size_, size_ > channels_a_line / 2 ? channels_a_line : 2);
  count_ = std::max<Index>(divide_up(channels_, size_), 1);
}

Tiles::Tiles(const Quad& outputs, Index pixels) : outputs_(outputs) {
  for (std::size_t a = rank; a-- > 0;) {
    size_[a] = even_size(outputs[a], pixels);
    counts_[a] = divide_up(outputs[a], size_[a]);
    pixels = counts_[a] == 1 ? pixels / size_[a] : 1;
  }
}

Box Tiles::operator[](Index index) const {
  Box tile;
  for (std::size_t a = rank; a-- > 0;) {
    tile[a] = piece(index % counts_[a], size_[a], outputs_[a]);
    index /= counts_[a];
  }
  return tile;
}

}  // namespace backplane::openmp::conv
