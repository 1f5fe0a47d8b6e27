#include "solvers/network/onnx/checks.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <sstream>

namespace backplane::tests {
namespace {

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

Reals numbers_in(std::string list) {
  std::ranges::replace_if(
      list, [](char letter) { return letter == '[' || letter == ']' || letter == ','; }, ' ');
  Reals numbers;
  for (const std::string& word : words_of(list)) numbers.push_back(std::stod(word));
  return numbers;
}

Integers integers_in(const std::string& list) {
  const Reals numbers = numbers_in(list);
  return {numbers.begin(), numbers.end()};
}

network::ModelAttribute attribute_of(const std::string& text) {
  const bool real = text.find('.') != std::string::npos;
  if (std::isalpha(text[0]) != 0) return text;
  if (text[0] != '[') return real ? network::ModelAttribute(std::stod(text)) : std::stol(text);
  return real ? network::ModelAttribute(numbers_in(text)) : integers_in(text);
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value /= 128) bytes += static_cast<char>(128 + value % 128);
  return bytes + static_cast<char>(value);
}

}  // namespace

Array tensor(std::string_view text) {
  const std::vector<std::string> words = words_of(text);
  auto word = words.begin();
  const bool typed = std::isalpha(word->front()) != 0 && *word != "nan" && *word != "inf";
  const Type type = typed ? parse_type(*word++) : Type::f32;
  const bool shaped = word->front() == '[';
  const Dims shape = shaped ? Dims(integers_in(*word++)) : Dims{words.end() - word};
  Reals values;
  for (; word != words.end(); ++word) values.push_back(std::stod(*word));
  return {dense_view(values, shape), type};
}

network::ModelInput declared(const std::string& name, const Dims& shape, Type type) {
  std::vector<network::Dimension> dimensions;
  for (const std::int64_t extent : shape) dimensions.push_back({extent});
  return {name, type, dimensions};
}

testing::AssertionResult agrees(const Array& actual, const Array& expected, const Tolerance& tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << "it is " << to_string(actual.view().layout) << ", not " << to_string(expected.view().layout);
  }
  const Array wide_actual = actual.as(Type::f64);
  const Array wide_expected = expected.as(Type::f64);
  const std::span<const double> got = wide_actual.values<double>();
  const std::span<const double> wanted = wide_expected.values<double>();
  double largest = 0;
  for (const double value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double allowed = tolerance.relative * std::abs(wanted[i]) + tolerance.of_largest * largest;
    if (is_floating_point(expected.type()) && std::isfinite(allowed) &&
        std::abs(got[i] - wanted[i]) <= allowed)
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

Graph specialize_for(const Model& model, const std::vector<Array>& inputs, Specialization specialization) {
  const std::vector<std::string> deciding = model.deciding_inputs();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = model.inputs().at(i).name;
    specialization.shapes[name] = inputs[i].shape();
    if (std::ranges::count(deciding, name) > 0) specialization.values[name] = inputs[i];
  }
  return model.specialize(specialization);
}

std::vector<Array> run_on(Runner& runner, const std::vector<Array>& inputs) {
  std::vector<ConstHostView> views;
  views.reserve(inputs.size());
  for (const Array& input : inputs) views.push_back(input.view());
  return runner.run(views);
}

std::vector<Array> run_on_reference(const Model& model, const std::vector<Array>& inputs,
                                    const Specialization& specialization) {
  Runner runner(specialize_for(model, inputs, specialization), open_device("reference"));
  return run_on(runner, inputs);
}

ModelDefinition definition_of(const OneNode& node, std::size_t variable) {
  ModelDefinition definition{.opset = node.opset};
  network::ModelNode& only = definition.nodes.emplace_back(network::ModelNode{std::string(node.type)});
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    only.inputs.push_back(node.inputs[i].empty() ? "" : "x" + std::to_string(i));
    if (node.inputs[i].empty()) continue;
    Array values = tensor(node.inputs[i]);
    if (i < variable) {
      definition.inputs.push_back(declared(only.inputs[i], values.shape(), values.type()));
    } else {
      definition.initializers[only.inputs[i]] = std::move(values);
    }
  }
  for (const std::string_view output : node.outputs) {
    only.outputs.push_back("y" + std::to_string(only.outputs.size()));
    definition.outputs.push_back({only.outputs.back(), tensor(output).type()});
  }
  for (const std::string& word : words_of(node.attributes))
    only.attributes[word.substr(0, word.find('='))] = attribute_of(word.substr(word.find('=') + 1));
  return definition;
}

std::string field(int number, std::uint64_t value) { return varint(8ULL * number) + varint(value); }

std::string field(int number, std::string_view bytes) {
  return varint(8ULL * number + 2) + varint(bytes.size()) + std::string(bytes);
}

std::string bytes_of(const Model& model) {
  const ScratchFolder folder;
  model.write("model.onnx");
  return read_file("model.onnx");
}

RunnerOptions ModelTest::options(Mode mode) {
  if (promises("matmul")) return {.mode = mode};
  return {.mode = mode, .fallback = {open_device("reference")}};
}

void ModelTest::check(const Graph& graph, const std::vector<Array>& inputs,
                      const std::vector<Array>& expected, const Tolerance& tolerance) const {
  const bool in_f64 = std::ranges::count(graph.nodes(), Type::f64, &Node::type) > 0;
  for (const Mode mode : {Mode::eager, Mode::graph}) {
    SCOPED_TRACE(mode == Mode::eager ? "eager mode" : "graph mode");
    if (const Support support = Runner::supports(graph, device(), options(mode)); !support) {
      EXPECT_TRUE(in_f64 && GetParam() != "reference") << support.reason;
      EXPECT_CONTAINS(support.reason, "f64");
      continue;
    }
    Runner runner(graph, device(), options(mode));
    const std::vector<Array> outputs = run_on(runner, inputs);
    ASSERT_EQ(outputs.size(), expected.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      EXPECT_TRUE(agrees(outputs[i], expected[i], tolerance)) << "output " << i;
  }
}

void ModelTest::check(const OneNode& node) const {
  SCOPED_TRACE(std::string(node.type) + " " + std::string(node.attributes) + " to " +
               std::string(node.outputs[0]));
  std::vector<Array> expected;
  expected.reserve(node.outputs.size());
  for (const std::string_view output : node.outputs) expected.push_back(tensor(output));
  const Tolerance tolerance = expected[0].type() == Type::f16 ? Tolerance{2e-3, 0} : Tolerance{};
  for (const std::size_t variable : std::set<std::size_t>{1, node.inputs.size()}) {
    std::vector<Array> inputs;
    for (std::size_t i = 0; i < std::min(variable, node.inputs.size()); ++i) {
      if (!node.inputs[i].empty()) inputs.push_back(tensor(node.inputs[i]));
    }
    EXPECT_NO_THROW(check(specialize_for(Model::build(definition_of(node, variable)), inputs), inputs,
                          expected, tolerance));
  }
}

}  // namespace backplane::tests
