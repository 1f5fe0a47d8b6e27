// cuBLASLt, opened on first use: a program that multiplies no matrices neither needs it nor pays for it.
#pragma once

#include <backplane/plugin.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "queue.hpp"

struct cublasLtContext;

namespace backplane::cuda::layers {

/// A batch of them. Strides are in elements.
struct Matrix {
  bp_type type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
  std::int64_t batch_stride;
  std::size_t alignment;  ///< in bytes, of the first element
};

/// result = relu(a · b + residual + bias), with a bias for each column.
struct Product {
  Matrix a;
  Matrix b;
  Matrix result;
  std::optional<Matrix> residual;
  std::optional<Matrix> bias;  ///< of one row
  std::int64_t batch = 1;
  bool relu = false;
  bool tf32 = false;
};

struct ProductBuffers {
  const void* a;
  const void* b;
  void* result;
  const void* residual;
  const void* bias;
  void* workspace;
};

struct Gemm {
  std::string version;  ///< of the library
  std::size_t workspace_bytes = 0;
  std::function<void(const ProductBuffers&)> enqueue;
};

/// One device's use of the library.
class Cublas {
 public:
  explicit Cublas(const Queue& queue) : queue_(&queue) {}

  /// Empty if the library cannot take these strides or has no algorithm for them. Also if it is missing,
  /// which the first call warns of.
  std::optional<Gemm> plan(const Product& product);

 private:
  const Queue* queue_;
  std::optional<std::shared_ptr<cublasLtContext>> handle_;  // null once starting has failed
};

}  // namespace backplane::cuda::layers
