#pragma once

#include <backplane/heat/domain.hpp>
#include <backplane/workload.hpp>

namespace backplane::heat {

/// The steps of the whole grid, as a report names and counts them.
WorkloadInfo describe_workload(const Domain& domain);

}  // namespace backplane::heat
