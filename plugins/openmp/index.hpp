#pragma once

#include <cstdint>

namespace backplane::openmp {

using Index = std::int64_t;

inline constexpr Index cache_line = 64;  ///< in bytes; no vector is longer

constexpr Index divide_up(Index count, Index unit) { return (count + unit - 1) / unit; }
constexpr Index round_up(Index count, Index unit) { return divide_up(count, unit) * unit; }

}  // namespace backplane::openmp
