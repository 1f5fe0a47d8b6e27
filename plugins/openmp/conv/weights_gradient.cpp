// The weights gradient is the forward pass's product turned round: the rows are the taps and channels
// of a panel, the terms are the pixels of a tile, and dy takes the place of the weights.
#include <cstdlib>
#include <cstring>

#include "conv/gradient_parts.hpp"
#include "conv/summation.hpp"
#include "conv/transfer.hpp"
#include "conv/window.hpp"

namespace backplane::openmp::conv {
namespace {

constexpr Index rows_a_panel = 576;

// The multipliers take one input from each pixel in turn, and distant ones compete for few cache sets.
bool stages(const Task& task, Algorithm algorithm, const Blocks& blocks) {
  constexpr Index distant = 2048;  // bytes
  return !task.reads_in_place(algorithm, blocks) ||
         (algorithm == Algorithm::direct &&
          std::abs(task.problem.input.pixel[3]) >= divide_up(distant, task.problem.axes[3].stride));
}

class WeightsGradient final : public Pass {
 public:
  WeightsGradient(const Task& task, Algorithm algorithm)
      : task_(task),
        problem_(task.problem),
        kernels_(*task.kernels),
        panels_(problem_, kernels_, algorithm, rows_a_panel),
        tiles_(problem_.outputs(), longest_chain),
        window_(problem_, kernels_,
                {stages(task, algorithm, panels_.blocks()), algorithm, tiles_.size(),
                 widest_block().groups.count, panels_.slabs().size()}),
        tables_(scratch_.take(2 * panels_.lines() * Index{sizeof(Index)})),
        totals_(
            scratch_.take(GradientParts::sums_bytes(panels_) / kernels_.sum_bytes * Index{sizeof(double)})),
        gradients_(scratch_.take(longest_chain * widest_block().line_bytes)),
        stage_(scratch_.take(window_.stage_bytes())),
        parts_(task, panels_, tiles_.count(), scratch_.bytes()) {}

  [[nodiscard]] Index workspace_bytes() const override { return parts_.workspace_bytes(); }
  [[nodiscard]] const Block& widest_block() const override { return panels_.blocks().widest(); }

  void execute(const plugin::Execution& call) const override {
    parts_.execute(call, [&](const GradientParts::Part& part) { sum_part(call, part); });
  }

 private:
  // A tile's dy, as lines of the block's width.
  struct Gradients {
    const std::byte* lines;
    Quad strides;
  };

  void sum_part(const plugin::Execution& call, const GradientParts::Part& part) const {
    const Block block = panels_.block_of(part.panel);
    const Range slab = panels_.slab_of(part.panel);
    const Range& tiles = part.tiles;
    std::byte* const scratch = part.scratch;
    Summation summation{&kernels_, block, part.sums, reinterpret_cast<double*>(scratch + totals_)};
    // Rubbish in the spare lanes could be subnormal, and slow.
    if (block.ragged) std::memset(scratch + gradients_, 0, longest_chain * block.line_bytes);
    const std::byte* const dy =
        call.data(task_.operands.output) + block.outputs.first * problem_.output.channel;

    Window window = window_;
    for (Index chain = 0; chain < tiles.count; ++chain) {
      const Box tile = tiles_[tiles.first + chain];
      const bool last = chain + 1 == tiles.count;
      window.open(call.data(task_.operands.input), tile, block.groups, slab, scratch + stage_);
      const Gradients gradients = gradients_of(dy, tile, block, scratch + gradients_);
      summation.lookahead = next_gradients(dy, tile, block, slab);
      const auto add = [&](const Product& product, const Index* offsets) {
        summation.add(product, offsets, chain, last);
      };
      add_tile(window, tile, gradients, slab.count, summation, reinterpret_cast<Index*>(scratch + tables_),
               add);
      if (part.bias) add_bias(tile, gradients, *part.bias, summation, add);
    }
  }

  Gradients gradients_of(const std::byte* dy, const Box& tile, const Block& block, std::byte* buffer) const {
    const ImageStrides& strides = problem_.output;
    dy += offset_of(tile, strides.pixel);
    if (kernels_.native() && !block.ragged && strides.channel == kernels_.sum_bytes &&
        strides.pixel[3] == block.line_bytes) {
      return {dy, strides.pixel};
    }
    const Quad dense = dense_strides(counts(tile), block.line_bytes);
    transfer(kernels_.widen, dy, buffer, {counts(tile), strides.pixel, dense},
             {{block.outputs.count, strides.channel, kernels_.sum_bytes}});
    return {buffer, dense};
  }

