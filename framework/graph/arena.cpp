// Plays the run through with a best-fit allocator, in n log n.
#include "graph/arena.hpp"

#include <algorithm>
#include <backplane/error.hpp>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace backplane::detail {
namespace {

std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw OutOfMemory("the graph's values need more than 2^63 bytes");
  return a;
}

class Heap {
 public:
  std::int64_t take(std::int64_t bytes) {
    const auto fitting = by_size_.lower_bound({bytes, 0});
    if (fitting == by_size_.end()) return std::exchange(top_, checked_sum(top_, bytes));
    const auto [size, offset] = *fitting;
    close(offset);
    if (size > bytes) open(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    if (holes_.contains(offset + bytes)) bytes += close(offset + bytes);
    if (auto before = holes_.lower_bound(offset); before != holes_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += close(offset);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      open(offset, bytes);
    }
  }

  [[nodiscard]] std::int64_t top() const { return top_; }

 private:
  void open(std::int64_t offset, std::int64_t bytes) {
    holes_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  std::int64_t close(std::int64_t offset) {
    const std::int64_t bytes = holes_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<std::int64_t, std::int64_t> holes_;  // their sizes, by offset; none touches another, or the top
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t top_ = 0;
};

}  // namespace

Arena plan_arena(std::span<const Block> blocks, std::int64_t alignment) {
  // As (step, whether it frees, block): a step takes all that it needs before it gives any back.
  std::vector<std::tuple<std::size_t, bool, std::size_t>> events;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].bytes == 0) continue;
    events.emplace_back(blocks[i].first, false, i);
    events.emplace_back(blocks[i].last, true, i);
  }
  std::ranges::sort(events);
  Arena arena{.offsets = std::vector<std::int64_t>(blocks.size())};
  Heap heap;
  for (const auto& [step, frees, block] : events) {
    const std::int64_t bytes = checked_sum(blocks[block].bytes, alignment - 1) / alignment * alignment;
    if (frees) {
      heap.give_back(arena.offsets[block], bytes);
    } else {
      arena.offsets[block] = heap.take(bytes);
      arena.bytes = std::max(arena.bytes, heap.top());
    }
  }
  return arena;
}

}  // namespace backplane::detail
