#include "heat_case.hpp"

#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "support/dice.hpp"

namespace backplane::tests {
namespace {

HeatFace random_face(Dice& dice) {
  return dice.pick<HeatFace>({{},
                              {.resistance = 0, .ambient = 1.5},
                              {.flux = 0.02},
                              {.resistance = 7, .ambient = -0.5},
                              {.resistance = 20, .ambient = 2, .flux = -0.01}});
}

}  // namespace

HeatCase HeatCase::random(Type type, const Dims& shape, std::uint64_t seed) {
  Dice dice(seed);
  const auto field = [&](double low, double high) {
    return Array::random(type, shape, dice.seed(), low, high);
  };

  HeatCase heat{.u = field(-1, 1), .open_strides = dice.one_in(2)};
  heat.options.weights = {0.03, 0.11, 0.06};
  if (dice.one_in(8)) heat.options.weights[dice.integer(0, 2)] = 0;
  if (dice.one_in(2)) heat.options.heating = 0.004;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    heat.options.periodic[axis] = dice.one_in(3);
    if (heat.options.periodic[axis]) continue;
    heat.options.faces[2 * axis] = random_face(dice);
    heat.options.faces[2 * axis + 1] = random_face(dice);
  }
  if (dice.one_in(3)) {
    heat.resistivity = field(1, 5);
    fill(heat.resistivity->view().slice(0, 0, 1).slice(1, 0, 1).slice(2, 0, 1),
         std::numeric_limits<double>::infinity());
  }
  if (dice.one_in(4)) heat.inverse_capacity = field(0.2, 1);
  if (dice.one_in(4)) heat.source = field(-0.01, 0.01);
  return heat;
}

Array HeatCase::run(const Device& device, std::initializer_list<std::int64_t> calls) const {
  const Operand grid{.layout = Layout::dense(u.type(), u.shape()), .open_strides = open_strides};
  const auto if_present = [&](const std::optional<Array>& field) {
    return field ? std::optional(grid) : std::nullopt;
  };
  const Plan plan =
      heat_operation({grid, grid, if_present(resistivity), if_present(inverse_capacity), if_present(source)},
                     options)
          .prepare(device);

  std::vector<Tensor> tensors;
  const auto add = [&](const char* name, const Array& values) {
    tensors.push_back(Tensor::allocate(device, plan.layout(name)));
    tensors.back().upload(values.view());
  };
  add("u", u);
  tensors.push_back(Tensor::allocate(device, plan.layout("result")));
  if (resistivity) add("resistivity", *resistivity);
  if (inverse_capacity) add("inverse_capacity", *inverse_capacity);
  if (source) add("source", *source);

  // Every byte of a NaN, so that scratch which is used before it is written shows in the result.
  const Tensor workspace = plan.allocate_workspace();
  std::memset(workspace.address(), 0xff, plan.workspace_bytes());

  const std::vector<Plan::Binding> bindings(tensors.begin(), tensors.end());
  for (const std::int64_t steps : calls) {
    plan.execute(bindings, {.steps = steps, .workspace = &workspace});
    std::swap(tensors[0], tensors[1]);
  }
  return tensors[0].to_host();
}

}  // namespace backplane::tests
