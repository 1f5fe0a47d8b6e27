// The operations of networks, on values that can be worked out by hand.
#include <backplane/layers.hpp>
#include <cmath>
#include <numbers>

#include "support/backends.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

using Reals = std::vector<double>;

class Layers : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (IsSkipped()) return;
    const Operand one{.layout = Layout::dense(Type::f32, {1})};
    SKIP_UNLESS_SUPPORTED(softmax_operation(one, one, {}).supports(device()), "softmax");
  }

  [[nodiscard]] Tensor tensor(const Reals& values, const Dims& shape, Type type = Type::f32) const {
    return Tensor::from_host(device(), Array(dense_view(values, shape), type));
  }
  [[nodiscard]] Tensor row(const Reals& values, Type type = Type::f32) const {
    return tensor(values, {std::ssize(values)}, type);
  }
  static Operand of(const Tensor& values) { return Operand::of("", values); }
  static Operand output(const Dims& shape, Type type = Type::f32) {
    return {.layout = Layout::dense(type, shape)};
  }

  /// The last operand is the output.
  Reals run(const Operation& operation, const std::vector<Tensor>& inputs) {
    const Plan plan = operation.prepare(device());
    properties = plan.properties();
    const Tensor result = Tensor::allocate(device(), operation.operands.back().layout);
    std::vector<Plan::Binding> tensors(inputs.begin(), inputs.end());
    tensors.emplace_back(result);
    plan.execute(tensors);
    return result.to_vector<double>();
  }

  Reals apply(const ElementwiseOptions& options, const std::vector<Tensor>& inputs) {
    std::vector<Operand> operands(inputs.size());
    std::ranges::transform(inputs, operands.begin(), of);
    const Type type = compares(options.function) ? Type::boolean : inputs.back().type();
    return run(elementwise_operation(operands, output(inputs[0].shape(), type), options), inputs);
  }
  Reals reduce(Reduction reduction, const Tensor& source, const Dims& shape) {
    return run(reduce_operation(of(source), output(shape, finds_index(reduction) ? Type::i64 : source.type()),
                                reduction),
               {source});
  }
  Reals pool(const Reals& line, const PoolOptions& options) {
    const Tensor x = tensor(line, {1, 1, std::ssize(line)});
    return run(pool_operation(of(x), output(pool_shape(x.shape(), options)), options), {x});
  }

  static void expect_near(const Reals& actual, const Reals& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
      EXPECT_NEAR(actual[i], expected[i], 2e-6 * std::max(1.0, std::abs(expected[i]))) << "element " << i;
    }
  }

  Properties properties;
};

TEST_P(Layers, ActivationsHaveTheirTabulatedValues) {
  const Tensor a = row({-100, -1, 0, 2, 100});
  expect_near(apply({Function::relu}, {a}), {0, 0, 0, 2, 100});
  expect_near(apply({Function::leaky_relu, {0.25}}, {a}), {-25, -0.25, 0, 2, 100});
  expect_near(apply({Function::clip, {-0.5, HUGE_VAL}}, {a}), {-0.5, -0.5, 0, 2, 100});
  expect_near(apply({Function::affine, {2, 1}, Activation::relu}, {a}), {0, 0, 1, 5, 201});
  expect_near(apply({Function::hard_sigmoid, {0.2, 0.5}}, {a}), {0, 0.3, 0.5, 0.9, 1});
  expect_near(apply({Function::hard_swish}, {a}), {0, -1.0 / 3, 0, 5.0 / 3, 100});
  expect_near(apply({Function::sigmoid}, {a}), {0, 0.2689414, 0.5, 0.8807971, 1});
  expect_near(apply({Function::tanh}, {a}), {-1, -0.7615942, 0, 0.9640276, 1});
  expect_near(apply({Function::erf}, {a}), {-1, -0.8427008, 0, 0.9953223, 1});
  expect_near(apply({Function::gelu}, {a}), {0, -0.1586553, 0, 1.9544997, 100});
  expect_near(apply({Function::gelu_tanh}, {a}), {0, -0.1588080, 0, 1.9545977, 100});
  expect_near(apply({Function::exp}, {row({-HUGE_VAL, -200, 1, 200})}), {0, 0, std::numbers::e, HUGE_VAL});
  expect_near(apply({Function::log}, {row({0, 1, 10, -1})}), {-HUGE_VAL, 0, std::numbers::ln10, NAN});
  expect_near(apply({Function::power}, {row({-2, -2, 4, 0}), row({2, 3, 0.5, 0})}), {4, -8, 2, 1});
}

TEST_P(Layers, ReluAndMaxPoolKeepNanOrSayThatTheyDoNot) {
  const Reals rectified = apply({Function::relu}, {row({NAN, 1})});
  EXPECT_TRUE(std::isnan(rectified[0]) || properties.contains("relu_of_nan"));
  for (const Reals& line : {Reals{NAN, 1, 2}, Reals{1, NAN, 2}, Reals{1, 2, NAN}}) {
    const Reals pooled = pool(line, {.window = {3}});
    EXPECT_TRUE(std::isnan(pooled[0]) || properties.contains("max_of_nan"));
  }
}

