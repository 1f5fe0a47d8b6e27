#include "graph/ending.hpp"

namespace backplane::detail {
namespace {

struct Ending {
  const Known& known;
  Program& program;
  Emitter& emitter;
  Placement& placement;

  [[nodiscard]] bool persistent(const View& view) const {
    return emitter.storage(view).lifetime == Lifetime::persistent;
  }

  [[nodiscard]] View dense_copy(const View& source, const std::string& layer) const {
    const bool constant = emitter.storage(source).lifetime == Lifetime::constant;
    Call call = copy_call(source, {.layout = Layout::dense(source.layout.type, source.layout.shape)});
    View result = source;
    placement.place(layer, constant, [&](int device) {
      if (Support support = emitter.accepts(device, call); !support) return support;
      result = call.outputs[0] = emitter.allocate(constant ? Lifetime::constant : Lifetime::transient, device,
                                                  call.outputs[0].layout, layer);
      emitter.emit(device, call, {{layer}});
      return Support{};
    });
    return result;
  }

  // An input or a variable is copied, since it may change while the output is still valid.
  void add_output(const Graph::Output& output) const {
    View view = known.views[output.value.node];
    const std::string layer = "output " + output.name;
    const Layout dense = Layout::dense(view.layout.type, view.layout.shape);
    if (emitter.storage(view).device == 0 && (view.layout != dense || persistent(view)))
      view = dense_copy(view, layer);
    program.outputs.push_back(emitter.bring({view, dense}, 0, layer));
  }

  // What an update reads, safe from the updates before it.
  [[nodiscard]] View as_before(Value value, const std::vector<bool>& updated,
                               const std::string& layer) const {
    const View& view = known.views[value.node];
    return updated[view.storage] ? dense_copy(view, layer) : view;
  }

  [[nodiscard]] Support try_update(int device, const Graph::Update& update, const View& gradient,
                                   const View& schedule) const {
    const View& variable = known.views[update.variable.node];
    const Layout& layout = variable.layout;
    Call call{{{gradient, layout}, {schedule, Layout::dense(layout.type, {2})}},
              std::vector<View>(update.options.optimizer == Optimizer::adam ? 3 : 2, {.layout = layout}),
              [&](std::vector<Operand>& operands) {
                UpdateOperands named{operands[0], operands[1], operands[2], operands[3]};
                if (operands.size() > 4) named.squares = operands[4];
                return update_operation(std::move(named), update.options);
              }};
    if (Support support = placement.settle(device, call); !support) return support;
    const Layout chosen = call.outputs[0].layout;
    const View weights = call.outputs[0] = emitter.bring({variable, chosen}, device, update.name);
    for (View& average : std::span(call.outputs).subspan(1))
      program.averages.push_back(average =
                                     emitter.allocate(Lifetime::persistent, device, chosen, update.name));
    emitter.emit(device, call, {{update.name}, known.origin(update.variable)});
    if (weights.storage == variable.storage) return {};
    if (device == 0) {
      emitter.emit(0, copy_call(weights, variable), {{update.name}});
    } else {
      emitter.storage(weights).layer = update.name;
      emitter.transfer(weights, variable, update.name);
    }
    return {};
  }

  void add_updates() const {
    const std::span updates = known.graph.updates();
    std::vector<bool> updated(program.storages.size());
    for (const Graph::Update& update : updates) updated[known.views[update.variable.node].storage] = true;
    std::vector<std::pair<View, View>> operands;
    for (const Graph::Update& update : updates) {
      const View gradient = as_before(update.gradient, updated, update.name);
      operands.emplace_back(gradient, as_before(update.schedule, updated, update.name));
    }
    for (std::size_t i = 0; i < updates.size(); ++i) {
      placement.place(updates[i].name, false, [&](int device) {
        return try_update(device, updates[i], operands[i].first, operands[i].second);
      });
    }
  }
};

}  // namespace

void add_ending(const Known& known, Program& program, Emitter& emitter, Placement& placement) {
  const Ending ending{known, program, emitter, placement};
  for (const Graph::Output& output : known.graph.outputs()) ending.add_output(output);
  ending.add_updates();
}

}  // namespace backplane::detail
