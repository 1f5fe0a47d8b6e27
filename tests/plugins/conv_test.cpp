#include <backplane/convolution/workload.hpp>
#include <cmath>

#include "plugins/conv_cases.hpp"
#include "support/guarded.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

using convolution::Format;
using convolution::Job;
using convolution::Pass;

class Conv : public ConvTest {};

TEST_P(Conv, PadsEachSideAsAsked) {
  const Tensor x = counting({1, 1, 4, 4});
  const Tensor ones = filled(Type::f32, {1, 1, 3, 3}, 1);
  EXPECT_EQ(conv(x, ones, {.stride = {2, 2}, .padding = {0, 0}, .high_padding = {1, 1}}).to_vector<float>(),
            (Floats{54, 45, 72, 54}));
  EXPECT_EQ(conv(x, ones, {.stride = {2, 2}, .padding = {1, 1}, .high_padding = {0, 0}}).to_vector<float>(),
            (Floats{14, 30, 57, 99}));
}

TEST_P(Conv, CorrelatesWithDilationAndGroups) {
  const Tensor w = Tensor::from_host(device(), Floats{1, 10, 100, 1000}, {2, 1, 2});
  EXPECT_EQ(conv(counting({1, 2, 4}), w, {.dilation = {2}, .groups = 2}).to_vector<float>(),
            (Floats{31, 42, 7500, 8600}));
}

TEST_P(Conv, AddsTheBiasBeforeTheActivation) {
  const Tensor w = Tensor::from_host(device(), Floats{1, -1}, {2, 1, 1});
  const Tensor bias = Tensor::from_host(device(), Floats{-2, 2}, {2});
  EXPECT_EQ(conv(counting({1, 1, 3}), w, bias, {.activation = Activation::relu}).to_vector<float>(),
            (Floats{0, 0, 1, 1, 0, 0}));
}

TEST_P(Conv, AddsTheResidualBeforeTheActivation) {
  const Tensor w = Tensor::from_host(device(), Floats{1, -1}, {2, 1, 1});
  const Tensor bias = Tensor::from_host(device(), Floats{-3, 0}, {2});
  EXPECT_EQ(conv(counting({1, 1, 3}), w, bias, counting({1, 2, 3}), {.activation = Activation::relu})
                .to_vector<float>(),
            (Floats{0, 1, 3, 3, 3, 3}));
}

TEST_P(Conv, KeepsNanThroughReluOrSaysThatItDoesNot) {
  const Tensor x = filled(Type::f32, {1, 1, 1}, NAN);
  const Tensor w = filled(Type::f32, {1, 1, 1}, 1);
  const Tensor y = filled(Type::f32, {1, 1, 1}, 5);
  const Plan plan =
      conv_operation({.x = Operand::of("", x), .w = Operand::of("", w), .y = Operand::of("", y)},
                     {.activation = Activation::relu})
          .prepare(device());
  plan.execute({x, w, y});
  const float result = y.to_vector<float>()[0];
  EXPECT_TRUE(std::isnan(result) || (result == 0 && plan.properties().contains("relu_of_nan"))) << result;
}

TEST_P(Conv, DoesNotSlipIntoTf32) {
  const Tensor y =
      conv(filled(Type::f32, {1, 64, 16, 16}, 1 + 0x1p-12), filled(Type::f32, {64, 64, 1, 1}, 1));
  for (const float value : y.to_vector<float>()) ASSERT_EQ(value, 64 + 0x1p-6);
}

TEST_P(Conv, SumsHalvesInF32UnlessAskedNotTo) {
  const Tensor ones = filled(Type::f16, {1, 4096, 1}, 1);
  try {
    EXPECT_EQ(conv(ones, ones).to_vector<float>(), Floats{4096});
  } catch (const Unsupported& error) {
    GTEST_SKIP() << error.what();
  }
  if (GetParam() == "reference") {
    EXPECT_EQ(conv(ones, ones, {.accumulate = Type::f16}).to_vector<float>(), Floats{2048});
  }
}

TEST_P(Conv, SeesNewWeightsInEagerCalls) {
  const Tensor x = counting({1, 1, 2});
  const Tensor w = filled(Type::f32, {1, 1, 1}, 2);
  EXPECT_EQ(conv(x, w).to_vector<float>(), (Floats{2, 4}));
  w.fill(3);
  EXPECT_EQ(conv(x, w).to_vector<float>(), (Floats{3, 6}));
}

