// What the user asked for, and the commands that do it.
#pragma once

#include <backplane/compare.hpp>
#include <backplane/heat/simulation.hpp>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "run_options.hpp"

namespace backplane::cli {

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
  /// What the workload has to say of all its rows, after their tables.
  std::function<std::string(std::span<const Result>)> summary;
};

/// Parses the command line and runs the command. Throws InvalidInput for a mistake in it.
ExitStatus run_command_line(int count, const char* const* words);

ExitStatus run_devices(const std::filesystem::path& json);
ExitStatus run_heat(const heat::ProblemSource& source, heat::SimulationOptions options,
                    const RunArguments& run);
ExitStatus run_conv(const ConvArguments& conv, const RunArguments& run);
ExitStatus run_compare(const Comparison& comparison, CompareOptions options, const RunArguments& run);

}  // namespace backplane::cli
