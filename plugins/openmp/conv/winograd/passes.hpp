// The three passes by Winograd's algorithm, which transforms.hpp explains.
#pragma once

#include "conv/pass.hpp"

namespace backplane::openmp::conv::winograd {

/// Whether it can run the task, and there are enough channels and squares to pay for the transforms.
bool suits(const Task& task);

/// These keep a reference to `task`, which it must suit.
std::unique_ptr<Pass> plan_filtering(const Task& task);
std::unique_ptr<Pass> plan_weights_gradient(const Task& task);

}  // namespace backplane::openmp::conv::winograd
