#pragma once

namespace backplane::mock {

/// What the backend "picky" has been asked to do. Its native stream points at this.
struct Tally {
  int allocations = 0;
  int executes = 0;  ///< that ran, and not as part of a replay
  int copies = 0;    ///< among those
  int constants = 0;
  int captures = 0;  ///< that were begun
  int replays = 0;
  int recordings = 0;  ///< that are alive
};

}  // namespace backplane::mock