TEST_P(Conv, WritesNothingButItsOutput) {
  const Tensor x = filled(Type::f32, {2, 3, 7, 5}, 1);
  const Tensor w = filled(Type::f32, {5, 3, 3, 3}, 1);
  const Guarded y(device(), Layout::dense(Type::f32, {2, 5, 5, 3}));
  conv_operation({.x = Operand::of("", x), .w = Operand::of("", w, Role::constant), .y = Operand::of("", *y)},
                 {})
      .prepare(device())
      .execute({x, w, *y});
  EXPECT_EQ(y->to_vector<float>(), Floats(150, 27));
  EXPECT_TRUE(y.intact());
}

TEST_P(Conv, MatchesTheReferenceOnRandomLayers) {
  Dice dice(6);
  for (int trial = 0; trial < 120; ++trial) {
    const Job job = random_conv_job(dice, Pass::forward);
    const bool ran = expect_as_reference(job);
    EXPECT_TRUE(ran || job.type != Type::f32 || !promises("conv")) << to_descriptor(job.layer);
  }
}

TEST_P(Conv, MatchesTheReferenceOnPublishedLayers) {
  const auto folder = outside_data("conv-shapes");
  if (folder.empty()) GTEST_SKIP() << "BACKPLANE_TEST_DATA is not set";
  int ran = 0;
  for (const char* list : {"shapes_dilated", "shapes_mobilenet_dw"}) {
    for (convolution::Layer& layer : convolution::read_layer_list(folder / list)) {
      layer.x[0] = 1;
      ran += expect_as_reference({layer}) ? 1 : 0;
    }
  }
  EXPECT_GT(ran, 9);
}

TEST_P(Conv, GivesOnlyTheEpilogueWhereAnOutputReadsOnlyPadding) {
  for (const Format format : {Format::nhwc, Format::nchw}) {
    const Job job{.layer = convolution::parse_descriptor("mb2ic16ih5oc16kh2ph3"),
                  .format = format,
                  .bias = true,
                  .residual = true};
    EXPECT_TRUE(expect_as_reference(job));
  }
}

TEST_P(Conv, ComputesVeryTallImagesAndVeryLargeBatches) {
  for (const char* descriptor : {"mb1ic16ih70000iw5oc4kh3kw3ph1pw1", "mb70000ic2ih3oc2kh2"}) {
    for (const Format format : {Format::nhwc, Format::nchw})
      EXPECT_TRUE(
          expect_as_reference({.layer = convolution::parse_descriptor(descriptor), .format = format}));
  }
}

TEST_P(Conv, IsRightWithEachAlgorithmThatItLists) {
  for (const Type type : {Type::f32, Type::f16}) {
    Job job{.layer = convolution::parse_descriptor("mb2ic8ih19iw37oc16kh3kw3sh2sw2ph1pw1"), .type = type};
    const convolution::Workload unpinned(job);
    if (!unpinned.supports(device())) continue;
    for (const Algorithm& algorithm : unpinned.algorithms(device())) {
      job.layer.options.tuning.algorithm = algorithm.name;
      EXPECT_EQ(convolution::Workload(job).set_up(device()).at("algorithm"), algorithm.name);
      EXPECT_TRUE(expect_as_reference(job)) << algorithm.name;
    }
  }
}

TEST_P(Conv, MeetsEachDemandOnItsAlgorithmOrDeclines) {
  const auto plan_with = [&](const Tuning& tuning) {
    Job job{.layer = convolution::parse_descriptor("mb2ic16ih9oc16kh3ph1")};
    job.layer.options.tuning = tuning;
    return convolution::Workload(job).set_up(device());
  };
  EXPECT_REFUSED(Unsupported, plan_with({.algorithm = "guesswork"}), "guesswork");
  EXPECT_REFUSED(Unsupported, plan_with({.tensor_cores = TensorCores::on}), "tensor cores");
  EXPECT_EQ(plan_with({.tensor_cores = TensorCores::off}).at("tensor_cores"), "no");
  EXPECT_EQ(plan_with({.deterministic = true}).at("deterministic"), "yes");
  const std::string searched = plan_with({.search = Search::exhaustive}).at("algorithm");
  EXPECT_EQ(plan_with({.algorithm = searched}).at("algorithm"), searched);
  try {
    EXPECT_EQ(plan_with({.workspace_limit = 0}).at("workspace_bytes"), "0");
  } catch (const Unsupported& error) {
    EXPECT_CONTAINS(std::string(error.what()), "workspace");
  }
}

ON_EVERY_BACKEND(Conv);

}  // namespace
}  // namespace backplane::tests
