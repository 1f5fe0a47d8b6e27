#include "baselines.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <random>
#include <utility>

namespace backplane::benchmarks {
namespace {

constexpr std::int64_t line = 16;  // cells in a cache line
constexpr float side_weight = 0.15F;
constexpr float centre_weight = 1 - 6 * side_weight;

}  // namespace

PlainLoop::PlainLoop(int side, int threads)
    : side_(side),
      threads_(threads),
      pitch_((side + 2 + line - 1) / line * line),
      from_(allocate()),
      to_(allocate()) {
  std::minstd_rand random(7);
  std::uniform_real_distribution<float> uniform;
  for (std::int64_t number = 0; number < std::int64_t{side} * side; ++number) {
    float* cells = row(from_, number);
    std::generate_n(cells, side, [&] { return uniform(random); });
    cells[-1] = cells[0];
    cells[side] = cells[side - 1];
  }
}

void PlainLoop::advance(std::int64_t steps) {
  for (; steps > 0; --steps) {
    step();
    std::swap(from_, to_);
  }
}

void PlainLoop::set_field(const float* values) {
  for (std::int64_t number = 0; number < std::int64_t{side_} * side_; ++number) {
    float* cells = row(from_, number);
    std::copy_n(values + number * side_, side_, cells);
    cells[-1] = cells[0];
    cells[side_] = cells[side_ - 1];
  }
}

void PlainLoop::get_field(float* values) const {
  for (std::int64_t number = 0; number < std::int64_t{side_} * side_; ++number)
    std::copy_n(row(from_, number), side_, values + number * side_);
}

PlainLoop::Memory PlainLoop::allocate() const {
  const std::size_t bytes = (pitch_ * side_ * side_ + 2 * line) * sizeof(float);
  Memory grid(static_cast<float*>(std::aligned_alloc(line * sizeof(float), bytes)));
  if (!grid) throw std::bad_alloc();
  std::memset(grid.get(), 0, bytes);
  return grid;
}

float* PlainLoop::row(const Memory& grid, std::int64_t number) const {
  return grid.get() + line + number * pitch_;
}

void PlainLoop::step() const {
  const int n = side_;
#pragma omp parallel for schedule(static) num_threads(threads_)
  for (int x = 0; x < n; ++x) {
    for (int y = 0; y < n; ++y) {
      const std::int64_t number = std::int64_t{x} * n + y;
      const float* c = row(from_, number);
      const float* w = row(from_, x > 0 ? number - n : number);
      const float* e = row(from_, x < n - 1 ? number + n : number);
      const float* s = row(from_, y > 0 ? number - 1 : number);
      const float* t = row(from_, y < n - 1 ? number + 1 : number);
      float* out = row(to_, number);
#pragma omp simd
      for (int z = 0; z < n; ++z) {
        out[z] = centre_weight * c[z] + side_weight * (w[z] + e[z] + s[z] + t[z] + c[z - 1] + c[z + 1]);
      }
      out[-1] = out[0];
      out[n] = out[n - 1];
    }
  }
}

void parallel_copy(const float* from, float* to, std::int64_t count, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
  for (int part = 0; part < threads; ++part) {
    const std::int64_t begin = count * part / threads;
    std::copy(from + begin, from + count * (part + 1) / threads, to + begin);
  }
}

void triad(const float* a, const float* b, float* to, std::int64_t count, int threads) {
#pragma omp parallel for simd schedule(static) num_threads(threads)
  for (std::int64_t i = 0; i < count; ++i) to[i] = a[i] + 3 * b[i];
}

}  // namespace backplane::benchmarks
