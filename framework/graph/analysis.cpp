#include "graph/analysis.hpp"

#include <fmt/core.h>

#include <backplane/runner.hpp>

namespace backplane {
namespace detail {

bool applies(const Node& node, Function function) {
  const auto* elementwise = std::get_if<nodes::Elementwise>(&node.what);
  return elementwise && elementwise->options.function == function;
}

std::string kind_of(const Node& node) {
  if (const auto* elementwise = std::get_if<nodes::Elementwise>(&node.what))
    return std::string(traits_of(elementwise->options.function).name);
  static constexpr std::array names{"input",
                                    "constant",
                                    "variable",
                                    "reshape",
                                    "permute",
                                    "slice",
                                    "broadcast",
                                    "cast",
                                    "concat",
                                    "elementwise",
                                    "reduce",
                                    "softmax",
                                    "gather",
                                    "matmul",
                                    "conv",
                                    "conv_data_gradient",
                                    "conv_weights_gradient",
                                    "pool",
                                    "pool_gradient"};
  static_assert(names.size() == std::variant_size_v<decltype(node.what)>);
  return names.at(node.what.index());
}

int checked_axis(const char* action, std::int64_t axis, const Dims& shape) {
  if (axis < -shape.size() || axis >= shape.size())
    throw InvalidInput(fmt::format("{}: {} has no axis {}", action, to_string(shape), axis));
  return static_cast<int>(axis < 0 ? axis + shape.size() : axis);
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes().size());
  for (const Graph::Output& output : graph.outputs()) ++uses[output.value.node];
  for (const Graph::Update& update : graph.updates()) {
    for (const Value value : {update.variable, update.gradient, update.schedule}) ++uses[value.node];
  }
  for (std::size_t i = uses.size(); i-- > 0;) {
    if (uses[i] == 0) continue;
    for (const Value input : graph.nodes()[i].inputs) ++uses[input.node];
  }
  return uses;
}

std::vector<bool> find_window_operands(const Graph& graph) {
  std::vector<bool> found(graph.nodes().size());
  for (std::size_t i = found.size(); i-- > 0;) {
    const Node& node = graph.nodes()[i];
    if (is<nodes::Conv, nodes::ConvDataGradient, nodes::ConvWeightsGradient, nodes::Pool,
           nodes::PoolGradient>(node) ||
        (found[i] && is<nodes::Elementwise, nodes::Cast, nodes::Concat>(node))) {
      for (const Value input : node.inputs) found[input.node] = true;
    }
  }
  return found;
}

int channel_axis(const Node& node) { return is<nodes::Matmul>(node) ? node.shape.size() - 1 : 1; }

Value before_broadcast(const Graph& graph, Value value) {
  while (is<nodes::Broadcast>(graph[value])) value = graph[value].inputs[0];
  return value;
}

bool varies_only_along(const Graph& graph, Value value, int axis) {
  const Dims source = graph.shape(before_broadcast(graph, value));
  const int added = graph.shape(value).size() - source.size();
  for (int i = 0; i < source.size(); ++i) {
    if (source[i] != 1 && added + i != axis) return false;
  }
  return true;
}

double count_operations(const Graph& graph, const Node& node) {
  const auto count = [](const Dims& shape) { return static_cast<double>(element_count(shape)); };
  const auto input = [&](int index) { return graph.shape(node.inputs[index]); };
  const auto conv = [&](const Dims& y, Dims w) {
    w[0] = 1;
    return 2 * count(y) * count(w);
  };
  const double results = count(node.shape);
  return std::visit(
      Overloaded{
          [&](const nodes::Conv&) { return conv(node.shape, input(1)); },
          [&](const nodes::ConvDataGradient&) { return conv(input(0), input(1)); },
          [&](const nodes::ConvWeightsGradient&) { return conv(input(1), node.shape); },
          [&](const nodes::Matmul&) {
            return 2 * results * static_cast<double>(input(0)[node.shape.size() - 1]);
          },
          [&](const nodes::Pool& pool) { return results * count(pool.options.window); },
          [&](const nodes::PoolGradient& pool) { return count(input(1)) * count(pool.options.window); },
          [&](const nodes::Reduce&) { return count(input(0)); },
          [&](const nodes::Softmax&) { return 5 * results; },  // compare, subtract, exp, add and divide
          [&](const nodes::Elementwise&) {
            return applies(node, Function::multiply_add) ? 2 * results : results;
          },
          [](const auto&) { return 0.0; }},
      node.what);
}

}  // namespace detail

Work work_of(const Graph& graph) {
  const auto bytes = [&](Value value) {
    const Node& node = graph[detail::before_broadcast(graph, value)];
    return static_cast<double>(element_count(node.shape) * size_of(node.type));
  };
  const std::vector<int> uses = detail::count_uses(graph);
  Work work;
  for (int i = 0; i < std::ssize(uses); ++i) {
    const Node& node = graph[{i}];
    if (uses[i] == 0 || graph.is_constant({i}) || node.inputs.empty() ||
        detail::is<nodes::Reshape, nodes::Permute, nodes::Slice, nodes::Broadcast>(node))
      continue;
    work.operations += detail::count_operations(graph, node);
    work.bytes += bytes({i});
    for (const Value input : node.inputs) work.bytes += bytes(input);
  }
  // The gradient is read; the weights and each average are read and written.
  for (const Graph::Update& update : graph.updates())
    work.bytes += bytes(update.variable) * (update.options.optimizer == Optimizer::adam ? 7 : 5);
  return work;
}

}  // namespace backplane
