// What the convolution's plans choose, decline and promise.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <new>

#include "conv_case.hpp"
#include "devices.hpp"

namespace {
std::atomic<std::int64_t> allocations = 0;
}

// The plugin's calls come here too. AddressSanitizer has an operator of its own.
#ifndef __SANITIZE_ADDRESS__
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace backplane::tests {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

TEST(OpenmpConvPlan, AllocatesNothingInExecute) {
  if (allocations == 0) GTEST_SKIP() << "allocations are not counted in this build";
  const Device device = open_openmp(2, tiny_cache);
  Dice dice(3);
  for (int trial = 0; trial < 40; ++trial) {
    ConvCase conv = ConvCase::random(dice);
    conv.constant_weights = false;
    const Operation operation = conv.operation();
    std::vector<Tensor> tensors;
    for (const Operand& operand : operation.operands)
      tensors.emplace_back(Tensor::allocate(device, operand.layout)).fill(1);
    const std::vector<Plan::Binding> bindings(tensors.begin(), tensors.end());
    const Plan plan = operation.prepare(device);
    const Tensor workspace = plan.allocate_workspace();

    // The framework checks the workspace's layout, and sorts its axes to do so.
    allocations = 0;
    ASSERT_TRUE(workspace.layout().gapless());
    const std::int64_t frameworks = allocations.exchange(0);
    plan.execute(bindings, {.workspace = &workspace});
    EXPECT_LE(allocations.load(), frameworks) << conv;
  }
}

TEST(OpenmpConvPlan, NeedsAWorkspaceThatDoesNotGrowWithTheImage) {
  const Device device = open_openmp(2, roomy_cache);
  for (const ConvPass pass : conv_passes) {
    const ConvCase conv{.x = {4, 16, 70000, 70000},
                        .w = {16, 16, 3, 3},
                        .options = {.dilation = {1000, 1000}},
                        .pass = pass,
                        .type = Type::f16,
                        .arrangement = Arrangement::channels_first};
    EXPECT_LT(conv.operation().prepare(device).workspace_bytes(), 2 * roomy_cache) << conv;
  }
}

// The output's two pixels read inputs that are 2^31 elements apart. The pages between are never touched.
TEST(OpenmpConvPlan, ReachesElementsBeyond32BitOffsets) {
  constexpr std::int64_t apart = std::int64_t{1} << 31;
  const Device device = open_device("openmp");
  Tensor x;
  try {
    x = Tensor::allocate(device, Layout{Type::f16, {1, 1, 2}, {1, 1, apart}});
  } catch (const OutOfMemory& error) {
    GTEST_SKIP() << error.what();
  }
  x.slice(2, 0, 1).fill(3);
  x.slice(2, 1, 2).fill(5);
  const Tensor w = Tensor::allocate(device, Type::f16, {1, 1, 1});
  w.fill(2);
  EXPECT_THAT(conv(x, w).to_vector<float>(), ElementsAre(6, 10));
}

TEST(OpenmpConvPlan, ReadsBroadcastOperands) {
  const Device device = open_device("openmp");
  const Tensor two = Tensor::from_host(device, std::vector{2.0F}, {1});
  const Tensor y = conv(two.broadcast({1, 6, 3}), two.broadcast({1, 6, 2}), two, two.broadcast({1, 1, 4}),
                        {.padding = {1}});
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(28, 52, 52, 28));
}

TEST(OpenmpConvPlan, IgnoresTheCallersRounding) {
  const Device device = open_openmp(2, tiny_cache);
  const Tensor x = Tensor::from_host(device, Array::random(Type::f32, {1, 16, 30, 30}, 1));
  const Tensor w = Tensor::from_host(device, Array::random(Type::f32, {16, 16, 3, 3}, 2));
  const Tensor expected = conv(x, w);
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  const Tensor actual = conv(x, w);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(actual.to_vector<float>(), expected.to_vector<float>());
}

TEST(OpenmpConvPlan, LaysOpenStridesChannelsLast) {
  const Operand image{.layout = Layout::dense(Type::f32, {2, 8, 5, 6}), .open_strides = true};
  const Operand w{.layout = Layout::dense(Type::f32, {8, 8, 1, 1})};
  const Plan plan =
      conv_operation({.x = image, .w = w, .y = image, .residual = image}, {}).prepare(open_device("openmp"));
  for (const char* name : {"x", "y", "residual"})
    EXPECT_EQ(plan.layout(name), Layout::channels_last(Type::f32, image.layout.shape)) << name;
}

TEST(OpenmpConvPlan, PrefersTheDepthwiseKernelForOneFilterAGroup) {
  const ConvCase conv{.x = {1, 32, 9, 9}, .w = {32, 1, 3, 3}, .options = {.groups = 32}};
  EXPECT_THAT(conv.operation().algorithms(open_device("openmp")),
              ElementsAre(Field(&Algorithm::name, "depthwise"), Field(&Algorithm::name, "direct")));
}

TEST(OpenmpConvPlan, DeclinesWithAReason) {
  const auto reason = [](const ConvOptions& options, Type type = Type::f32, std::int64_t images = 1) {
    const ConvCase conv{.x = {images, 4, 9}, .w = {4, 4, 3}, .options = options, .type = type};
    return conv.operation().supports(open_device("openmp")).reason;
  };
  EXPECT_THAT(reason({.accumulate = Type::f16}, Type::f16), HasSubstr("cannot accumulate in f16"));
  EXPECT_THAT(reason({.math = Math::tf32}), HasSubstr("TF32"));
  EXPECT_THAT(reason({.tuning = {.algorithm = "depthwise"}}), HasSubstr("no algorithm 'depthwise'"));
  EXPECT_THAT(reason({.tuning = {.algorithm = "direct", .workspace_limit = 8}}), HasSubstr("the limit is 8"));
  EXPECT_THAT(reason({}, Type::f32, std::int64_t{1} << 45), HasSubstr("2^48"));
}

}  // namespace
}  // namespace backplane::tests
