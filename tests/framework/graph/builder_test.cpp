#include "fixture.hpp"

namespace backplane::tests {
namespace {

Numbers evaluated(Graph& graph, Value value) { return numbers_of(*graph.evaluate(value)); }

TEST(Graph, InfersShapesAndTypes) {
  Net net;
  const Value x = net.in({2, 3, 8, 8});
  EXPECT_EQ(net.shape(net.conv(x, net.fixed({5, 3, 3, 3}), {}, {.stride = {2, 1}})), Dims({2, 5, 3, 6}));
  EXPECT_EQ(net.shape(net.pool(x, {.window = {2, 2}, .stride = {2, 2}})), Dims({2, 3, 4, 4}));
  EXPECT_EQ(net.shape(net.matmul(net.in({4, 1, 2, 3}), net.in({5, 3, 7}))), Dims({4, 5, 2, 7}));
  EXPECT_EQ(net.shape(net.plus(net.in({3, 1}), net.in({2, 1, 0}))), Dims({2, 3, 0}));
  EXPECT_EQ(net.shape(net.reduce(Reduction::sum, x, {0, -1})), Dims({1, 3, 8, 1}));
  EXPECT_EQ(net.shape(net.gather(x, net.input("i", Type::i32, {4, 5}), -3)), Dims({2, 4, 5, 8, 8}));
  EXPECT_EQ(net.shape(net.gather(x, net.scalar(Type::i64, 1), 0)), Dims({3, 8, 8}));
  EXPECT_EQ(net.type(net.apply(Function::less, {x, x})), Type::boolean);
  EXPECT_EQ(net.type(net.reduce(Reduction::argmax, x, {1})), Type::i64);
}

TEST(Graph, RefusesWhatDoesNotFitAndAddsNothing) {
  Net net;
  const Value x = net.in({2, 3});
  const Value y = net.in({4});
  const Value whole = net.input("whole", Type::i32, {3});
  const Value w = net.weights({4});
  const Value schedule = net.in({2});
  net.update(w, y, schedule, {});
  const std::size_t size = net.nodes().size();
  EXPECT_REFUSED(InvalidInput, net.plus(x, y), "add: cannot broadcast [2, 3] against [4]");
  EXPECT_REFUSED(InvalidInput, net.plus(x, whole), "it must be i32");
  EXPECT_REFUSED(InvalidInput, net.apply(Function::exp, {whole}), "floating-point");
  EXPECT_REFUSED(InvalidInput, net.apply(Function::add, {}), "takes 2 inputs, not 0");
  EXPECT_REFUSED(InvalidInput, net.reshape(x, {5}), "has 6 elements");
  EXPECT_REFUSED(InvalidInput, net.permute(x, {0, 0}), "not an order");
  EXPECT_REFUSED(InvalidInput, net.slice(x, 1, 1, 2, 2), "has no 2 elements from 1 on in steps of 2");
  EXPECT_REFUSED(InvalidInput, net.slice(x, 1, 0, 3, INT64_MIN), "has no 3 elements");
  EXPECT_REFUSED(InvalidInput, net.slice(x, 1, 0, 1, 0), "steps of 0");
  EXPECT_REFUSED(InvalidInput, net.broadcast(x, {3}), "cannot repeat");
  EXPECT_REFUSED(InvalidInput, net.broadcast(x, {INT64_MAX / 8, 2, 3}), "overflow");
  EXPECT_REFUSED(InvalidInput, net.concat(std::array{x, y}, 1), "may differ only");
  EXPECT_REFUSED(InvalidInput, net.concat({}, 0), "no parts");
  EXPECT_REFUSED(InvalidInput, net.softmax(x, {2}), "has no axis 2");
  EXPECT_REFUSED(InvalidInput, net.reduce(Reduction::argmax, x, {0, 1}), "takes one axis");
  EXPECT_REFUSED(InvalidInput, net.gather(x, x, 0), "i64 or i32");
  EXPECT_REFUSED(InvalidInput, net.matmul(x, x), "a column for each row");
  EXPECT_REFUSED(InvalidInput, net.matmul(x, y), "two axes");
  EXPECT_REFUSED(InvalidInput, net.conv(x, x, {}, {}), "spatial");
  EXPECT_REFUSED(InvalidInput, net.output("out", {}), "not of this graph");
  EXPECT_REFUSED(InvalidInput, net.update(y, y, schedule, {}), "'x1' is not a variable");
  EXPECT_REFUSED(InvalidInput, net.update(w, y, schedule, {}), "has one already");
  EXPECT_REFUSED(InvalidInput, net.evaluate(x), "'x0' depends on an input");
  EXPECT_EQ(net.nodes().size(), size);
}

TEST(Graph, NamesNodesByLayerOrElseByKindAndNumber) {
  Net net;
  const Value x = net.in({2});
  EXPECT_EQ(net[net.relu(x)].name, "relu 1");
  EXPECT_EQ(net[net("mine").relu(x)].name, "mine");
  EXPECT_EQ(net[net.in({2})].name, "x1");
}

TEST(Graph, EvaluatesWhatIsConstant) {
  Net net;
  const Value m = net.constant(array_of({1, 2, 3, 4, 5, 6}, {2, 3}));
  const Value transposed = net.permute(m, {1, 0});
  EXPECT_EQ(evaluated(net, net.reshape(transposed, {6})), Numbers({1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(evaluated(net, net.slice(m, -1, 2, 2, -2)), Numbers({3, 1, 6, 4}));
  EXPECT_EQ(evaluated(net, net.concat(std::array{m, net.slice(m, 1, 0, 1)}, 1)),
            Numbers({1, 2, 3, 1, 4, 5, 6, 4}));
  EXPECT_EQ(evaluated(net, net.gather(m, net.scalar(Type::i64, -1), 1)), Numbers({3, 6}));
  const Value product = net.matmul(m, transposed);
  EXPECT_TRUE(net.is_constant(product));
  EXPECT_EQ(evaluated(net, product), Numbers({14, 32, 32, 77}));
  EXPECT_TRUE(std::holds_alternative<nodes::Constant>(net[product].what));
  EXPECT_FALSE(net.is_constant(net.plus(product, net.weights({}))));
}

TEST(Graph, RunsRankZeroAndEmptyValues) {
  Net net;
  const Value none = net.in({0, 3});
  const Value one = net.input("one", Type::f64, {});
  net.data.push_back(array_of({-2}, {}));
  net.output("square", net.times(one, one));
  net.output("none", net.relu(net.reshape(net.permute(none, {1, 0}), {0, 5})));
  net.output("sums", net.reduce(Reduction::sum, none, {0}));
  net.output("product", net.plus(net.matmul(net.permute(none, {1, 0}), net.slice(none, 1, 0, 1)), one));
  net.output("joined", net.concat(std::array{none, net.broadcast(one, {1, 3}), net.relu(none)}, 0));
  for (const Mode mode : both_modes) {
    const std::vector<Array> outputs = net.run(open_picky(), mode);
    EXPECT_EQ(numbers_of(outputs[0]), Numbers({4}));
    EXPECT_EQ(outputs[1].shape(), Dims({0, 5}));
    EXPECT_EQ(numbers_of(outputs[2]), Numbers({0, 0, 0}));
    EXPECT_EQ(numbers_of(outputs[3]), Numbers({-2, -2, -2}));
    EXPECT_EQ(numbers_of(outputs[4]), Numbers({-2, -2, -2}));
  }
}

TEST(Graph, TakesAChainOfAHundredThousandNodesWithItsGradient) {
  const int depth = sanitized ? 5'000 : 50'000;
  Net net;
  const Value x = net.input("x", Type::f64, {});
  net.data.push_back(array_of({0}, {}));
  Value y = x;
  for (int i = 0; i < depth; ++i) y = net.apply(Function::affine, {y}, {-1, i % 2 == 0 ? 0.0 : 1.0});
  net.output("y", y);
  net.output("slope", gradients(net, y, {&x, 1})[0]);
  const std::vector<Array> outputs = net.run(open_reference(), Mode::graph);
  EXPECT_EQ(numbers_of(outputs[0]), Numbers({depth / 2.0}));
  EXPECT_EQ(numbers_of(outputs[1]), Numbers({1}));
}

}  // namespace
}  // namespace backplane::tests
