// What the suite for all backends does not reach: each instruction set, several threads and tiles, and the
// last bits of the vector functions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>

#include "heat_case.hpp"
#include "layer_cases.hpp"

namespace backplane::tests {
namespace {

using testing::HasSubstr;
using testing::Not;

class OpenmpLayers : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      open(1);
    } catch (const Unsupported& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static Device open(int threads, std::int64_t cache_bytes = 1 << 20) {
    return open_openmp(threads, cache_bytes, GetParam());
  }

  static void expect_as_reference(const std::vector<LayerCase>& layers) {
    const Device reference = open_device("reference");
    const Device one = open(1);
    const Device three = open(3, tiny_cache);
    for (const LayerCase& layer : layers) {
      SCOPED_TRACE(layer.name());
      const LayerCase::Outcome alone = layer.run(one);
      EXPECT_THAT(alone.implementation, Not(HasSubstr("loops")));
      EXPECT_LE(layer.error(alone, layer.run(reference)), 1);
      EXPECT_TRUE(std::ranges::equal(
          alone.outputs, layer.run(three).outputs,
          [](const Array& a, const Array& b) { return std::ranges::equal(a.bytes(), b.bytes()); }));
    }
  }

  static std::vector<float> run(const Operation& operation, const std::vector<float>& values) {
    const Device device = open(1);
    const Tensor source = Tensor::from_host(device, values, operation.operands.front().layout.shape);
    const Tensor result = Tensor::allocate(device, operation.operands.back().layout);
    operation.prepare(device).execute({source, result});
    return result.to_vector<float>();
  }

  static Operand dense(const Dims& shape) { return {.layout = Layout::dense(Type::f32, shape)}; }

  /// In units of the last place, over floats of every exponent and sign, and the special ones.
  static double worst_error(Function function, double (*exact)(double), float least = -INFINITY) {
    std::vector<float> arguments{0, -0.0F, INFINITY, -INFINITY, 88.7F, 88.8F, -103};
    for (std::uint64_t bits = 1; bits >> 32U == 0; bits += 40009)
      arguments.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    std::erase_if(arguments, [&](float a) { return a < least; });
    const Operand line = dense({std::ssize(arguments)});
    const std::vector<float> values = run(elementwise_operation({line}, line, {function}), arguments);
    double worst = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double wanted = exact(arguments[i]);
      if (values[i] == static_cast<float>(wanted) || (std::isnan(values[i]) && std::isnan(wanted))) continue;
      const double error =
          std::abs(values[i] - wanted) / std::ldexp(1, std::max(std::ilogb(wanted), -126) - 23);
      worst = std::max(worst, std::isnan(error) ? HUGE_VAL : error);
    }
    return worst;
  }
};

TEST_P(OpenmpLayers, AgreeWithTheReferenceWhateverTheThreadsInF32) {
  expect_as_reference(common_layers(Type::f32));
}
TEST_P(OpenmpLayers, AgreeWithTheReferenceWhateverTheThreadsInF16) {
  expect_as_reference(common_layers(Type::f16));
}
TEST_P(OpenmpLayers, AgreeWithTheReferenceWhateverTheThreadsInBf16) {
  expect_as_reference(common_layers(Type::bf16));
}
TEST_P(OpenmpLayers, AgreeWithTheReferenceOnFlippedInputs) { expect_as_reference(flipped_layers()); }

TEST_P(OpenmpLayers, FunctionsAreWithinFourUnitsOfTheLastPlace) {
  EXPECT_LE(worst_error(Function::exp, [](double a) { return std::exp(a); }), 4);
  EXPECT_LE(worst_error(Function::log, [](double a) { return std::log(a); }), 4);
  EXPECT_LE(worst_error(Function::tanh, [](double a) { return std::tanh(a); }), 4);
  EXPECT_LE(worst_error(Function::erf, [](double a) { return std::erf(a); }), 4);
  EXPECT_LE(worst_error(Function::sigmoid, [](double a) { return 1 / (1 + std::exp(-a)); }), 4);
}

// Further down, a processor without fused multiply-adds loses bits of a².
TEST_P(OpenmpLayers, GeluIsWithinEightUnitsOfTheLastPlaceAboveMinusTwo) {
  const auto gelu = [](double a) { return a / 2 * std::erfc(-a / std::numbers::sqrt2); };
  EXPECT_LE(worst_error(Function::gelu, gelu, -2), 8);
}

TEST_P(OpenmpLayers, NanWinsInEveryLane) {
  constexpr std::int64_t side = 37;
  std::vector<float> diagonal(side * side, 1);
  for (std::int64_t i = 0; i < side; ++i) diagonal[i * side + i] = NAN;
  const Operand square = dense({1, side, side});
  for (const Operation& operation :
       {reduce_operation(square, dense({1, side, 1}), Reduction::max),
        reduce_operation(square, dense({1, 1, side}), Reduction::min),
        softmax_operation(square, square, {.axis = 1}), softmax_operation(square, square, {.axis = 2}),
        pool_operation(square, dense({1, side, 1}), {.window = {side}})}) {
    EXPECT_THAT(run(operation, diagonal), testing::Each(testing::IsNan())) << operation.name;
  }
}

TEST_P(OpenmpLayers, LongSumsDoNotStall) {
  constexpr std::int64_t count = 1 << 20;
  const std::vector<float> tenths(count, 0.1F);
  EXPECT_NEAR(run(reduce_operation(dense({count}), dense({1}), Reduction::mean), tenths)[0], 0.1, 1e-6);
  std::vector<float> scores(count, -2.3F);
  scores[0] = 0;
  const double first = 1 / (1 + (count - 1) * std::exp(double{-2.3F}));
  EXPECT_NEAR(run(softmax_operation(dense({count}), dense({count}), {}), scores)[0], first, 1e-6 * first);
}

#ifdef __aarch64__
INSTANTIATE_TEST_SUITE_P(Each, OpenmpLayers, testing::Values("NEON"));
#else
INSTANTIATE_TEST_SUITE_P(Each, OpenmpLayers, testing::Values("AVX-512", "AVX2", "SSE4", "portable"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::erase(name, '-');
                           return name;
                         });
#endif

}  // namespace
}  // namespace backplane::tests
