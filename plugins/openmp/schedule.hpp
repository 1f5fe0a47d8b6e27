#pragma once

#include <optional>
#include <vector>

#include "tiling.hpp"

namespace backplane::openmp {

struct Schedule {
  std::vector<Tiling>
      streamed;  ///< for a pass of 1, 2, ... steps, up to the number that is quickest for each step
  std::optional<Tiling> resident;  ///< for a call of several passes, where the grid fits in the caches

  /// Null if a call of this many steps is streamed.
  [[nodiscard]] const Tiling* resident_for(Index steps) const {
    return resident && steps > resident->steps() ? &*resident : nullptr;
  }
};

/// `problem` must outlive it.
Schedule choose_schedule(const Problem& problem, const Machine& machine);

}  // namespace backplane::openmp
