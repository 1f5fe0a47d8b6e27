// Tables of what networks report beyond their iterations. Each is empty if the rows have none of it.
#pragma once

#include <backplane/report.hpp>
#include <span>
#include <string>

namespace backplane::cli {

/// `tables` under the name of the rows' workload.
std::string titled(std::span<const Result> rows, const std::string& tables);

/// Host-to-host time beside device time, the 99th percentile, items a second and the arena.
std::string serving_table(std::span<const Result> rows);

/// The layers that ran on another backend than their row's.
std::string fallback_lines(std::span<const Result> rows);

/// For the rows of one training job: the time of a step, and the accuracy, by backend and mode.
std::string mode_table(std::span<const Result> rows);

/// One row's operations, with their shares of its time.
std::string operation_table(const Result& row);

/// For the rows of one model: its layers side by side, and the first at which each departs from the
/// reference.
std::string layer_comparison(std::span<const Result> rows);

}  // namespace backplane::cli
