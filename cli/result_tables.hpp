#pragma once

#include <backplane/report.hpp>
#include <span>
#include <string>

#include "commands.hpp"

namespace backplane::cli {

/// Runs of rows that are of one workload and thread count.
std::vector<std::span<const Result>> by_workload(std::span<const Result> rows);

/// For the rows of one workload: a heading, the costs, the phases of initialization, and the sampling.
std::string result_tables(std::span<const Result> rows);

/// Those of warnings(), a line each.
std::string warning_lines(const Report& report);

/// "auto passed over …", a line each.
std::string passed_over_lines(const std::vector<std::string>& reasons);

/// Failure if a row is wrong, failed or timed out; otherwise bad input if none ran.
ExitStatus status_of(std::span<const Result> rows);

}  // namespace backplane::cli
