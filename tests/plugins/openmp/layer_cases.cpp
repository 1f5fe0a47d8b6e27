#include "layer_cases.hpp"

#include <algorithm>
#include <cmath>

namespace backplane::tests {
namespace {

class Cases {
 public:
  explicit Cases(Type type) : type_(type) {
    add_elementwise();
    add_lines();
    add_matmuls();
    add_pools();
    add_tiling_pools();
    add_moves();
  }

  std::vector<LayerCase> all;

 private:
  [[nodiscard]] Operand dense(const Dims& shape) const { return {.layout = Layout::dense(type_, shape)}; }
  [[nodiscard]] Operand last(const Dims& shape) const {
    return {.layout = Layout::channels_last(type_, shape)};
  }
  [[nodiscard]] Operand strided(const Dims& shape, const Dims& strides) const {
    return {.layout = {type_, shape, strides}};
  }
  static Operand as(Type type, Operand operand) {
    operand.layout.type = type;
    return operand;
  }
  static Operand constant(Operand operand) {
    operand.role = Role::constant;
    return operand;
  }

  void add_elementwise() {
    const Dims image{2, 35, 19, 23};
    const Operand channels = strided(image, {0, 1, 0, 0});
    const auto add = [&](const std::vector<Operand>& inputs, const Operand& result,
                         const ElementwiseOptions& options) {
      all.push_back({elementwise_operation(inputs, result, options)});
    };
    for (const Operand& x : {last(image), dense(image)}) {
      add({x, channels, channels}, x, {Function::multiply_add, {}, Activation::relu});
      add({x, x}, x, {Function::add, {}, Activation::relu});
      add({x, x}, x, {Function::relu_gradient});
      add({x, channels}, x, {Function::prelu});
    }
    add({dense(image), last(image)}, last(image), {Function::multiply});

    // Too large for the tiny cache, with rows that are and are not whole cache lines.
    for (const Operand& large : {dense({70003}), strided({500, 96}, {112, 1}), strided({500, 96}, {100, 1})})
      add({large, large}, large, {Function::relu_gradient});

    const Dims tokens{2, 9, 1030};
    const Operand x = dense(tokens);
    const Operand scalar = strided(tokens, {0, 0, 0});
    for (const Function function : {Function::subtract, Function::divide, Function::maximum})
      add({x, strided(tokens, {9, 1, 0})}, x, {function});
    add({scalar, x}, x, {Function::subtract});
    add({x, scalar}, x, {Function::power});
    for (const Function function :
         {Function::erf, Function::gelu, Function::tanh, Function::sqrt, Function::affine})
      add({x}, x, {function, {0.5, 2}});
    add({x, scalar}, as(Type::boolean, x), {Function::less});
    add({as(Type::boolean, strided(tokens, {1030, 0, 1})), x, scalar}, x, {Function::select});
    if (type_ != Type::f32) return;
    const Operand w = last(image);
    all.push_back({update_operation({dense(image), dense({2}), w, w, w}, {})});
    all.push_back({update_operation({w, dense({2}), w, w}, {.optimizer = Optimizer::sgd})});
  }

  void add_lines() {
    for (const Reduction reduction : {Reduction::sum, Reduction::mean, Reduction::l2, Reduction::max}) {
      const auto add = [&](const Operand& source, const Dims& shape) {
        const double terms =
            static_cast<double>(source.layout.count()) / static_cast<double>(element_count(shape));
        all.push_back({reduce_operation(source, dense(shape), reduction),
                       reduction == Reduction::sum ? std::sqrt(terms) : 1});
      };
      add(last({2, 300, 7, 7}), {2, 300, 1, 1});
      add(last({8, 20, 23, 23}), {1, 20, 1, 1});
      add(dense({3, 5, 1100}), {1, 5, 1});
      add(dense({70001}), {1});
    }
    for (const Reduction reduction : {Reduction::argmax, Reduction::argmax_last}) {
      all.push_back({reduce_operation(dense({7, 2100}), as(Type::i64, dense({7, 1})), reduction)});
      all.push_back({reduce_operation(dense({90, 150}), as(Type::i64, dense({1, 150})), reduction)});
    }
    for (const int axis : {0, 1, 2}) {
      const Operand scores = dense({10, 45, 37});
      all.push_back(
          {softmax_operation(scores, scores, {.axis = axis, .logarithm = axis == 0}), axis == 0 ? 1.0 : 0.0});
    }
  }

