// How a model's names lead from node to node.
#include <algorithm>
#include <queue>
#include <ranges>
#include <unordered_map>

#include "network/onnx/operator.hpp"

namespace backplane::network {
namespace {

constexpr int no_node = -1;

// Each node of a layer, and each fault found in it, has a copy of its name.
std::string shortened(const std::string& name) {
  constexpr std::size_t longest = 1000;
  if (name.size() <= longest) return name;
  std::size_t end = longest;
  while (end > 0 && (static_cast<unsigned char>(name[end]) & 0xC0U) == 0x80U) --end;  // within a character
  return name.substr(0, end) + "...";
}

// For each name, the node that gives it.
std::unordered_map<std::string_view, int> definitions(const Description& model) {
  std::unordered_map<std::string_view, int> givers;
  for (const auto& initializer : model.initializers) givers.emplace(initializer.first, no_node);
  for (const ModelInput& input : model.inputs) {
    if (!givers.emplace(input.name, no_node).second) refuse("input \"{}\" is defined twice", input.name);
  }
  if (givers.contains("")) refuse("an input or an initializer has no name");
  for (int index = 0; index < std::ssize(model.nodes); ++index) {
    for (const std::string& name : model.nodes[index].outputs) {
      if (name.empty()) continue;
      if (const auto [first, fresh] = givers.emplace(name, index); !fresh) {
        refuse("{}: its output \"{}\" is defined twice, first by {}", model.nodes[index].label(), name,
               first->second == no_node ? "an input or an initializer" : model.nodes[first->second].label());
      }
    }
  }
  if (model.outputs.empty()) refuse("it has no output");
  for (const std::string& name : model.outputs) {
    if (!givers.contains(name))
      refuse("output \"{}\" is not defined by any node, input or initializer", name);
  }
  return givers;
}

// A node that still waits does so for another that waits, so following them comes round to a cycle.
[[noreturn]] void refuse_cycle(const Description& model, const std::vector<std::vector<int>>& sources,
                               const std::vector<std::size_t>& waiting) {
  const auto next = [&](int node) {
    return *std::ranges::find_if(sources[node], [&](int source) { return waiting[source] > 0; });
  };
  auto node = static_cast<int>(std::ranges::max_element(waiting) - waiting.begin());
  for (std::vector<bool> seen(waiting.size()); !seen[node]; node = next(node)) seen[node] = true;
  refuse("{}: it is part of a cycle: it reads {}, which depends on it", model.nodes[node].label(),
         next(node) == node ? "its own output" : model.nodes[next(node)].label());
}

// The names whose values reach an input in one of `roles`.
std::set<std::string> names_reaching(const Description& model, std::initializer_list<Role> roles) {
  std::set<std::string> names;
  for (const StoredNode& node : std::views::reverse(model.nodes)) {
    const Operator& rules = *find_operator(node.type);
    const bool reaches =
        std::ranges::any_of(node.outputs, [&](const std::string& name) { return names.contains(name); });
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i].empty() || rules.role(i) == Role::shape) continue;
      if (reaches || std::ranges::count(roles, rules.role(i)) > 0) names.insert(node.inputs[i]);
    }
  }
  return names;
}

}  // namespace

std::string StoredNode::layer() const {
  if (!name.empty()) return shortened(name);
  const auto output = std::ranges::find_if_not(outputs, &std::string::empty);
  return fmt::format("{} ({})", shortened(type), output == outputs.end() ? "" : shortened(*output));
}

std::string StoredNode::label() const {
  return name.empty() ? "node " + layer() : fmt::format("node \"{}\" ({})", layer(), shortened(type));
}

void sort_nodes(Description& model) {
  const auto givers = definitions(model);
  const std::size_t count = model.nodes.size();
  std::vector<std::vector<int>> sources(count);
  std::vector<std::vector<int>> readers(count);
  std::vector<std::size_t> waiting(count);
  // The earliest goes first, so that a sorted model keeps its order.
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(model.nodes); ++index) {
    for (const std::string& name : model.nodes[index].inputs) {
      if (name.empty()) continue;
      const auto giver = givers.find(name);
      if (giver == givers.end()) {
        refuse("{}: its input \"{}\" is not defined by any node, input or initializer",
               model.nodes[index].label(), name);
      }
      if (giver->second == no_node) continue;
      sources[index].push_back(giver->second);
      readers[giver->second].push_back(index);
    }
    waiting[index] = sources[index].size();
    if (waiting[index] == 0) ready.push(index);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() < count) refuse_cycle(model, sources, waiting);
  std::vector<StoredNode> sorted;
  sorted.reserve(count);
  for (const int index : order) sorted.push_back(std::move(model.nodes[index]));
  model.nodes = std::move(sorted);
}

std::set<std::string> deciding_names(const Description& model) {
  return names_reaching(model, {Role::deciding});
}

std::set<std::string> weight_names(const Description& model) {
  const std::set<std::string> kept = names_reaching(model, {Role::deciding, Role::fixed, Role::host});
  std::set<std::string> names;
  for (const StoredNode& node : model.nodes) {
    for (const std::string& name : node.inputs) {
      const auto found = model.initializers.find(name);
      if (found == model.initializers.end() || kept.contains(name)) continue;
      // Exporters store the literals of a formula as initializers of rank 0.
      const Array& values = *found->second.values;
      if (is_floating_point(values.type()) && !values.shape().empty()) names.insert(name);
    }
  }
  return names;
}

}  // namespace backplane::network
