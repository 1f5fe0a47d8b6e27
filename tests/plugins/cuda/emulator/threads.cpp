#include "threads.hpp"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace backplane::cuda {
// What the plugin declares as `extern __shared__`.
alignas(
    16) unsigned char dynamic_shared_bytes[emulator::most_shared_bytes];  // NOLINT(modernize-avoid-c-arrays)
}  // namespace backplane::cuda

namespace backplane::emulator {

Position position;

namespace {

namespace context = boost::context;

constexpr std::size_t warp_size = 32;
constexpr unsigned char nan_byte = 0xff;
constexpr std::size_t shared_guard_bytes = 4096;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "emulated kernel: %s\n", rule);
  std::abort();
}

/// Boost.Context's stack allocator. It reuses stacks, and leaves untouched the pages that no thread needs.
class Stacks {
 public:
  static context::stack_context allocate() {
    context::stack_context stack;
    stack.size = sizeof(Stack);
    if (unused().empty()) unused().push_back(std::make_unique_for_overwrite<Stack>());
    stack.sp = unused().back().release() + 1;
    unused().pop_back();
    return stack;
  }
  static void deallocate(const context::stack_context& stack) {
    unused().emplace_back(static_cast<Stack*>(stack.sp) - 1);
  }

 private:
  using Stack = std::array<std::byte, 32768>;

  static std::vector<std::unique_ptr<Stack>>& unused() {
    static std::vector<std::unique_ptr<Stack>> stacks;
    return stacks;
  }
};

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
  int group;
};

struct Thread {
  context::fiber fiber;  // empty once it has returned
  context::fiber scheduler;
  dim3 index;
  int lane = 0;
  std::optional<Barrier> waits_at;
  std::array<std::uint64_t, 2> offered{};  // twice, since a lane may offer again before all have read
  unsigned shuffles = 0;
  std::vector<Copy> copies;
  int group = 0;
};

Thread* running = nullptr;

dim3 coordinates(std::size_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

std::size_t volume(dim3 size) { return std::size_t{size.x} * size.y * size.z; }

/// Lets the threads go on if they wait at `barrier`, which all or none must.
bool release(std::span<Thread> threads, Barrier barrier) {
  const auto waiting = static_cast<std::size_t>(std::ranges::count(threads, barrier, &Thread::waits_at));
  if (waiting == 0) return false;
  require(waiting == threads.size(), "only some threads reach a barrier or a shuffle");
  for (Thread& thread : threads) thread.waits_at.reset();
  return true;
}

void run_warp(std::span<Thread> warp) {
  do {
    for (Thread& thread : warp) {
      running = &thread;
      position.thread = thread.index;
      position.lane = thread.lane;
      thread.fiber = std::move(thread.fiber).resume();
    }
  } while (release(warp, Barrier::warp));
}

class Block {
 public:
  Block(dim3 index, std::size_t shared_bytes, const std::function<void()>& body)
      : index_(index),
        threads_(volume(position.block_size)),
        shared_bytes_(shared_bytes),
        shared_(std::min(shared_bytes + shared_guard_bytes, most_shared_bytes), nan_byte) {
    for (std::size_t i = 0; i < threads_.size(); ++i) {
      Thread& thread = threads_[i];
      thread.index = coordinates(i, position.block_size);
      thread.lane = static_cast<int>(i % warp_size);
      thread.fiber = {std::allocator_arg, Stacks(), [&thread, &body](context::fiber&& scheduler) {
                        thread.scheduler = std::move(scheduler);
                        body();
                        require(thread.copies.empty(), "a thread returns with a copy in flight");
                        return std::move(thread.scheduler);
                      }};
    }
  }

  /// Returns true at a barrier of the grid, and false at the end.
  bool run() {
    position.block = index_;
    std::ranges::copy(shared_, cuda::dynamic_shared_bytes);
    const std::size_t warps = (threads_.size() + warp_size - 1) / warp_size;
    do {
      backwards_ = !backwards_;
      for (std::size_t i = 0; i < warps; ++i) {
        const std::size_t first = (backwards_ ? warps - 1 - i : i) * warp_size;
        run_warp(std::span(threads_).subspan(first, std::min(warp_size, threads_.size() - first)));
      }
    } while (release(threads_, Barrier::block));
    std::copy_n(cuda::dynamic_shared_bytes, shared_.size(), shared_.begin());
    require(std::ranges::all_of(std::span(shared_).subspan(shared_bytes_),
                                [](unsigned char byte) { return byte == nan_byte; }),
            "a block writes past its shared memory");
    return release(threads_, Barrier::grid);
  }

 private:
  dim3 index_;
  std::vector<Thread> threads_;
  std::size_t shared_bytes_;
  std::vector<unsigned char> shared_;
  bool backwards_ = true;
};

}  // namespace

void run_grid(dim3 grid, dim3 block, std::size_t shared_bytes, bool cooperative,
              const std::function<void()>& thread) {
  position.grid_size = grid;
  position.block_size = block;
  if (!cooperative) {
    for (std::size_t i = 0; i < volume(grid); ++i) {
      require(!Block(coordinates(i, grid), shared_bytes, thread).run(),
              "the grid meets in a launch that is not cooperative");
    }
    return;
  }
  std::vector<Block> blocks;
  blocks.reserve(volume(grid));
  for (std::size_t i = 0; i < volume(grid); ++i)
    blocks.emplace_back(coordinates(i, grid), shared_bytes, thread);
  for (std::size_t waiting = blocks.size(); waiting > 0;) {
    waiting = 0;
    for (Block& each : blocks) waiting += each.run() ? 1 : 0;
    require(waiting == 0 || waiting == blocks.size(), "only some blocks reach a barrier of the grid");
  }
}

void meet(Barrier barrier) {
  Thread& thread = *running;
  thread.waits_at = barrier;
  thread.scheduler = std::move(thread.scheduler).resume();
}

std::uint64_t shuffle(std::uint64_t bits, int lane) {
  Thread* const thread = running;
  const unsigned slot = thread->shuffles++ % 2;
  thread->offered[slot] = bits;
  meet(Barrier::warp);
  return lane < 0 || lane >= int{warp_size} ? bits : (thread - thread->lane + lane)->offered[slot];
}

std::array<std::uint64_t, warp_size> exchange(std::uint64_t bits) {
  require(volume(position.block_size) % warp_size == 0,
          "a warp-wide instruction meets a warp that is not whole");
  shuffle(bits, 0);
  const Thread* const first = running - running->lane;
  std::array<std::uint64_t, warp_size> all{};
  for (std::size_t lane = 0; lane < warp_size; ++lane)
    all[lane] = first[lane].offered[(running->shuffles - 1) % 2];
  return all;
}

void begin_copy(void* to, const void* from, std::size_t bytes) {
  require(bytes == 4 || bytes == 8 || bytes == 16,
          "an asynchronous copy has a size that no instruction moves");
  require((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % bytes == 0,
          "an asynchronous copy is not aligned");
  std::memset(to, nan_byte, bytes);
  running->copies.push_back({to, from, bytes, running->group});
}

void commit_copies() { ++running->group; }

void finish_copies(int groups) {
  std::erase_if(running->copies, [&](const Copy& copy) {
    const bool due = copy.group < running->group - groups;
    if (due) std::memcpy(copy.to, copy.from, copy.bytes);
    return due;
  });
}

}  // namespace backplane::emulator
