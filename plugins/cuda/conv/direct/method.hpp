// Our own kernel for thin channels, as a candidate.
#pragma once

#include "conv/method.hpp"
#include "queue.hpp"

namespace backplane::cuda::conv::direct {

constexpr const char* name = "direct";

/// Whether there is a kernel for this pass, type, filter and stride.
bool applies(const Problem& problem);

/// For a packed piece, channels last, to which it applies. Declines if the card lacks the instructions.
Method compile(const Queue& queue, const Problem& piece);

}  // namespace backplane::cuda::conv::direct
