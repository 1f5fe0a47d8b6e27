// Changed bytes rarely get past protobuf, so these change a model's attributes, shapes, constants and wiring.
#include <onnx.pb.h>

#include <algorithm>
#include <cstring>

#include "abuse/targets.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

namespace fs = std::filesystem;

// Any entry of a repeated field, which gets one if it has none.
template <class Field>
auto& any_of(Field& field, Dice& dice) {
  if (field.empty()) return *field.Add();
  return *field.Mutable(static_cast<int>(dice.integer(0, field.size() - 1)));
}

template <class Field, class Number>
void change_list(Field& field, Number value, Dice& dice) {
  if (dice.one_in(6)) {
    field.Add(value);
  } else if (dice.one_in(6) && !field.empty()) {
    field.RemoveLast();
  } else if (dice.one_in(6)) {
    std::fill(field.begin(), field.end(), value);
  } else {
    any_of(field, dice) = value;
  }
}

float edge_float(Dice& dice) { return static_cast<float>(edge_real(dice)); }

int any_type(Dice& dice) { return dice.pick({1, 1, 2, 3, 4, 5, 6, 7, 7, 9, 10, 11, 12, 16}); }

std::size_t width_of(int type) {
  constexpr std::array<std::size_t, 17> widths{4, 4, 1, 1, 2, 2, 4, 8, 1, 1, 2, 8, 4, 8, 8, 16, 2};
  return type >= 0 && type < std::ssize(widths) ? widths[type] : 1;
}

// Keeps the data as long as the shape needs, so that the tensor gets past the decoder.
void fit_data(onnx::TensorProto& tensor) {
  auto bytes = static_cast<double>(width_of(tensor.data_type()));
  for (const std::int64_t extent : tensor.dims()) bytes *= static_cast<double>(extent);
  if (bytes >= 0 && bytes <= 2048) tensor.mutable_raw_data()->resize(static_cast<std::size_t>(bytes));
}

void change_tensor(onnx::TensorProto& tensor, Dice& dice) {
  if (dice.one_in(8)) tensor.set_data_type(any_type(dice));
  if (dice.one_in(5)) change_list(*tensor.mutable_dims(), edge_integer(dice), dice);
  fit_data(tensor);
  std::string& data = *tensor.mutable_raw_data();
  const std::size_t width = width_of(tensor.data_type());
  if (data.size() < width || width > sizeof(double)) return;
  char* const element = &data[dice.seed() % (data.size() / width) * width];
  const std::int64_t integer = edge_integer(dice);
  const float single = edge_float(dice);
  const double real = edge_real(dice);
  const void* value = &integer;
  if (tensor.data_type() == onnx::TensorProto::FLOAT) value = &single;
  if (tensor.data_type() == onnx::TensorProto::DOUBLE) value = &real;
  std::memcpy(element, value, width);
}

void change_attribute(onnx::AttributeProto& attribute, Dice& dice) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: attribute.set_i(edge_integer(dice)); break;
    case onnx::AttributeProto::FLOAT: attribute.set_f(edge_float(dice)); break;
    case onnx::AttributeProto::INTS: change_list(*attribute.mutable_ints(), edge_integer(dice), dice); break;
    case onnx::AttributeProto::FLOATS:
      change_list(*attribute.mutable_floats(), edge_float(dice), dice);
      break;
    case onnx::AttributeProto::TENSOR: change_tensor(*attribute.mutable_t(), dice); break;
    default: attribute.set_s(mutate_bytes(attribute.s(), "ij,...k->", dice));
  }
}

// The same extent changes on every input, half of the time, so that they still go together.
void change_inputs(onnx::GraphProto& graph, Dice& dice) {
  const auto shape_of = [](onnx::ValueInfoProto& input) {
    return input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
  };
  auto& axes = *shape_of(any_of(*graph.mutable_input(), dice));
  const std::int64_t extent = edge_integer(dice);
  if (dice.one_in(6)) {
    axes.Add()->set_dim_value(extent);
  } else if (dice.one_in(6) && !axes.empty()) {
    axes.RemoveLast();
  } else if (dice.one_in(2)) {
    any_of(axes, dice).set_dim_value(extent);
  } else {
    const std::int64_t old = any_of(axes, dice).dim_value();
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
      for (auto& axis : *shape_of(input))
        axis.set_dim_value(axis.dim_value() == old ? extent : axis.dim_value());
    }
  }
}

void change_types(onnx::GraphProto& graph, Dice& dice) {
  const int old = any_of(*graph.mutable_input(), dice).type().tensor_type().elem_type();
  const int type = any_type(dice);
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    if (input.type().tensor_type().elem_type() == old)
      input.mutable_type()->mutable_tensor_type()->set_elem_type(type);
  }
  for (onnx::ValueInfoProto& output : *graph.mutable_output()) output.clear_type();
}

