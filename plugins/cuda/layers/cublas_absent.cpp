// For a toolkit without cuBLAS's headers.
#include <backplane/plugin/host.hpp>

#include "diagnostics.hpp"
#include "layers/cublas.hpp"

namespace backplane::cuda::layers {

std::optional<Gemm> Cublas::plan(const Product& /*product*/) {
  if (!handle_) plugin::warn("matmul runs on a slower kernel: the cuda plugin was built without cublasLt.h");
  handle_.emplace();
  return std::nullopt;
}

}  // namespace backplane::cuda::layers

void backplane::cuda::examine_cublas(const LibraryExamination& examination) {
  examination.report(examination.if_missing(), "no-cublas",
                     "matmul runs on a slower kernel, because it was built without cublasLt.h",
                     "install cuBLAS with its headers, and build again");
}
