// Stream capture. It is stricter than a card's: an allocation, a transfer or an event spoils it too.
#include "stream.hpp"

#include <utility>

#include "card.hpp"

namespace backplane::emulator {

void enqueue(cudaStream_t stream, std::function<void()> work) {
  if (stream->capture) {
    stream->capture->work.push_back(std::move(work));
  } else {
    work();
  }
}

cudaError_t outside_capture(cudaStream_t stream) {
  if (!stream->capture) return cudaSuccess;
  stream->capture->invalidated = true;
  return cudaErrorStreamCaptureUnsupported;
}

}  // namespace backplane::emulator

using namespace backplane::emulator;

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture) return cudaErrorInvalidValue;
  stream->capture.emplace().invalidated = !card().captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::optional<EmulatedGraph> capture = std::exchange(stream->capture, std::nullopt);
  *graph = nullptr;
  if (!capture) return cudaErrorInvalidValue;
  if (capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  *graph = new EmulatedGraph(std::move(*capture));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new EmulatedGraph(*graph);
  ++card().graphs;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (const cudaError_t status = outside_capture(stream)) return status;
  for (const std::function<void()>& work : executable->work) work();
  ++card().replays;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  --card().graphs;
  return cudaGraphDestroy(executable);
}
