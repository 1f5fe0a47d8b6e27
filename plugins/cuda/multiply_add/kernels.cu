// Multiply-adds on registers alone. Each thread keeps several independent sums, so that none waits for
// its last result. The factors are arbitrary bits between 0.5 and 1 of either sign, because a card
// draws less power on zeros and then clocks higher. mma.sync is the limit: the last part of the tensor
// peak of Hopper and later cards takes their asynchronous instructions, which read shared memory.
#include <type_traits>

#include "multiply_add/kernels.hpp"

namespace backplane::cuda::multiply_add {
namespace {

#ifdef __CUDA_ARCH__
constexpr int compiled_capability = __CUDA_ARCH__ / 10;
#else
constexpr int compiled_capability = 0;
#endif

constexpr int chains = 8;

// A register's worth of factors.
template <bp_type type>
__device__ auto draw(std::uint32_t& state) {
  state = state * 1664525U + 1013904223U;
  if constexpr (type == BP_F16) {
    return (state & 0x83FF83FFU) | 0x38003800U;
  } else if constexpr (type == BP_BF16) {
    return (state & 0x807F807FU) | 0x3F003F00U;
  } else if constexpr (type == BP_F32) {
    return (state & 0x807FFFFFU) | 0x3F000000U;
  } else {
    return __hiloint2double(static_cast<int>((state & 0x800FFFFFU) | 0x3FE00000U), static_cast<int>(state));
  }
}

// sum = sum · a + b. With two such pairs in turn the sum stays bounded, and its bits keep changing.
template <bp_type type, class Register>
__device__ void scalar(Register& sum, Register a, Register b) {
  if constexpr (type == BP_F64) {
    sum = fma(sum, a, b);
  } else if constexpr (type == BP_F32) {
    sum = __float_as_uint(fmaf(__uint_as_float(sum), __uint_as_float(a), __uint_as_float(b)));
  } else if constexpr (type == BP_F16) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(sum) : "r"(a), "r"(b));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(sum) : "r"(a), "r"(b));
  }
}

template <bp_type factor_type, int capability>
struct Scalar {
  static constexpr bp_type type = factor_type;
  static constexpr int least_capability = capability;
  static constexpr int repeats = 32;  // of each chain in a round; the loop's own instructions are then 2 %
  static constexpr int operations = type == BP_F16 || type == BP_BF16 ? 4 : 2;
  using Sum = std::conditional_t<type == BP_F64, double, std::uint32_t>;

  __device__ static Sum first_sum(std::uint32_t& state) { return draw<type>(state); }
  __device__ static void apply(Sum (&sum)[4], const Sum (&factor)[6], int repeat) {
    scalar<type>(sum[0], factor[repeat % 2], factor[2 + repeat % 2]);
  }
};

// A warp adds the product of an m × k and a k × 8 matrix to its sums.
template <bp_type factor_type, int m, int k, int capability>
struct Matrix {
  static constexpr bp_type type = factor_type;
  static constexpr int least_capability = capability;
  static constexpr int repeats = 4;  // each takes many cycles, in which the loop's own instructions hide
  static constexpr int operations = 2 * m * 8 * k / warp_size;
  using Sum = std::conditional_t<type == BP_F64, double, float>;
  using Factor = std::conditional_t<type == BP_F64, double, std::uint32_t>;

  __device__ static Sum first_sum(std::uint32_t& state) { return static_cast<Sum>(draw<BP_F64>(state)); }

#define MMA(instruction, S, F)                                                                           \
  asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+" S(s[0]), "+" S(s[1]), "+" S(s[2]), "+" S(s[3])                                               \
      : F(f[0]), F(f[1]), F(f[2]), F(f[3]), F(f[4]), F(f[5]))

  __device__ static void apply(Sum (&s)[4], const Factor (&f)[6], int /*repeat*/) {
    if constexpr (type == BP_F64 && m == 8) {
      asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+d"(s[0]), "+d"(s[1])
          : "d"(f[0]), "d"(f[1]));
    } else if constexpr (type == BP_F64) {
      MMA("m16n8k8.row.col.f64.f64.f64.f64", "d", "d");
    } else if constexpr (type == BP_F32) {
      MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "f", "r");
    } else if constexpr (type == BP_BF16) {
      MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "f", "r");
    } else if constexpr (k == 16) {
      MMA("m16n8k16.row.col.f32.f16.f16.f32", "f", "r");
    } else {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, "
          "%3};"
          : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
          : "r"(f[0]), "r"(f[1]), "r"(f[2]));
    }
  }
#undef MMA
};

template <class Instruction>
__global__ void __launch_bounds__(block_threads) repeat(Arguments arguments) {
  if constexpr (compiled_capability >= Instruction::least_capability) {
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    std::uint32_t state = arguments.seed + thread * 2654435769U;
    decltype(draw<Instruction::type>(state)) factors[6];
    for (auto& factor : factors) factor = draw<Instruction::type>(state);
    typename Instruction::Sum sums[chains][4];
    for (auto& chain : sums) {
      for (auto& sum : chain) sum = Instruction::first_sum(state);
    }

#pragma unroll 1
    for (std::int64_t round = 0; round < arguments.rounds; ++round) {
#pragma unroll
      for (int i = 0; i < Instruction::repeats * chains; ++i)
        Instruction::apply(sums[i % chains], factors, i / chains);
    }

    // No total is a NaN, but the compiler cannot know that the seed is, so every thread must compute one.
    float total = 0;
    for (const auto& chain : sums) {
      for (const auto sum : chain) total += static_cast<float>(sum);
    }
    if (thread == 0 || __float_as_uint(total) == arguments.seed) *arguments.result = total;
  } else {
    __trap();  // the plan has checked what this code was compiled for
  }
}

template <class Instruction>
Variant variant(bool tensor_cores, const char* name) {
  return {Instruction::type,
          tensor_cores,
          Instruction::least_capability,
          name,
          std::int64_t{Instruction::repeats} * chains * Instruction::operations,
          repeat<Instruction>};
}

}  // namespace

std::vector<Variant> variants() {
  return {variant<Scalar<BP_F64, 0>>(false, "fma.f64"),
          variant<Scalar<BP_F32, 0>>(false, "fma.f32"),
          variant<Scalar<BP_F16, 53>>(false, "fma.f16x2"),
          variant<Scalar<BP_BF16, 80>>(false, "fma.bf16x2"),
          variant<Matrix<BP_F64, 16, 8, 90>>(true, "mma.sync.m16n8k8.f64"),
          variant<Matrix<BP_F64, 8, 4, 80>>(true, "mma.sync.m8n8k4.f64"),
          variant<Matrix<BP_F32, 16, 8, 80>>(true, "mma.sync.m16n8k8.tf32"),
          variant<Matrix<BP_F16, 16, 16, 80>>(true, "mma.sync.m16n8k16.f16"),
          variant<Matrix<BP_F16, 16, 8, 75>>(true, "mma.sync.m16n8k8.f16"),
          variant<Matrix<BP_BF16, 16, 16, 80>>(true, "mma.sync.m16n8k16.bf16")};
}

}  // namespace backplane::cuda::multiply_add
