#pragma once

#include <backplane/backends.hpp>
#include <backplane/heat/team.hpp>

namespace backplane::heat {

/// Collective, and as choose_device(). Each machine's ranks take the entries of a list, "A,B", in turn.
/// Those that come to one backend without naming an index take its devices in turn.
DeviceChoice choose_own_device(const Team& team, const std::string& backends, const Workload& workload,
                               DeviceOptions options);

}  // namespace backplane::heat
