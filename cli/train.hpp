#pragma once

#include "run_options.hpp"

namespace backplane::cli {

/// The workload "train", for compare()'s workers.
void register_training();

/// `train` and `compare train`.
void add_train(const Command& program, const Command& compare, RunArguments& run,
               CompareArguments& comparison);

}  // namespace backplane::cli
