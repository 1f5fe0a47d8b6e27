#include "plugins/conv_cases.hpp"

#include <numeric>

namespace backplane::tests {

using convolution::Format;
using convolution::Job;
using convolution::Pass;

Job random_conv_job(Dice& dice, Pass pass) {
  Job job{.type = dice.pick({Type::f32, Type::f32, Type::f16, Type::bf16}),
          .format = dice.pick({Format::nhwc, Format::nchw}),
          .bias = dice.one_in(2),
          .seed = dice.seed(),
          .residual = dice.one_in(3) && pass == Pass::forward,
          .pass = pass};
  ConvOptions& options = job.layer.options;
  if (dice.one_in(2) && pass == Pass::forward) options.activation = Activation::relu;
  if (dice.one_in(5)) {
    options.groups = dice.pick({3, 16, 21, 40});
    job.layer.w = {options.groups * dice.pick({1, 1, 2}), 1};
  } else {
    options.groups = dice.pick({1, 1, 1, 2, 5});
    job.layer.w = {options.groups * dice.pick({1, 3, 16, options.groups == 1 ? 72 : 4}),
                   dice.pick({1, 3, 8, 19})};
  }
  job.layer.x = {dice.integer(1, 3), options.groups * job.layer.w[1]};
  for (std::int64_t axis = dice.integer(1, 3); axis > 0; --axis) {
    const std::int64_t taps = dice.integer(1, 3);
    const std::int64_t dilation = dice.pick({1, 1, 2});
    job.layer.w.push_back(taps);
    job.layer.x.push_back((taps - 1) * dilation + dice.integer(1, axis == 1 ? 33 : 6));
    options.dilation.push_back(dilation);
    options.stride.push_back(dice.pick({1, 1, 2, 3}));
    options.padding.push_back(dice.integer(0, taps - 1));
    options.high_padding.push_back(dice.integer(0, taps - 1));
  }
  return job;
}

void ConvTest::SetUp() {
  BackendTest::SetUp();
  if (IsSkipped()) return;
  const convolution::Workload simplest(
      {.layer = convolution::parse_descriptor("ic4ih8oc4kh3"), .pass = pass_});
  SKIP_UNLESS_SUPPORTED(simplest.supports(device()), simplest.info().operation);
}

Tensor ConvTest::filled(Type type, const Dims& shape, double value) const {
  Tensor tensor = Tensor::allocate(device(), type, shape);
  tensor.fill(value);
  return tensor;
}

Tensor ConvTest::counting(const Dims& shape) const {
  Floats values(element_count(shape));
  std::iota(values.begin(), values.end(), 1.0F);
  return Tensor::from_host(device(), values, shape);
}

bool ConvTest::expect_as_reference(const Job& job) const {
  convolution::Workload workload(job);
  if (!workload.supports(device())) return false;
  const Properties plan = workload.set_up(device());
  const WorkloadInfo info = workload.info();
  EXPECT_LE(workload.check(open_reference()), info.tolerance)
      << info.name << ' ' << testing::PrintToString(info.variant) << ' ' << testing::PrintToString(plan);
  return true;
}

}  // namespace backplane::tests
