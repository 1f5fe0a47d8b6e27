// Tables over many convolutions: the layers of a list, and the algorithms for one.
#pragma once

#include <backplane/report.hpp>
#include <span>
#include <string>

namespace backplane::cli {

/// A line for each row.
std::string layer_table(std::span<const Result> rows);

/// For each backend and variant, the time of all layers, each counted as often as it repeats. With
/// `merged_backend`, rows count towards one total whichever backend ran them, and it has that name.
std::string layer_totals(std::span<const Result> rows, const std::string& merged_backend = "");

/// For the rows of one job, each pinned to the algorithm at its place in `algorithms`.
std::string algorithm_table(std::span<const Result> rows, std::span<const Algorithm> algorithms);

}  // namespace backplane::cli
