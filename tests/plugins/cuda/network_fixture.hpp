#pragma once

#include <backplane/layers.hpp>
#include <cmath>
#include <vector>

#include "fixture.hpp"

namespace backplane::cuda_test {

inline Operand dense(Type type, const Dims& shape) { return {.layout = Layout::dense(type, shape)}; }
inline Operand channels_last(Type type, const Dims& shape) {
  return {.layout = Layout::channels_last(type, shape)};
}
inline Operand strided(Type type, const Dims& shape, const Dims& strides) {
  Operand operand = dense(type, shape);
  operand.layout.strides = strides;
  return operand;
}

/// Runs operations on seeded values, in allocations that end where the emulated card faults.
class AgainstReference : public EitherCard {
 protected:
  /// The last operand is the output. Errors are relative to its values, or to `scale` if that is more.
  static Properties expect_as_reference(const Operation& operation, double scale = 1) {
    const Device card = open();
    const Plan plan = operation.prepare(card);
    const std::vector<double> actual = run(operation, plan, card);
    const Device reference = open_reference();
    const std::vector<double> expected = run(operation, operation.prepare(reference), reference);
    const double allowed = tolerance(operation.operands.back().layout.type);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected[i] ||
          std::abs(actual[i] - expected[i]) <= allowed * std::max(scale, std::abs(expected[i])))
        continue;
      ADD_FAILURE() << operation.name << " gives " << actual[i] << ", not " << expected[i] << ", at " << i
                    << " of " << to_string(operation.operands.back().layout);
      break;
    }
    return plan.properties();
  }
  static std::string implementation(const Operation& operation, double scale = 1) {
    return expect_as_reference(operation, scale).at("implementation");
  }

 private:
  static std::vector<double> run(const Operation& operation, const Plan& plan, const Device& device) {
    std::vector<Tensor> tensors;
    for (const Operand& operand : operation.operands) {
      const ByteRange reach = operand.layout.reach();
      const Type type = operand.layout.type;
      // The first element begins an allocation's alignment, unless the operand promises less.
      const std::int64_t offset = (255 - reach.begin) / 256 * 256 + operand.alignment;
      const Array values =
          Array::random(Type::f32, {(offset + reach.end) / size_of(type)}, tensors.size() + 1, -3, 3);
      tensors.push_back(Tensor::from_host(device, values.as(type)).view(operand.layout, offset));
    }
    plan.execute(std::vector<Plan::Binding>(tensors.begin(), tensors.end()));
    return tensors.back().to_vector<double>();
  }
};

}  // namespace backplane::cuda_test
