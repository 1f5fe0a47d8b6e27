// A few seconds of what scripts/fuzz does, from fixed seeds, and round trips of random values.
#include <gtest/gtest.h>

#include <backplane/convolution/layer.hpp>
#include <backplane/formats/idx.hpp>
#include <backplane/formats/npy.hpp>
#include <backplane/heat/model.hpp>
#include <backplane/network/model.hpp>
#include <cstdlib>

#include "abuse/targets.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

class Mutants : public testing::TestWithParam<FuzzTarget> {
  ScratchFolder scratch_;
};

TEST_P(Mutants, AreRefusedClearlyOrGiveAValidResult) {
  const FuzzTarget& target = GetParam();
  const std::vector<std::string> seeds = target.seeds();
  if (seeds.empty()) GTEST_SKIP() << "install libonnx-testdata, or set BACKPLANE_TEST_DATA";
  const bool long_inputs = std::string_view(target.name) == "results";
  const int usual = sanitized ? 160 : 2000;
  const int count = (std::getenv("BACKPLANE_FULL_ABUSE") ? 100'000 : usual) / (long_inputs ? 8 : 1);
  int accepted = 0;
  for (int number = 0; number < count; ++number) {
    Dice dice(number);
    const auto any_seed = [&] { return seeds[dice.seed() % seeds.size()]; };
    std::string bytes = any_seed();
    for (auto changes = dice.integer(1, 3); changes > 0; --changes)
      bytes = target.mutate(bytes, any_seed(), dice);
    ASSERT_NO_THROW(accepted += target.accepts(bytes) ? 1 : 0)
        << "mutant " << number << ": " << testing::PrintToString(bytes);
  }
  // Mutants that all failed the first check, or all passed, would try nothing.
  EXPECT_GT(accepted, count / 50);
  EXPECT_LT(accepted, count);
}

INSTANTIATE_TEST_SUITE_P(Of, Mutants, testing::ValuesIn(fuzz_targets().begin(), fuzz_targets().end()),
                         [](const auto& target) { return target.param.name; });

class RoundTrip : public testing::Test {
 protected:
  Array any_array(Type type) {
    Dims shape;
    for (auto axes = dice.integer(0, max_rank); axes > 0; --axes)
      shape.push_back(dice.one_in(30) ? 0 : dice.integer(1, 2));
    return Array::random(type, shape, dice.seed(), 0, 100);
  }
  Type any_type() {
    return dice.pick({Type::f64, Type::f32, Type::f16, Type::i64, Type::i32, Type::u8, Type::boolean});
  }
  static bool same(const Array& a, const Array& b) {
    return a.type() == b.type() && a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
  }

  ScratchFolder scratch;
  Dice dice{1};
};

TEST_F(RoundTrip, OfAnyArrayThroughNpyKeepsItsBits) {
  for (int i = 0; i < 40; ++i) {
    const Array array = any_array(any_type());
    formats::write_npy("a.npy", array);
    EXPECT_TRUE(same(formats::read_npy("a.npy"), array)) << to_string(array.view().layout);
  }
}

TEST_F(RoundTrip, OfAnyBytesThroughIdxKeepsThem) {
  for (int i = 0; i < 40; ++i) {
    const Array array = any_array(Type::u8);
    std::string file{0, 0, 8, static_cast<char>(array.shape().size())};
    for (const std::int64_t extent : array.shape()) file += {0, 0, 0, static_cast<char>(extent)};
    for (const std::uint8_t value : array.values<std::uint8_t>()) file += static_cast<char>(value);
    EXPECT_TRUE(same(formats::read_idx(write_file("a", file)), array)) << to_string(array.shape());
  }
}

TEST_F(RoundTrip, OfAnyInitializerThroughOnnxKeepsItsBits) {
  for (int i = 0; i < 20; ++i) {
    const Array array = any_array(any_type());
    network::Model::build({.initializers = {{"w", array}}, .outputs = {{"w", array.type()}}}).write("a.onnx");
    Graph graph = network::Model::read("a.onnx").specialize();
    EXPECT_TRUE(same(*graph.evaluate(graph.outputs()[0].value), array)) << to_string(array.view().layout);
  }
}

TEST_F(RoundTrip, OfAnyLayerThroughItsDescriptorKeepsItsShapes) {
  for (int i = 0; i < 300; ++i) {
    const std::int64_t groups = dice.integer(1, 3);
    convolution::Layer layer{.x = {dice.integer(1, 4), groups * 2}, .w = {groups * dice.integer(1, 3), 2}};
    layer.options.groups = groups;
    for (auto axes = dice.integer(1, 3); axes > 0; --axes) {
      layer.x.push_back(dice.integer(12, 40));
      layer.w.push_back(dice.integer(1, 4));
      layer.options.stride.push_back(dice.integer(1, 4));
      layer.options.dilation.push_back(dice.integer(1, 3));
      layer.options.padding.push_back(dice.integer(-1, 4));
      layer.options.high_padding.push_back(dice.integer(-1, 4));
    }
    const std::string descriptor = convolution::to_descriptor(layer);
    const convolution::Layer again = convolution::parse_descriptor(descriptor);
    EXPECT_TRUE(again.x == layer.x && again.w == layer.w && again.y() == layer.y() &&
                again.options.padding == layer.options.padding)
        << descriptor;
  }
}

TEST_F(RoundTrip, OfAnyBoxesThroughAProblemFileLaysThemInOrder) {
  const heat::Cell size{6, 5, 4};
  Array expected(Type::f64, Dims(size));
  std::string text = "grid.size = [6, 5, 4]\ntime = { step = 0.1, steps = 1 }\nmaterial.diffusivity = 1\n";
  for (int value = 1; value <= 30; ++value) {
    HostView cells = expected.view();
    Dims from;
    Dims to;
    for (int axis = 0; axis < 3; ++axis) {
      from.push_back(dice.integer(0, size[axis] - 1));
      to.push_back(dice.integer(from[axis] + 1, size[axis]));
      cells = cells.slice(axis, from[axis], to[axis]);
    }
    fill(cells, value);
    text += "[[initial.box]]\nfrom = " + to_string(from) + "\nto = " + to_string(to) +
            "\nvalue = " + std::to_string(value) + "\n";
  }
  EXPECT_TRUE(same(heat::Model(heat::read_problem(write_file("a.toml", text))).initial_field(), expected));
}

}  // namespace
}  // namespace backplane::tests
