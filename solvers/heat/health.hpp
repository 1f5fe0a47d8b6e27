// What the host can tell from a field: whether it is still finite, whether heat in and out balance,
// and whether its type can still hold the increments. A field is a rank's window, and all of this is
// collective.
#pragma once

#include <algorithm>
#include <backplane/heat/domain.hpp>
#include <backplane/heat/solver.hpp>
#include <limits>

namespace backplane::heat {

/// Throws Error with the first cell that is not.
void require_finite(const Domain& domain, const State& state);

/// Flows of heat over the core, each summed per volume of a cell.
struct Balance {
  double in = 0;   ///< through the boundary and from sources
  double out = 0;  ///< through the boundary and to sinks
  /// The cells' net gains and losses, without their signs. It is at least |in - out|, and unlike that
  /// it is not 0 while one half of a symmetric problem warms as fast as the other cools.
  double unbalanced = 0;
  /// Whether no cell's next increment is larger than the rounding of the largest value.
  bool rounds_away = false;
  /// Whether all that passes could come from cells that are a few hundred roundings off their surroundings.
  bool only_rounding_passes = false;

  [[nodiscard]] double passing() const { return std::max(in, out); }
};

Balance balance(const Domain& domain, const Array& field);

/// Decides when a run that asks for a steady state ends.
class SteadyWatch {
 public:
  enum class Verdict { changing, steady, stalled };

  SteadyWatch(Domain domain, double tolerance);

  /// The first step from `step` on at which to judge. These depend on nothing else, so a resumed run
  /// ends where an unbroken one does. They thin out as the run grows, and overshoot by a tenth at most.
  [[nodiscard]] std::int64_t next_step(std::int64_t step) const;
  Verdict judge(const Array& field);

 private:
  Domain domain_;
  double tolerance_;
  std::int64_t last_event_ = 0;
  // Where the flows die out, as in a body that only cools, no share of them is ever small. This stands in.
  double least_passing_ = 0;
  double unbalanced_before_ = std::numeric_limits<double>::infinity();
};

}  // namespace backplane::heat
