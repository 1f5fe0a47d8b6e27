#pragma once

#include <backplane/heat/domain.hpp>

#include "heat/ranks/account.hpp"
#include "heat/stepping/stepper.hpp"

namespace backplane::heat {

/// Advances a rank's window, whose halos are right again after each call. advance() is collective, with the
/// same steps on every rank, and adds to `times`.
std::unique_ptr<Stepper> step_slab(const Domain& domain, const Device& device, RankTimes& times);

}  // namespace backplane::heat