TEST_P(Layers, IntegersAreExactAndDivideTowardsZero) {
  expect_near(apply({Function::divide}, {row({7, -7, 5}, Type::i32), row({2, 2, 0}, Type::i32)}), {3, -3, 0});
  EXPECT_EQ(apply({Function::add}, {row({250}, Type::u8), row({10}, Type::u8)}), Reals{4});
  const Tensor large =
      Tensor::from_host(device(), std::vector<std::int64_t>{(std::int64_t{1} << 60) + 1}, {1});
  EXPECT_EQ(apply({Function::subtract}, {large, row({0x1p60}, Type::i64)}), Reals{1});
  EXPECT_EQ(apply({Function::less}, {row({1, 2, NAN}), row({2, 2, 2})}), (Reals{1, 0, 0}));
  EXPECT_EQ(apply({Function::select}, {row({1, 0}, Type::boolean), row({1, NAN}), row({NAN, 4})}),
            (Reals{1, 4}));
}

TEST_P(Layers, ReduceOverTheAxesThatTheResultLacks) {
  const Tensor source = tensor({3, 4, 4, 0, -12, 5}, {2, 3});
  EXPECT_EQ(reduce(Reduction::sum, source, {1, 3}), (Reals{3, -8, 9}));
  expect_near(reduce(Reduction::mean, source, {1, 1}), {4.0 / 6});
  expect_near(reduce(Reduction::l2, source, {2, 1}), {std::sqrt(41), 13});
  EXPECT_EQ(reduce(Reduction::min, source, {2, 1}), (Reals{3, -12}));
  EXPECT_EQ(reduce(Reduction::argmax, source, {2, 1}), (Reals{1, 2}));
  EXPECT_EQ(reduce(Reduction::argmax_last, source, {2, 1}), (Reals{2, 2}));
  expect_near(reduce(Reduction::max, row({1, NAN, 2}), {1}), {NAN});
  EXPECT_EQ(reduce(Reduction::sum, row({}), {1}), Reals{0});
  EXPECT_EQ(reduce(Reduction::max, row({}), {1}), Reals{-HUGE_VAL});
  EXPECT_EQ(reduce(Reduction::sum, row(Reals(4096, 1), Type::f16), {1}), Reals{4096});
}

TEST_P(Layers, SoftmaxSurvivesLargeAndMaskedInputs) {
  const Tensor source = tensor({10000, 0, 10000, -HUGE_VAL}, {2, 2});
  expect_near(run(softmax_operation(of(source), output({2, 2}), {.axis = 0}), {source}), {0.5, 1, 0.5, 0});
  expect_near(run(softmax_operation(of(source), output({2, 2}), {.axis = 1, .logarithm = true}), {source}),
              {0, -10000, 0, -HUGE_VAL});
}

