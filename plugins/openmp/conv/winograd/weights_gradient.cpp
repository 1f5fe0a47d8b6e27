// The weights gradient. Both x and dy are transformed, a batch of squares at a time. At each point the
// squares are then the terms of a product, and the sums are transformed back once, at the end of a part.
#include <cstring>

#include "conv/gradient_parts.hpp"
#include "conv/summation.hpp"
#include "conv/winograd/passes.hpp"
#include "conv/winograd/squares.hpp"

namespace backplane::openmp::conv::winograd {
namespace {

// With these, a panel's sums and a batch's two sets of points take at most 256 KiB each.
constexpr Index most_channels = 64;
constexpr Index batch_size = 64;

class WeightsGradient final : public Pass {
 public:
  explicit WeightsGradient(const Task& task)
      : task_(task),
        problem_(task.problem),
        kernels_(*task.kernels),
        transforms_(transforms_for(task.processor.instruction_set)),
        panels_(problem_, kernels_, Algorithm::direct, volume(problem_.taps()) * most_channels),
        squares_(problem_),
        row_bytes_(round_up(panels_.slabs().size() * kernels_.sum_bytes, kernels_.vector_bytes)),
        sums_stride_(Planes::stride_for(panels_.slabs().size() * widest_block().line_bytes)),
        tables_(scratch_.take(batch_size * Index{sizeof(Square)})),
        inputs_(scratch_.take(points * Planes::stride_for(batch_size * row_bytes_))),
        gradients_(scratch_.take(points * Planes::stride_for(batch_size * widest_block().line_bytes))),
        sums_(scratch_.take(sums_bytes())),
        totals_(scratch_.take(sums_bytes() / kernels_.sum_bytes * Index{sizeof(double)})),
        parts_(task, panels_, divide_up(squares_.count(), batch_size), scratch_.bytes()) {}

  [[nodiscard]] Index workspace_bytes() const override { return parts_.workspace_bytes(); }
  [[nodiscard]] const Block& widest_block() const override { return panels_.blocks().widest(); }

  void execute(const plugin::Execution& call) const override {
    parts_.execute(call, [&](const GradientParts::Part& part) { sum_part(call, part); });
  }

 private:
  // The points are followed by a line for the bias.
  [[nodiscard]] Index sums_bytes() const { return points * sums_stride_ + widest_block().line_bytes; }

  void sum_part(const plugin::Execution& call, const GradientParts::Part& part) const {
    const Block block = panels_.block_of(part.panel);
    const Range slab = panels_.slab_of(part.panel);
    std::byte* const scratch = part.scratch;
    const Planes inputs{scratch + inputs_, row_bytes_, Planes::stride_for(batch_size * row_bytes_)};
    const Planes gradients{scratch + gradients_, block.line_bytes,
                           Planes::stride_for(batch_size * block.line_bytes)};
    const Planes sums{scratch + sums_, block.line_bytes, sums_stride_};
    const std::byte* const x = call.data(task_.operands.input) + slab.first * kernels_.sum_bytes;
    const std::byte* const dy = call.data(task_.operands.output) + block.outputs.first * kernels_.sum_bytes;
    auto* const table = reinterpret_cast<Square*>(scratch + tables_);
    std::array<Index, most_channels> channels{};
    std::array<Index, most_channels> lines{};
    Walk{0, {0, 0, 0, kernels_.sum_bytes}}.list({1, 1, 1, slab.count}, channels.data());
    Walk{0, {0, 0, 0, block.line_bytes}}.list({1, 1, 1, slab.count}, lines.data());

    for (Index chain = 0; chain < part.tiles.count; ++chain) {
      const Range batch = piece(part.tiles.first + chain, batch_size, squares_.count());
      transforms_.from_inputs(squares_.inputs(batch, x, problem_.input, table), slab.count, inputs);
      const Pixels<const std::byte> outputs = squares_.outputs(batch, dy, problem_.output, table);
      transforms_.from_gradients(outputs, block.outputs.count, gradients);
      // In channels-last memory, the next batch's dy follows this one's.
      Lookahead lookahead =
          look_ahead(dy, 4 * batch.count * outputs.column_stride, block, points * slab.count, batch.count);
      lookahead.address += outputs.squares.back().offset;

      const Run all{.input = 0, .panel = 0, .terms = batch.count};
      const auto add = [&](Index point, Product product) {
        Summation summation{
            &kernels_, block, sums[point],
            reinterpret_cast<double*>(scratch + totals_) + point * sums_stride_ / kernels_.sum_bytes,
            lookahead};
        product.runs = {&all, 1};
        product.result = {sums[point], lines.data()};
        summation.add(product, lines.data(), chain, chain + 1 == part.tiles.count);
        lookahead = summation.lookahead;
      };
      for (Index point = 0; point < points; ++point) {
        add(point, {.rows = slab.count,
                    .inputs = {inputs[point], channels.data()},
                    .term_stride = row_bytes_,
                    .panel = gradients[point]});
      }
      if (part.bias) {
        add(points, {.rows = 1,
                     .inputs = {static_cast<const std::byte*>(kernels_.ones), channels.data()},
                     .panel = gradients[point_of_sum]});
      }
    }
    transforms_.to_weights(sums, slab.count * block.line_bytes, part.sums);
    if (part.bias) std::memcpy(part.sums + *part.bias, sums[points], block.line_bytes);
  }

  const Task& task_;
  const Correlation& problem_;
  const Kernels& kernels_;
  const Transforms& transforms_;
  Panels panels_;
  Squares squares_;
  Index row_bytes_;  // of the inputs' points
  Index sums_stride_;
  Partition scratch_;  // of a thread, and then the offsets into it
  Index tables_, inputs_, gradients_, sums_, totals_;
  GradientParts parts_;
};

}  // namespace

std::unique_ptr<Pass> plan_weights_gradient(const Task& task) {
  return std::make_unique<WeightsGradient>(task);
}

}  // namespace backplane::openmp::conv::winograd
