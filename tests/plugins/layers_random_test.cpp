// The operations of networks against the reference, on seeded shapes, types and strides, between guard bytes.
#include <backplane/layers.hpp>
#include <cmath>
#include <deque>

#include "support/backends.hpp"
#include "support/dice.hpp"
#include "support/guarded.hpp"

namespace backplane::tests {
namespace {

class RandomLayers : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (IsSkipped()) return;
    if (GetParam() == "reference") GTEST_SKIP() << "it is the oracle";
    const Operand one{.layout = Layout::dense(Type::f32, {1})};
    SKIP_UNLESS_SUPPORTED(softmax_operation(one, one, {}).supports(device()), "softmax");
  }

  Type real_type() { return dice.pick({Type::f32, Type::f32, Type::f32, Type::f16, Type::bf16}); }

  // Extents on both sides of vector widths, with about `most` elements at most.
  Dims shape(int rank, std::int64_t most = 20000) {
    Dims extents = Dims::filled(rank, 1);
    for (int turn = 0; turn < 2 * rank; ++turn) {
      const auto axis = static_cast<int>(dice.integer(0, rank - 1));
      const std::int64_t extent = dice.pick({1, 2, 3, 7, 10, 16, 33, 64, 150});
      if (element_count(extents) / extents[axis] * extent <= most) extents[axis] = extent;
    }
    return extents;
  }

  // Mostly in the layout that the other operands of this case have.
  Operand operand(Type type, const Dims& extents) {
    const bool last = dice.one_in(6) ? !channels_last : channels_last;
    Layout layout =
        last && extents.size() > 2 ? Layout::channels_last(type, extents) : Layout::dense(type, extents);
    if (dice.one_in(8)) {
      for (std::int64_t& stride : layout.strides) stride *= 2;
    }
    return {.layout = layout, .alignment = dice.one_in(4) ? size_of(type) : 0};
  }

  Operand broadcast(Type type, const Dims& extents) {
    Dims own = extents;
    if (dice.one_in(2)) std::ranges::replace_if(own, [&](std::int64_t) { return dice.one_in(2); }, 1);
    Operand result = operand(type, own);
    for (int axis = 0; axis < own.size(); ++axis) {
      if (own[axis] != extents[axis]) result.layout.strides[axis] = 0;
    }
    result.layout.shape = extents;
    return result;
  }

  // `scale` is what the errors of the outputs are relative to, where that is more than their values.
  void expect_as_reference(Operation operation, double scale = 1, double low = -3, double high = 3) {
    channels_last = dice.one_in(2);
    const std::uint64_t seed = dice.seed();
    const std::vector<Array> actual = outputs(operation, device(), seed, low, high);
    const std::vector<Array> expected = outputs(operation, open_reference(), seed, low, high);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double allowed = is_floating_point(actual[i].type()) ? tolerance(actual[i].type()) : 0;
      const Array got = actual[i].as(Type::f64);
      const Array wanted = expected[i].as(Type::f64);
      const auto [a, b] =
          std::ranges::mismatch(got.values<double>(), wanted.values<double>(), [&](double x, double y) {
            return x == y || std::abs(x - y) <= allowed * std::max(scale, std::abs(y)) ||
                   (std::isnan(x) && std::isnan(y));
          });
      ASSERT_TRUE(a == got.values<double>().end())
          << *a << " is not " << *b << " in " << described(operation);
    }
  }

  Dice dice{21};
  bool channels_last = false;

 private:
  static std::string described(const Operation& operation) {
    std::string text = operation.name + testing::PrintToString(operation.attributes);
    for (const Operand& operand : operation.operands)
      text += ", " + operand.name + " " + to_string(operand.layout);
    return text;
  }

  static std::vector<Array> outputs(Operation& operation, const Device& on, std::uint64_t seed, double low,
                                    double high) {
    std::deque<Guarded> memory;
    std::vector<Tensor> tensors;
    for (Operand& operand : operation.operands) {
      Layout stored = operand.layout;
      for (int axis = 0; axis < stored.rank(); ++axis) {
        if (stored.strides[axis] == 0) stored.shape[axis] = stored.strides[axis] = 1;
      }
      const Tensor& tensor = *memory.emplace_back(on, stored, operand.alignment == 0 ? 0 : 1);
      Array values = Array::random(Type::f32, stored.shape, ++seed, low, high);
      if (stored.type == Type::boolean) values = values.as(Type::i32);
      if (operand.name == "schedule") values = Array(dense_view(std::array{0.01F, 3.0F}, {2}), Type::f32);
      tensor.upload(values.view());
      tensors.push_back(tensor.view(operand.layout));
      if (operand.role == Role::constant) operand.data = tensors.back();
    }
    operation.prepare(on).execute(std::vector<Plan::Binding>(tensors.begin(), tensors.end()));

    std::vector<Array> results;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (operation.operands[i].role != Role::output) continue;
      EXPECT_TRUE(memory[i].intact()) << described(operation);
      results.push_back(tensors[i].to_host());
    }
    return results;
  }
};

