// Running the cases in child processes, so that a crash or a hang fails one case.
#pragma once

#include <backplane/phase.hpp>
#include <span>

#include "conformance/cases.hpp"

namespace backplane::conformance {

/// What `backplane check` was asked.
struct Request {
  static constexpr int default_threads = 2;
  static constexpr Seconds default_timeout{60};

  std::string target;                 ///< as Target::find() takes it
  std::vector<std::string> patterns;  ///< as select_cases() takes them
  std::uint64_t seed = 0;
  int threads = default_threads;
  Seconds timeout = default_timeout;  ///< for one thing that the plugin is given
};

struct CaseResult {
  const Case* listed = nullptr;
  Outcome outcome;
  std::string output;  ///< the end of what a process printed, if the case failed in it
  std::string repeat;  ///< for a failure, the shell command that shows it again
};

struct Check {
  enum class Status { ok, unavailable, failed };

  std::string target;
  std::filesystem::path file;
  std::string device;
  Status status = Status::ok;
  std::string reason;  ///< why cases were left out, if any were
  std::vector<CaseResult> results;
  Seconds duration{};
};

/// Is told of each case that has ended, and of how many have and will.
using Observer = std::function<void(const CaseResult&, std::size_t done, std::size_t total)>;

/// Runs this program again as `check` with the request's options and `--serve N`, which must call serve().
/// Throws InvalidInput or Unavailable if the request names nothing, and Interrupted.
Check check(const Request& request, const Observer& observer);

/// In this process, for a debugger.
Check check_here(const Request& request, const Observer& observer);

/// The child's side: runs the selected cases from the `first`, until one fails.
void serve(const Request& request, std::size_t first);

}  // namespace backplane::conformance
