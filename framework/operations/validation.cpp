#include "operations/validation.hpp"

#include <bit>

namespace backplane::detail {
namespace {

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

ValidOperation::ValidOperation(Operation operation) : Operation(std::move(operation)) {
  if (name.empty()) throw InvalidInput("an operation needs a name");
  for (Operand& operand : operands) {
    if (std::ranges::count(operands, operand.name, &Operand::name) > 1) {
      refuse("two operands are named '{}'", operand.name);
    }
    settle_layout(operand, *this);
  }
  if (name == "conv") validate_conv(*this);
  if (name == "conv_data_gradient") validate_conv_data_gradient(*this);
  if (name == "conv_weights_gradient") validate_conv_weights_gradient(*this);
  if (name == "copy") validate_copy(*this);
  if (name == "heat") validate_heat(*this);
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

}  // namespace backplane::detail
