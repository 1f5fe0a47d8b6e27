#include "graph/rewrite.hpp"

#include <backplane/profiler.hpp>
#include <tuple>
#include <utility>

#include "graph/analysis.hpp"

namespace backplane::detail {
namespace {

auto fields_of(const PoolOptions& options) {
  const auto& [pooling, window, stride, padding, high_padding, dilation, ceil, count_padding] = options;
  return std::tie(pooling, window, stride, padding, high_padding, dilation, ceil, count_padding);
}

}  // namespace

class Rewriter {
 public:
  explicit Rewriter(const Graph& source) : source_(source), uses_(count_uses(source)) {}

  Rewritten run() && {
    for (int i = 0; i < std::ssize(uses_); ++i) {
      const Node& node = source_[{i}];
      graph_.name_layer(node.name);
      channels_last_.push_back(is<nodes::Conv, nodes::Pool>(node) ||
                               (is<nodes::Elementwise, nodes::Cast, nodes::Concat>(node) &&
                                std::ranges::any_of(node.inputs, [&](Value input) {
                                  return static_cast<bool>(channels_last_[input.node]);
                                })));
      copies_.push_back(uses_[i] > 0 || is<nodes::Input, nodes::Variable>(node) ? translate({i}) : Value{});
      provenance_.origins.resize(graph_.nodes().size(), i);
    }
    for (const Graph::Output& output : source_.outputs()) graph_.output(output.name, copy_of(output.value));
    for (const Graph::Update& update : source_.updates()) {
      graph_.name_layer(update.name);
      graph_.update(copy_of(update.variable), copy_of(update.gradient), copy_of(update.schedule),
                    update.options);
    }
    return {std::move(graph_), std::move(provenance_)};
  }

 private:
  // A conv, a matmul or a multiply_add with constant weights, and what has been folded into it.
  struct Linear {
    Value head;  // of the source; the other values are of the new graph
    Value x;
    Value weights;
    std::optional<Value> bias;
    std::vector<std::string> layers;
  };

  [[nodiscard]] Value copy_of(Value value) const { return copies_[value.node]; }

  Value translate(Value value) {
    if (const std::optional<Value> gradient = mask_before_spreading(source_[value])) return *gradient;
    std::optional<Linear> linear = fold(value);
    if (!linear) linear = begin_linear(value);
    if (linear) return emit(linears_[value] = std::move(*linear));
    Node node = source_[value];
    if (is<nodes::Pool>(node)) pools_[node.inputs[0]] = value;
    for (Value& input : node.inputs) input = copy_of(input);
    return graph_.add(std::move(node));
  }

  // A max pool gives its gradient only to inputs that equal their output. So the mask of a ReLU before it can
  // be taken from the outputs, which are fewer.
  std::optional<Value> mask_before_spreading(const Node& node) {
    if (!applies(node, Function::relu_gradient) || uses_[node.inputs[0].node] != 1) return std::nullopt;
    const Node& spreading = source_[node.inputs[0]];
    const auto* gradient = std::get_if<nodes::PoolGradient>(&spreading.what);
    const auto pool = pools_.find(node.inputs[1]);
    if (!gradient || gradient->options.pooling != Pooling::max || spreading.inputs[0] != node.inputs[1] ||
        std::get<nodes::Elementwise>(node.what).options.activation != Activation::none ||
        pool == pools_.end() ||
        fields_of(std::get<nodes::Pool>(source_[pool->second].what).options) != fields_of(gradient->options))
      return std::nullopt;
    graph_.name_layer("mask of " + node.name);
    const Value dy =
        graph_.apply(Function::relu_gradient, {copy_of(spreading.inputs[1]), copy_of(pool->second)});
    graph_.name_layer(node.name);
    const Value dx = graph_.pool_gradient(copy_of(node.inputs[1]), dy, gradient->options);
    provenance_.layers[dx.node] = {spreading.name, node.name};
    return dx;
  }

  [[nodiscard]] bool constant_per_channel(Value operand, const Node& head) const {
    return source_.is_constant(operand) && varies_only_along(source_, operand, channel_axis(head));
  }

  // Such an operand as one axis.
  Value channels_of(Value operand, const Node& head) {
    const Value values = copy_of(before_broadcast(source_, operand));
    return graph_.broadcast(graph_.reshape(values, {element_count(graph_.shape(values))}),
                            {head.shape[channel_axis(head)]});
  }

  // One axis as the first of `rank`.
  Value as_column(Value values, int rank) {
    Dims column = Dims::filled(rank, 1);
    column[0] = graph_.shape(values)[0];
    return graph_.reshape(values, column);
  }

