// Shares a weights gradient out among the threads. Where panels are too few for that, the tiles are summed
// in parts, which are then added up. The shapes alone fix those, so the bits do not depend on the threads.
#pragma once

#include <functional>

#include "conv/panels.hpp"
#include "conv/pass.hpp"

namespace backplane::openmp::conv {

class GradientParts {
 public:
  /// The sum over some tiles, at least one, for one panel.
  struct Part {
    Index panel;
    Range tiles;
    std::byte* sums;            ///< takes the panel's lines
    std::optional<Index> bias;  ///< where in `sums` a line for dbias goes, if this panel is to sum it
    std::byte* scratch;
  };

  /// Keeps references to `task` and `panels`. Each thread gets `scratch_bytes`, a number of cache lines.
  GradientParts(const Task& task, const Panels& panels, Index tiles, Index scratch_bytes);

  /// The room at Part::sums.
  static Index sums_bytes(const Panels& panels) {
    return panels.pitch() + round_up(panels.blocks().widest().line_bytes, cache_line);
  }
  [[nodiscard]] Index workspace_bytes() const;
  /// Has each part summed, and writes dw and dbias.
  void execute(const plugin::Execution& call, const std::function<void(const Part&)>& sum) const;

 private:
  [[nodiscard]] std::byte* sums_at(const plugin::Execution& call, Index slot) const;
  [[nodiscard]] Index lines_bytes(Index panel) const;
  [[nodiscard]] std::optional<Index> bias_of(Index panel) const;
  void join(const plugin::Execution& call) const;
  void write(const plugin::Execution& call, Index panel, const std::byte* sums) const;

  const Task& task_;
  const Panels& panels_;
  Index tiles_;
  Index parts_;
  Index threads_;
  Index scratch_bytes_;
};

}  // namespace backplane::openmp::conv