  void add_matmuls() {
    const auto add = [&](const MatmulOperands& operands, Activation activation = Activation::none) {
      const Dims& a = operands.a.layout.shape;
      all.push_back({matmul_operation(operands, {.activation = activation}), std::sqrt(a[a.size() - 1])});
    };
    add({dense({1, 4500}), constant(strided({4500, 150}, {1, 4500})), dense({150}), {}, dense({1, 150})},
        Activation::relu);
    add({dense({2, 21, 140}), constant(strided({2, 140, 330}, {0, 330, 1})), dense({330}),
         dense({2, 21, 330}), dense({2, 21, 330})});
    // Attention, with the heads inside the tokens.
    add({.a = strided({3, 40, 16}, {16, 48, 1}),
         .b = strided({3, 16, 40}, {16, 1, 48}),
         .result = dense({3, 40, 40})});
    add({.a = dense({3, 40, 40}),
         .b = strided({3, 40, 16}, {16, 48, 1}),
         .result = strided({3, 40, 16}, {16, 48, 1})});
    // A classifier and its two gradients.
    add({dense({50, 300}), dense({300, 10}), dense({10}), {}, dense({50, 10})});
    add({.a = dense({50, 10}), .b = strided({10, 300}, {1, 10}), .result = dense({50, 300})});
    add({.a = strided({10, 50}, {1, 10}), .b = dense({50, 300}), .result = dense({10, 300})});
  }

  void add_pools() {
    // Local response normalization, whose windows run over the channels of an image in either layout.
    const PoolOptions across{
        .pooling = Pooling::average, .window = {5, 1}, .padding = {2, 0}, .count_padding = true};
    for (const Operand& image : {dense({2, 1, 24, 150}), strided({2, 1, 24, 150}, {3600, 1, 1, 24})}) {
      all.push_back({pool_operation(image, image, across)});
      all.push_back({pool_gradient_operation(image, image, image, across)});
    }
    const Dims x{2, 20, 27, 25};
    for (const PoolOptions& options :
         {PoolOptions{Pooling::max, {2, 2}, {2, 2}}, PoolOptions{Pooling::max, {3, 3}, {2, 2}, {1, 1}},
          PoolOptions{Pooling::average, {3, 3}, {1, 1}, {1, 1}}}) {
      const Dims y = pool_shape(x, options);
      all.push_back({pool_operation(last(x), last(y), options)});
      all.push_back({pool_operation(dense(x), dense(y), options)});
      all.push_back({pool_gradient_operation(last(x), last(y), last(x), options)});
      all.push_back({pool_gradient_operation(dense(x), dense(y), dense(x), options)});
    }
  }

  // Windows that tile the inputs, of images that are too large for the tiny cache.
  void add_tiling_pools() {
    for (const Operand& x : {last({3, 32, 36, 30}), last({2, 20, 12, 6}), dense({2, 20, 12, 6})}) {
      for (const PoolOptions& options :
           {PoolOptions{Pooling::max, {2, 2}, {2, 2}}, PoolOptions{Pooling::average, {3, 2}, {3, 2}}}) {
        all.push_back({pool_gradient_operation(x, last(pool_shape(x.layout.shape, options)), x, options)});
      }
    }
  }

