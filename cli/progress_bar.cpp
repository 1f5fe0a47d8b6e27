#include "progress_bar.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <backplane/text.hpp>
#include <cstdio>
#include <cstdlib>

namespace backplane::cli {
namespace {

constexpr const char* erase_line = "\r\x1b[K";
constexpr std::chrono::milliseconds refresh(100);
constexpr int bar_width = 24;

bool on_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && !(kind && std::string_view(kind) == "dumb");
}

// A line that wraps could not be erased.
std::size_t room() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1U : 79U;
}

}  // namespace

ProgressBar::ProgressBar(std::string unit) : unit_(std::move(unit)), visible_(on_terminal()) {}

ProgressBar::~ProgressBar() {
  if (visible_) std::fputs(erase_line, stderr);
}

void ProgressBar::say(const std::string& line) {
  std::fprintf(stderr, "%s%s\n", visible_ ? erase_line : "", line.c_str());
  drawn_ = {};
}

void ProgressBar::operator()(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (!visible_ || (progress.stage == stage_ && now - drawn_ < refresh)) return;
  stage_ = progress.stage;
  drawn_ = now;
  if (first_done_ < 0 || progress.done <= first_done_) {
    first_done_ = progress.done;
    began_ = now;
  }

  std::string line = stage_;
  if (progress.total > 0) {
    const double share = static_cast<double>(progress.done) / static_cast<double>(progress.total);
    line =
        fmt::format("[{:<{}}] {} of {} {}, {}", std::string(static_cast<std::size_t>(share * bar_width), '#'),
                    bar_width, format_count(progress.done), format_count(progress.total), unit_, stage_);
  }
  if (const Seconds spent = now - began_; progress.total > 0 && spent > Seconds(1)) {
    const Seconds each = spent / static_cast<double>(progress.done - first_done_);
    line +=
        fmt::format(", {:.0f} s left", each.count() * static_cast<double>(progress.total - progress.done));
  }
  std::fprintf(stderr, "%s%s", erase_line, line.substr(0, room()).c_str());
}

}  // namespace backplane::cli
