// Completing an engine or a kernel, which takes one packed piece, to a Method for the whole problem.
#pragma once

#include "conv/method.hpp"
#include "conv/packing.hpp"
#include "conv/pieces.hpp"
#include "queue.hpp"

namespace backplane::cuda::conv {

/// Of the Method for a problem whose pieces are all zero.
constexpr const char* zeros_name = "zeros";

struct Core {
  Channels channels;
  /// The Method is given the addresses of the piece's first elements, and a workspace of its own.
  std::function<Method(const Problem& packed_piece)> compile;
};

/// Adds what the core leaves out: repacking, the epilogue, zeros, the sum over pieces, and dbias. The
/// result may exceed `workspace_limit` where it must.
Method assemble(const Queue& queue, const Problem& whole, const Pieces& pieces, const Core& core,
                std::size_t workspace_limit);

}  // namespace backplane::cuda::conv
