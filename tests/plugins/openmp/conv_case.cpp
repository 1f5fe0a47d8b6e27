#include "conv_case.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "support/guarded.hpp"

namespace backplane::tests {
namespace {

Layout scatter(Layout layout, Dice& dice) {
  Dims order = layout.shape;
  std::iota(order.begin(), order.end(), 0);
  for (int axis = 1; axis < order.size(); ++axis)
    std::swap(order[axis], order[static_cast<int>(dice.integer(0, axis))]);
  std::int64_t stride = dice.pick({1, 1, 2});
  for (const std::int64_t axis : order) {
    layout.strides[static_cast<int>(axis)] = stride;
    stride = stride * std::max<std::int64_t>(layout.shape[static_cast<int>(axis)], 1) + dice.integer(0, 1);
  }
  return layout;
}

}  // namespace

Array small_integers(const Dims& shape, std::uint64_t seed) {
  return Array::random(Type::f32, shape, seed, -4, 4).as(Type::i32);
}

ConvCase ConvCase::random(Dice& dice) {
  ConvCase conv{.pass = dice.pick({ConvPass::forward, ConvPass::data, ConvPass::weights}),
                .type = dice.pick({Type::f32, Type::f32, Type::f32, Type::f64, Type::f16, Type::bf16}),
                .arrangement = dice.pick({Arrangement::channels_last, Arrangement::channels_last,
                                          Arrangement::channels_first, Arrangement::scattered}),
                .bias = dice.one_in(2),
                .residual = dice.one_in(2),
                .constant_weights = dice.one_in(2)};
  ConvOptions& options = conv.options;
  if (dice.one_in(2)) options.activation = Activation::relu;
  options.groups = dice.pick({1, 1, 1, 2, 16, 37});
  const auto channels = [&] {
    return options.groups > 2 ? dice.pick({1, 1, 1, 2, 3}) : dice.pick({1, 2, 3, 8, 16, 21, 32});
  };
  conv.w = {options.groups * channels(), channels()};
  conv.x = {dice.integer(1, 2), options.groups * conv.w[1]};
  const std::int64_t axes = dice.integer(1, 3);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const std::int64_t taps = dice.integer(1, 5 - axes);
    const std::int64_t dilation = dice.pick({1, 1, 2, 3, 6});
    const std::int64_t inputs = dice.integer(1, 48 / (axes * axes));
    const std::int64_t low = dice.integer(-2, 4);
    conv.w.push_back(taps);
    conv.x.push_back(inputs);
    options.dilation.push_back(dilation);
    options.stride.push_back(dice.pick({1, 1, 2, 3, 4}));
    options.padding.push_back(low);
    options.high_padding.push_back(std::max(dice.integer(-2, 3), (taps - 1) * dilation + 1 - inputs - low));
  }
  return conv;
}

Operation ConvCase::operation() const {
  const auto operand = [&](const Dims& shape) {
    const bool last = arrangement == Arrangement::channels_last && shape.size() > 1;
    return Operand{.layout = last ? Layout::channels_last(type, shape) : Layout::dense(type, shape)};
  };
  const auto only_if = [](bool present, const Operand& value) {
    return present ? std::optional(value) : std::nullopt;
  };
  const Operand y = operand(conv_shape(x, w, options));
  Operand weights = operand(w);
  if (constant_weights) weights.role = Role::constant;
  const std::optional<Operand> biases = only_if(bias, operand({w[0]}));
  if (pass == ConvPass::forward)
    return conv_operation({operand(x), weights, biases, y, only_if(residual, y)}, options);
  ConvOptions linear = options;
  linear.activation = Activation::none;
  return pass == ConvPass::data ? conv_data_gradient_operation({y, weights, operand(x)}, linear)
                                : conv_weights_gradient_operation({operand(x), y, weights, biases}, linear);
}

std::vector<double> ConvCase::run(const Device& device) const {
  Operation placed = operation();
  Dice dice(element_count(x) + element_count(w));
  std::vector<Guarded> guarded;
  std::vector<Tensor> tensors;
  for (Operand& operand : placed.operands) {
    const bool input = operand.role != Role::output;
    Tensor tensor;
    if (arrangement == Arrangement::scattered) {
      const Layout layout = scatter(operand.layout, dice);
      tensor = *guarded.emplace_back(device, layout, dice.integer(0, 3));
    } else {
      tensor = Tensor::allocate(device, operand.layout);  // exact, so that a sanitizer sees a stray read
      if (!input) tensor.fill(NAN);
    }
    if (input) tensor.upload(values(tensor.shape(), tensors.size()).view());
    if (input && arrangement == Arrangement::scattered)
      tensor = tensor.flip(static_cast<int>(dice.integer(0, tensor.shape().size() - 1)));
    operand = Operand::of(operand.name, tensor, operand.role);
    tensors.push_back(tensor);
  }

  const Plan plan = placed.prepare(device);
  const Guarded workspace(device, Layout::dense(Type::u8, {plan.workspace_bytes()}));
  plan.execute(std::vector<Plan::Binding>(tensors.begin(), tensors.end()), {.workspace = &*workspace});
  EXPECT_TRUE(workspace.intact());
  EXPECT_TRUE(std::ranges::all_of(guarded, &Guarded::intact));

  std::vector<double> outputs;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (placed.operands[i].role == Role::output)
      std::ranges::copy(tensors[i].to_vector<double>(), std::back_inserter(outputs));
  }
  return outputs;
}

std::ostream& operator<<(std::ostream& stream, const ConvCase& conv) {
  const ConvOptions& options = conv.options;
  return stream << conv.operation().name << ' ' << to_string(conv.type) << ", x " << to_string(conv.x)
                << ", w " << to_string(conv.w) << ", stride " << to_string(options.stride) << ", dilation "
                << to_string(options.dilation) << ", padding " << to_string(options.padding)
                << to_string(options.high_padding) << ", arrangement " << static_cast<int>(conv.arrangement)
                << ' ' << options.tuning.algorithm;
}

void expect_same(const std::vector<double>& actual, const std::vector<double>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i])))
      FAIL() << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
}

}  // namespace backplane::tests
