#include "capture.hpp"

namespace backplane::cuda::capture {
namespace {

cudaGraphExec_t native(bp_recording recording) { return reinterpret_cast<cudaGraphExec_t>(recording); }

}  // namespace

void begin(const Queue& queue) {
  queue.make_current();
  // The global mode would forbid other threads to allocate, and the thread-local one would tie `end` to this
  // thread, which the contract does not.
  check(cudaStreamBeginCapture(queue.stream(), cudaStreamCaptureModeRelaxed), "beginning a capture");
}

bp_recording end(const Queue& queue) {
  cudaSetDevice(queue.card());  // unchecked, since nothing may keep the capture from ending
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(queue.stream(), &captured);
  const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  check(status, "ending a capture");
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0), "instantiating a graph");
  return reinterpret_cast<bp_recording>(executable);
}

void replay(const Queue& queue, bp_recording recording) {
  queue.make_current();
  check(cudaGraphLaunch(native(recording), queue.stream()), "replaying a graph");
}

// A graph that is still running goes when it is done.
void release(const Queue& queue, bp_recording recording) noexcept {
  cudaSetDevice(queue.card());
  cudaGraphExecDestroy(native(recording));
}

}  // namespace backplane::cuda::capture
