// Which nodes could be one operation. Whether they are is up to the device.
#pragma once

#include <backplane/graph.hpp>
#include <optional>
#include <span>
#include <vector>

namespace backplane::detail {

struct Group {
  std::vector<Value> members;  ///< in the graph's order
  Value head;                  ///< the member that decides the operation
  std::optional<Value> bias;   ///< of the result's shape, varying along the channels only
  std::optional<Value> residual;
  bool relu = false;
  std::optional<Value> dbias;  ///< the member that is a second result of a weights gradient
};

/// The longest run from the start of `members` that is one operation.
Group leading_group(const Graph& graph, std::span<const Value> members);

/// For each node, those to compute in its place: none if it is dead, or is computed in another's. Constant
/// nodes stay alone.
std::vector<std::vector<Value>> find_groups(const Graph& graph, std::span<const int> uses);

}  // namespace backplane::detail
