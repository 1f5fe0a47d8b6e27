#include "conv/packed_weights.hpp"

#include <backplane/plugin/float_mode.hpp>

namespace backplane::openmp::conv {

PackedWeights::PackedWeights(const Task& task, Index panels, Index pitch, Pack pack)
    : task_(task),
      panels_(panels),
      pitch_(pitch),
      pack_(std::move(pack)),
      constant_(nullptr, Release{task.processor.memory}) {}

void PackedWeights::prepare() {
  if (!task_.operands.weights.constant) return;
  constant_.reset(reinterpret_cast<std::byte*>(task_.processor.memory->allocate(panels_ * pitch_)));
#pragma omp parallel num_threads(task_.threads())
  {
    const plugin::FloatMode float_mode(plugin::Subnormals::keep);
    pack_all(plugin::address(task_.operands.weights), constant_.get());
  }
}

const std::byte* PackedWeights::provide(const plugin::Execution& call, std::byte* workspace) const {
  if (constant_) return constant_.get();
  pack_all(call.data(task_.operands.weights), workspace);
  return workspace;
}

void PackedWeights::pack_all(const std::byte* weights, std::byte* panels) const {
#pragma omp for schedule(static)
  for (Index panel = 0; panel < panels_; ++panel) pack_(panel, weights, panels + panel * pitch_);
}

}  // namespace backplane::openmp::conv
