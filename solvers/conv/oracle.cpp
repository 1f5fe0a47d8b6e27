#include "conv/oracle.hpp"

#include <cmath>
#include <limits>

namespace backplane::convolution {
namespace {

// Below this a type rounds to a fixed spacing, which no multiple of a tinier sum would cover.
double smallest_normal(Type type) {
  if (type == Type::f16) return 0x1p-14;
  return type == Type::f64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

}  // namespace

Pair::Pair(const Device& reference, const ConstHostView& view) {
  const Layout layout = Layout::channels_last(Type::f64, view.layout.shape);
  Array values(view, Type::f64);
  plain = Tensor::allocate(reference, layout);
  plain.upload(values.view());
  for (double& value : values.values<double>()) value = std::abs(value);
  magnitudes = Tensor::allocate(reference, layout);
  magnitudes.upload(values.view());
}

ConvOptions for_reference(ConvOptions options) {
  options.accumulate = Type::f32;
  options.math = Math::strict;
  options.tuning = {};
  return options;
}

double worst_error(const ConstHostView& got, const Array& expected, const Array& bounds) {
  const Type type = got.layout.type;
  const Array widened(got, Type::f64);
  const Array rounded = expected.as(type).as(Type::f64);
  const auto actual = widened.values<double>();
  const auto exact = expected.values<double>();
  const auto stored = rounded.values<double>();
  const auto bound = bounds.values<double>();
  double worst = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    // An overflow or a NaN is right where the input calls for it.
    if (!std::isfinite(actual[i]) &&
        (actual[i] == stored[i] || (std::isnan(actual[i]) && std::isnan(stored[i]))))
      continue;
    if (actual[i] == exact[i]) continue;
    const double error = std::abs(actual[i] - exact[i]) / std::max(bound[i], smallest_normal(type));
    if (std::isnan(error)) return std::numeric_limits<double>::infinity();
    worst = std::max(worst, error);
  }
  return worst;
}

}  // namespace backplane::convolution
