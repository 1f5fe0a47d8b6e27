// The edges of the kernel's own geometry, in each instruction set that this processor can run.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>
#include <tuple>

#include "heat_case.hpp"

namespace backplane::tests {
namespace {

// Each takes another path: a cube, each choice of axis for the vectors, a ring deeper than the grid,
// and folded axes in every position.
const std::array<Dims, 12> shapes{{{13, 21, 70},
                                   {5, 75, 3},
                                   {90, 2, 2},
                                   {3, 9, 48},
                                   {2, 2, 2},
                                   {3, 1, 5},
                                   {1, 45, 130},
                                   {40, 1, 33},
                                   {19, 50, 1},
                                   {1, 1, 3000},
                                   {700, 1, 1},
                                   {1, 1, 1}}};

class OpenmpHeat : public testing::TestWithParam<std::tuple<std::string, Type>> {
 protected:
  void SetUp() override {
    try {
      open(1, tiny_cache);
    } catch (const Unsupported& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static Type type() { return std::get<Type>(GetParam()); }
  static Device open(int threads, std::int64_t cache_bytes) {
    return open_openmp(threads, cache_bytes, std::get<std::string>(GetParam()));
  }

  void expect_as_reference(const HeatCase& heat, const Device& device, std::int64_t steps) const {
    EXPECT_LE(relative_error(heat.run(device, {steps}), heat.run(reference_, {steps})), tolerance(type()));
  }

  Device reference_ = open_device("reference");
};

TEST_P(OpenmpHeat, MatchesTheReferenceAcrossTileEdges) {
  const std::array devices{open(2, tiny_cache), open(1, 4 * tiny_cache), open(2, roomy_cache)};
  std::uint64_t seed = 0;
  for (const Dims& shape : shapes) {
    for (const Device& device : devices) {
      for (const std::int64_t steps : {1, 2, 7, 19}) {
        SCOPED_TRACE(to_string(shape) + ", seed " + std::to_string(++seed));
        expect_as_reference(HeatCase::random(type(), shape, seed), device, steps);
      }
    }
  }
}

TEST_P(OpenmpHeat, MatchesTheReferenceWhereverARowEndsInAVector) {
  const Device device = open(1, roomy_cache);
  for (std::int64_t cells = 2; cells <= 49; ++cells) {
    SCOPED_TRACE(cells);
    expect_as_reference(HeatCase::random(type(), {2, 2, cells}, cells), device, 3);
  }
}

// A ghost cell would differ from its neighbour by less than f32 can hold.
TEST_P(OpenmpHeat, CoolsAVeryThinPlateThroughItsBroadFace) {
  const Device device = open(1, roomy_cache);
  for (const Dims& shape : {Dims{1, 1, 1}, Dims{2, 2, 1}, Dims{9, 30, 1}}) {
    HeatCase heat{
        .u = Array::random(type(), shape, 1), .options = {.weights = {0.1, 0.1, 1e9}}, .open_strides = false};
    heat.options.faces[5] = {.resistance = 10, .ambient = 2};
    SCOPED_TRACE(to_string(shape));
    expect_as_reference(heat, device, 3);
  }
}

TEST_P(OpenmpHeat, BitsDependOnNeitherThreadsNorTilesNorCalls) {
  const Device whole = open(1, roomy_cache);
  const Device cut = open(7, 2 * tiny_cache);
  std::uint64_t seed = 1000;
  for (const Dims& shape : shapes) {
    for (int repeat = 0; repeat < 4; ++repeat) {
      SCOPED_TRACE(to_string(shape) + ", seed " + std::to_string(++seed));
      const HeatCase heat = HeatCase::random(type(), shape, seed);
      const Array expected = heat.run(whole, {18});
      const Array actual = heat.run(cut, {9, 1, 8});
      EXPECT_TRUE(std::ranges::equal(actual.bytes(), expected.bytes()));
    }
  }
}

// Among these are slabs thinner than their halo, periodic axes, materials, and passes of unequal length.
TEST_P(OpenmpHeat, AGridThatStaysInTheCachesHasTheBitsOfOneThatIsStreamed) {
  const Device streaming = open(1, tiny_cache);
  std::uint64_t seed = 2000;
  for (const int threads : {1, 2, 5}) {
    const Device device = open(threads, roomy_cache);
    const Operand grid{.layout = Layout::dense(type(), {40, 21, 48})};
    const Plan plan = heat_operation({grid, grid}, {.weights = {0.1, 0.1, 0.1}}).prepare(device);
    EXPECT_TRUE(plan.properties().at("implementation").starts_with("resident"));
    for (const Dims& shape : {grid.layout.shape, Dims{11, 20, 130}, Dims{90, 7, 33}}) {
      for (int repeat = 0; repeat < 3; ++repeat) {
        SCOPED_TRACE(to_string(shape) + ", seed " + std::to_string(++seed));
        const HeatCase heat = HeatCase::random(type(), shape, seed);
        const Array expected = heat.run(streaming, {54});
        const Array actual = heat.run(device, {37, 17});
        EXPECT_TRUE(std::ranges::equal(actual.bytes(), expected.bytes()));
      }
    }
  }
}

TEST_P(OpenmpHeat, LeavesALevelFieldExactlyAsItIs) {
  const Device device = open(1, roomy_cache);
  for (const std::array<double, 3> weights :
       {std::array{0.165, 0.165, 0.165}, std::array{0.3, 0.0123, 0.17}}) {
    for (const double level : {293.15, 300.1, 300.7, 341.3}) {
      HeatCase heat{.u = Array(type(), Dims{4, 5, 20}), .options = {.weights = weights}};
      fill(heat.u.view(), level);
      EXPECT_EQ(relative_error(heat.run(device, {5}), heat.u), 0) << level;
    }
  }
}

// Each step adds a few units in the last place, to a field so smooth that any rounding at the size of
// u falls the same way every time.
TEST_P(OpenmpHeat, WarmsASlabNear300WithoutDrift) {
  HeatCase heat{.u = Array(type(), Dims{40, 2, 2}), .options = {.weights = {0.15, 0.15, 0.15}}};
  fill(heat.u.view(), 300);
  heat.options.faces[0] = {.flux = 1e-4};
  heat.options.faces[1] = {.resistance = 1e4, .ambient = 293.15};
  expect_as_reference(heat, open(1, roomy_cache), 3000);
}

// The grid is large for the cache, so its result is streamed, and its rows start at every alignment.
TEST_P(OpenmpHeat, StreamsIntoAViewAndNowhereElse) {
  const Device device = open(1, tiny_cache);
  const HeatCase heat{.u = Array::random(type(), {20, 20, 67}, 1), .options = {.weights = {0.1, 0.1, 0.1}}};
  const Array before = Array::random(type(), {20, 20, 71}, 2);
  const Tensor u = Tensor::from_host(device, heat.u);
  const Tensor whole = Tensor::from_host(device, before);
  const Tensor result = whole.slice(2, 3, 70);
  heat_operation({.u = Operand::of("u", u), .result = Operand::of("result", result)}, heat.options)
      .prepare(device)
      .execute({u, result}, {.steps = 5});

  const Array inside = heat.run(open(1, roomy_cache), {5});
  Array expected = before;
  copy(inside.view(), expected.view().slice(2, 3, 70));
  EXPECT_EQ(relative_error(whole.to_host(), expected), 0);
}

INSTANTIATE_TEST_SUITE_P(Each, OpenmpHeat,
                         testing::Combine(testing::ValuesIn(instruction_sets),
                                          testing::Values(Type::f32, Type::f64)),
                         [](const auto& test) {
                           std::string name = std::get<std::string>(test.param) + "_" +
                                              to_string(std::get<Type>(test.param));
                           std::erase(name, '-');
                           return name;
                         });

}  // namespace
}  // namespace backplane::tests
