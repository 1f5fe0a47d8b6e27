#include <backplane/heat_step.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

#include "conformance/draw.hpp"
#include "conformance/rig.hpp"

namespace backplane::conformance {
namespace {

// Unequal, so that swapped axes show.
constexpr HeatOptions insulated{.weights = {0.11, 0.17, 0.13}};

// The ranges keep every step stable.
Sample heat_sample(const HeatOperands& operands, const HeatOptions& options, std::int64_t steps) {
  return {.operation = heat_operation(operands, options),
          .steps = steps,
          .scale = Scale::largest,
          .ranges = {{"", {-1, 1}}, {"resistivity", {1, 8}}, {"inverse_capacity", {0.2, 1}}}};
}

HeatOperands grids(const Dims& shape, Type type) { return {dense(shape, type), dense(shape, type)}; }

HeatFace random_face(Dice& dice) {
  const auto value = [&] { return static_cast<double>(dice.between(-20, 20)) / 16; };
  switch (dice.between(0, 3)) {
    case 0: return {.resistance = 0, .ambient = value()};
    case 1: return {.resistance = 3, .ambient = value()};
    case 2: return {.flux = value() / 8};
    default: return {};
  }
}

// cos(π m (i + ½) / n) is an eigenvector of an insulated axis, so its decay is known exactly.
void damp_cosine(Trial& trial, Type type) {
  const Dims shape{9, 14, 21};
  const std::array modes{1.0, 3.0, 2.0};
  const auto wave = [&](int axis, double at) {
    return std::cos(std::numbers::pi * modes.at(axis) * at / static_cast<double>(shape[axis]));
  };
  Sample sample = heat_sample(grids(shape, type), insulated, 23);
  double factor = 1;
  for (int axis = 0; axis < 3; ++axis) factor -= 2 * insulated.weights.at(axis) * (1 - wave(axis, 1));
  Array u(Type::f64, shape);
  Array& expected = sample.expected["result"] = u;
  for (std::int64_t i = 0; i < u.count(); ++i) {
    const Dims cell{i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
    double value = 1;
    for (int axis = 0; axis < 3; ++axis) value *= wave(axis, static_cast<double>(cell[axis]) + 0.5);
    u.values<double>()[i] = value;
    expected.values<double>()[i] = value * std::pow(factor, sample.steps);
  }
  sample.values["u"] = u.as(type);
  run_sample(trial, sample);
}

// One plan takes any number of steps: either parity, and more than any depth of fusion.
void count_steps(Trial& trial, Type type) {
  Sample sample = heat_sample(grids({6, 9, 21}, type), insulated, 1);
  sample.randomize(trial.dice);
  Rig rig(prepare(trial, sample), sample);
  for (const std::int64_t steps : {1, 2, 3, 4, 5, 8, 16, 17, 37, 64, 1}) {
    sample.steps = steps;
    trial.begin(describe(sample));
    rig.load(sample);
    rig.execute();
    rig.fetch();
    rig.verify(trial);
  }
}

void vary_threads(Trial& trial) {
  std::vector<Sample> samples;
  std::vector<std::map<std::string, Array>> alone;
  trial.device = trial.subject.open({.threads = 1});
  for (const Dims& shape : {Dims{31, 45, 50}, {2, 3, 40}}) {
    samples.emplace_back(heat_sample(grids(shape, Type::f32), insulated, 19)).randomize(trial.dice);
    alone.push_back(compute(trial, samples.back()));
  }
  for (const int threads : {2, 3, 9}) {
    trial.device = trial.subject.open({.threads = threads});
    for (std::size_t i = 0; i < samples.size(); ++i)
      require(same_bits(compute(trial, samples[i]), alone[i]), "{} threads gave other bits than one",
              threads);
  }
}

void ignore_idle_weight(Trial& trial) {
  Sample sample = heat_sample(grids({1, 20, 30}, Type::f32), insulated, 11);
  sample.randomize(trial.dice);
  const auto plain = compute(trial, sample);
  std::get<Reals>(sample.operation.attributes.at("weights"))[0] = 1e12;
  require(same_bits(compute(trial, sample), plain),
          "the weight of an insulated axis of one cell had an effect");
}

// `centre · u + side · Σ` with weights that do not sum to exactly 1 moves this mean by 9e-4, and sound
// rounding by about 2e-6. In a longer run the field grows so smooth that increments round away in any kernel.
void keep_mean(Trial& trial) {
  Sample sample = heat_sample(grids({16, 16, 16}, Type::f32), {.weights = {0.0123, 0.0123, 0.0123}}, 100);
  sample.ranges[""] = {299, 301};
  sample.randomize(trial.dice);
  const auto mean = [](const Array& field) {
    const auto cells = field.values<float>();
    return std::accumulate(cells.begin(), cells.end(), 0.0) / static_cast<double>(cells.size());
  };
  const double drift = mean(compute(trial, sample).at("result")) - mean(sample.values.at("u"));
  require(
      std::abs(drift) < 1e-4,
      "the mean of an insulated grid near 300 moved by {:.2g}; add differences, or round the weights so that "
      "they sum to exactly 1",
      drift);
}

// Each term alone, so that a plugin with only some is checked in those, and a failure names the term.
void add_terms(Cases& cases, Type type) {
  const Dims shape{5, 7, 19};
  const auto add = [&](const std::string& name, const HeatOperands& operands, const HeatOptions& options) {
    add_sample(cases, to_string(type) + "/" + name, heat_sample(operands, options, 7));
  };
  const HeatOperands plain = grids(shape, type);
  const std::array<std::pair<const char*, HeatFace>, 3> kinds{
      {{"fixed", {0, 0.75}}, {"convection", {3, -0.5}}, {"flux", {.flux = 0.125}}}};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    HeatOptions options = insulated;
    options.periodic.at(axis) = true;
    add(fmt::format("periodic-{}", "xyz"[axis]), plain, options);
    for (std::size_t side = 0; side < 2; ++side) {
      for (const auto& [kind, face] : kinds) {
        options = insulated;
        options.faces.at(2 * axis + side) = face;
        add(fmt::format("{}-{}-{}", kind, "xyz"[axis], side == 0 ? "low" : "high"), plain, options);
      }
    }
  }
  add("heating", plain, {.weights = insulated.weights, .heating = 0.03});
  add("resistivity", {.u = plain.u, .result = plain.u, .resistivity = plain.u}, insulated);
  add("inverse-capacity", {.u = plain.u, .result = plain.u, .inverse_capacity = plain.u}, insulated);
  add("source", {.u = plain.u, .result = plain.u, .source = plain.u}, insulated);

  const Operand row = dense({1, 1, 4}, type);
  add_sample(cases, to_string(type) + "/cells-that-conduct-nothing",
             by_hand(heat_operation({row, row, row}, {.weights = {0, 0, 0.25}}),
                     {{8, 0, 5, 1}, {6, 2, 5, 1}, {1, 1, HUGE_VAL, HUGE_VAL}}, tolerance(type)));
}

}  // namespace

Sample draw_heat(Draw& draw) {
  Dice& dice = draw.dice;
  const Dims shape =
      draw.plain ? Dims{5, 7, 19} : Dims{dice.between(1, 24), dice.between(1, 40), dice.between(1, 150)};
  HeatOperands operands{draw.input(shape), draw.output(shape)};
  HeatOptions options = insulated;
  // Half are uniform and insulated, which is all that a small plugin has.
  if (draw.number % 2 == 1) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      options.weights.at(axis) /= 2;  // a fixed face conducts twice as well as a neighbour
      options.periodic.at(axis) = dice.one_in(4);
      if (options.periodic.at(axis)) continue;
      options.faces.at(2 * axis) = random_face(dice);
      options.faces.at(2 * axis + 1) = random_face(dice);
    }
    if (dice.one_in(2)) options.heating = 0.03;
    for (std::optional<Operand>* field :
         {&operands.resistivity, &operands.inverse_capacity, &operands.source}) {
      if (dice.one_in(3)) *field = draw.input(shape);
    }
  }
  return heat_sample(operands, options, draw.plain ? 5 : dice.between(1, 20));
}

