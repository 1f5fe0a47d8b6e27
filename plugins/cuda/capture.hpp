// The contract's table for graph capture, through CUDA graphs.
#pragma once

#include <backplane/plugin.h>

#include <backplane/plugin/export.hpp>

#include "queue.hpp"

namespace backplane::cuda::capture {

void begin(const Queue& queue);
/// The stream has left capture mode even if this throws.
bp_recording end(const Queue& queue);
void replay(const Queue& queue, bp_recording recording);
void release(const Queue& queue, bp_recording recording) noexcept;

template <const Queue& (*queue_of)(bp_device)>
inline constexpr bp_capture_table table{
    .struct_size = sizeof(bp_capture_table),
    .begin = [](bp_device device,
                bp_error* error) { return plugin::detail::guarded(error, [&] { begin(queue_of(device)); }); },
    .end =
        [](bp_device device, bp_recording* recording, bp_error* error) {
          return plugin::detail::guarded(error, [&] { *recording = end(queue_of(device)); });
        },
    .replay =
        [](bp_device device, bp_recording recording, bp_error* error) {
          return plugin::detail::guarded(error, [&] { replay(queue_of(device), recording); });
        },
    .release = [](bp_device device, bp_recording recording) { release(queue_of(device), recording); }};

}  // namespace backplane::cuda::capture
