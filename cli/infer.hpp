#pragma once

#include "run_options.hpp"

namespace backplane::cli {

/// The workload "infer", for compare()'s workers.
void register_inference();

/// `infer` and `compare infer`.
void add_infer(const Command& program, const Command& compare, RunArguments& run,
               CompareArguments& comparison);

}  // namespace backplane::cli