void add_heat_cases(Cases& cases) {
  for (const Type type : {Type::f64, Type::f32}) {
    const std::string name = to_string(type);
    cases.push_back({.name = "heat/" + name + "/cosine-decays-by-its-eigenvalue",
                     .run = [type](Trial& trial) { damp_cosine(trial, type); },
                     .type = type});
    cases.push_back({.name = "heat/" + name + "/step-counts",
                     .run = [type](Trial& trial) { count_steps(trial, type); },
                     .type = type});
    for (const Dims& shape :
         {Dims{1, 1, 1}, {2, 2, 2}, {3, 1, 5}, {1, 1, 100000}, {100000, 2, 2}, {1, 300, 1}}) {
      add_sample(cases, fmt::format("{}/{}x{}x{}", name, shape[0], shape[1], shape[2]),
                 heat_sample(grids(shape, type), insulated, 5));
    }
    add_terms(cases, type);
  }
  cases.push_back(
      {.name = "heat/same-bits-on-any-number-of-threads", .run = vary_threads, .type = Type::f32});
  cases.push_back(
      {.name = "heat/weight-of-an-axis-of-one-cell", .run = ignore_idle_weight, .type = Type::f32});
  cases.push_back({.name = "heat/mean-does-not-drift", .run = keep_mean, .type = Type::f32});
}

}  // namespace backplane::conformance
