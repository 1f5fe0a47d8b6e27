// The commands' workloads as compare() takes them: a name, and arguments that can reach a worker.
#pragma once

#include <backplane/compare.hpp>
#include <backplane/convolution/workload.hpp>
#include <backplane/heat/problem.hpp>

#include "commands.hpp"

namespace backplane::cli {

/// "heat" and "conv".
void register_workloads();

/// Replaces each row by one for each distinct value of an option. With none `allowed`, any is, as typed.
void multiply(std::vector<Arguments>& rows, const std::string& option, const std::vector<std::string>& typed,
              std::initializer_list<std::string_view> allowed);

Arguments heat_arguments(const heat::ProblemSource& source, std::uint64_t seed);
/// One for each layer and each combination of the lists.
std::vector<Arguments> conv_arguments(const ConvArguments& conv, std::uint64_t seed);
convolution::Job conv_job(const Arguments& arguments);
/// Where a backend chose a kernel of its own for `row`: the same job with the best of its vendor's library.
std::vector<Arguments> library_rival(const Arguments& arguments, const Result& row);

/// The files that the workload reads.
std::vector<std::filesystem::path> inputs_of(const heat::ProblemSource& source);
std::vector<std::filesystem::path> inputs_of(const ConvArguments& conv);

}  // namespace backplane::cli
