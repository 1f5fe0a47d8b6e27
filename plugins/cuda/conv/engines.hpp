// cuDNN's engines for a packed piece.
#pragma once

#include "conv/engine_choice.hpp"
#include "conv/method.hpp"
#include "queue.hpp"

namespace backplane::cuda::conv {

/// What is known of an engine before it is compiled.
struct Suggestion {
  std::string name;
  bool tensor_cores;
  bool deterministic;
};

/// What one of cuDNN's heuristics offers, best first, without the engines that would change the precision.
std::vector<Suggestion> suggest_engines(cudnnHandle_t handle, const Problem& piece, Epilogue epilogue,
                                        cudnnBackendHeurMode_t mode);

/// Throws if cuDNN refuses, and declines an engine that would change the precision.
Method compile_engine(const Queue& queue, cudnnHandle_t handle, const Problem& piece,
                      const EngineChoice& choice);

}  // namespace backplane::cuda::conv
