// How long the threads of GCC's OpenMP spin before they sleep. The runtime reads this when a plugin loads it,
// so every backend gets the same. A policy of the user's own stands.
#pragma once

namespace backplane::cli {

/// By default they spin for milliseconds. Where the thread that they wait for has lost its core to another
/// program, a run becomes ten times slower.
void shorten_spinning();

/// Shorter still, so that the writer of frames gets a core as soon as the steps pause.
void leave_cores_to_the_writer();

}  // namespace backplane::cli