TEST_P(RandomLayers, Elementwise) {
  for (std::size_t trial = 0; trial < 8 * functions.size(); ++trial) {
    const auto function = static_cast<Function>(trial % functions.size());
    const Type type = traits_of(function).integers && dice.one_in(4)
                          ? dice.pick({Type::i64, Type::i32, Type::u8, Type::boolean})
                          : real_type();
    const Dims extents = shape(static_cast<int>(dice.integer(0, 5)), dice.one_in(10) ? 100000 : 2000);
    std::vector<Operand> inputs{operand(function == Function::select ? Type::boolean : type, extents)};
    while (std::ssize(inputs) < traits_of(function).inputs) inputs.push_back(broadcast(type, extents));
    const Activation activation = dice.one_in(4) && function != Function::log && function != Function::sqrt &&
                                          function != Function::power
                                      ? Activation::relu
                                      : Activation::none;
    expect_as_reference(elementwise_operation(inputs,
                                              operand(compares(function) ? Type::boolean : type, extents),
                                              {function, {0.25, 0.75}, activation}));
  }
}

TEST_P(RandomLayers, Reduce) {
  for (std::size_t trial = 0; trial < 12 * reduction_names.size(); ++trial) {
    const auto reduction = static_cast<Reduction>(trial % reduction_names.size());
    const bool whole = reduction != Reduction::mean && reduction != Reduction::l2 && dice.one_in(5);
    const Type type = whole ? dice.pick({Type::i64, Type::i32}) : real_type();
    const Dims from = shape(static_cast<int>(dice.integer(1, 4)));
    Dims to = from;
    for (std::int64_t count = finds_index(reduction) ? 1 : dice.integer(1, 3); count > 0; --count)
      to[static_cast<int>(dice.integer(0, to.size() - 1))] = 1;
    const double terms = static_cast<double>(element_count(from)) / static_cast<double>(element_count(to));
    expect_as_reference(reduce_operation(operand(type, from),
                                         operand(finds_index(reduction) ? Type::i64 : type, to), reduction),
                        reduction == Reduction::sum ? std::sqrt(terms) : 1);
  }
}

TEST_P(RandomLayers, SoftmaxAndGather) {
  for (int trial = 0; trial < 50; ++trial) {
    const Type type = real_type();
    const Dims extents = shape(static_cast<int>(dice.integer(1, 4)));
    const auto axis = static_cast<int>(dice.integer(0, extents.size() - 1));
    const bool logarithm = dice.one_in(2);
    expect_as_reference(softmax_operation(operand(type, extents), operand(type, extents), {axis, logarithm}),
                        logarithm ? 1 : 0.01);

    const Type any = dice.pick({type, Type::i64, Type::u8});
    Dims picked = extents;
    picked[axis] = dice.integer(1, 5);
    expect_as_reference(
        gather_operation(operand(any, extents), operand(dice.pick({Type::i64, Type::i32}), {picked[axis]}),
                         operand(any, picked), axis),
        0, -9, 9);
  }
}

