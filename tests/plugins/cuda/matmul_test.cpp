// Which way each matmul takes, and that each way gives the reference's answer.
#include <gmock/gmock.h>

#include "network_fixture.hpp"

namespace backplane::cuda_test {
namespace {

using testing::StartsWith;

constexpr double of_sums = 30;

/// A dense layer on a batch of sequences, over more than one tile each way.
MatmulOperands layer(Type type) {
  const Operand result = dense(type, {2, 67, 72});
  return {.a = dense(type, {2, 67, 24}),
          .b = strided(type, {2, 24, 72}, {0, 1, 24}),
          .bias = dense(type, {72}),
          .residual = result,
          .result = result};
}

Operation rectified(const MatmulOperands& operands) {
  return matmul_operation(operands, {.activation = Activation::relu});
}

class MatmulWays : public AgainstReference {};
BACKPLANE_ON_EITHER_CARD(MatmulWays);

/// For what depends on the library's offer.
class EmulatedMatmulWays : public AgainstReference {};
INSTANTIATE_TEST_SUITE_P(Cuda, EmulatedMatmulWays, testing::Values("emulated"));

TEST_P(MatmulWays, GiveCublasDenseAndTransposedMatrices) {
  for (const Type type : {Type::f64, Type::f32, Type::f16, Type::bf16}) {
    EXPECT_THAT(implementation(rectified(layer(type)), of_sums), StartsWith("cuBLASLt"));
    const Operand by_columns = strided(type, {16, 16}, {1, 24});
    EXPECT_EQ(
        implementation(matmul_operation({.a = by_columns, .b = dense(type, {16, 16}), .result = by_columns}),
                       of_sums),
        "cuBLASLt");
  }
}

TEST_P(MatmulWays, CallCublasForEachTurnOfASecondBatchAxis) {
  // Attention's queries and keys: [batch, sequence, head, feature], seen head by head.
  const MatmulOperands scores{.a = strided(Type::f16, {2, 3, 8, 16}, {384, 16, 48, 1}),
                              .b = strided(Type::f16, {2, 3, 16, 8}, {384, 16, 1, 48}),
                              .result = dense(Type::f16, {2, 3, 8, 8})};
  EXPECT_EQ(implementation(matmul_operation(scores), of_sums), "cuBLASLt in 2 calls");
}

TEST_P(MatmulWays, FinishWideSumsWhereCublasCannotTakeTheEpilogue) {
  std::vector cases(3, layer(Type::f16));
  cases[0].residual->layout.strides = {0, 0, 1};
  cases[1].bias->alignment = 2;
  cases[2].result.layout.strides = {1, 144, 2};
  for (const MatmulOperands& operands : cases) {
    const Properties properties = expect_as_reference(rectified(operands));
    EXPECT_EQ(properties.at("implementation"), "cuBLASLt, separate epilogue");
    EXPECT_FALSE(properties.contains("relu_of_nan"));
  }
}

TEST_P(MatmulWays, TakeOurKernelForFactorsThatCublasCannotRead) {
  for (const Type type : {Type::f64, Type::f16}) {
    for (const Dims& strides : {Dims{3216, 48, 2}, Dims{1608, -24, 1}, Dims{24, 0, 1}}) {
      MatmulOperands operands = layer(type);
      operands.a.layout.strides = strides;
      EXPECT_EQ(implementation(rectified(operands), of_sums), "tiled kernel");
    }
  }
}

TEST_P(EmulatedMatmulWays, SayThatAFusedReluMayDropNan) {
  const Properties properties = expect_as_reference(rectified(layer(Type::f16)));
  EXPECT_EQ(properties.at("implementation"), "cuBLASLt");
  EXPECT_EQ(properties.at("relu_of_nan"), "0");
}

TEST_P(EmulatedMatmulWays, DoWithoutWhatTheLibraryLacks) {
  emulator::card().cublas_fuses = false;
  EXPECT_EQ(implementation(rectified(layer(Type::f32)), of_sums), "cuBLASLt, separate epilogue");
  emulator::card().has_cublas = false;
  EXPECT_EQ(implementation(rectified(layer(Type::f32)), of_sums), "tiled kernel");
}

TEST_P(EmulatedMatmulWays, AllowTf32OnlyWhenAsked) {
  const Device device = open();
  const Operand one = dense(Type::f32, {1, 1});
  const Tensor a = Tensor::from_host(device, std::vector{1 + 0x1p-12F}, {1, 1});
  const Tensor b = Tensor::from_host(device, std::vector{1.0F}, {1, 1});
  const Tensor result = Tensor::allocate(device, one.layout);
  const auto product = [&](Math math) {
    matmul_operation({.a = one, .b = one, .result = one}, {.math = math})
        .prepare(device)
        .execute({a, b, result});
    return result.to_vector<double>().at(0);
  };
  EXPECT_EQ(product(Math::strict), 1 + 0x1p-12);
  EXPECT_EQ(product(Math::tf32), 1);
}

}  // namespace
}  // namespace backplane::cuda_test
