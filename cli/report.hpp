#pragma once

#include <filesystem>
#include <vector>

#include "commands.hpp"
#include "destination.hpp"

namespace backplane::cli {

struct ReportArguments {
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path baseline;  ///< empty for none
  ResultFiles files;
};

/// Failure means a regression against the baseline. Without one, what the rows say does not count.
ExitStatus run_report(const ReportArguments& arguments);

}  // namespace backplane::cli
