// A mirror problem is an insulated one on its core. The outer shell never affects the core, so it
// is worked out only when the field is read, from the core as it was one step earlier.
#pragma once

#include <backplane/heat/model.hpp>
#include <vector>

namespace backplane::heat {

/// The shell's faces, which overlap at the edges.
std::vector<Box> shell_faces(const Model& model);
/// Those of the core that lie against them, which are all that step_shell() reads.
std::vector<Box> core_faces(const Model& model);

/// Gives the shell of `field` the values that it has one step after the core that `field` holds.
void step_shell(const Model& model, Array& field);

}  // namespace backplane::heat
