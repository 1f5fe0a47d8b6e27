#pragma once

#include <backplane/plugin.h>

#include <cstdint>
#include <vector>

#include "kernel.hpp"

namespace backplane::cuda::multiply_add {

struct Arguments {
  float* result;
  std::int64_t rounds;
  std::uint32_t seed = 0x7FC12345;  ///< the bits of a NaN, which keep the factors from the compiler
};

constexpr int block_threads = 256;

/// A kernel that repeats one instruction.
struct Variant {
  bp_type type;  ///< of the factors
  bool tensor_cores;
  int least_capability;  ///< as 90 for 9.0
  const char* instruction;
  std::int64_t operations;  ///< of a thread in a round; a multiply-add is two
  Kernel<Arguments> kernel;
};

/// Of two that serve, the earlier is the faster.
std::vector<Variant> variants();

}  // namespace backplane::cuda::multiply_add
