// A problem whose grid is divided among the ranks of a team. docs/mpi.md is the manual.
#pragma once

#include <array>
#include <backplane/heat/model.hpp>
#include <backplane/heat/simulation.hpp>
#include <backplane/heat/team.hpp>
#include <memory>
#include <optional>

namespace backplane::heat {

/// What is left empty is chosen from the thickness of the slabs. Rank 0's count.
struct HaloOptions {
  std::optional<std::int64_t> depth;  ///< in planes, which is also the most steps between two exchanges
  std::optional<bool> overlap;        ///< whether halos travel while the interior is computed
};

/// One rank's part of a grid that is cut along one axis. Its boxes are in the whole grid's indices.
struct Slab {
  int axis = 0;
  int holders = 1;        ///< the ranks that have planes, which are the first
  std::int64_t halo = 0;  ///< 0 if nothing is cut
  bool overlap = false;
  Box own;     ///< the cells that this rank answers for, if any
  Box window;  ///< those with their halos, which go past the ends of a periodic axis
  std::array<std::optional<int>, 2> neighbours;  ///< the ranks below and above
};

/// A checked problem as one rank sees it. Cheap to copy.
class Domain {
 public:
  /// All of it, for this process alone.
  explicit Domain(const Model& model);
  /// Collective. Each rank reads and checks only its window of the arrays. Throws as Model does.
  static Domain load(const ProblemSource& source, const Team& team, const HaloOptions& halo = {});

  [[nodiscard]] const Team& team() const { return team_; }
  [[nodiscard]] const Slab& slab() const { return slab_; }

  /// These describe the whole grid, as Model's do. In a team of several, the problem's arrays are empty.
  [[nodiscard]] const Problem& problem() const { return outline_ ? *outline_ : window_.problem(); }
  [[nodiscard]] Dims shape() const { return Dims(problem().size); }
  [[nodiscard]] Type type() const { return window_.type(); }
  [[nodiscard]] double time_step() const { return window_.time_step(); }
  [[nodiscard]] std::int64_t steps() const { return window_.steps(); }
  [[nodiscard]] const std::array<Boundary, 6>& boundaries() const { return boundaries_; }

  /// The slab's window as a problem of its own. A rank's fields have its shape.
  [[nodiscard]] const Model& window() const { return window_; }
  /// The slab's own cells, in the window's indices.
  [[nodiscard]] Box own() const;

 private:
  static Domain divide(Problem outline, const Team& team, const HaloOptions& halo);

  Model window_;
  Team team_;
  Slab slab_;
  std::array<Boundary, 6> boundaries_;
  std::shared_ptr<const Problem> outline_;  // null where the window is the whole
};

/// Collective, and otherwise as simulate() for a Model. The options may differ between the ranks in their
/// backends, device and seed. A backend may be a list, "A,B", that each machine's ranks take in turn. Only
/// rank 0's outcome has measurements.
Outcome simulate(const Domain& domain, const SimulationOptions& options = {});

}  // namespace backplane::heat
