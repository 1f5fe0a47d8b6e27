#include "operations/validation.hpp"

#include <bit>

#include "operations/registry.hpp"

namespace backplane::detail {
namespace {

struct BuiltIn {
  std::string_view name;
  void (*validate)(ValidOperation&);
};

constexpr auto built_ins = std::to_array<BuiltIn>({
    {"conv", validate_conv},
    {"conv_data_gradient", validate_conv_data_gradient},
    {"conv_weights_gradient", validate_conv_weights_gradient},
    {"copy", validate_copy},
    {"elementwise", validate_elementwise},
    {"gather", validate_gather},
    {"heat", validate_heat},
    {"matmul", validate_matmul},
    {"pool", validate_pool},
    {"pool_gradient", validate_pool_gradient},
    {"reduce", validate_reduce},
    {"softmax", validate_softmax},
    {"update", validate_update},
});

void settle_layout(Operand& operand, const ValidOperation& operation) {
  Layout& layout = operand.layout;
  if (operand.open_strides) layout = Layout::dense(layout.type, layout.shape);
  static_cast<void>(layout.reach());
  if (operand.role == Role::output && !layout.writable()) {
    operation.refuse("cannot write to {}, {}: it is flipped, or its elements overlap", operand.name,
                     to_string(layout));
  }
  if (operand.role == Role::constant && operand.open_strides) {
    operation.refuse("{} is constant, so its strides are those of its data and cannot be open", operand.name);
  }
}

void settle_alignment(Operand& operand, const ValidOperation& operation, const Device& device) {
  const std::int64_t most = device.info().alignment;
  if (operand.alignment == 0) operand.alignment = most;
  if (operand.alignment < 0 || operand.alignment > most ||
      !std::has_single_bit(static_cast<std::uint64_t>(operand.alignment))) {
    operation.refuse("the alignment of {} is {}; it must be a power of two up to {}", operand.name,
                     operand.alignment, most);
  }
}

}  // namespace

bool is_built_in(std::string_view name) { return std::ranges::count(built_ins, name, &BuiltIn::name) > 0; }

ValidOperation::ValidOperation(Operation operation) : Operation(std::move(operation)) {
  if (name.empty()) throw InvalidInput("an operation needs a name");
  for (Operand& operand : operands) {
    if (std::ranges::count(operands, operand.name, &Operand::name) > 1) {
      refuse("two operands are named '{}'", operand.name);
    }
    settle_layout(operand, *this);
  }
  const auto* built_in = std::ranges::find(built_ins, name, &BuiltIn::name);
  if (built_in != built_ins.end()) {
    takes_steps = name == "heat";
    built_in->validate(*this);
    return;
  }
  definition = registered_operation(name);
  if (!definition) return;
  takes_steps = definition->takes_steps;
  if (definition->validate) definition->validate(*this);
}

ValidOperation::ValidOperation(Operation operation, const Device& device)
    : ValidOperation(std::move(operation)) {
  for (Operand& operand : operands) settle_alignment(operand, *this, device);
}

bool ValidOperation::empty() const {
  const auto is_output = [](const Operand& operand) { return operand.role == Role::output; };
  return std::ranges::any_of(operands, is_output) &&
         std::ranges::none_of(operands, [&](const Operand& operand) {
           return is_output(operand) && operand.layout.count() > 0;
         });
}

const Layout* ValidOperation::optional_input(const std::string& operand) const {
  const auto found = std::ranges::find(operands, operand, &Operand::name);
  if (found == operands.end()) return nullptr;
  if (found->role == Role::output) refuse("{} must be an input", operand);
  return &found->layout;
}

const Layout& ValidOperation::input(const std::string& operand) const {
  const Layout* layout = optional_input(operand);
  if (!layout) refuse("the input '{}' is missing", operand);
  return *layout;
}

const Layout* ValidOperation::optional_output(const std::string& operand) const {
  const auto found = std::ranges::find(operands, operand, &Operand::name);
  if (found == operands.end()) return nullptr;
  if (found->role != Role::output) refuse("{} must be an output", operand);
  return &found->layout;
}

const Layout& ValidOperation::output(const std::string& operand) const {
  const auto found = std::ranges::find(operands, operand, &Operand::name);
  if (found == operands.end() || found->role != Role::output) refuse("the output '{}' is missing", operand);
  return found->layout;
}

void ValidOperation::require(const char* operand, const Layout* layout, Type type, const Dims& shape) const {
  if (layout && (layout->type != type || layout->shape != shape))
    refuse("{} is {}; it must be {} {}", operand, to_string(*layout), to_string(type), to_string(shape));
}

bool ValidOperation::take_choice(const std::string& attribute, const char* fallback, const char* other) {
  const auto value = take<std::string>(attribute, fallback);
  if (value != fallback && value != other)
    refuse("the {} is '{}'; use {} or {}", attribute, value, fallback, other);
  return value == other;
}

bool ValidOperation::take_flag(const std::string& attribute) {
  const std::int64_t value = take(attribute, Integers{0})[0];
  if (value != 0 && value != 1) refuse("{} is {}; use 0 or 1", attribute, value);
  return value == 1;
}

void add_input(Operation& operation, const char* name, std::optional<Operand> operand) {
  if (operand) operation.operands.emplace_back(std::move(*operand)).name = name;
}

void add_output(Operation& operation, const char* name, std::optional<Operand> operand) {
  if (operand) operand->role = Role::output;
  add_input(operation, name, std::move(operand));
}

}  // namespace backplane::detail
