#include "fixture.hpp"
#include "support/backends.hpp"

namespace backplane::tests {
namespace {

Value schedule_of(Net& net, double rate) {
  net.data.push_back(array_of({rate, 1}, {2}));
  return net.input("schedule", net.element, {2});
}

// Returns the first output of each. The schedule is the last input.
Numbers train(Runner& runner, Net& net, int first, int last) {
  Numbers outputs;
  for (int step = first; step <= last; ++step) {
    net.data.back().values<double>()[1] = step;
    outputs.push_back(numbers_of(runner.run(net.views())[0])[0]);
  }
  return outputs;
}

// Minimizes w² from 1, and gives w.
Net parabola(const UpdateOptions& options, double rate) {
  Net net;
  const Value w = net.variable("w", array_of({1}, {}));
  net.output("w", w);
  const Value gradient = gradients(net, net.times(w, w), {&w, 1})[0];
  net.update(w, gradient, schedule_of(net, rate), options);
  return net;
}

TEST(Training, TakesStepsOfSgdWithMomentumAndOutputsTheOldValues) {
  for (const Mode mode : both_modes) {
    Net net = parabola({.optimizer = Optimizer::sgd, .momentum = 0.5}, 0.125);
    Runner runner(net, open_picky("", "works"), {mode});
    // The momentum is 2, 1 + 1.5, and 1.25 + 0.875.
    EXPECT_EQ(train(runner, net, 1, 3), Numbers({1, 0.75, 0.4375}));
    EXPECT_EQ(numbers_of(runner.variables()[0]), Numbers({0.171875}));
  }
}

TEST(Training, TakesStepsOfAdam) {
  for (const Mode mode : both_modes) {
    Net net = parabola({.momentum = 0.5, .square_decay = 0.75, .epsilon = 0}, 0.5);
    Runner runner(net, open_reference(), {mode});
    const Numbers values = train(runner, net, 1, 3);
    // The gradients are 2 and 1, so the averages are 1 and 1 after either step.
    EXPECT_DOUBLE_EQ(values[1], 0.5);
    EXPECT_NEAR(values[2], 0.5 - 0.5 / 0.75 * std::sqrt(1 - 0.5625), 1e-15);
  }
}

TEST(Training, GivesEachUpdateTheVariablesAsTheyWere) {
  Net net;
  const Value a = net.variable("a", array_of({1, 2}, {2}));
  const Value b = net.variable("b", array_of({10, 20}, {2}));
  const Value schedule = schedule_of(net, 1);
  net.update(a, b, schedule, {.optimizer = Optimizer::sgd});
  net.update(b, net.slice(a, 0, 1, 2, -1), schedule, {.optimizer = Optimizer::sgd});
  for (const Mode mode : both_modes) {
    Runner runner(net, open_mock("queued"), {mode});
    runner.run(net.views());
    EXPECT_EQ(numbers_of(runner.variables()[0]), Numbers({-9, -18}));
    EXPECT_EQ(numbers_of(runner.variables()[1]), Numbers({8, 19}));
  }
}

Net classifier() {
  Net net;
  const std::array at{net.weights({3, 2, 3, 3}), net.weights({3}), net.weights({4, 3, 2, 2}),
                      net.weights({2, 4})};
  Value y = net.relu(net.conv(net.in({5, 2, 6, 6}), at[0], at[1], {}));
  y = net.conv(net.pool(y, {.window = {2, 2}, .stride = {2, 2}}), at[2], {}, {});
  y = net.softmax(net.matmul(net.reshape(y, {5, 4}), net.permute(at[3], {1, 0})), {1, true});
  const Value loss = net.total(net.times(y, net.in({5, 2}, -1, 0)));
  net.output("loss", loss);
  const std::vector<Value> slopes = gradients(net, loss, at);
  const Value schedule = schedule_of(net, 0.01);
  for (std::size_t i = 0; i < at.size(); ++i) net.update(at[i], slopes[i], schedule, {});
  return net;
}

TEST(Training, KeepsWeightsAndGradientsInTheLayoutsOfTheirOperations) {
  Net net = classifier();
  const Device device = open_picky();
  Runner runner(net, device);
  tally_of(device).copies = 0;
  train(runner, net, 1, 1);
  EXPECT_EQ(tally_of(device).copies, 1);  // of the images
}

TEST(Training, GoesOnAsBeforeOnOtherDevicesAndFallbacks) {
  Net net = classifier();
  Runner steady(net, open_reference(), {Mode::eager});
  const Numbers losses = train(steady, net, 1, 10);
  EXPECT_LT(losses.back(), losses.front());
  for (const Mode mode : both_modes) {
    Runner moving(net, open_reference(), {mode, {open_reference()}});
    int step = 1;
    for (const Device& device :
         {open_mock("queued"), open_picky("strides"), open_mock("no-layers"), open_picky("", "works")}) {
      const double loss = train(moving, net, step, step + 1).back();
      moving.move_to(device);
      EXPECT_EQ(moving.device(), device);
      EXPECT_EQ(moving.output(0).to_vector<double>()[0], loss);
      step += 2;
    }
    train(moving, net, step, 10);
    EXPECT_LE(difference(moving.variables(), steady.variables()), 1e-12);
  }
}

TEST(Training, LosesNothingByARefusedMoveOrRefusedVariables) {
  Net net = parabola({.optimizer = Optimizer::sgd, .momentum = 0.5}, 0.125);
  Runner runner(net, open_reference());
  train(runner, net, 1, 1);
  EXPECT_REFUSED(Unsupported, runner.move_to(open_picky("update")),
                 "'update of w' (has no update operation)");
  EXPECT_REFUSED(InvalidInput, runner.set_variables(std::array{array_of({1, 2}, {2})}),
                 "'w' must have the shape [], not [2]");
  EXPECT_REFUSED(InvalidInput, runner.set_variables({}), "has 1 variable, not 0");
  runner.move_to(open_picky());
  runner.enqueue();  // with the input that it had
  EXPECT_EQ(numbers_of(runner.variables()[0]), Numbers({0.4375}));
  runner.set_variables(std::array{array_of({7}, {}, Type::f32)});
  EXPECT_EQ(train(runner, net, 3, 3), Numbers({7}));
}

}  // namespace
}  // namespace backplane::tests
