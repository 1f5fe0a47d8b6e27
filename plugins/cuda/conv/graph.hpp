// A packed piece as a cuDNN operation graph, and the addresses that one run binds to it.
#pragma once

#include "conv/descriptor.hpp"
#include "conv/problem.hpp"

namespace backplane::cuda::conv {

enum class Epilogue { left_out, fused };

Descriptor make_graph(cudnnHandle_t handle, const Problem& piece, Epilogue epilogue);

/// Binds the buffers that are not null, which must be those of the graph.
Descriptor make_variant_pack(const Buffers& buffers);

}  // namespace backplane::cuda::conv
