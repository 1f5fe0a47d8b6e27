#include <onnx.pb.h>

#include "network/onnx/description.hpp"

namespace backplane::network {
namespace {

[[noreturn]] void refuse_size() { refuse("the model would have 2 GiB or more, which one ONNX file cannot"); }

std::string serialize(const onnx::ModelProto& proto) {
  if (static_cast<std::int64_t>(proto.ByteSizeLong()) > largest_model_bytes) refuse_size();
  return proto.SerializeAsString();
}

void set_tensor(onnx::TensorProto& tensor, const Array& values) {
  const Element element = element_of(values.type());
  tensor.set_data_type(element.code);
  for (const std::int64_t extent : values.shape()) tensor.add_dims(extent);
  tensor.set_raw_data(pack(values, element));
}

void declare(onnx::ValueInfoProto& proto, const ModelInput& value) {
  proto.set_name(value.name);
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(element_of(value.type).code);
  if (!value.shape) return;
  auto& shape = *tensor.mutable_shape();
  for (const Dimension& dimension : *value.shape) {
    auto& axis = *shape.add_dim();
    if (dimension.extent) {
      axis.set_dim_value(*dimension.extent);
    } else if (!dimension.symbol.empty()) {
      axis.set_dim_param(dimension.symbol);
    }
  }
}

struct SetAttribute {
  onnx::AttributeProto& proto;

  auto operator()(std::int64_t value) const {
    proto.set_i(value);
    return onnx::AttributeProto::INT;
  }
  auto operator()(double value) const {
    proto.set_f(static_cast<float>(value));
    return onnx::AttributeProto::FLOAT;
  }
  auto operator()(const std::string& value) const {
    proto.set_s(value);
    return onnx::AttributeProto::STRING;
  }
  auto operator()(const Integers& values) const {
    for (const std::int64_t value : values) proto.add_ints(value);
    return onnx::AttributeProto::INTS;
  }
  auto operator()(const Reals& values) const {
    for (const double value : values) proto.add_floats(static_cast<float>(value));
    return onnx::AttributeProto::FLOATS;
  }
  auto operator()(const Array& values) const {
    set_tensor(*proto.mutable_t(), values);
    return onnx::AttributeProto::TENSOR;
  }
};

void set_node(onnx::NodeProto& proto, const ModelNode& node) {
  proto.set_op_type(node.type);
  if (!node.name.empty()) proto.set_name(node.name);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    attribute.set_type(std::visit(SetAttribute{attribute}, value));
  }
}

}  // namespace

std::string encode_model(const Description& model) {
  onnx::ModelProto proto;
  if (model.skeleton.empty() || !proto.ParseFromString(model.skeleton)) refuse_size();
  for (onnx::TensorProto& tensor : *proto.mutable_graph()->mutable_initializer()) {
    const StoredTensor& stored = model.initializers.at(tensor.name());
    tensor.set_raw_data(pack(*stored.values, stored.element));
  }
  return serialize(proto);
}

std::string encode_model(const ModelDefinition& definition) {
  onnx::ModelProto proto;
  // The oldest that has all of Backplane's types, and whose initializers need not be inputs.
  proto.set_ir_version(onnx::IR_VERSION_2020_5_8);
  proto.set_producer_name("Backplane");
  proto.add_opset_import()->set_version(definition.opset);
  onnx::GraphProto& graph = *proto.mutable_graph();
  graph.set_name(definition.name);
  for (const ModelInput& input : definition.inputs) declare(*graph.add_input(), input);
  for (const ModelOutput& output : definition.outputs) declare(*graph.add_output(), output);
  for (const auto& [name, values] : definition.initializers) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    set_tensor(tensor, values);
  }
  for (const ModelNode& node : definition.nodes) set_node(*graph.add_node(), node);
  return serialize(proto);
}

}  // namespace backplane::network