  void add_moves() {
    const auto copy = [&](Operand source, Operand result) {
      source.name = "source";
      result.name = "result";
      result.role = Role::output;
      all.push_back({{.name = "copy", .operands = {source, result}}, 0});
    };
    const Dims image{2, 70, 13, 21};
    copy(dense(image), last(image));
    copy(last(image), as(Type::f32, dense(image)));
    copy(dense({1, 3, 90, 130}), last({1, 3, 90, 130}));
    copy(last(image), strided(image, {27300, 1, 2100, 100}));
    copy(strided(image, {0, 0, 0, 0}), last(image));
    const Operand indices = as(Type::i64, dense({300}));
    all.push_back({gather_operation(dense({2, 130}), indices, dense({300, 130}), 0), 0});
    all.push_back({gather_operation(dense({130, 2}), indices, dense({130, 300}), 1), 0});
  }

  Type type_;
};

Tensor seeded(const Device& device, const Operand& operand, std::uint64_t seed) {
  const Layout& layout = operand.layout;
  const Dims count{layout.reach().size() / size_of(layout.type)};
  const bool positive = operand.name == "squares";
  Array values = Array::random(Type::f32, count, seed, positive ? 0.1 : -2, 2);
  if (!is_floating_point(layout.type)) values = Array::random(Type::f32, count, seed, -4, 4).as(Type::i32);
  if (operand.name == "schedule") values = Array(dense_view(std::array{0.01F, 3.0F}, {2}), Type::f32);
  return Tensor::from_host(device, values.as(layout.type));
}

}  // namespace

LayerCase::Outcome LayerCase::run(const Device& device) const {
  Operation bound = operation;
  std::vector<Tensor> memory;
  std::vector<Tensor> tensors;
  for (Operand& operand : bound.operands) {
    memory.push_back(seeded(device, operand, memory.size()));
    tensors.push_back(memory.back().view(operand.layout, -operand.layout.reach().begin));
    if (operand.role == Role::constant) operand.data = tensors.back();
  }
  const Plan plan = bound.prepare(device);
  plan.execute(std::vector<Plan::Binding>(tensors.begin(), tensors.end()));
  Outcome outcome{.implementation = plan.properties().at("implementation")};
  for (std::size_t i = 0; i < memory.size(); ++i) {
    // With its gaps, which must be as they were.
    if (bound.operands[i].role == Role::output) outcome.outputs.push_back(memory[i].to_host());
  }
  return outcome;
}

double LayerCase::error(const Outcome& actual, const Outcome& expected) const {
  double worst = 0;
  for (std::size_t i = 0; i < actual.outputs.size(); ++i) {
    const Type type = actual.outputs[i].type();
    const double least_normal = type == Type::f16 ? 0x1p-14 : 0x1p-126;
    const double allowed = is_floating_point(type) ? tolerance(type) : 1e-12;
    const Array got = actual.outputs[i].as(Type::f64);
    const Array wanted = expected.outputs[i].as(Type::f64);
    for (std::int64_t j = 0; j < got.count(); ++j) {
      const double x = got.values<double>()[j];
      const double y = wanted.values<double>()[j];
      if (x == y || (std::isnan(x) && std::isnan(y))) continue;
      const double share = std::abs(x - y) / allowed / std::max({scale, std::abs(y), least_normal});
      worst = std::max(worst, std::isnan(share) ? HUGE_VAL : share);
    }
  }
  return worst;
}

std::string LayerCase::name() const {
  std::string text = operation.name;
  if (operation.attributes.contains("function"))
    text += " " + std::get<std::string>(operation.attributes.at("function"));
  for (const Operand& operand : operation.operands)
    text += ", " + operand.name + " " + to_string(operand.layout);
  return text;
}

std::vector<LayerCase> common_layers(Type type) { return Cases(type).all; }

std::vector<LayerCase> flipped_layers() {
  std::vector<LayerCase> layers = common_layers(Type::f32);
  int turn = 0;
  for (LayerCase& layer : layers) {
    for (Operand& operand : layer.operation.operands) {
      if (operand.role == Role::output || operand.name == "schedule") continue;
      operand.layout.strides[turn++ % operand.layout.rank()] *= -1;
      operand.alignment = size_of(operand.layout.type);
    }
  }
  return layers;
}

}  // namespace backplane::tests
