// What the user asked for, and the commands that do it.
#pragma once

#include <backplane/backends.hpp>
#include <backplane/compare.hpp>
#include <backplane/heat/simulation.hpp>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace backplane::cli {

enum class ExitStatus { success = 0, failure = 1, bad_input = 2, interrupted = 130 };

/// Processes differ by more than one process's samples do, so `compare` spends its time on many short ones.
inline constexpr Seconds process_budget{0.15};
inline constexpr Seconds row_budget{5};

/// For the commands that run a workload.
struct RunArguments {
  std::string backend = default_backend();
  int threads = 0;
  std::uint64_t seed = 0;
  std::optional<std::int64_t> iterations;
  bool full = false;
  std::optional<std::int64_t> warm_up;
  Cache cache = Cache::warm;
  double precision = MeasureOptions().precision;
  std::optional<Seconds> budget;
  std::filesystem::path json;
};

/// Each combination of the lists is a row.
struct ConvArguments {
  std::vector<std::string> descriptors;
  std::filesystem::path list;
  std::optional<std::int64_t> batch;
  std::vector<std::string> types{"f32"};
  std::vector<std::string> accumulations{"f32"};
  std::vector<std::string> maths{"strict"};
  std::vector<std::string> layouts{"nhwc"};
  std::vector<std::string> activations{"none"};
  std::vector<std::string> passes{"forward"};
  std::vector<std::string> algorithms{"auto"};
  std::vector<std::string> tensor_cores{"any"};
  std::vector<std::string> searches{"heuristic"};
  std::optional<std::int64_t> workspace_limit;
  bool deterministic = false;
  bool list_algorithms = false;
  bool bias = false;
  bool residual = false;
  std::filesystem::path input;
  std::filesystem::path weights;
  std::filesystem::path output;
};

struct Comparison {
  std::string workload;
  std::vector<Arguments> variants;
  std::vector<std::filesystem::path> inputs;  ///< the files that it reads
  bool totals = false;                        ///< whether its workloads are the layers of one network
};

/// Parses the command line and runs the command. Throws InvalidInput for a mistake in it.
ExitStatus run_command_line(int count, const char* const* words);

ExitStatus run_devices(const std::filesystem::path& json);
ExitStatus run_heat(const heat::ProblemSource& source, heat::SimulationOptions options,
                    const RunArguments& run);
ExitStatus run_conv(const ConvArguments& conv, const RunArguments& run);
ExitStatus run_compare(const Comparison& comparison, CompareOptions options, const RunArguments& run);

}  // namespace backplane::cli
