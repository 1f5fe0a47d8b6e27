#pragma once

#include <backplane/backplane.hpp>
#include <cstdint>
#include <optional>

#include "devices.hpp"

namespace backplane::tests {

/// A heat operation with its data.
struct HeatCase {
  Array u;
  HeatOptions options;
  std::optional<Array> resistivity;
  std::optional<Array> inverse_capacity;
  std::optional<Array> source;
  bool open_strides = true;

  /// A stable problem in which the seed decides the data and the mix of boundaries, weights and fields.
  static HeatCase random(Type type, const Dims& shape, std::uint64_t seed);

  /// The field after a call for each number of steps.
  [[nodiscard]] Array run(const Device& device, std::initializer_list<std::int64_t> calls) const;
};

}  // namespace backplane::tests
