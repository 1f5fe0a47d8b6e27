// The weights as panels. Constant ones are packed once, and others into the workspace at each call.
#pragma once

#include <functional>

#include "conv/pass.hpp"

namespace backplane::openmp::conv {

class PackedWeights {
 public:
  /// Fills the lines of one panel from the tensor whose first element is `weights`.
  using Pack = std::function<void(Index panel, const std::byte* weights, std::byte* lines)>;

  /// Keeps a reference to `task`. The panels are `pitch` bytes apart.
  PackedWeights(const Task& task, Index panels, Index pitch, Pack pack);

  [[nodiscard]] Index workspace_bytes() const {
    return task_.operands.weights.constant ? 0 : panels_ * pitch_;
  }
  void prepare();
  /// The first panel. Every thread of a team calls this, with the same part of the workspace.
  const std::byte* provide(const plugin::Execution& call, std::byte* workspace) const;

 private:
  struct Release {
    plugin::Device* memory;
    void operator()(std::byte* bytes) const { memory->release(reinterpret_cast<bp_buffer>(bytes)); }
  };

  void pack_all(const std::byte* weights, std::byte* panels) const;

  const Task& task_;
  Index panels_;
  Index pitch_;
  Pack pack_;
  std::unique_ptr<std::byte, Release> constant_;
};

}  // namespace backplane::openmp::conv
