#include "graph/emitter.hpp"

#include <fmt/core.h>

#include "graph/strides.hpp"

namespace backplane::detail {
namespace {

// The layout of an input's copy.
Layout copied(const Call::Input& input) {
  return without_repeats(input.layout).gapless() ? input.layout : compacted(input.layout);
}

// What repeats in the copy is copied once.
std::pair<View, View> ends_of_copy(const Call::Input& input) {
  const Layout distinct = without_repeats(copied(input));
  View source = input.view;
  source.layout.shape = distinct.shape;
  return {source, {.layout = distinct}};
}

}  // namespace

Call copy_call(const View& source, const View& result) {
  return {{{source, source.layout}}, {result}, [](std::vector<Operand>& operands) {
            operands[0].name = "source";
            operands[1].name = "result";
            operands[1].role = Role::output;
            return Operation{.name = "copy", .operands = std::move(operands)};
          }};
}

Call plainest(Call call) {
  for (Call::Input& input : call.inputs) input.layout = Layout::dense(input.layout.type, input.layout.shape);
  for (View& output : call.outputs) output.layout = Layout::dense(output.layout.type, output.layout.shape);
  call.aligned = true;
  return call;
}

View Emitter::allocate(Lifetime lifetime, int device, const Layout& layout, const std::string& layer) {
  program_.storages.push_back({lifetime, device, layout.reach().size(), layer});
  return {static_cast<int>(program_.storages.size() - 1), layout};
}

Operand Emitter::operand(const View& view, int device) const {
  const std::int64_t bits = view.offset | program_.devices[device].info().alignment;
  return {.layout = view.layout, .alignment = bits & -bits};
}

Operation Emitter::describe(int device, const Call& call, std::span<const View> inputs) const {
  std::vector<Operand> operands;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    operands.push_back(operand(inputs[i], device));
    if (call.packs && mode_ == Mode::graph && storage(call.inputs[i].view).lifetime == Lifetime::constant)
      operands.back().role = Role::constant;
  }
  for (const View& output : call.outputs) operands.push_back(operand(output, device));
  return call.describe(operands);
}

bool Emitter::usable(const Call::Input& input, int device, bool aligned) const {
  return storage(input.view).device == device && input.view.layout == input.layout &&
         (!aligned || input.view.offset % program_.devices[device].info().alignment == 0);
}

Support Emitter::accepts(int device, const Call& call) const {
  std::vector<View> inputs;
  for (const Call::Input& input : call.inputs) {
    if (usable(input, device, call.aligned)) {
      inputs.push_back({.layout = input.layout, .offset = input.view.offset});
      continue;
    }
    inputs.push_back({.layout = copied(input)});
    if (storage(input.view).device != device) continue;
    const auto [source, result] = ends_of_copy(input);
    const Operation copy = describe(device, copy_call(source, result), {&source, 1});
    if (Support support = copy.supports(program_.devices[device]); !support) return support;
  }
  return describe(device, call, inputs).supports(program_.devices[device]);
}

Step& Emitter::append(Step step) {
  const bool once = storage(step.result).lifetime == Lifetime::constant;
  return (once ? program_.setup : program_.steps).emplace_back(std::move(step));
}

Step& Emitter::emit(int device, const Call& call, Label label) {
  // Transfers come first, so that they do not split the layer's entry.
  std::vector<View> operands(call.inputs.size());
  for (const bool local : {false, true}) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if ((storage(call.inputs[i].view).device == device) == local)
        operands[i] = bring(call.inputs[i], device, label.layers.front(), call.aligned);
    }
  }
  Operation operation = describe(device, call, operands);
  operands.insert(operands.end(), call.outputs.begin(), call.outputs.end());
  return append({std::move(operation), device, std::move(operands), std::move(label), call.outputs.front()});
}

void Emitter::transfer(const View& source, const View& result, const std::string& layer) {
  const Storage& from = storage(source);
  const int to = storage(result).device;
  if (from.lifetime != Lifetime::constant) {
    Fallback& cause = to != 0 ? fallback(layer, to) : fallback(from.layer, from.device);
    ++cause.copies;
    cause.copied_bytes += result.layout.reach().size();
  }
  Label label{{fmt::format("copy of {} to {}", from.layer, program_.devices[to].info().id())}};
  append({{}, to, {source, result}, std::move(label), result});
}

View Emitter::bring(const Call::Input& input, int device, const std::string& layer, bool aligned) {
  if (usable(input, device, aligned)) return {input.view.storage, input.layout, input.view.offset};
  auto [source, result] = ends_of_copy(input);
  std::vector<std::int64_t> key{source.storage, source.offset, device};
  for (const Dims& dims : {source.layout.shape, source.layout.strides, result.layout.strides})
    key.insert(key.end(), dims.begin(), dims.end());
  const auto [known, added] = copies_.try_emplace(std::move(key));
  if (added) {
    const bool constant = storage(source).lifetime == Lifetime::constant;
    result = allocate(constant ? Lifetime::constant : Lifetime::transient, device, result.layout, layer);
    known->second = result.storage;
    if (storage(source).device != device) {
      transfer(source, result, layer);
    } else {
      append({describe(device, copy_call(source, result), {&source, 1}),
              device,
              {source, result},
              {{layer}},
              result});
    }
  }
  return {known->second, copied(input)};
}

Fallback& Emitter::fallback(const std::string& layer, int device) {
  const auto [found, added] = fallbacks_.try_emplace({layer, device}, program_.fallbacks.size());
  if (added) program_.fallbacks.push_back({layer, program_.devices[device].info().id()});
  return program_.fallbacks[found->second];
}

}  // namespace backplane::detail
