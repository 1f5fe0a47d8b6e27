// What the tests of convolutions on every backend share.
#pragma once

#include <backplane/convolution/workload.hpp>
#include <vector>

#include "support/backends.hpp"
#include "support/dice.hpp"

namespace backplane::tests {

using Floats = std::vector<float>;

/// Small, and of any rank, type, layout, grouping and padding. Its channel counts straddle vector widths.
convolution::Job random_conv_job(Dice& dice, convolution::Pass pass);

/// Skips, with the reason, on a backend that declines the simplest job of `pass` and does not promise it.
class ConvTest : public BackendTest {
 protected:
  explicit ConvTest(convolution::Pass pass = convolution::Pass::forward) : pass_(pass) {}
  void SetUp() override;

  [[nodiscard]] Tensor filled(Type type, const Dims& shape, double value) const;
  /// 1, 2, 3 and so on, in f32.
  [[nodiscard]] Tensor counting(const Dims& shape) const;
  /// False if the backend declines.
  bool expect_as_reference(const convolution::Job& job) const;  // NOLINT(modernize-use-nodiscard)

 private:
  convolution::Pass pass_;
};

}  // namespace backplane::tests
