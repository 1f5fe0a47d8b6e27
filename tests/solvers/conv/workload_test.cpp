#include <backplane/convolution/workload.hpp>

#include "support/backends.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

using namespace convolution;

TEST(ConvGradientError, FindsOneWrongElementAnywhere) {
  const Device reference = open_reference();
  Job job{.layer = parse_descriptor("g2mb2ic4iw5oc6kw2"), .bias = true};
  const Layer& layer = job.layer;
  const Operands operands{.x = Array::random(Type::f32, layer.x, 1),
                          .w = Array::random(Type::f32, layer.w, 2),
                          .dy = Array::random(Type::f32, layer.y(), 3)};
  const Tensor dy = Tensor::from_host(reference, operands.dy);
  const auto weights =
      conv_weights_gradient(Tensor::from_host(reference, operands.x), dy, layer.w, layer.options);
  Array dx =
      conv_data_gradient(dy, Tensor::from_host(reference, operands.w), layer.x, layer.options).to_host();
  Array dw = weights.dw.to_host();
  Array dbias = weights.dbias.to_host();

  for (Array* spoilt : {&dx, &dw, &dbias}) {
    job.pass = spoilt == &dx ? Pass::data : Pass::weights;
    const auto error = [&] {
      return measure_gradient_error(job, operands, spoilt == &dx ? dx : dw, dbias, reference);
    };
    EXPECT_LT(error(), 1e-7);
    for (float& value : spoilt->values<float>()) {
      const float right = std::exchange(value, value + 0.01F);
      EXPECT_GT(error(), 1e-3);
      value = right;
    }
  }
}

TEST(ConvWorkloads, AllocateNothingWhileTheyRun) {
  for (const Pass pass : {Pass::forward, Pass::data, Pass::weights}) {
    convolution::Workload workload({.layer = parse_descriptor("mb1ic2iw10oc3kw1"), .pass = pass});
    const Measurement m = measure(workload, open_reference(), {.iterations = 5, .full = true});
    EXPECT_EQ(m.memory->tensor_bytes, 4 * (20 + 6 + 30));
    EXPECT_EQ(m.work.bytes, 4 * (20 + 6 + 30));
    EXPECT_EQ(m.work.operations, 2 * 60);
  }
}

TEST(ConvWorkloads, RotateOverEnoughCopiesAndStayRight) {
  const Device device = open_reference();
  convolution::Workload workload({parse_descriptor("mb1ic2iw10oc3kw1")});
  workload.set_up(device);
  const std::int64_t each = device.allocated_bytes();
  workload.rotate_buffers(10 * each);
  EXPECT_EQ(device.allocated_bytes(), 11 * each);
  workload.run(3);
  EXPECT_LT(workload.check(open_reference()), 1e-7);
  EXPECT_REFUSED(Unsupported, workload.rotate_buffers(1 << 30), "would not push one out of the cache");
}

TEST(ConvOperations, AreRefusedWhenTheirPartsDisagree) {
  const auto of = [](const Dims& shape) { return Operand{.layout = Layout::dense(Type::f32, shape)}; };
  const Operand x = of({1, 2, 5});
  const Operand w = of({3, 2, 2});
  const Operand y = of({1, 3, 4});
  EXPECT_REFUSED(InvalidInput, conv_operation({.x = x, .w = w, .y = y, .residual = x}, {}).validate(),
                 "residual is f32 [1, 2, 5]; it must be f32 [1, 3, 4]");
  EXPECT_REFUSED(InvalidInput, conv_data_gradient_operation({x, w, x}, {}),
                 "dy is [1, 2, 5], but these options give");
  EXPECT_REFUSED(InvalidInput, conv_weights_gradient_operation({x, y, w, of({2})}, {}).validate(),
                 "dbias is f32 [2]");
  EXPECT_REFUSED(InvalidInput, conv_data_gradient_operation({y, w, x}, {.activation = Activation::relu}),
                 "a gradient takes no activation");
  EXPECT_REFUSED(InvalidInput,
                 conv_operation({.x = x, .w = w, .y = y}, {.tuning = {.workspace_limit = -1}}).validate(),
                 "must be 0 or more");
}

}  // namespace
}  // namespace backplane::tests
