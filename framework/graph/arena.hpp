#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace backplane::detail {

/// Memory that is needed from one step to another, both included.
struct Block {
  std::int64_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct Arena {
  std::int64_t bytes = 0;
  std::vector<std::int64_t> offsets;  ///< of each block
};

/// Blocks that are never needed at once may share memory. Throws OutOfMemory if the size overflows.
Arena plan_arena(std::span<const Block> blocks, std::int64_t alignment);

}  // namespace backplane::detail
