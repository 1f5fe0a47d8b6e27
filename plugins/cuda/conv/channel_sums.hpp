#pragma once

#include "conv/method.hpp"
#include "queue.hpp"

namespace backplane::cuda::conv {

struct ChannelSums {
  std::size_t workspace_bytes = 0;
  Step run;
};

/// Sums `terms` over every axis but the channels into `sums`: in f64, rounded once, with the same bits
/// each time. `sums` may be the first image of `terms`. With too small a `workspace_limit` it is slower.
ChannelSums sum_channels(const Queue& queue, const View& terms, const View& sums,
                         std::size_t workspace_limit);

}  // namespace backplane::cuda::conv