void make_constant(onnx::GraphProto& graph, Dice& dice) {
  const onnx::ValueInfoProto& input = any_of(*graph.mutable_input(), dice);
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(input.name());
  tensor.set_data_type(input.type().tensor_type().elem_type());
  for (const auto& axis : input.type().tensor_type().shape().dim()) tensor.add_dims(axis.dim_value());
  fit_data(tensor);
}

// Appends the other graph, with one of its inputs taken from this one's output.
void graft(onnx::GraphProto& graph, onnx::GraphProto& other, Dice& dice) {
  const std::string suffix = std::to_string(graph.node_size());
  const std::string joint = any_of(*other.mutable_input(), dice).name();
  const std::string source = any_of(*graph.mutable_output(), dice).name();
  const auto rename = [&](std::string& name) {
    if (!name.empty()) name = name == joint ? source : name + suffix;
  };
  for (onnx::NodeProto& node : *other.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
  }
  for (auto& input : *other.mutable_input()) *input.mutable_name() += suffix;
  for (auto& tensor : *other.mutable_initializer()) *tensor.mutable_name() += suffix;
  for (auto& output : *other.mutable_output()) {
    rename(*output.mutable_name());
    output.clear_type();
  }
  if (dice.one_in(2)) graph.clear_output();
  graph.MergeFrom(other);
}

void change_node(onnx::GraphProto& graph, const onnx::NodeProto& theirs, Dice& dice) {
  onnx::NodeProto& node = any_of(*graph.mutable_node(), dice);
  switch (dice.integer(0, 5)) {
    case 0: node.set_op_type(theirs.op_type()); break;
    case 1: node.mutable_attribute()->MergeFrom(theirs.attribute()); break;
    case 2: node.clear_attribute(); break;
    case 3: node.add_output("more"); break;
    case 4: node.add_input(any_of(*graph.mutable_input(), dice).name()); break;
    default:
      any_of(*node.mutable_input(), dice) = dice.one_in(3) ? "" : any_of(*graph.mutable_input(), dice).name();
  }
}

// With its short lists of integers as constants, since most of those decide a shape.
std::string seed_of(const fs::path& folder) {
  onnx::ModelProto model;
  model.ParseFromString(read_file(folder / "model.onnx"));
  onnx::GraphProto& graph = *model.mutable_graph();
  for (int i = 1; i < graph.input_size(); ++i) {
    onnx::TensorProto tensor;
    const std::string bytes = read_file(folder / "test_data_set_0" / ("input_" + std::to_string(i) + ".pb"));
    if (bytes.empty() || bytes.size() > 128 || !tensor.ParseFromString(bytes)) continue;
    tensor.set_name(graph.input(i).name());
    *graph.add_initializer() = tensor;
  }
  return model.SerializeAsString();
}

}  // namespace

std::vector<std::string> onnx_seeds() {
  constexpr std::uintmax_t largest_bytes = 4096;
  std::vector<std::string> seeds;
  for (const fs::path& root : {fs::path("/usr/share/libonnx-testdata/data"), outside_data("onnx-node")}) {
    std::error_code absent;
    for (const auto& entry : fs::recursive_directory_iterator(root, absent)) {
      if (entry.path().filename() == "model.onnx" && entry.file_size() <= largest_bytes)
        seeds.push_back(seed_of(entry.path().parent_path()));
    }
  }
  std::ranges::sort(seeds);
  return seeds;
}

std::string mutate_onnx(std::string bytes, std::string_view other, Dice& dice) {
  onnx::ModelProto model;
  onnx::ModelProto donor;
  if (dice.one_in(40) || !model.ParseFromString(bytes) || !donor.ParseFromString(std::string(other)))
    return mutate_bytes(std::move(bytes), other, dice);
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& node = any_of(*graph.mutable_node(), dice);
  const std::int64_t choice = dice.integer(0, 19);
  if (choice < 6 && node.attribute_size() > 0) {
    change_attribute(any_of(*node.mutable_attribute(), dice), dice);
  } else if (choice < 10 && graph.initializer_size() > 0) {
    change_tensor(any_of(*graph.mutable_initializer(), dice), dice);
  } else if (choice < 14) {
    change_inputs(graph, dice);
  } else {
    switch (choice) {
      case 14: change_types(graph, dice); break;
      case 15: make_constant(graph, dice); break;
      case 16: any_of(*model.mutable_opset_import(), dice).set_version(dice.integer(6, 25)); break;
      case 17: change_node(graph, any_of(*donor.mutable_graph()->mutable_node(), dice), dice); break;
      default: graft(graph, *donor.mutable_graph(), dice);
    }
  }
  return model.SerializeAsString();
}

}  // namespace backplane::tests
