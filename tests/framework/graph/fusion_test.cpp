// entries_of() also checks each graph's outputs against eager mode.
#include "fixture.hpp"

namespace backplane::tests {
namespace {

const Dims image{2, 3, 4, 5};

// Ends in one element a channel, whose layout needs no copy.
std::string entries(Net& net, Value last, const std::string& declines = "") {
  net.output("y", net("end").reduce(Reduction::l2, last, net.shape(last).size() == 4 ? Dims{2, 3} : Dims{0}));
  return entries_of(net, open_picky(declines));
}

Value normalized(Net& net, Value x) {
  const std::int64_t channels = net.shape(x)[1];
  return net.apply(Function::multiply_add, {x, net.fixed({channels, 1, 1}), net.fixed({1, channels, 1, 1})});
}

TEST(Fusion, MakesOneOperationOfConvNormalizationResidualAndRelu) {
  const auto block = [](const std::string& declines) {
    Net net;
    const Value x = net("first").same_conv(net.in(image), 6);
    const Value y = net("conv").same_conv(x, 6, true);
    const Value normal = normalized(net("norm"), y);
    const Value sum = net("add").plus(x, normal);
    return entries(net, net("relu").relu(sum), declines);
  };
  EXPECT_EQ(block(""), "first, conv+norm+add+relu, end");
  EXPECT_EQ(block("strides"), "first, conv+norm+add+relu, end");
  EXPECT_EQ(block("activation"), "first, conv+norm+add, relu, end");
  EXPECT_EQ(block("fusion"), "first, conv+norm, add, relu, end");
}

TEST(Fusion, FoldsMultipliesAndAddsInAnyOrderIntoConvAndMatmul) {
  for (const bool conv : {true, false}) {
    Net net;
    const Dims channels = conv ? Dims{6, 1, 1} : Dims{6};
    Value y = conv ? net("linear").same_conv(net.in(image), 6)
                   : net("linear").matmul(net.in({2, 4, 5}), net.fixed({5, 6}));
    y = net("a").plus(y, net.fixed(channels));
    y = net("b").times(net.fixed(channels), y);
    y = net("c").times(y, net.fixed({}));
    y = net("d").plus(net.fixed(channels), y);
    EXPECT_EQ(entries(net, y), "linear+a+b+c+d, end");
  }
}

TEST(Fusion, FoldsThemIntoANormalizationThatFollowsNoConv) {
  Net net;
  Value y = normalized(net("norm"), net.in(image));
  y = net("scale").times(y, net.fixed({3, 1, 1}));
  y = net("shift").plus(y, net.fixed({3, 1, 1}));
  y = net("relu").relu(y);
  EXPECT_EQ(entries(net, y), "norm+scale+shift+relu, end");
}

TEST(Fusion, FoldsNoScaleThatVariesOrRunsAlongAnotherAxis) {
  for (const int which : {0, 1, 2, 3}) {
    Net net;
    const Value w = which == 0 ? net.weights({4, 3, 1, 1}) : net.fixed({4, 3, 1, 1});
    const Value y = net("conv").conv(net.in(image), w, {},
                                     {.activation = which == 1 ? Activation::relu : Activation::none});
    const Value scale = which == 2 ? net.in({4, 1, 1}) : net.fixed(which == 3 ? Dims{4, 1} : Dims{4, 1, 1});
    EXPECT_EQ(entries(net, net("scale").times(y, scale)), "conv, scale, end") << which;
  }
}

TEST(Fusion, LeavesAValueThatHasAnotherUse) {
  Net net;
  const Value y = net("conv").same_conv(net.in(image), 6);
  const Value normal = normalized(net("norm"), y);
  const Value positive = net("relu").relu(y);
  const Value sum = net("add").plus(normal, positive);
  net.output("sum", sum);
  EXPECT_EQ(entries(net, net("last").relu(sum)), "conv, norm, relu, add, last, end, output sum");

  Net twice;
  const Value z = twice("conv").same_conv(twice.in(image), 6);
  EXPECT_EQ(entries(twice, twice("double").plus(z, z)), "conv, double, end");
}

TEST(Fusion, TakesAVariableBiasAndALaterResidualIntoMatmul) {
  Net net;
  const Value x = net.in({4, 5});
  Value y = net("matmul").matmul(x, net.weights({5, 5}));
  y = net("bias").plus(y, net.weights({5}));
  const Value other = net("tanh").apply(Function::tanh, {x});
  y = net("residual").plus(other, y);
  y = net("relu").relu(y);
  EXPECT_EQ(entries(net, net("after").plus(y, x)), "tanh, matmul+bias+residual+relu, after, end");
}

TEST(Fusion, TakesNoSecondBiasAndPutsTheReluIntoThatAdd) {
  Net net;
  Value y = net("conv").conv(net.in(image), net.weights({4, 3, 1, 1}), net.weights({4}), {});
  y = net("add").plus(y, net.weights({4, 1, 1}));
  EXPECT_EQ(entries(net, net("relu").relu(y)), "conv, add+relu, end");
}

TEST(Fusion, GetsTheBiasGradientFromTheWeightsGradient) {
  for (const bool separate_bias : {false, true}) {
    Net net;
    const std::array at{net.weights({4, 3, 1, 1}), net.weights(separate_bias ? Dims{4, 1, 1} : Dims{4})};
    Value y = net("conv").conv(net.in(image), at[0], separate_bias ? std::nullopt : std::optional(at[1]), {});
    if (separate_bias) y = net("bias").plus(y, at[1]);
    y = net("relu").relu(y);
    for (const Value gradient : gradients(net, net("loss").total(y), at)) net.output("gradient", gradient);
    EXPECT_EQ(entries_of(net, open_picky()),
              separate_bias ? "conv+bias+relu, relu gradient, bias gradient+conv gradient"
                            : "conv+relu, relu gradient, conv gradient");
    EXPECT_EQ(Runner(net, open_picky()).properties().at("implementation").substr(0, 12), "4 operations");
    EXPECT_LACKS(entries_of(net, open_picky("fusion")), "gradient+");
  }
}

TEST(Fusion, DropsDeadNodesAndFoldsConstantsThatTheDeviceDeclines) {
  Net net;
  net.element = Type::f32;
  const Value x = net.in({3});
  net("dead").apply(Function::exp, {net.cast(x, Type::f64)});
  const Value root = net("root").apply(Function::sqrt, {net.scalar(Type::f64, 2)});
  net.output("y", net("scale").times(x, net.cast(root, Type::f32)));
  EXPECT_EQ(entries_of(net, open_picky("f64")), "scale");
  EXPECT_EQ(entries_of(net, open_picky(), {Mode::eager}), "root, scale");
}

// The gradient at x of the pooled relu(x), with ties and windows of only zeros.
std::string pooled_gradient(const PoolOptions& options, bool pooled_twice = false) {
  Net net;
  const Value x = net.in({2, 3, 7, 6}, -3, 2);
  const Value positive = net("relu").relu(x);
  const Value pooled = net("pool").pool(positive, options);
  Value loss = net("loss").total(net.times(pooled, net.in(net.shape(pooled))));
  if (pooled_twice) loss = net.plus(loss, net.total(net.pool(positive, {.window = {3, 3}})));
  net.output("loss", loss);
  net.output("dx", gradients(net, loss, {&x, 1})[0]);
  return entries_of(net, open_picky());
}

TEST(Fusion, MasksAMaxPoolsGradientBeforeSpreadingIt) {
  constexpr const char* joined = "mask of relu gradient, pool gradient+relu gradient";
  EXPECT_CONTAINS(pooled_gradient({.window = {2, 2}, .stride = {2, 2}}), joined);
  EXPECT_CONTAINS(pooled_gradient({.window = {3, 2}, .padding = {1, 1}, .dilation = {1, 2}}), joined);
  EXPECT_LACKS(pooled_gradient({.pooling = Pooling::average, .window = {2, 2}}), joined);
  EXPECT_LACKS(pooled_gradient({.window = {2, 2}}, true), joined);
}

TEST(Fusion, TakesNoMaskFromAPoolWithOtherWindows) {
  Net net;
  const Value x = net.in({1, 2, 6, 6}, -3, 1);
  const Value pooled = net.pool(x, {.window = {2, 2}, .stride = {2, 2}});
  net.output("y", pooled);
  const Value spread = net.pool_gradient(x, net.in(net.shape(pooled)), {.window = {4, 4}});
  net.output("dx", net("mask").apply(Function::relu_gradient, {spread, x}));
  EXPECT_LACKS(entries_of(net, open_picky()), "+mask");
}

int copies_in_a_run(const Net& net, const std::string& declines = "") {
  const Device device = open_picky(declines);
  Runner runner(net, device);
  tally_of(device).copies = 0;
  EXPECT_LE(difference(runner.run(net.views()), net.run(open_reference(), Mode::eager)), 1e-12);
  return tally_of(device).copies;
}

TEST(Layouts, CopyOnlyTheInputOnTheWayFromConvolutionsToADenseLayer) {
  Net net;
  Value y = net.same_conv(net.in(image), 6);
  y = net.times(net.apply(Function::sigmoid, {y}), net.reduce(Reduction::mean, y, {2, 3}));
  y = net.pool(net.same_conv(y, 4), {.window = {2, 2}});
  const Value flat = net.reshape(y, {2, 48});
  const Value w = net.fixed({48, 3});
  net.output("y", net.matmul(flat, w));
  EXPECT_EQ(copies_in_a_run(net), 1);
  EXPECT_EQ(copies_in_a_run(net, "strides"), 2);  // of the repeated mean, and of the rows
}

TEST(Layouts, ShuffleChannelsWithOneCopy) {
  Net net;
  Value y = net.same_conv(net.in({2, 1, 4, 5}), 6);
  y = net.reshape(net.permute(net.reshape(y, {2, 2, 3, 4, 5}), {0, 2, 1, 3, 4}), {2, 6, 4, 5});
  net.output("y", net.same_conv(y, 1));
  EXPECT_EQ(copies_in_a_run(net), 1);
}

TEST(Layouts, LetProducersWriteIntoAConcatWhereThatLeavesNoGaps) {
  for (const int axis : {0, 1}) {
    Net net;
    const Value x = net.in({2, 8});
    const Value a = net.apply(Function::exp, {x});
    const Value inner = net.concat(std::array{a, net.apply(Function::tanh, {a})}, axis);
    net.output("y", net.concat(std::array{net.relu(x), inner}, axis));
    EXPECT_EQ(copies_in_a_run(net), axis == 0 ? 0 : 4);
  }
}

}  // namespace
}  // namespace backplane::tests