TEST_P(RandomLayers, Matmul) {
  for (int trial = 0; trial < 90; ++trial) {
    const Type type = real_type();
    const Dims batch = shape(static_cast<int>(dice.pick({0, 0, 1, 2})), 6);
    const Dims sizes = shape(3, 400000);
    const auto matrix = [&](std::int64_t rows, std::int64_t columns, bool is_input) {
      Dims extents = batch;
      const bool transposed = dice.one_in(is_input ? 2 : 6);
      extents.push_back(transposed ? columns : rows);
      extents.push_back(transposed ? rows : columns);
      Layout layout = Layout::dense(type, extents);
      const int last = layout.rank() - 1;
      if (transposed) {
        std::swap(layout.shape[last], layout.shape[last - 1]);
        std::swap(layout.strides[last], layout.strides[last - 1]);
      }
      if (is_input && last > 1 && dice.one_in(3)) layout.strides[0] = 0;
      return Operand{.layout = layout, .alignment = dice.one_in(4) ? size_of(type) : 0};
    };
    MatmulOperands operands{.a = matrix(sizes[0], sizes[1], true),
                            .b = matrix(sizes[1], sizes[2], true),
                            .result = matrix(sizes[0], sizes[2], false)};
    if (dice.one_in(2)) operands.b.role = Role::constant;
    if (dice.one_in(2)) operands.bias = operand(type, {sizes[2]});
    if (dice.one_in(3)) operands.residual = broadcast(type, operands.result.layout.shape);
    expect_as_reference(
        matmul_operation(operands, {.activation = dice.pick({Activation::none, Activation::relu})}),
        std::sqrt(sizes[1]) + 1, -1, 1);
  }
}

TEST_P(RandomLayers, PoolAndItsGradient) {
  for (int trial = 0; trial < 70; ++trial) {
    const Type type = real_type();
    PoolOptions options{.pooling = dice.pick({Pooling::max, Pooling::average}),
                        .ceil = dice.one_in(3),
                        .count_padding = dice.one_in(2)};
    Dims x{dice.integer(1, 2), dice.pick({1, 3, 16, 35})};
    for (std::int64_t axis = dice.pick({1, 2, 2, 2, 3}); axis > 0; --axis) {
      const std::int64_t window = dice.integer(1, 3);
      const std::int64_t dilation = dice.pick({1, 1, 1, 2});
      x.push_back((window - 1) * dilation + dice.integer(1, 6));
      options.window.push_back(window);
      options.dilation.push_back(dilation);
      options.stride.push_back(dice.integer(1, 3));
      options.padding.push_back(dice.integer(0, window - 1));
      options.high_padding.push_back(dice.integer(0, window - 1));
    }
    const Dims y = pool_shape(x, options);
    expect_as_reference(pool_operation(operand(type, x), operand(type, y), options));
    expect_as_reference(
        pool_gradient_operation(operand(type, x), operand(type, y), operand(type, x), options), 3);
  }
}

TEST_P(RandomLayers, Update) {
  for (int trial = 0; trial < 20; ++trial) {
    const Dims extents = shape(static_cast<int>(dice.integer(1, 4)));
    const auto like = [&] { return operand(Type::f32, extents); };
    const bool adam = dice.one_in(2);
    expect_as_reference(update_operation({like(), operand(Type::f32, {2}), like(), like(),
                                          adam ? std::optional(like()) : std::nullopt},
                                         {.optimizer = adam ? Optimizer::adam : Optimizer::sgd}),
                        1, 0.1, 2);
  }
}

ON_EVERY_BACKEND(RandomLayers);

}  // namespace
}  // namespace backplane::tests
