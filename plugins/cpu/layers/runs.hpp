#pragma once

#include <array>
#include <backplane/plugin/element.hpp>
#include <vector>

#include "context.hpp"
#include "layers/axes.hpp"

namespace backplane::cpu::layers {

using Index = std::int64_t;

inline constexpr Index longest_run = 512;
using Buffer = std::array<float, longest_run>;

/// Visits operands of equal extents in runs along the first one's fastest axis.
class LoopPlan : public plugin::Plan {
 public:
  void prepare(const plugin::PlanInfo& info) override {
    info.set("implementation", "threaded rows");
    info.set("deterministic", "yes");
  }

 protected:
  struct Run {
    std::array<std::byte*, 4> first;
    Index count;
  };

  LoopPlan(const Context& context, std::vector<plugin::Operand> operands)
      : operands_(merge_axes(std::move(operands))), last_(operands_[0].rank - 1), threads_(context.threads) {
    for (std::size_t i = 0; i < operands_.size(); ++i)
      sizes_.at(i) = static_cast<Index>(plugin::element_size(operands_[i].type));
  }

  [[nodiscard]] Index step(std::size_t operand) const { return operands_[operand].strides[last_]; }

  template <class Visit>
  void for_each_run(const plugin::Execution& call, const Visit& visit) const {
    constexpr Index worth_a_team = 1 << 14;
    const Index count = count_of(operands_[0]);
    const Index columns = operands_[0].extents[last_];
    const Index runs_a_row = (columns + longest_run - 1) / longest_run;
#pragma omp parallel for num_threads(threads_) schedule(static) if (count >= worth_a_team)
    for (Index item = 0; item < count / columns * runs_a_row; ++item) {
      const Index column = item % runs_a_row * longest_run;
      Run run{.count = std::min(longest_run, columns - column)};
      for (std::size_t i = 0; i < operands_.size(); ++i)
        run.first[i] = call.data(operands_[i]) + column * step(i) * sizes_[i];
      Index row = item / runs_a_row;
      for (int axis = last_ - 1; axis >= 0; row /= operands_[0].extents[axis--]) {
        const Index at = row % operands_[0].extents[axis];
        for (std::size_t i = 0; i < operands_.size(); ++i)
          run.first[i] += at * operands_[i].strides[axis] * sizes_[i];
      }
      visit(run);
    }
  }

  /// Adjacent floats, from an operand of f32 or bool.
  const float* read(const Run& run, std::size_t operand, Buffer& buffer) const {
    const auto* const values = reinterpret_cast<const float*>(run.first[operand]);
    const Index stride = step(operand);
    if (sizes_[operand] == 1) {
      for (Index i = 0; i < run.count; ++i)
        buffer[i] = std::to_integer<std::uint8_t>(run.first[operand][i * stride]);
    } else if (stride == 1) {
      return values;
    } else {
      for (Index i = 0; i < run.count; ++i) buffer[i] = values[i * stride];
    }
    return buffer.data();
  }

  void write(const Run& run, const Buffer& buffer) const {
    const Index stride = step(0);
    if (sizes_[0] == 1) {
      for (Index i = 0; i < run.count; ++i)
        reinterpret_cast<bool*>(run.first[0])[i * stride] = buffer[i] != 0;
    } else {
      for (Index i = 0; i < run.count; ++i) reinterpret_cast<float*>(run.first[0])[i * stride] = buffer[i];
    }
  }

 private:
  std::vector<plugin::Operand> operands_;
  std::array<Index, 4> sizes_{};
  int last_;
  int threads_;
};

}  // namespace backplane::cpu::layers
