// What the plugin is measured against. These are compiled with -march=native.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace backplane::benchmarks {

/// What a careful user writes with OpenMP and leaves to the compiler: an insulated f32 cube, swept
/// once for each step. Rows are aligned to cache lines and have a ghost cell at each end.
class PlainLoop {
 public:
  PlainLoop(int side, int threads);

  void advance(std::int64_t steps);
  /// Of side³ dense values, with z fastest. Until it is given some, the field is random.
  void set_field(const float* values);
  void get_field(float* values) const;

 private:
  struct Free {
    void operator()(float* cells) const { std::free(cells); }
  };
  using Memory = std::unique_ptr<float, Free>;

  [[nodiscard]] Memory allocate() const;
  [[nodiscard]] float* row(const Memory& grid, std::int64_t number) const;
  void step() const;

  int side_;
  int threads_;
  std::int64_t pitch_;
  Memory from_;
  Memory to_;
};

/// The two measures of memory bandwidth. They move two and three arrays of `count` values.
void parallel_copy(const float* from, float* to, std::int64_t count, int threads);
void triad(const float* a, const float* b, float* to, std::int64_t count, int threads);

}  // namespace backplane::benchmarks
