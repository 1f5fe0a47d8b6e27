// The plugin's header of this name, for the host. The places of the elements are those of the PTX manual's
// "Matrix Fragments for mma.m16n8k8".
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <array>
#include <cstddef>

namespace backplane::cuda::conv::direct {

using Four = std::array<unsigned, 2>;

template <class T>
unsigned pack(double low, double high) {
  return T(low).bits | unsigned{T(high).bits} << 16U;
}

template <class T>
float unpack(unsigned both, int place) {
  T element;
  element.bits = static_cast<std::uint16_t>(both >> (16 * place));
  return static_cast<float>(static_cast<double>(element));
}

// The build traps on a misaligned access, as a card does. None is inlined, so that they compile quickly.
template <int Bytes>
[[gnu::noinline]] unsigned load_if(bool wanted, const std::byte* address) {
  return wanted ? *reinterpret_cast<const std::conditional_t<Bytes == 2, std::uint16_t, unsigned>*>(address)
                : 0;
}

[[gnu::noinline]] inline Four load_four_if(bool wanted, const std::byte* address) {
  const std::uint64_t bits = wanted ? *reinterpret_cast<const std::uint64_t*>(address) : 0;
  return {static_cast<unsigned>(bits), static_cast<unsigned>(bits >> 32U)};
}

[[gnu::noinline]] inline void store_four_if(bool wanted, std::byte* address, Four value) {
  if (wanted) *reinterpret_cast<std::uint64_t*>(address) = value[0] | std::uint64_t{value[1]} << 32U;
}

/// This lane's four elements of a b, exact but for the sums in f64.
template <class T>
[[gnu::noinline]] std::array<double, 4> product(const unsigned (&a)[2], unsigned b) {
  const auto a_of_lane = emulator::exchange(a[0] | std::uint64_t{a[1]} << 32U);
  const auto b_of_lane = emulator::exchange(b);
  const auto a_at = [&](int row, int column) {
    return unpack<T>(static_cast<unsigned>(a_of_lane[row % 8 * 4 + column / 2] >> (row / 8 * 32)),
                     column % 2);
  };
  const auto b_at = [&](int row, int column) {
    return unpack<T>(static_cast<unsigned>(b_of_lane[column * 4 + row / 2]), row % 2);
  };
  const int lane = emulator::position.lane;
  std::array<double, 4> sums{};
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 8; ++k)
      sums[i] += double{a_at(lane / 4 + i / 2 * 8, k)} * b_at(k, lane % 4 * 2 + i % 2);
  }
  return sums;
}

template <class T>
[[gnu::noinline]] void mma(float (&sums)[2][2], const unsigned (&a)[2], unsigned b) {
  const std::array<double, 4> added = product<T>(a, b);
  for (int i = 0; i < 4; ++i) sums[i / 2][i % 2] = static_cast<float>(sums[i / 2][i % 2] + added[i]);
}

template <class T>
[[gnu::noinline]] void mma(unsigned (&sums)[2], const unsigned (&a)[2], unsigned b) {
  const std::array<double, 4> added = product<T>(a, b);
  for (int half = 0; half < 2; ++half)
    sums[half] =
        pack<T>(unpack<T>(sums[half], 0) + added[2 * half], unpack<T>(sums[half], 1) + added[2 * half + 1]);
}

}  // namespace backplane::cuda::conv::direct
