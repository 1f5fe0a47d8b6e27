// Questions about a graph that several passes ask.
#pragma once

#include <backplane/graph.hpp>
#include <optional>
#include <string>
#include <vector>

namespace backplane::detail {

template <class... Kinds>
bool is(const Node& node) {
  return (std::holds_alternative<Kinds>(node.what) || ...);
}

/// For std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

bool applies(const Node& node, Function function);
/// As "conv" or "relu".
std::string kind_of(const Node& node);

/// An axis that may count from the end, as one that does not. Throws InvalidInput, which starts with
/// `action`.
int checked_axis(const char* action, std::int64_t axis, const Dims& shape);

/// How often each node is read by outputs, by updates, and by the nodes that those need. A dead one has 0.
std::vector<int> count_uses(const Graph& graph);

/// Whether each node is an operand of a convolution or a pool, or reaches one through elements alone.
std::vector<bool> find_window_operands(const Graph& graph);

/// The axis that a bias runs along: the last of a matmul, and otherwise 1.
int channel_axis(const Node& node);

/// What `value` is a broadcast of, or itself.
Value before_broadcast(const Graph& graph, Value value);
/// Whether its elements can differ along `axis` only.
bool varies_only_along(const Graph& graph, Value value, int axis);

/// Floating-point operations; a multiply-add is two.
double count_operations(const Graph& graph, const Node& node);

}  // namespace backplane::detail
