#pragma once

#include <backplane/heat/model.hpp>
#include <backplane/operation.hpp>

namespace backplane::heat {

/// Whether a solver fits on `device`. One that moves there lives on both devices for a moment.
/// `sharers` such solvers divide the host's memory.
Support fits_in_memory(const Model& model, const Device& device, const Device* moving_from = nullptr,
                       int sharers = 1);

/// The same, as OutOfMemory.
void require_memory(const Model& model, const Device& device, const Device* moving_from = nullptr,
                    int sharers = 1);

}  // namespace backplane::heat