  // In channels-last memory, the next tile's dy follows this one's.
  Lookahead next_gradients(const std::byte* dy, const Box& tile, const Block& block,
                           const Range& slab) const {
    const Index pixels = volume(counts(tile));
    const Index pitch = problem_.output.pixel[3];
    const bool dense = pitch >= block.outputs.count * kernels_.element_bytes && pitch <= 4 * block.line_bytes;
    const Index bytes = dense ? pixels * pitch : 0;
    Lookahead lookahead = look_ahead(dy, bytes, block, volume(problem_.taps()) * slab.count, pixels);
    lookahead.address += offset_of(tile, problem_.output.pixel) + bytes;
    return lookahead;
  }

  // With outputs and taps exchanged, a region is taps that meet an input at the same pixels of the tile.
  template <class Add>
  void add_tile(const Window& window, const Box& tile, const Gradients& gradients, Index channels,
                const Summation& summation, Index* tables, const Add& add) const {
    Axes turned = problem_.axes;
    Box all_taps;
    for (std::size_t a = 0; a < rank; ++a) {
      Axis& axis = turned[a];
      all_taps[a] = {0, axis.taps};
      axis.padding -= tile[a].first * axis.stride;
      axis.outputs = std::exchange(axis.taps, tile[a].count);
      std::swap(axis.stride, axis.dilation);
    }
    const Index line_bytes = summation.block.line_bytes;
    Index* const inputs = tables;
    Index* const sums = tables + panels_.lines();
    for_each_region(turned, all_taps, [&](const Box& taps, Box pixels) {
      const Quad extents = counts(pixels);
      const bool empty = volume(extents) == 0;
      const Walk lines = Walk::of(pixels, gradients.strides);
      for (std::size_t a = 0; a < rank; ++a) pixels[a].first += tile[a].first;
      const Reads reads = empty ? Reads{} : window.reads(pixels, taps);
      Chain chain(reads.outputs.steps[3], line_bytes);
      for_each_line(empty ? Quad{} : extents, [&](Index n, Index d, Index h) {
        chain.append({reads.outputs.line(n, d, h) - reads.outputs.first, lines.line(n, d, h), extents[3]});
      });

      // The images have one tap, so that axis can make way for the channels.
      const Quad rows{taps[1].count, taps[2].count, taps[3].count, channels};
      const auto list = [&](Index first, const Quad& steps, Index channel_stride, Index* offsets) {
        Walk{first, {steps[1], steps[2], steps[3], channel_stride}}.list(rows, offsets);
      };
      const Walk places = Walk::of(taps, dense_strides(problem_.taps(), channels * line_bytes));
      list(reads.outputs.first, reads.taps.steps, window.channel_stride(), inputs);
      list(places.first, places.steps, line_bytes, sums);
      add({.rows = volume(rows),
           .inputs = {window.base(), inputs},
           .term_stride = reads.outputs.steps[3],
           .panel = gradients.lines,
           .runs = chain.runs(),
           .result = {summation.sums, sums}},
          sums);
    });
  }

  // The bias is a weight whose input is always 1.
  template <class Add>
  void add_bias(const Box& tile, const Gradients& gradients, Index offset, const Summation& summation,
                const Add& add) const {
    constexpr Index origin = 0;
    const Walk lines{0, gradients.strides};
    Chain chain(0, summation.block.line_bytes);
    for_each_line(counts(tile),
                  [&](Index n, Index d, Index h) { chain.append({0, lines.line(n, d, h), tile[3].count}); });
    add({.rows = 1,
         .inputs = {static_cast<const std::byte*>(kernels_.ones), &origin},
         .panel = gradients.lines,
         .runs = chain.runs(),
         .result = {summation.sums, &offset}},
        &offset);
  }

  const Task& task_;
  const Correlation& problem_;
  const Kernels& kernels_;
  Panels panels_;
  Tiles tiles_;  // each is one chain
  Window window_;
  Partition scratch_;  // of a thread, and then the offsets into it
  Index tables_, totals_, gradients_, stage_;
  GradientParts parts_;
};

}  // namespace

std::unique_ptr<Pass> plan_weights_gradient(const Task& task, Algorithm algorithm) {
  return std::make_unique<WeightsGradient>(task, algorithm);
}

}  // namespace backplane::openmp::conv
