// Fetching rows into the level 2 cache a few lines at a time, between pieces of arithmetic. All at once, the
// requests would fill the core's few buffers for misses, and it would wait as it does for a load.
#pragma once

#include <algorithm>
#include <cstddef>

#include "index.hpp"

namespace backplane::openmp {

struct ByteRows {
  const void* first = nullptr;
  Index stride = 0;
  Index count = 0;
  Index length = 0;
};

class Prefetch {
 public:
  /// It is done after `instalments` calls of next().
  Prefetch(const ByteRows& rows, Index instalments)
      : first_(static_cast<const std::byte*>(rows.first)),
        stride_(rows.stride),
        length_(rows.length),
        left_(rows.count * divide_up(rows.length, cache_line)),
        instalment_(left_ == 0 ? 0 : divide_up(left_, instalments)) {}

  void next() {
    for (Index lines = std::min(left_, instalment_); lines > 0; --lines, --left_) {
      if (place_ >= length_) {
        first_ += stride_;
        place_ = 0;
      }
      __builtin_prefetch(first_ + place_, 0, 2);
      place_ += cache_line;
    }
  }

 private:
  const std::byte* first_;
  Index place_ = 0;
  Index stride_;
  Index length_;
  Index left_;  // in lines, as is an instalment
  Index instalment_;
};

}  // namespace backplane::openmp
