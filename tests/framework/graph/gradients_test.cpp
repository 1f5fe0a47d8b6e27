#include "fixture.hpp"

namespace backplane::tests {
namespace {

// Of a random weighting of `y`, at every element of every input, against central differences.
void expect_finite_differences(Net& net, Value y) {
  const Value loss = net.total(net.times(y, net.fixed(net.shape(y))));
  net.output("loss", loss);
  const Device device = open_reference();
  Runner forward(net, device, {Mode::eager});
  for (const Value gradient : gradients(net, loss, net.inputs())) net.output("gradient", gradient);
  const std::vector<Array> found = net.run(device, Mode::graph);
  EXPECT_LE(difference(found, net.run(device, Mode::eager)), 1e-12);

  constexpr double step = 1e-6;
  for (std::size_t input = 0; input < net.data.size(); ++input) {
    ASSERT_EQ(found[input + 1].shape(), net.data[input].shape());
    for (std::int64_t i = 0; i < net.data[input].count(); ++i) {
      double& x = net.data[input].values<double>()[i];
      const auto loss_at = [&, before = x](double shift) {
        x = before + shift;
        const double value = forward.run(net.views())[0].values<double>()[0];
        x = before;
        return value;
      };
      ASSERT_NEAR(found[input + 1].values<double>()[i], (loss_at(step) - loss_at(-step)) / (2 * step), 1e-7)
          << "input " << input << ", element " << i;
    }
  }
}

// `build` makes a value of one input.
void check(const Dims& shape, const std::function<Value(Net&, Value)>& build) {
  SCOPED_TRACE(to_string(shape));
  Net net;
  const Value x = net.in(shape);
  expect_finite_differences(net, build(net, x));
}

TEST(Gradients, OfEveryElementwiseFunctionWithBroadcasting) {
  const std::array<Dims, 3> shapes{Dims{2, 3, 4}, Dims{3, 1}, Dims{4}};
  for (std::size_t index = 0; index < functions.size(); ++index) {
    SCOPED_TRACE(functions[index].name);
    const auto function = static_cast<Function>(index);
    const bool positive = function == Function::log || function == Function::sqrt ||
                          function == Function::power || function == Function::divide;
    Net net;
    std::vector<Value> inputs(functions[index].inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = positive ? net.in(shapes[i], 0.5, 2) : net.in(shapes[i], -4, 4);
    if (function == Function::select) inputs[0] = net.apply(Function::less, {inputs[0], inputs[1]});
    const Value y = net.apply(function, inputs, {0.3, function == Function::clip ? 2 : 0.4});
    expect_finite_differences(net, net.cast(y, Type::f64));
  }
}

TEST(Gradients, OfRearrangements) {
  check({2, 3, 4}, [](Net& net, Value x) { return net.reshape(net.permute(x, {2, 0, 1}), {8, 3}); });
  check({1, 3}, [](Net& net, Value x) { return net.broadcast(x, {1, 2, 4, 3}); });
  check({2, 3},
        [](Net& net, Value x) { return net.concat(std::array{x, net.fixed({2, 1}), net.in({2, 2}), x}, 1); });
  for (const Dims& slice : {Dims{1, 3, 1}, {0, 3, 3}, {6, 7, -1}, {5, 2, -3}, {2, 1, 5}, {0, 0, 1}})
    check({2, 7, 2}, [&](Net& net, Value x) { return net.slice(x, 1, slice[0], slice[1], slice[2]); });
}

TEST(Gradients, OfGatherAddUpRepeatedIndicesAndIgnoreThoseOutOfRange) {
  check({2, 4, 3}, [](Net& net, Value x) {
    return net.gather(x, net.constant(array_of({3, -1, 0, 4, -5, -4}, {2, 3}, Type::i32)), 1);
  });
}

TEST(Gradients, OfReductionsAndSoftmax) {
  for (const Reduction reduction :
       {Reduction::sum, Reduction::mean, Reduction::l2, Reduction::max, Reduction::min})
    check({2, 3, 4}, [&](Net& net, Value x) { return net.reduce(reduction, x, {0, 2}); });
  for (const bool logarithm : {false, true})
    check({2, 3, 4}, [&](Net& net, Value x) { return net.softmax(x, {1, logarithm}); });
}

TEST(Gradients, OfMatmul) {
  check({2, 1, 3, 4}, [](Net& net, Value x) { return net.matmul(x, net.in({3, 4, 2})); });
  check({3, 4}, [](Net& net, Value x) { return net.matmul(x, net.permute(net.in({2, 4}), {1, 0})); });
  check({3, 3}, [](Net& net, Value x) { return net.matmul(x, x); });
}

TEST(Gradients, OfConvolutionsAndOfTheirGradients) {
  ConvOptions options{
      .stride = {2, 1}, .padding = {1, 0}, .high_padding = {0, 2}, .dilation = {1, 2}, .groups = 2};
  const Dims x_shape{2, 4, 4, 3};
  const Dims w_shape{2, 2, 2, 2};
  const Dims y_shape = conv_shape(x_shape, w_shape, options);
  check(y_shape,
        [&](Net& net, Value dy) { return net.conv_data_gradient(dy, net.in(w_shape), x_shape, options); });
  check(y_shape,
        [&](Net& net, Value dy) { return net.conv_weights_gradient(net.in(x_shape), dy, w_shape, options); });
  for (const Activation activation : {Activation::none, Activation::relu}) {
    options.activation = activation;
    check(x_shape, [&](Net& net, Value x) {
      const Value w = net.in(w_shape);
      return net.conv(x, w, net.in({2}), options);
    });
  }
}

TEST(Gradients, OfPools) {
  PoolOptions options{.window = {2, 3}, .stride = {2, 1}, .padding = {1, 1}};
  check({2, 2, 4, 3}, [&](Net& net, Value x) { return net.pool(x, options); });
  options.pooling = Pooling::average;
  check({2, 2, 4, 3}, [&](Net& net, Value x) { return net.pool(x, options); });
  check({2, 2, 4, 3}, [&](Net& net, Value x) {
    return net.pool_gradient(x, net.in(pool_shape(net.shape(x), options)), options);
  });
}

TEST(Gradients, PassThroughCastsAreSharedByEqualMaximaAndAreZeroAtAZeroNorm) {
  Net net;
  const Value x = net.input("x", Type::f32, {4});
  net.data.push_back(array_of({1, 3, 3, 0}, {4}));
  const Value wide = net.cast(x, Type::f64);
  const Value loss = net.plus(net.reduce(Reduction::max, wide, {0}),
                              net.reduce(Reduction::l2, net.slice(wide, 0, 3, 1), {0}));
  net.output("gradient", gradients(net, loss, {&x, 1})[0]);
  const Array gradient = net.run(open_reference(), Mode::graph)[0];
  EXPECT_EQ(gradient.type(), Type::f32);
  EXPECT_EQ(numbers_of(gradient), Numbers({0, 0.5, 0.5, 0}));
}

TEST(Gradients, FollowOnlyPathsToWhatIsAskedAndNameTheLayerThatHasNone) {
  Net net;
  const Value x = net.in({1, 1, 2});
  const Value dy = net.in({1, 1, 1});
  const Value w = net.in({});
  const Value spread = net("unpool").pool_gradient(x, dy, {.window = {2}});
  const Value loss = net("loss").total(net.times(spread, w));
  const std::size_t size = net.nodes().size();
  EXPECT_REFUSED(Unsupported, gradients(net, loss, {&dy, 1}), "'unpool' has no gradient");
  EXPECT_REFUSED(InvalidInput, gradients(net, spread, {&w, 1}), "one floating-point element");
  EXPECT_EQ(net.nodes().size(), size);
  net.output("gradient", gradients(net, loss, {&w, 1})[0]);
  EXPECT_EQ(numbers_of(net.run(open_reference(), Mode::graph)[0]), numbers_of(net.data[1]));
  const Value whole = net.cast(w, Type::i32);
  EXPECT_EQ(net[whole].name, "loss");
  EXPECT_REFUSED(InvalidInput, gradients(net, loss, {&whole, 1}), "only floating-point");
}

}  // namespace
}  // namespace backplane::tests
