// The shapes that a specialization gives to a model's inputs.
#include <algorithm>

#include "network/onnx/description.hpp"

namespace backplane::network {
namespace {

using Symbols = std::map<std::string, std::int64_t>;

void append(std::string& list, const std::string& word) { list += (list.empty() ? "" : ", ") + word; }

std::string shape_text(const std::vector<Dimension>& shape) {
  std::string text;
  for (const Dimension& axis : shape) {
    const std::string symbol = axis.symbol.empty() ? "?" : axis.symbol;
    append(text, axis.extent ? std::to_string(*axis.extent) : symbol);
  }
  return "[" + text + "]";
}

template <class Map>
void require_among(const Map& given, const std::set<std::string>& known, const char* what) {
  for (const auto& entry : given) {
    if (known.contains(entry.first)) continue;
    std::string list;
    for (const std::string& name : known) append(list, name);
    refuse("there is no {} \"{}\"; the model has {}", what, entry.first, list.empty() ? "none" : list);
  }
}

void require_known_names(const Description& model, const Specialization& specialization) {
  std::set<std::string> inputs;
  std::set<std::string> symbols;
  for (const ModelInput& input : model.inputs) {
    inputs.insert(input.name);
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>{})) {
      if (!axis.symbol.empty()) symbols.insert(axis.symbol);
    }
  }
  require_among(specialization.shapes, inputs, "input");
  require_among(specialization.values, inputs, "input");
  require_among(specialization.dimensions, symbols, "symbolic dimension");
}

std::optional<Dims> given_shape(const std::string& input, const Specialization& specialization) {
  const auto shape = specialization.shapes.find(input);
  const auto values = specialization.values.find(input);
  if (values == specialization.values.end())
    return shape == specialization.shapes.end() ? std::nullopt : std::optional(shape->second);
  if (shape != specialization.shapes.end() && shape->second != values->second.shape()) {
    refuse("input \"{}\" is given the shape {}, but values of {}", input, to_string(shape->second),
           to_string(values->second.shape()));
  }
  return values->second.shape();
}

// Binds the symbols of `declared`. The first axis may be `batch` whatever the model fixes.
void match(const std::string& input, const std::vector<Dimension>& declared, const Dims& given,
           std::optional<std::int64_t> batch, Symbols& symbols) {
  const auto mismatch = [&](const std::string& detail) {
    refuse("input \"{}\" is {}, but the model takes {}{}", input, to_string(given), shape_text(declared),
           detail);
  };
  if (std::ssize(declared) != given.size()) mismatch("");
  for (int axis = 0; axis < given.size(); ++axis) {
    const Dimension& dimension = declared[axis];
    if (dimension.extent) {
      if (given[axis] != *dimension.extent && (axis != 0 || given[axis] != batch)) mismatch("");
    } else if (!dimension.symbol.empty()) {
      const std::int64_t bound = symbols.emplace(dimension.symbol, given[axis]).first->second;
      if (bound != given[axis]) mismatch(fmt::format(", and {} is {}", dimension.symbol, bound));
    }
  }
}

Dims own_shape(const ModelInput& input, const Symbols& symbols) {
  if (!input.shape) refuse("the model does not state the shape of input \"{}\"; give that input", input.name);
  Dims shape;
  for (const Dimension& axis : *input.shape) {
    const auto bound = symbols.find(axis.symbol);
    shape.push_back(axis.extent.value_or(bound == symbols.end() ? 1 : bound->second));
  }
  return shape;
}

// Null if there is none.
const Dimension* batch_axis(const Description& model) {
  if (model.inputs.empty()) return nullptr;
  const auto& shape = model.inputs[0].shape;
  return shape && !shape->empty() ? shape->data() : nullptr;
}

}  // namespace

std::optional<std::int64_t> fixed_batch(const Description& model) {
  const Dimension* axis = batch_axis(model);
  return axis == nullptr ? std::nullopt : axis->extent;
}

std::vector<Dims> input_shapes(const Description& model, const Specialization& specialization) {
  require_known_names(model, specialization);
  const std::optional<std::int64_t> batch = specialization.batch;
  Symbols symbols = specialization.dimensions;
  for (const auto& [symbol, extent] : symbols) {
    if (extent < 0) refuse("the dimension {} is {}; it must not be negative", symbol, extent);
  }
  if (batch && *batch < 1) refuse("the batch is {}; it must be at least 1", *batch);
  if (const Dimension* axis = batch_axis(model); batch && axis != nullptr && !axis->symbol.empty())
    symbols[axis->symbol] = *batch;

  std::vector<std::optional<Dims>> given;
  for (const ModelInput& input : model.inputs) {
    std::optional<Dims> shape = given_shape(input.name, specialization);
    if (shape && batch && given.empty() && !shape->empty()) (*shape)[0] = *batch;
    if (shape && input.shape) match(input.name, *input.shape, *shape, batch, symbols);
    given.push_back(shape);
  }
  std::vector<Dims> shapes;
  shapes.reserve(given.size());
  for (const std::optional<Dims>& shape : given)
    shapes.push_back(shape ? *shape : own_shape(model.inputs[shapes.size()], symbols));
  if (batch) {
    if (shapes.empty() || shapes[0].empty()) refuse("it has no first input with an axis for the batch");
    shapes[0][0] = *batch;
  }
  return shapes;
}

}  // namespace backplane::network
