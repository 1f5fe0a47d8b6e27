// compare --sweep.
#pragma once

#include <backplane/compare.hpp>
#include <span>
#include <string>

namespace backplane::cli {

/// Reads "NAME=A,B,C" or "NAME=A..B", which doubles, for the workload of that name. A batch becomes the
/// argument "batch". Throws InvalidInput.
void add_sweep(CompareOptions& options, const std::string& workload, const std::string& text);

/// For each subject: the iteration costs by value, and where the winner changes. Empty without a sweep.
std::string sweep_tables(std::span<const Result> rows);

}  // namespace backplane::cli