TEST_P(Layers, GatherCountsFromTheEndAndGivesZerosOutOfRange) {
  const Tensor source = tensor({1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor indices = row({-1, 0, 3, -4}, Type::i64);
  EXPECT_EQ(run(gather_operation(of(source), of(indices), output({2, 4}), 1), {source, indices}),
            (Reals{3, 1, 0, 0, 6, 4, 0, 0}));
}

TEST_P(Layers, MatmulAddsItsBiasAndResidualBeforeTheActivation) {
  const Tensor a = tensor({1, 2, 3, 4}, {2, 2});
  const Tensor b = tensor({1, 10, -1, 1}, {2, 2}).permute({1, 0});
  const Tensor bias = row({100, -4});
  EXPECT_EQ(
      run(matmul_operation({of(a), of(b), of(bias), of(a), output({2, 2})}, {.activation = Activation::relu}),
          {a, b, bias, a}),
      (Reals{122, 0, 146, 1}));
  const Tensor none = tensor({}, {2, 0});
  EXPECT_EQ(run(matmul_operation({.a = of(none), .b = of(none.permute({1, 0})), .result = output({2, 2})}),
                {none, none.permute({1, 0})}),
            Reals(4, 0));
}

TEST_P(Layers, MatmulDoesNotSlipIntoTf32) {
  const Tensor a = tensor(Reals(4096, 1 + 0x1p-12), {64, 64});
  const Tensor b = tensor(Reals(4096, 1), {64, 64});
  EXPECT_EQ(run(matmul_operation({.a = of(a), .b = of(b), .result = output({64, 64})}), {a, b}),
            Reals(4096, 64 + 0x1p-6));
}

TEST_P(Layers, PoolsDivideAsOnnxDefines) {
  const Reals line{3, 6, 9, 12};
  const auto average = Pooling::average;
  expect_near(pool(line, {average, {3}, {1}, {2}, {0}}), {3, 4.5, 6, 9});
  expect_near(
      pool(line,
           {.pooling = average, .window = {3}, .padding = {2}, .high_padding = {0}, .count_padding = true}),
      {1, 3, 6, 9});
  // The last window holds an input, a tap of padding, and a tap beyond that which does not count.
  expect_near(pool(line, {.pooling = average,
                          .window = {3},
                          .stride = {2},
                          .padding = {1},
                          .ceil = true,
                          .count_padding = true}),
              {3, 9, 6});
  // One that would start in the padding is left out.
  expect_near(pool({3, 6}, {.window = {3}, .stride = {3}, .padding = {1}, .ceil = true}), {6});
  expect_near(pool({-3, -6, -9}, {.window = {2}, .padding = {1}, .dilation = {2}}), {-6, -3, -6});
}

TEST_P(Layers, PoolGradientsGoToTheFirstMaximumOrAreShared) {
  const Tensor x = tensor({5, 5, 1, 7, 0}, {1, 1, 5});
  const Tensor dy = tensor({3, 30}, {1, 1, 2});
  const auto gradient = [&](Pooling pooling) {
    return run(pool_gradient_operation(of(x), of(dy), output({1, 1, 5}), {pooling, {3}, {2}}), {x, dy});
  };
  expect_near(gradient(Pooling::max), {3, 0, 0, 30, 0});
  expect_near(gradient(Pooling::average), {1, 1, 11, 10, 10});
}

TEST_P(Layers, OptimizersTakeTheirTextbookSteps) {
  const auto two_steps = [&](const UpdateOptions& options) {
    const Tensor gradient = row({2, -0.5});
    const Tensor weights = row({1, 1});
    const Tensor momentum = row({0, 0});
    const Tensor squares = row({0, 0});
    const bool adam = options.optimizer == Optimizer::adam;
    const Plan plan = update_operation({of(gradient), output({2}), of(weights), of(momentum),
                                        adam ? std::optional(of(squares)) : std::nullopt},
                                       options)
                          .prepare(device());
    for (const double step : {1, 2}) {
      const Tensor schedule = row({0.1, step});
      const std::array<Plan::Binding, 5> tensors{gradient, schedule, weights, momentum, squares};
      plan.execute(std::span(tensors).first(adam ? 5 : 4));
    }
    return weights.to_vector<double>();
  };
  expect_near(two_steps({.optimizer = Optimizer::sgd, .momentum = 0.5}), {0.5, 1.125});
  // Under a constant gradient, each of Adam's steps is the learning rate.
  expect_near(two_steps({}), {0.8, 1.2});
}

ON_EVERY_BACKEND(Layers);

TEST(LayerOperations, AreRefusedWhenTheirPartsDisagree) {
  const auto of = [](const Dims& shape, Type type = Type::f32) {
    return Operand{.layout = Layout::dense(type, shape)};
  };
  EXPECT_REFUSED(InvalidInput, elementwise_operation({of({2})}, of({2}), {Function::add}),
                 "add takes 2 inputs, not 1");
  EXPECT_REFUSED(InvalidInput, elementwise_operation({of({2}), of({3})}, of({2}), {Function::add}).validate(),
                 "b is f32 [3]; it must be f32 [2]");
  EXPECT_REFUSED(InvalidInput,
                 elementwise_operation({of({2}, Type::i32)}, of({2}, Type::i32), {Function::exp}).validate(),
                 "exp takes floating-point operands, not i32");
  EXPECT_REFUSED(InvalidInput,
                 reduce_operation(of({2, 3}), of({1, 1}, Type::i64), Reduction::argmax).validate(),
                 "takes one axis");
  EXPECT_REFUSED(InvalidInput, reduce_operation(of({2, 3}), of({2}), Reduction::sum).validate(),
                 "it must be f32 [2, 3]");
  EXPECT_REFUSED(InvalidInput, softmax_operation(of({2}), of({2}), {.axis = 1}).validate(), "the axis is 1");
  EXPECT_REFUSED(InvalidInput, gather_operation(of({2}), of({2}), of({2}), 0).validate(),
                 "one axis of i64 or i32");
  EXPECT_REFUSED(InvalidInput,
                 matmul_operation({.a = of({2, 3}), .b = of({4, 5}), .result = of({2, 5})}).validate(),
                 "b is f32 [4, 5]; it must be f32 [3, 5]");
  EXPECT_REFUSED(InvalidInput, pool_shape({1, 1, 2}, {.window = {3}}), "the output is empty");
  EXPECT_REFUSED(InvalidInput, pool_shape({1, 1, 4}, {.window = {2}, .stride = {0}}), "stride is 0");
  EXPECT_REFUSED(InvalidInput, update_operation({of({2}), of({2}), of({2}), of({2})}, {}).validate(),
                 "'squares' is missing");
}

}  // namespace
}  // namespace backplane::tests
