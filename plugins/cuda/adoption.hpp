// The contract's table for memory and streams of other libraries on the same card.
#pragma once

#include <backplane/plugin/adoption.h>

#include <backplane/plugin/export.hpp>

#include "queue.hpp"

namespace backplane::cuda::adoption {

/// What `later` gets from now on waits, on the card, for what `earlier` holds now.
inline void order(const Queue& queue, cudaStream_t earlier, cudaStream_t later) {
  queue.make_current();  // which also says whose default stream is meant
  cudaEvent_t handle = nullptr;
  check(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming), "making an event");
  const Event event(handle, cudaEventDestroy);
  check(cudaEventRecord(handle, earlier), "recording an event");
  check(cudaStreamWaitEvent(later, handle, 0), "ordering two streams");
}

// Kernels may read up to the next multiple of Queue::alignment, which never leaves a foreign array's last
// page.
template <const Queue& (*queue_of)(bp_device)>
inline constexpr bp_adoption_table table{
    .struct_size = sizeof(bp_adoption_table),
    .locate =
        [](bp_device device, bp_memory_kind* kind, std::int32_t* index) {
          *kind = BP_MEMORY_CUDA;
          *index = queue_of(device).card();
        },
    .adopt = [](bp_device, void* address, std::size_t, bp_buffer* buffer, bp_error*) -> bp_status {
      *buffer = static_cast<bp_buffer>(address);
      return BP_OK;
    },
    .disown = nullptr,
    .follow_stream =
        [](bp_device device, void* stream, bp_error* error) {
          const Queue& queue = queue_of(device);
          return plugin::detail::guarded(
              error, [&] { order(queue, static_cast<cudaStream_t>(stream), queue.stream()); });
        },
    .precede_stream =
        [](bp_device device, void* stream, bp_error* error) {
          const Queue& queue = queue_of(device);
          return plugin::detail::guarded(
              error, [&] { order(queue, queue.stream(), static_cast<cudaStream_t>(stream)); });
        }};

}  // namespace backplane::cuda::adoption
