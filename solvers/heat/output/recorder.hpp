#pragma once

#include <atomic>
#include <backplane/heat/solver.hpp>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "heat/output/pace.hpp"
#include "heat/output/series.hpp"

namespace backplane::heat {

/// Writes frames on a thread of its own while the solver goes on, through a few reused buffers.
/// After a write fails it writes no more, and its members throw that failure.
///
/// A writer that takes a core from the solver's threads holds all of them up. So where no core is spare and
/// frames come quickly, it writes each frame while the next is read, when those threads have nothing to do.
///
/// Several ranks write each frame together and at once, because one thread makes their collective calls.
class Recorder {
 public:
  /// `series` hold `frames` already.
  Recorder(Domain domain, std::vector<std::unique_ptr<Series>> series, std::int64_t frames);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// Finishes the frames that it has, as far as it can.
  ~Recorder();

  /// Reads the solver's field, once a buffer is free.
  void record(const Solver& solver);
  /// Returns once every frame so far can be read from the files.
  void flush();
  /// After flush(): returns once the disk has those frames.
  void sync();

  /// That all the series hold.
  [[nodiscard]] std::int64_t frames() const { return frames_; }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool takes_turns(const Device& device, Clock::time_point now) const;
  void work();
  void write(const State& state);
  void publish();

  Domain domain_;
  std::vector<std::unique_ptr<Series>> series_;
  std::atomic<std::int64_t> frames_;
  Pace publishing_{Seconds(1), 20};
  int cores_;
  Clock::time_point recorded_at_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Array> spare_;
  std::deque<State> queue_;  // its front is being written
  std::exception_ptr failure_;
  bool holding_ = false;  // the queue, until the next frame is read
  bool closing_ = false;
  std::thread writer_;
};

}  // namespace backplane::heat
