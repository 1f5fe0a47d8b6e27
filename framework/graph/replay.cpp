#include "graph/replay.hpp"

#include <backplane/error.hpp>
#include <backplane/profiler.hpp>

#include "loading/device_state.hpp"

namespace backplane::detail {
namespace {

const bp_capture_table* find_capture(DeviceState& state) {
  const auto lock = state.lock();
  return state.find_table<bp_capture_table>(BP_CAPTURE_TABLE);
}

}  // namespace

Replay::Replay(Device device) : device_(std::move(device)), table_(find_capture(device_.state())) {}

Replay::~Replay() {
  const auto lock = device_.state().lock();
  if (recording_) table_->release(device_.state().handle(), *recording_);
}

void Replay::enqueue(const std::function<void()>& executes) {
  DeviceState& state = device_.state();
  // Held throughout, so that no other thread's work is captured.
  const auto lock = state.lock();
  // The kernel profiler times, or collects, at each execute.
  if (table_ && has_run_ && !recording_ && !state.recorder) capture(executes);
  if (!table_ || !recording_ || state.recorder) {
    executes();
    has_run_ = true;
    return;
  }
  ErrorSlot error;
  const bp_status status = table_->replay(state.handle(), *recording_, error.get());
  if (status != BP_OK) error.raise(status, state.info.backend);
}

// Whatever goes wrong, nothing has run. An error that is not the capture's shows again in the plain run.
void Replay::capture(const std::function<void()>& executes) {
  const Scope profiled("capture");
  const PhaseScope phase(Phase::prepare);
  const bp_capture_table* table = std::exchange(table_, nullptr);
  bp_device handle = device_.state().handle();
  if (table->begin(handle, ErrorSlot().get()) != BP_OK) return;
  bool complete = true;
  try {
    executes();
  } catch (const std::exception&) {
    complete = false;
  }
  bp_recording recording = nullptr;
  if (table->end(handle, &recording, ErrorSlot().get()) != BP_OK) return;
  if (!complete) {
    table->release(handle, recording);
    return;
  }
  table_ = table;
  recording_ = recording;
}

}  // namespace backplane::detail
