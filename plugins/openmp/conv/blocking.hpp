// How the work is cut up: filters into blocks, channels into slabs, and pixels into tiles.
#pragma once

#include "conv/correlation.hpp"
#include "conv/kernels.hpp"

namespace backplane::openmp::conv {

/// The filters whose sums are the lanes of a row: some of one group, or all of some groups.
struct Block {
  Range groups;
  Range filters;
  Range outputs;     ///< the same, counted over all groups
  Index line_bytes;  ///< of their sums, in whole vectors
  bool ragged;       ///< whether that leaves lanes to spare
  Multiplier multiplier;
};

class Blocks {
 public:
  /// `depthwise` needs a group's filters to fit in a vector, and `paired` in one of its multipliers.
  Blocks(const Correlation& problem, const Kernels& kernels, Algorithm algorithm);

  [[nodiscard]] Index count() const { return divide_up(groups_, groups_a_block_) * blocks_a_group_; }
  [[nodiscard]] Block operator[](Index index) const;
  /// The first block, which no other exceeds.
  [[nodiscard]] const Block& widest() const { return widest_; }
  /// Whether any block is.
  [[nodiscard]] bool ragged() const { return widest_.ragged || (*this)[count() - 1].ragged; }

 private:
  const Kernels* kernels_;
  std::span<const Multiplier> multipliers_;
  Index lanes_a_filter_;
  Index groups_;
  Index filters_;
  Index groups_a_block_ = 1;
  Index filters_a_block_;
  Index blocks_a_group_ = 1;
  Block widest_{};
};

/// A group's channels in pieces, so that what a block needs of the weights stays in cache. There is
/// always at least one.
class Slabs {
 public:
  /// A slab has about `terms` channels and taps. All but the last have an even number of channels.
  Slabs(const Correlation& problem, Index terms);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Range operator[](Index index) const { return piece(index, size_, channels_); }

 private:
  Index channels_;
  Index size_;
  Index count_;
};

/// Boxes of outputs, in the order of channels-last memory.
class Tiles {
 public:
  /// Each has at most `pixels`, in whole lines if a line fits.
  Tiles(const Quad& outputs, Index pixels);

  [[nodiscard]] Index count() const { return volume(counts_); }
  /// That of the largest.
  [[nodiscard]] const Quad& size() const { return size_; }
  [[nodiscard]] Box operator[](Index index) const;

 private:
  Quad outputs_;
  Quad size_{};
  Quad counts_{};
};

}  // namespace backplane::openmp::conv
