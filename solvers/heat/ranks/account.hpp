// What a team's row says beyond one process's: who ran what, and where each rank's time went.
#pragma once

#include <backplane/heat/domain.hpp>
#include <backplane/report.hpp>

namespace backplane::heat {

/// Of one rank, while it steps.
struct RankTimes {
  Seconds computing{};
  Seconds copying{};  ///< halos, between the device and the messages
  Seconds waiting{};  ///< for other ranks and their messages
  std::int64_t exchanges = 0;
};

/// Collective: adds the ranks to a row that has been measured on rank 0, as docs/mpi.md describes.
void account_for_ranks(Result& row, const Domain& domain, const Device& device, const RankTimes& times);

}  // namespace backplane::heat
