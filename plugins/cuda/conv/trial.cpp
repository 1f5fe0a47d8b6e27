#include "conv/trial.hpp"

#include <algorithm>
#include <backplane/plugin/element.hpp>
#include <backplane/plugin/host.hpp>

namespace backplane::cuda::conv {
namespace {

using Seconds = std::chrono::duration<double>;

// As every byte of an element of any type.
constexpr unsigned char nan_byte = 0xff;
constexpr unsigned char ordinary_byte = 0x3c;

// The candidates take turns, and the best time of each counts.
constexpr int rounds = 3;
// A batch hides the cost of starting it, which is several microseconds.
constexpr Seconds batch_time{300e-6};
constexpr int most_runs = 32;
// After its first batch, a candidate that is this many times slower than the best is not timed again.
constexpr double hopeless = 2;

std::int64_t element_bytes(const View& view) {
  return static_cast<std::int64_t>(plugin::element_size(view.type));
}

}  // namespace

Trial::Trial(const Queue& queue, const Problem& problem) : queue_(queue), problem_(problem) {
  std::vector<const View*> views = problem.views();
  if (problem.dbias) views.push_back(&*problem.dbias);
  for (const View* view : views) {
    std::int64_t before = 0;
    std::int64_t after = element_bytes(*view);
    for (int axis = 0; axis < view->rank && view->count() > 0; ++axis) {
      const std::int64_t reach = (view->extents[axis] - 1) * view->strides[axis] * element_bytes(*view);
      (reach < 0 ? before : after) += std::abs(reach);
    }
    before = round_up(before, Queue::alignment);
    const auto bytes = static_cast<std::size_t>(before + after);
    Queue::Memory memory = queue.try_allocate(bytes);
    if (!memory) {
      tensors_.clear();
      return;
    }
    queue.fill(memory.get(), nan_byte, bytes);
    buffers_.*view->role = memory.get() + before;
    tensors_.push_back({std::move(memory), bytes});
  }
}

void Trial::rehearse(Method& method) const {
  if (!possible()) {
    if (method.relu_drops_nan) plugin::decline("has no room to try what a fused relu makes of NaN");
    return;
  }
  static_cast<void>(time(method, 1));
  if (!method.relu_drops_nan) return;
  // The middle, since a corner may read only padding.
  View output = problem_.y;
  for (int axis = 2; axis < output.rank; ++axis)
    output.slice(axis, output.extents[axis] / 2, output.extents[axis]);
  std::uint64_t bits = 0;
  queue_.copy(&bits, output.address(buffers_), element_bytes(output), cudaMemcpyDeviceToHost);
  queue_.synchronize();
  method.relu_drops_nan = bits == 0;
}

std::size_t Trial::fastest(std::span<const Method> methods) const {
  if (methods.size() == 1) return 0;
  const plugin::Scope scope("timing conv algorithms");
  for (const Scratch& tensor : tensors_) queue_.fill(tensor.memory.get(), ordinary_byte, tensor.bytes);
  std::vector<Seconds> best;
  for (const Method& method : methods) best.push_back(time(method, 1));
  for (int round = 0; round < rounds; ++round) {
    const Seconds leader = std::ranges::min(best);
    for (std::size_t i = 0; i < methods.size(); ++i) {
      if (round > 0 && best[i] > hopeless * leader) continue;
      const double runs = std::clamp<double>(batch_time / best[i], 1, most_runs);
      best[i] = std::min(best[i], time(methods[i], static_cast<int>(runs)));
    }
  }
  for (std::size_t i = 0; i < methods.size(); ++i)
    plugin::debug("conv algorithm " + methods[i].name + ": " + std::to_string(best[i].count() * 1e6) + " us");
  return std::ranges::min_element(best) - best.begin();
}

Seconds Trial::time(const Method& method, int runs) const {
  const Queue::Memory workspace = queue_.try_allocate(std::max<std::size_t>(method.workspace_bytes, 1));
  if (!workspace)
    plugin::decline("has no room for a workspace of " + std::to_string(method.workspace_bytes) + " bytes");
  Buffers buffers = buffers_;
  buffers.workspace = workspace.get();
  const Event begin = queue_.record();
  try {
    for (int run = 0; run < runs; ++run) method.run(buffers);
  } catch (const plugin::Error&) {
    queue_.drain();  // the steps before the one that failed, while their code still exists
    throw;
  }
  const Event end = queue_.record();
  queue_.wait(end.get());
  return queue_.time_between(begin.get(), end.get()) / runs;
}

}  // namespace backplane::cuda::conv
