// Running Methods on scratch tensors, since prepare is not given the real ones.
#pragma once

#include <span>
#include <vector>

#include "conv/method.hpp"
#include "queue.hpp"

namespace backplane::cuda::conv {

class Trial {
 public:
  Trial(const Queue& queue, const Problem& problem);

  /// False if the card has no room for the tensors a second time.
  [[nodiscard]] bool possible() const { return !tensors_.empty(); }

  /// Runs `method` once, on NaN. That loads its kernels, throws if they compile but do not launch, and shows
  /// what a fused relu makes of NaN, which cuDNN does not promise.
  void rehearse(Method& method) const;

  /// Its place; the first on a tie. Nothing can be rehearsed after this.
  [[nodiscard]] std::size_t fastest(std::span<const Method> methods) const;

 private:
  struct Scratch {
    Queue::Memory memory;
    std::size_t bytes;
  };

  /// Of one run, on average.
  [[nodiscard]] std::chrono::duration<double> time(const Method& method, int runs) const;

  const Queue& queue_;
  const Problem& problem_;
  std::vector<Scratch> tensors_;
  Buffers buffers_;
};

}  // namespace backplane::cuda::conv
