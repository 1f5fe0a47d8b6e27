#pragma once

#include <backplane/heat/domain.hpp>
#include <backplane/heat/solver.hpp>

namespace backplane::heat {

/// Collective. Rank 0 draws it, from only those cells that get a pixel.
void draw(const Domain& domain, const Slice& slice, const State& state);

}  // namespace backplane::heat
