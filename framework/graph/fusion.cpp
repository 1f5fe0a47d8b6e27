#include "graph/fusion.hpp"

#include <backplane/profiler.hpp>
#include <map>
#include <utility>

#include "graph/analysis.hpp"

namespace backplane::detail {
namespace {

bool sums_channels(const Graph& graph, const Node& node) {
  const auto* reduce = std::get_if<nodes::Reduce>(&node.what);
  if (!reduce || reduce->reduction != Reduction::sum || node.shape.size() < 3) return false;
  Dims channels = Dims::filled(node.shape.size(), 1);
  channels[1] = graph.shape(node.inputs[0])[1];
  return node.shape == channels;
}

// `next` reads the group's last member, or is the other half of a weights gradient.
bool extend(const Graph& graph, Group& group, Value next) {
  const Node& head = graph[group.head];
  const Node& node = graph[next];
  const auto* conv = std::get_if<nodes::Conv>(&head.what);
  const bool linear = conv ? conv->options.activation == Activation::none : is<nodes::Matmul>(head);
  if (is<nodes::ConvWeightsGradient>(node)) {
    group.dbias = std::exchange(group.head, next);
  } else if (is<nodes::Reduce>(node)) {
    group.dbias = next;
  } else if (applies(node, Function::relu)) {
    if (group.relu || !is_floating_point(node.type) || !(linear || is<nodes::Elementwise>(head)))
      return false;
    group.relu = true;
  } else {
    if (group.relu || !linear || !applies(node, Function::add)) return false;
    const Value other = node.inputs[node.inputs[0] == group.members.back() ? 1 : 0];
    if (!group.bias && head.inputs.size() == 2 && varies_only_along(graph, other, channel_axis(head))) {
      group.bias = other;
    } else if (!group.residual && !is<nodes::Broadcast>(graph[other])) {
      group.residual = other;
    } else {
      return false;
    }
  }
  group.members.push_back(next);
  return true;
}

// A chain is computed in the place of its last member, where a residual is sure to be ready.
void join_chain(const Graph& graph, std::span<const int> uses, Value value,
                std::vector<std::vector<Value>>& groups) {
  std::vector<Value> inputs = graph[value].inputs;
  std::ranges::sort(inputs, std::greater());  // the latest has to wait least
  for (const Value input : inputs) {
    if (uses[input.node] != 1 || graph.is_constant(input) || groups[input.node].empty()) continue;
    Group group = leading_group(graph, groups[input.node]);
    if (!extend(graph, group, value)) continue;
    groups[input.node].clear();
    groups[value.node] = std::move(group.members);
    return;
  }
}

}  // namespace

Group leading_group(const Graph& graph, std::span<const Value> members) {
  Group group{{members[0]}, members[0]};
  for (const Value next : members.subspan(1)) {
    if (!extend(graph, group, next)) break;
  }
  return group;
}

std::vector<std::vector<Value>> find_groups(const Graph& graph, std::span<const int> uses) {
  const Scope scope("fuse");
  std::vector<std::vector<Value>> groups(uses.size());
  std::map<Value, Value> unpaired;  // by dy: the latest weights gradient or sum of it
  for (int i = 0; i < std::ssize(uses); ++i) {
    if (uses[i] == 0) continue;
    const Value value{i};
    const Node& node = graph[value];
    groups[i] = {value};
    if (graph.is_constant(value)) continue;
    if (is<nodes::Elementwise>(node)) join_chain(graph, uses, value, groups);
    if (!is<nodes::ConvWeightsGradient>(node) && !sums_channels(graph, node)) continue;

    // A pair is computed in the place of its first member, so the other's inputs must be ready there.
    const Value dy = node.inputs.back();
    const auto partner = unpaired.find(dy);
    if (partner != unpaired.end() && graph[partner->second].what.index() != node.what.index() &&
        node.inputs[0] < partner->second) {
      groups[partner->second.node].push_back(value);
      groups[i].clear();
      unpaired.erase(partner);
    } else {
      unpaired[dy] = value;
    }
  }
  return groups;
}

}  // namespace backplane::detail
