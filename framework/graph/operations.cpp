// The nodes that compute. Each finds its shape here, and is checked as the operation that it will become.
#include <fmt/core.h>

#include <backplane/error.hpp>

#include "graph/analysis.hpp"

namespace backplane {
namespace {

Operand dense(Type type, const Dims& shape) { return {.layout = Layout::dense(type, shape)}; }

Operand dense(const Node& node) { return dense(node.type, node.shape); }

// As NumPy does. Empty if they do not go together.
std::optional<Dims> common_shape(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims common = a.size() < b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& extent = common[common.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent) return std::nullopt;
  }
  return common;
}

Dims batch_of(const Dims& shape) { return Dims(std::span(shape.begin(), shape.end() - 2)); }

}  // namespace

Value Graph::apply(Function function, const std::vector<Value>& inputs, std::array<double, 2> parameters) {
  Dims common;
  for (const Value input : inputs) {
    const auto wider = common_shape(common, shape(input));
    if (!wider) {
      throw InvalidInput(fmt::format("{}: cannot broadcast {} against {}", traits_of(function).name,
                                     to_string(common), to_string(shape(input))));
    }
    common = *wider;
  }
  const ElementwiseOptions options{function, parameters};
  Node node{nodes::Elementwise{options}, inputs, Type::boolean, common};
  if (!compares(function) && !inputs.empty()) node.type = type(inputs.back());
  std::vector<Operand> operands;
  operands.reserve(inputs.size());
  for (const Value input : inputs) operands.push_back(dense(type(input), common));
  elementwise_operation(std::move(operands), dense(node), options).validate();
  for (Value& input : node.inputs) input = broadcast(input, common);
  return add(std::move(node));
}

Value Graph::reduce(Reduction reduction, Value source, const Dims& axes) {
  Node node{
      nodes::Reduce{reduction}, {source}, finds_index(reduction) ? Type::i64 : type(source), shape(source)};
  for (const std::int64_t axis : axes) node.shape[detail::checked_axis("reduce", axis, shape(source))] = 1;
  reduce_operation(dense((*this)[source]), dense(node), reduction).validate();
  return add(std::move(node));
}

Value Graph::softmax(Value source, const SoftmaxOptions& options) {
  const SoftmaxOptions settled{detail::checked_axis("softmax", options.axis, shape(source)),
                               options.logarithm};
  Node node{nodes::Softmax{settled}, {source}, type(source), shape(source)};
  softmax_operation(dense(node), dense(node), settled).validate();
  return add(std::move(node));
}

Value Graph::gather(Value source, Value indices, int axis) {
  const Dims from = shape(source);
  axis = detail::checked_axis("gather", axis, from);
  Dims result(std::span(from.begin(), from.begin() + axis));
  for (const std::int64_t extent : shape(indices)) result.push_back(extent);
  for (int i = axis + 1; i < from.size(); ++i) result.push_back(from[i]);

  const Dims list{element_count(shape(indices))};
  Node node{nodes::Gather{axis}, {}, type(source), from};
  node.shape[axis] = list[0];
  gather_operation(dense((*this)[source]), dense(type(indices), list), dense(node), axis).validate();
  node.inputs = {source, reshape(indices, list)};
  return reshape(add(std::move(node)), result);
}

Value Graph::matmul(Value a, Value b) {
  const Dims left = shape(a);
  const Dims right = shape(b);
  const auto refusal = [&](const char* rule) {
    return InvalidInput(
        fmt::format("matmul: a is {} and b is {}; {}", to_string(left), to_string(right), rule));
  };
  if (left.size() < 2 || right.size() < 2) throw refusal("each needs two axes or more");
  const std::int64_t depth = left[left.size() - 1];
  if (depth != right[right.size() - 2]) throw refusal("a needs a column for each row of b");
  const auto batch = common_shape(batch_of(left), batch_of(right));
  if (!batch) throw refusal("their batch axes do not broadcast");
  const auto matrices = [shape = *batch](std::int64_t rows, std::int64_t columns) {
    Dims result = shape;
    result.push_back(rows);
    result.push_back(columns);
    return result;
  };
  const Dims first = matrices(left[left.size() - 2], depth);
  const Dims second = matrices(depth, right[right.size() - 1]);
  Node node{nodes::Matmul{}, {}, type(a), matrices(left[left.size() - 2], right[right.size() - 1])};
  matmul_operation({.a = dense(type(a), first), .b = dense(type(b), second), .result = dense(node)})
      .validate();
  node.inputs = {broadcast(a, first), broadcast(b, second)};
  return add(std::move(node));
}

Value Graph::conv(Value x, Value w, std::optional<Value> bias, const ConvOptions& options) {
  Node node{nodes::Conv{options}, {x, w}, type(x), conv_shape(shape(x), shape(w), options)};
  ConvOperands operands{.x = dense((*this)[x]), .w = dense((*this)[w]), .y = dense(node)};
  if (bias) {
    operands.bias = dense((*this)[*bias]);
    node.inputs.push_back(*bias);
  }
  conv_operation(std::move(operands), options).validate();
  return add(std::move(node));
}

Value Graph::conv_data_gradient(Value dy, Value w, const Dims& x_shape, const ConvOptions& options) {
  Node node{nodes::ConvDataGradient{options}, {dy, w}, type(dy), x_shape};
  conv_data_gradient_operation({dense((*this)[dy]), dense((*this)[w]), dense(node)}, options).validate();
  return add(std::move(node));
}

Value Graph::conv_weights_gradient(Value x, Value dy, const Dims& w_shape, const ConvOptions& options) {
  Node node{nodes::ConvWeightsGradient{options}, {x, dy}, type(x), w_shape};
  conv_weights_gradient_operation({dense((*this)[x]), dense((*this)[dy]), dense(node)}, options).validate();
  return add(std::move(node));
}

Value Graph::pool(Value x, const PoolOptions& options) {
  Node node{nodes::Pool{options}, {x}, type(x), pool_shape(shape(x), options)};
  pool_operation(dense((*this)[x]), dense(node), options).validate();
  return add(std::move(node));
}

Value Graph::pool_gradient(Value x, Value dy, const PoolOptions& options) {
  Node node{nodes::PoolGradient{options}, {x, dy}, type(x), shape(x)};
  pool_gradient_operation(dense(node), dense((*this)[dy]), dense(node), options).validate();
  return add(std::move(node));
}

}  // namespace backplane
