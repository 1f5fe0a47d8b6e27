// Reverse-mode differentiation. The gradients are nodes like any others, so they are fused and planned with
// the rest.
#include <fmt/core.h>

#include <backplane/error.hpp>
#include <numeric>
#include <utility>

#include "graph/analysis.hpp"
#include "graph/derivatives.hpp"

namespace backplane {
namespace {

Value filled(Graph& graph, Type type, const Dims& shape, double value) {
  return graph.broadcast(graph.scalar(type, value), shape);
}

// The order that swaps the last two axes.
Dims transposition(int rank) {
  Dims order = Dims::filled(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

// As [the axes before, `axis`, the axes after].
Dims around(const Dims& shape, int axis) {
  return {element_count(Dims(std::span(shape.begin(), shape.begin() + axis))), shape[axis],
          element_count(Dims(std::span(shape.begin() + axis + 1, shape.end())))};
}

// Gives the gradient at one input of a node, from the gradient at the node.
struct Pullback {
  using Result = std::optional<Value>;

  Graph& graph;
  const Node& node;  // a copy, since adding nodes moves the graph's
  Value y;
  Value g;
  int input = 0;

  [[nodiscard]] Value x() const { return node.inputs[input]; }
  [[nodiscard]] Value transposed(Value matrix) const {
    return graph.permute(matrix, transposition(node.shape.size()));
  }
  // The axes along which `shape` is repeated to give `whole`.
  [[nodiscard]] static Dims repeated_axes(const Dims& shape, const Dims& whole) {
    const int added = whole.size() - shape.size();
    Dims axes;
    for (int axis = 0; axis < whole.size(); ++axis) {
      if (whole[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
    }
    return axes;
  }
  [[nodiscard]] Value padded(Value middle, int axis, std::int64_t before, std::int64_t after) const {
    std::vector<Value> parts;
    const auto pad = [&](std::int64_t extent) {
      Dims shape = graph.shape(middle);
      shape[axis] = extent;
      if (extent > 0) parts.push_back(filled(graph, node.type, shape, 0));
    };
    pad(before);
    parts.push_back(middle);
    pad(after);
    return graph.concat(parts, axis);
  }

  // Leaves have no input.
  Result operator()(const auto& /*leaf*/) const { return std::nullopt; }
  Result operator()(const nodes::Reshape& /*reshape*/) const { return graph.reshape(g, graph.shape(x())); }
  Result operator()(const nodes::Cast& /*cast*/) const { return graph.cast(g, graph.type(x())); }
  Result operator()(const nodes::Elementwise& /*elementwise*/) const {
    return detail::elementwise_gradient(graph, y, input, g);
  }

  Result operator()(const nodes::Permute& permute) const {
    Dims inverse = permute.order;
    for (int axis = 0; axis < inverse.size(); ++axis) inverse[static_cast<int>(permute.order[axis])] = axis;
    return graph.permute(g, inverse);
  }

  Result operator()(const nodes::Broadcast& /*broadcast*/) const {
    const Dims axes = repeated_axes(graph.shape(x()), node.shape);
    return graph.reshape(axes.empty() ? g : graph.reduce(Reduction::sum, g, axes), graph.shape(x()));
  }

  Result operator()(const nodes::Slice& slice) const {
    const int axis = slice.axis;
    const std::int64_t count = node.shape[axis];
    const std::int64_t step = std::abs(slice.step);
    const std::int64_t span = (count - 1) * step + 1;
    Value spread = slice.step < 0 ? graph.slice(g, axis, count - 1, count, -1) : g;
    if (step > 1) {
      const Dims parts = around(node.shape, axis);
      Dims spaced = node.shape;
      spaced[axis] = count * step;
      spread = padded(graph.reshape(spread, {parts[0], count, 1, parts[2]}), 2, 0, step - 1);
      spread = graph.slice(graph.reshape(spread, spaced), axis, 0, span);
    }
    const std::int64_t first = slice.step < 0 ? slice.begin - span + 1 : slice.begin;
    return padded(spread, axis, first, graph.shape(x())[axis] - first - span);
  }

  Result operator()(const nodes::Reduce& reduce) const {
    const Dims shape = graph.shape(x());
    if (reduce.reduction == Reduction::sum) return graph.broadcast(g, shape);
    const Dims axes = repeated_axes(node.shape, shape);
    if (reduce.reduction == Reduction::mean) {
      double terms = 1;
      for (const std::int64_t axis : axes) terms *= static_cast<double>(shape[static_cast<int>(axis)]);
      return graph.broadcast(graph.apply(Function::affine, {g}, {1 / terms, 0}), shape);
    }
    if (reduce.reduction == Reduction::l2) {
      const Value scale = graph.apply(Function::relu_gradient, {graph.apply(Function::divide, {g, y}), y});
      return graph.apply(Function::multiply, {x(), scale});
    }
    // Equal extremes share it.
    const Value extreme = graph.cast(graph.apply(Function::equal, {x(), y}), node.type);
    const Value share = graph.apply(Function::divide, {g, graph.reduce(Reduction::sum, extreme, axes)});
    return graph.apply(Function::multiply, {extreme, share});
  }

  Result operator()(const nodes::Softmax& softmax) const {
    const Dims axes{softmax.options.axis};
    if (softmax.options.logarithm) {
      const Value total = graph.reduce(Reduction::sum, g, axes);
      const Value share = graph.apply(Function::multiply, {graph.apply(Function::exp, {y}), total});
      return graph.apply(Function::subtract, {g, share});
    }
    const Value mean = graph.reduce(Reduction::sum, graph.apply(Function::multiply, {g, y}), axes);
    return graph.apply(Function::multiply, {y, graph.apply(Function::subtract, {g, mean})});
  }

  // No operation scatters, so this multiplies by a matrix of 0 and 1.
  Result operator()(const nodes::Gather& gather) const {
    const Dims shape = graph.shape(x());
    const std::int64_t extent = shape[gather.axis];
    const auto named_from = [&, indices = graph.cast(node.inputs[1], Type::i64)](std::int64_t first) {
      Array rows(Type::i64, {extent, 1});
      const std::span values = rows.values<std::int64_t>();
      std::iota(values.begin(), values.end(), first);
      return graph.cast(graph.apply(Function::equal, {graph.constant(std::move(rows)), indices}), node.type);
    };
    const Value picks = graph.apply(Function::add, {named_from(0), named_from(-extent)});
    return graph.reshape(graph.matmul(picks, graph.reshape(g, around(node.shape, gather.axis))), shape);
  }

  Result operator()(const nodes::Matmul& /*matmul*/) const {
    if (input == 0) return graph.matmul(g, transposed(node.inputs[1]));
    // The gradient of transposed weights comes out in the order in which they are stored.
    const auto* permute = std::get_if<nodes::Permute>(&graph[x()].what);
    if (permute && permute->order == transposition(node.shape.size()))
      return transposed(graph.matmul(transposed(g), node.inputs[0]));
    return graph.matmul(transposed(node.inputs[0]), g);
  }

  Result operator()(const nodes::Conv& conv) const {
    ConvOptions linear = conv.options;
    linear.activation = Activation::none;
    const Dims shape = graph.shape(x());
    if (input == 0) return graph.conv_data_gradient(g, node.inputs[1], shape, linear);
    if (input == 1) return graph.conv_weights_gradient(node.inputs[0], g, shape, linear);
    Dims axes{0};
    for (int axis = 2; axis < node.shape.size(); ++axis) axes.push_back(axis);
    return graph.reshape(graph.reduce(Reduction::sum, g, axes), shape);
  }

  Result operator()(const nodes::ConvDataGradient& conv) const {
    if (input == 0) return graph.conv(g, node.inputs[1], std::nullopt, conv.options);
    return graph.conv_weights_gradient(g, node.inputs[0], graph.shape(x()), conv.options);
  }

  Result operator()(const nodes::ConvWeightsGradient& conv) const {
    if (input == 0) return graph.conv_data_gradient(node.inputs[1], g, graph.shape(x()), conv.options);
    return graph.conv(node.inputs[0], g, std::nullopt, conv.options);
  }

  Result operator()(const nodes::Pool& pool) const { return graph.pool_gradient(x(), g, pool.options); }

  Result operator()(const nodes::PoolGradient& pool) const {
    if (input == 0) return std::nullopt;
    if (pool.options.pooling == Pooling::average) return graph.pool(g, pool.options);
    throw Unsupported(
        fmt::format("'{}' has no gradient: it is itself the gradient of a max pool", node.name));
  }
};

// Whether each node up to the loss changes smoothly with any of `at`.
std::vector<bool> find_dependents(const Graph& graph, std::span<const Value> at) {
  std::vector<bool> depends(graph.nodes().size());
  for (const Value value : at) {
    if (!is_floating_point(graph.type(value))) {
      throw InvalidInput(fmt::format("gradients: '{}' is {}; only floating-point values have one",
                                     graph[value].name, to_string(graph.type(value))));
    }
    depends[value.node] = true;
  }
  for (std::size_t i = 0; i < depends.size(); ++i) {
    const Node& node = graph.nodes()[i];
    if (is_floating_point(node.type) &&
        std::ranges::any_of(node.inputs, [&](Value input) { return static_cast<bool>(depends[input.node]); }))
      depends[i] = true;
  }
  return depends;
}

std::vector<Value> differentiate(Graph& graph, Value loss, std::span<const Value> at) {
  const std::vector<bool> depends = find_dependents(graph, at);
  std::vector<std::optional<Value>> sums(depends.size());
  sums[loss.node] = filled(graph, graph.type(loss), graph.shape(loss), 1);
  for (int i = loss.node; i >= 0; --i) {
    const std::optional<Value> arrived = sums[i];
    if (!arrived || !depends[i]) continue;
    const Node node = graph[{i}];
    graph.name_layer(node.name + " gradient");
    Pullback pullback{graph, node, {i}, *arrived};
    if (const auto* conv = std::get_if<nodes::Conv>(&node.what);
        conv && conv->options.activation == Activation::relu)
      pullback.g = graph.apply(Function::relu_gradient, {pullback.g, {i}});
    const auto* concat = std::get_if<nodes::Concat>(&node.what);
    std::int64_t begin = 0;
    for (; pullback.input < std::ssize(node.inputs); ++pullback.input) {
      const Value input = pullback.x();
      const std::int64_t extent = concat ? graph.shape(input)[concat->axis] : 0;
      begin += extent;
      if (!depends[input.node]) continue;
      const std::optional<Value> part = concat ? graph.slice(pullback.g, concat->axis, begin - extent, extent)
                                               : std::visit(pullback, node.what);
      std::optional<Value>& sum = sums[input.node];
      if (part) sum = sum ? graph.apply(Function::add, {*sum, *part}) : *part;
    }
  }
  std::vector<Value> found;
  for (const Value value : at) {
    const std::optional<Value> sum = sums[value.node];
    found.push_back(sum ? *sum : filled(graph, graph.type(value), graph.shape(value), 0));
  }
  return found;
}

}  // namespace

std::vector<Value> gradients(Graph& graph, Value loss, std::span<const Value> at) {
  if (element_count(graph.shape(loss)) != 1 || !is_floating_point(graph.type(loss))) {
    throw InvalidInput(fmt::format("gradients: the loss is {} {}; reduce it to one floating-point element",
                                   to_string(graph.type(loss)), to_string(graph.shape(loss))));
  }
  const std::string layer = graph.layer_;
  const std::size_t size = graph.nodes_.size();
  try {
    std::vector<Value> found = differentiate(graph, loss, at);
    graph.layer_ = layer;
    return found;
  } catch (...) {
    graph.layer_ = layer;
    graph.nodes_.resize(size);
    graph.constant_.resize(size);
    graph.updated_.resize(size);
    throw;
  }
}

}  // namespace backplane
