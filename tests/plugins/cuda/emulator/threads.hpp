// CUDA threads as fibers on one host thread.
//
// The schedule is as unfair as CUDA allows: a warp runs until it needs the others, and a block until
// it needs the grid. Shared memory starts as NaN, and an asynchronous copy leaves NaN until it is waited
// for. So a missing barrier or wait gives a wrong answer. A kernel that breaks CUDA's rules aborts.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace backplane::emulator {

constexpr std::size_t most_shared_bytes = std::size_t{227} << 10;

struct Position {
  dim3 thread;
  dim3 block;
  dim3 block_size;
  dim3 grid_size;
  int lane;
};

/// Of the thread that is running.
extern Position position;

void run_grid(dim3 grid, dim3 block, std::size_t shared_bytes, bool cooperative,
              const std::function<void()>& thread);

// What a running thread may call.
enum class Barrier { warp, block, grid };
void meet(Barrier barrier);
std::uint64_t shuffle(std::uint64_t bits, int lane);
/// Every lane of the warp offers its bits, and gets those of all.
std::array<std::uint64_t, 32> exchange(std::uint64_t bits);
void begin_copy(void* to, const void* from, std::size_t bytes);
void commit_copies();
/// Finishes all but the newest `groups` that were committed.
void finish_copies(int groups);

}  // namespace backplane::emulator
