#pragma once

#include <backplane/measure.hpp>
#include <chrono>
#include <string>

namespace backplane::cli {

/// One line on standard error, if that is a terminal. It is erased when the object dies.
class ProgressBar {
 public:
  /// `unit` is what is counted, in the plural.
  explicit ProgressBar(std::string unit);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// A line that stays, above the bar. It is printed off a terminal too.
  void say(const std::string& line);
  void operator()(const Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  std::string unit_;
  bool visible_;
  std::string stage_;
  Clock::time_point drawn_;
  // Where the estimate of the time left counts from: a resumed run does not begin at 0.
  Clock::time_point began_;
  std::int64_t first_done_ = -1;
};

}  // namespace backplane::cli
