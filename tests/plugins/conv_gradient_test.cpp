#include <numeric>

#include "plugins/conv_cases.hpp"
#include "support/guarded.hpp"

namespace backplane::tests {
namespace {

using convolution::Job;
using convolution::Pass;

class ConvGradient : public ConvTest {
 protected:
  ConvGradient() : ConvTest(Pass::weights) {}
};

TEST_P(ConvGradient, OfTheDataSpreadsEachOutputOverItsWindow) {
  const Tensor w = Tensor::from_host(device(), Floats{1, 10, 100}, {1, 1, 3});
  // The last input is read by no output.
  EXPECT_EQ(conv_data_gradient(counting({1, 1, 2}), w, {1, 1, 6}, {.stride = {2}}).to_vector<float>(),
            (Floats{1, 10, 102, 20, 200, 0}));
}

TEST_P(ConvGradient, OfTheWeightsAndTheBiasSumsOverImagesAndPositions) {
  const Tensor dy = Tensor::from_host(device(), Floats{1, 10, 100, 1000}, {2, 1, 2});
  const auto [dw, dbias] = conv_weights_gradient(counting({2, 1, 3}), dy, {1, 1, 2});
  EXPECT_EQ(dw.to_vector<float>(), (Floats{5421, 6532}));
  EXPECT_EQ(dbias.to_vector<float>(), Floats{1111});
}

TEST_P(ConvGradient, OfTheWeightsIsZeroForAnEmptyBatch) {
  const auto [dw, dbias] = conv_weights_gradient(Tensor::allocate(device(), Type::f32, {0, 2, 4}),
                                                 Tensor::allocate(device(), Type::f32, {0, 3, 3}), {3, 2, 2});
  EXPECT_EQ(dw.to_vector<float>(), Floats(12, 0));
  EXPECT_EQ(dbias.to_vector<float>(), Floats(3, 0));
}

TEST_P(ConvGradient, WritesNothingButItsOutputs) {
  const Tensor x = filled(Type::f32, {2, 3, 7, 5}, 1);
  const Tensor w = filled(Type::f32, {5, 3, 1, 1}, 1);
  const Tensor dy = filled(Type::f32, {2, 5, 7, 5}, 1);
  const Guarded dx(device(), x.layout());
  const Guarded dw(device(), w.layout());
  const Guarded dbias(device(), Layout::dense(Type::f32, {5}));
  conv_data_gradient_operation({Operand::of("", dy), Operand::of("", w), Operand::of("", *dx)}, {})
      .prepare(device())
      .execute({dy, w, *dx});
  conv_weights_gradient_operation(
      {Operand::of("", x), Operand::of("", dy), Operand::of("", *dw), Operand::of("", *dbias)}, {})
      .prepare(device())
      .execute({x, dy, *dw, *dbias});
  EXPECT_EQ(dx->to_vector<float>(), Floats(210, 5));
  EXPECT_EQ(dw->to_vector<float>(), Floats(15, 70));
  EXPECT_EQ(dbias->to_vector<float>(), Floats(5, 70));
  EXPECT_TRUE(dx.intact() && dw.intact() && dbias.intact());
}

// The loss is Σ dy · y, in f64 on the reference's forward pass. It is linear in each operand, so a central
// difference of any width is exact up to rounding.
TEST_P(ConvGradient, AgreesWithFiniteDifferences) {
  const Device reference = open_reference();
  Dice dice(11);
  for (int trial = 0; trial < 12; ++trial) {
    const convolution::Layer layer = random_conv_job(dice, Pass::data).layer;
    const auto random = [&](const Dims& shape) {
      return Array::random(Type::f32, shape, dice.seed()).as(Type::f64);
    };
    std::array operands{random(layer.x), random(layer.w), random({layer.w[0]})};
    const Array dy = random(layer.y());
    const auto loss = [&] {
      const auto y =
          conv(Tensor::from_host(reference, operands[0]), Tensor::from_host(reference, operands[1]),
               Tensor::from_host(reference, operands[2]), layer.options)
              .to_vector<double>();
      return std::inner_product(y.begin(), y.end(), dy.values<double>().begin(), 0.0);
    };

    const auto upload = [&](const Array& values) {
      return Tensor::from_host(device(), values.as(Type::f32));
    };
    const auto [dw, dbias] = conv_weights_gradient(upload(operands[0]), upload(dy), layer.w, layer.options);
    const std::array gradients{
        conv_data_gradient(upload(dy), upload(operands[1]), layer.x, layer.options).to_vector<double>(),
        dw.to_vector<double>(), dbias.to_vector<double>()};

    for (std::size_t which = 0; which < operands.size(); ++which) {
      for (const std::int64_t index : {std::int64_t{0}, dice.integer(0, operands[which].count() - 1)}) {
        double& value = operands[which].values<double>()[index];
        value += 1;
        const double above = loss();
        value -= 2;
        const double below = loss();
        value += 1;
        const double expected = (above - below) / 2;
        EXPECT_NEAR(gradients[which][index], expected, 1e-4 * std::max(1.0, std::abs(expected)))
            << to_descriptor(layer) << ", operand " << which << ", element " << index;
      }
    }
  }
}

TEST_P(ConvGradient, MatchesTheReferenceOnRandomLayers) {
  Dice dice(7);
  for (int trial = 0; trial < 120; ++trial) {
    const Job job = random_conv_job(dice, trial % 2 == 0 ? Pass::data : Pass::weights);
    const bool ran = expect_as_reference(job);
    EXPECT_TRUE(ran || job.type != Type::f32 || !promises("conv_data_gradient")) << to_descriptor(job.layer);
  }
}

ON_EVERY_BACKEND(ConvGradient);

}  // namespace
}  // namespace backplane::tests