  std::optional<Linear> begin_linear(Value value) {
    const Node& node = source_[value];
    if (applies(node, Function::multiply_add) && node.shape.size() > 1 &&
        constant_per_channel(node.inputs[1], node) && constant_per_channel(node.inputs[2], node)) {
      const Value scale = channels_of(node.inputs[1], node);
      return Linear{value, copy_of(node.inputs[0]), scale, channels_of(node.inputs[2], node), {node.name}};
    }
    const auto* conv = std::get_if<nodes::Conv>(&node.what);
    if (conv ? conv->options.activation != Activation::none : !is<nodes::Matmul>(node)) return std::nullopt;
    if (!source_.is_constant(node.inputs[1]) || !source_.is_constant(node.inputs.back())) return std::nullopt;
    Linear linear{value, copy_of(node.inputs[0]), copy_of(node.inputs[1]), std::nullopt, {node.name}};
    if (node.inputs.size() > 2) linear.bias = copy_of(node.inputs[2]);
    if (!conv) flatten_channels_last(node.inputs[0], linear);
    return linear;
  }

  // A dot product does not mind the order of its terms, so the weights can take that of the activations.
  void flatten_channels_last(Value rows, Linear& linear) {
    const Node& flat = source_[rows];
    if (!is<nodes::Reshape>(flat) || flat.shape.size() != 2 || !channels_last_[flat.inputs[0].node]) return;
    const Dims x = source_.shape(flat.inputs[0]);
    if (x[0] != flat.shape[0] || element_count(x) == 0) return;
    const std::int64_t places = flat.shape[1] / x[1];
    if (x[1] == 1 || places == 1) return;
    const Dims weights = graph_.shape(linear.weights);
    const Value by_channel = graph_.reshape(copy_of(flat.inputs[0]), {x[0], x[1], places});
    linear.x = graph_.reshape(graph_.permute(by_channel, {0, 2, 1}), flat.shape);
    linear.weights = graph_.reshape(
        graph_.permute(graph_.reshape(linear.weights, {x[1], places, weights[1]}), {1, 0, 2}), weights);
  }

  // If the node multiplies or shifts each channel of a Linear that nothing else reads.
  std::optional<Linear> fold(Value value) {
    const Node& node = source_[value];
    const bool scales = applies(node, Function::multiply) || applies(node, Function::multiply_add);
    if (!scales && !applies(node, Function::add)) return std::nullopt;
    const int side = linears_.contains(node.inputs[0]) ? 0 : 1;
    const auto found = linears_.find(node.inputs[side]);
    if (found == linears_.end() || uses_[node.inputs[side].node] != 1) return std::nullopt;
    const Node& head = source_[found->second.head];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (i != side && !constant_per_channel(node.inputs[i], head)) return std::nullopt;
    }
    if (found->second.layers.size() == most_folded) return std::nullopt;

    Linear linear = std::move(linears_.extract(found).mapped());
    if (linear.layers.back() != node.name) linear.layers.push_back(node.name);
    if (scales) {
      const Value scale = channels_of(node.inputs[1 - side], head);
      const int rank = is<nodes::Conv>(head) ? head.shape.size() : 1;
      linear.weights = graph_.apply(Function::multiply, {linear.weights, as_column(scale, rank)});
      if (linear.bias) linear.bias = graph_.apply(Function::multiply, {*linear.bias, scale});
    }
    if (!applies(node, Function::multiply)) {
      const Value shift = channels_of(node.inputs[scales ? 2 : 1 - side], head);
      linear.bias = linear.bias ? graph_.apply(Function::add, {*linear.bias, shift}) : shift;
    }
    return linear;
  }

  // What was emitted for it before is left dead.
  Value emit(const Linear& linear) {
    const Node& head = source_[linear.head];
    std::optional<Value> bias = linear.bias;
    Value result;
    if (const auto* conv = std::get_if<nodes::Conv>(&head.what)) {
      result = graph_.conv(linear.x, linear.weights, std::exchange(bias, std::nullopt), conv->options);
    } else if (is<nodes::Elementwise>(head) && bias) {
      const int rank = head.shape.size() - 1;
      result = graph_.apply(Function::multiply_add,
                            {linear.x, as_column(linear.weights, rank), as_column(*bias, rank)});
      bias.reset();
    } else {
      result = graph_.matmul(linear.x, linear.weights);
    }
    if (linear.layers.size() > 1) provenance_.layers[result.node] = linear.layers;
    return bias ? graph_.apply(Function::add, {result, *bias}) : result;
  }

  // Above what any network has, and it keeps the lists of names from growing quadratically.
  static constexpr std::size_t most_folded = 16;

  const Graph& source_;
  std::vector<int> uses_;
  std::vector<bool> channels_last_;
  std::vector<Value> copies_;
  std::map<Value, Linear> linears_;
  std::map<Value, Value> pools_;  // by their input
  Graph graph_;
  Provenance provenance_;
};

Rewritten rewrite(const Graph& graph) {
  const Scope scope("rewrite");
  return Rewriter(graph).run();
}

}  // namespace backplane::detail
