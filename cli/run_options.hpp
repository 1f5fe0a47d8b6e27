// The groups of options that the commands which run a workload share.
#pragma once

#include <backplane/backends.hpp>
#include <backplane/compare.hpp>
#include <optional>
#include <string>

#include "destination.hpp"
#include "options.hpp"

namespace backplane::cli {

/// Processes differ by more than one process's samples do, so `compare` spends its time on many short ones.
inline constexpr Seconds process_budget{0.15};

struct RunArguments {
  std::string backend = default_backend();
  int threads = 0;
  std::uint64_t seed = 0;
  ResultFiles files;

  std::optional<std::int64_t> iterations;
  bool full = false;
  std::optional<std::int64_t> warm_up;
  Cache cache = Cache::warm;
  double precision = MeasureOptions().precision;
  std::optional<Seconds> budget;

  std::optional<KernelProfileOptions::Mode> profile;
  std::vector<std::string> metrics;
  std::filesystem::path trace;

  /// For a job in this process.
  [[nodiscard]] MeasureOptions measuring() const;
  /// Empty if none of --profile, --trace and --metrics was given.
  [[nodiscard]] std::optional<KernelProfileOptions> profiling() const;
};

struct CompareArguments {
  std::vector<std::string> backends;
  std::optional<int> rounds;
  std::optional<Seconds> row_budget;
  Seconds timeout = CompareOptions().timeout;
  std::optional<std::string> sweep;
  bool user_cache = false;

  /// Throws InvalidInput for a sweep that `workload` does not have.
  [[nodiscard]] CompareOptions options(const std::string& workload, const RunArguments& run) const;
};

/// --json, --html, --csv and --markdown.
void add_result_files(const Command& command, ResultFiles& files);
/// For a job in this process: --backend, --threads, --seed, the profilers and the result files.
void add_run(const Command& command, RunArguments& run);
/// --iterations, --full, --warmup, --precision, --budget and --cache.
void add_sampling(const Command& command, RunArguments& run, Seconds budget = MeasureOptions().budget);
/// All that `compare` takes besides the workload's own.
void add_comparison(const Command& command, CompareArguments& comparison, RunArguments& run);

}  // namespace backplane::cli
