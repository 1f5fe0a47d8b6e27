// What the emulated runtime and libraries share of a stream.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <optional>
#include <vector>

struct EmulatedGraph {
  std::vector<std::function<void()>> work;
  bool invalidated = false;
};

struct EmulatedStream {
  int card;
  std::optional<EmulatedGraph> capture;
  std::vector<cudaStream_t> awaited;  ///< where each event that it waited for was recorded
};

namespace backplane::emulator {

/// Does the work now, or under capture at each replay. So it must own all that it reads on the host.
void enqueue(cudaStream_t stream, std::function<void()> work);

/// For a call that a recording cannot hold. Under capture it fails, and so does the capture.
cudaError_t outside_capture(cudaStream_t stream);

}  // namespace backplane::emulator
