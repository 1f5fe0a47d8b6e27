#pragma once

#include <gtest/gtest.h>

#include <backplane/backends.hpp>
#include <backplane/runner.hpp>

#include "picky.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {

inline constexpr std::array both_modes{Mode::eager, Mode::graph};
using Numbers = std::vector<double>;

/// See picky.cpp.
Device open_picky(const std::string& declines = "", const std::string& capture = "");
mock::Tally& tally_of(const Device& picky);

Array array_of(const Numbers& values, const Dims& shape, Type type = Type::f64);
Numbers numbers_of(const Array& array);

/// A graph whose leaves are seeded.
struct Net : Graph {
  Value in(const Dims& shape, double low = -1, double high = 1);
  Value fixed(const Dims& shape);
  Value weights(const Dims& shape);
  /// Names the layer that follows.
  Net& operator()(std::string layer);
  /// A 3 x 3 convolution with constant weights that keeps the size.
  Value same_conv(Value x, std::int64_t channels, bool bias = false);
  Value relu(Value x);
  Value plus(Value a, Value b);
  Value times(Value a, Value b);
  Value total(Value x);

  [[nodiscard]] std::vector<ConstHostView> views() const;
  [[nodiscard]] std::vector<Array> run(const Device& device, Mode mode) const;

  Type element = Type::f64;
  std::vector<Array> data;  ///< of its inputs
  std::uint64_t seed = 0;
};

/// Of the outputs, the largest relative_error.
double difference(std::span<const Array> actual, std::span<const Array> expected);

/// The entries of a timing, as "conv+relu, pool". Fails the test unless the outputs are those of eager mode
/// on the reference.
std::string entries_of(const Net& net, const Device& device, const RunnerOptions& options = {});

}  // namespace backplane::tests
