#pragma once

#include <array>
#include <backplane/convolution/workload.hpp>
#include <filesystem>

#include "fixture.hpp"

namespace backplane::cuda_test {

using convolution::Pass;
inline constexpr std::array<Pass, 3> passes{Pass::forward, Pass::data, Pass::weights};

using Arrange = Layout (*)(Type, const Dims&);

struct Case {
  Dims x;
  Dims w;
  ConvOptions options;
  Type type = Type::f32;
  Arrange arrange = Layout::channels_last;
  bool bias = false;  ///< or its gradient
  bool residual = false;
  int shift = 0;  ///< of every tensor from an aligned address, in elements
  Pass pass = Pass::forward;
};

Operation operation_for(const Case& problem);

/// Skips without cuDNN, and starts with an empty cache.
class ConvOnEitherCard : public EitherCard {
 protected:
  void SetUp() override;

  /// Where the searches' results are.
  static std::filesystem::path cache();
  /// Prepares on a new device, and computes nothing on an emulated one.
  static Properties plan_of(const Case& problem);
  /// With small whole numbers, every sum is exact in every type, so that any algorithm must match exactly.
  /// The tensors lie among NaN, which must stay as it is.
  static Properties expect_as_reference(const Case& problem);
};

/// For a test that steers or watches the emulated card.
#define BACKPLANE_ON_EMULATED_CARD(Suite)                            \
  INSTANTIATE_TEST_SUITE_P(Cuda, Suite, testing::Values("emulated"), \
                           [](const auto& each) { return each.param; })

}  // namespace backplane::cuda_test
