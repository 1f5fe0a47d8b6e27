// Lowers a model onto a Graph, node by node.
#include <backplane/machine.hpp>
#include <backplane/text.hpp>
#include <unordered_map>

#include "network/onnx/call.hpp"

namespace backplane::network {
namespace {

class Lowering {
 public:
  Lowering(const Description& model, const Specialization& specialization, const std::vector<Dims>& shapes,
           std::span<const OriginalShapes> originals)
      : model_(model), precision_(specialization.type) {
    for (const StoredNode& node : model.nodes) repeats_.emplace(node.layer(), 0);
    const std::set<std::string> deciding = deciding_names(model);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const ModelInput& input = model.inputs[i];
      within(fmt::format("input \"{}\"", input.name),
             [&] { add_input(input, shapes[i], deciding.contains(input.name), specialization); });
    }
    if (specialization.trainable) add_variables();
    for (std::size_t i = 0; i < model.nodes.size(); ++i)
      within(model.nodes[i].label(),
             [&] { add_node(model.nodes[i], originals.empty() ? nullptr : &originals[i]); });
    for (const std::string& name : model.outputs)
      within(fmt::format("output \"{}\"", name), [&] { add_output(name); });
    graph_.name_layer("");
  }

  Graph graph() && { return std::move(graph_); }
  std::vector<OriginalShapes> shapes() && { return std::move(shapes_); }

 private:
  // A name that is taken gets a number that no node has.
  void begin_layer(const std::string& name) {
    int& uses = repeats_[name];
    std::string unique = name;
    if (uses++ > 0) {
      while (!repeats_.emplace(unique = fmt::format("{} #{}", name, uses), 1).second) ++uses;
    }
    graph_.name_layer(std::move(unique));
  }

  void add_input(const ModelInput& input, const Dims& shape, bool decides,
                 const Specialization& specialization) {
    require_fits(input.type, shape);
    Value value = graph_.input(input.name, input.type, shape);
    if (decides) {
      const auto given = specialization.values.find(input.name);
      if (given == specialization.values.end()) refuse("its values decide a shape, so they must be given");
      value = graph_.constant(given->second.as(input.type));
    }
    names_.emplace(input.name, Binding{value, model_.declared.at(input.name)});
  }

  void add_variables() {
    for (const std::string& name : weight_names(model_)) {
      const StoredTensor& stored = model_.initializers.at(name);
      names_.emplace(name, Binding{graph_.variable(name, *stored.values), stored.element});
    }
  }

  // An initializer enters the graph when it is first read.
  Binding bound(const std::string& name) {
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    const StoredTensor& stored = model_.initializers.at(name);
    require_fits(stored.values->type(), stored.values->shape());
    return names_[name] = {graph_.constant(stored.values), stored.element};
  }

  // One node of a model can become thousands of the graph's, and tables. A runner needs as much again.
  void require_room() {
    for (const Node& node : graph_.nodes().subspan(counted_)) {
      const auto* constant = std::get_if<nodes::Constant>(&node.what);
      const bool table = constant != nullptr && constant->values.use_count() == 1;
      bytes_ += sizeof node + node.name.size() + (table ? constant->values->bytes().size() : 0);
    }
    counted_ = graph_.nodes().size();
    if (const auto memory = static_cast<std::size_t>(host_memory_bytes()); bytes_ > memory / 2) {
      refuse("the graph has grown to {} without its weights, and the limit is half of this machine's {}",
             format_bytes(static_cast<double>(bytes_)), format_bytes(static_cast<double>(memory)));
    }
  }

  void add_node(const StoredNode& node, const OriginalShapes* original) {
    begin_layer(node.layer());
    std::vector<std::optional<Binding>> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? std::nullopt : std::optional(bound(name)));
    Call call(graph_, node, model_.opset, std::move(inputs), precision_, original);
    find_operator(node.type)->lower(call);
    require_room();

    OriginalShapes& shapes = shapes_.emplace_back();
    if (call.has(0)) shapes.source = call.shape(0);
    for (int i = 0; i < call.output_count(); ++i) {
      if (const std::optional<Binding>& result = call.results()[i]) {
        names_.emplace(node.outputs[i], *result);
        if (i == 0) shapes.result = graph_.shape(result->value);
      } else if (call.wants(i)) {
        refuse("with these attributes it has no output {}", i);
      }
    }
  }

  void add_output(const std::string& name) {
    Value value = bound(name).value;
    const auto declared = model_.declared.find(name);
    if (declared != model_.declared.end() && declared->second.type != graph_.type(value)) {
      const Type type = declared->second.type;
      if (precision_.of(type) != precision_.of(graph_.type(value)))
        refuse("it is declared as {}, but computed as {}", to_string(type), to_string(graph_.type(value)));
      begin_layer(fmt::format("Cast ({})", name));
      value = graph_.cast(value, type);
    }
    graph_.output(name, value);
  }

  const Description& model_;
  Graph graph_;
  Precision precision_;
  std::unordered_map<std::string, Binding> names_;
  std::map<std::string, int> repeats_;  // how often each layer's name has been asked for
  std::vector<OriginalShapes> shapes_;
  std::size_t counted_ = 0;  // of the graph's nodes, in bytes_
  std::size_t bytes_ = 0;
};

}  // namespace

Graph specialize(const Description& model, const Specialization& specialization) {
  if (specialization.type && !is_floating_point(*specialization.type))
    refuse("it cannot compute in {}; use a floating-point type", to_string(*specialization.type));
  const std::vector<Dims> shapes = input_shapes(model, specialization);
  std::vector<OriginalShapes> originals;
  if (const auto own = fixed_batch(model); own && specialization.batch.value_or(*own) != *own) {
    // Lowering the model as it stands shows which of its constant shapes hold the batch.
    std::vector<Dims> own_shapes = shapes;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const auto& declared = model.inputs[i].shape;
      if (declared && !declared->empty()) own_shapes[i][0] = declared->front().extent.value_or(shapes[i][0]);
    }
    originals = Lowering(model, {.values = specialization.values}, own_shapes, {}).shapes();
  }
  return Lowering(model, specialization, shapes, originals).graph();
}

}  // namespace backplane::network
