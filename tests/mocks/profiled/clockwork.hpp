// A queued device whose clock moves only by what it runs, so that every time is known exactly.
//
// Its operation "wind" takes one `step` for each step. The options "trace" and "counters" give it those
// tables if they are "yes", and tables that cannot start if they are "refuse". Through the tables an
// execute is a kernel "spring" for each step, and one "bell" that takes half as long.
#pragma once

#include <chrono>
#include <cstdint>
#include <limits>

namespace backplane::mock {

inline constexpr std::chrono::nanoseconds step(10000);

/// What the device has been asked to do. It is the device's native stream.
struct Ledger {
  std::int64_t executes = 0;
  std::int64_t synchronizations = 0;
  std::int64_t events_made = 0;
  std::int64_t events_alive = 0;
  /// The fewest executes that were queued behind an event when it was waited for.
  std::int64_t least_backlog = std::numeric_limits<std::int64_t>::max();
  bool table_running = false;
  /// These two are for tests to set.
  bool fail_next_wait = false;
  std::int64_t lost = 0;
};

}  // namespace backplane::mock
