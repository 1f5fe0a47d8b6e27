// Operations are checked once, here, so that no plugin repeats a check.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <backplane/conv.hpp>
#include <backplane/error.hpp>
#include <backplane/operation.hpp>
#include <backplane/tuning.hpp>
#include <string>
#include <variant>

namespace backplane {
struct OperationDefinition;
}

namespace backplane::detail {

bool is_built_in(std::string_view name);

/// An operation as plugins are promised it: well formed, with no attribute at its default, an
/// alignment for each operand, and dense strides where they are open.
struct ValidOperation : Operation {
  /// Leaves the alignments as they are.
  explicit ValidOperation(Operation operation);
  ValidOperation(Operation operation, const Device& device);

  /// Whether it has outputs and they are all empty, so that there is nothing to ask of a plugin.
  [[nodiscard]] bool empty() const;

  template <class... Values>
  [[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) const {
    throw InvalidInput(name + ": " + fmt::format(format, std::forward<Values>(values)...));
  }

  [[nodiscard]] const Layout* optional_input(const std::string& operand) const;
  [[nodiscard]] const Layout& input(const std::string& operand) const;
  [[nodiscard]] const Layout* optional_output(const std::string& operand) const;
  [[nodiscard]] const Layout& output(const std::string& operand) const;

  /// Refuses an operand of another type or shape. Null is one that is absent.
  void require(const char* operand, const Layout* layout, Type type, const Dims& shape) const;

  /// Whether a text attribute is `other`. It may only be that or `fallback`.
  bool take_choice(const std::string& attribute, const char* fallback, const char* other);
  /// An integer that is 0 by default, or 1.
  bool take_flag(const std::string& attribute);
  /// The attribute, which must be of the kind and length of `fallback`. Erases it if it equals that.
  template <class Values>
  Values take(const std::string& attribute, const Values& fallback) {
    const auto found = attributes.find(attribute);
    if (found == attributes.end()) return fallback;
    const auto* values = std::get_if<Values>(&found->second);
    if constexpr (std::is_same_v<Values, std::string>) {
      if (!values) refuse("{} must be text", attribute);
    } else if (!values || values->size() != fallback.size()) {
      refuse("{} must be {} {}", attribute, fallback.size(),
             std::is_same_v<Values, Reals> ? "reals" : "integers");
    }
    if (*values != fallback) return *values;
    attributes.erase(found);
    return fallback;
  }

  /// False for the built-in operations but heat. What another operation takes is up to its definition
  /// or its plugin.
  bool takes_steps = true;
  const OperationDefinition* definition = nullptr;  ///< if the application has registered it
  std::optional<std::int64_t> workspace_limit;      ///< in bytes, which the framework holds the plan to
};

/// With extents below 2^62 and strides, paddings and the like up to this, no index that a plugin computes
/// overflows.
inline constexpr std::int64_t largest_parameter = (std::int64_t{1} << 30) - 1;

/// These append an operand under its name, if there is one.
void add_input(Operation& operation, const char* name, std::optional<Operand> operand);
void add_output(Operation& operation, const char* name, std::optional<Operand> operand);

inline const char* name_of(Activation activation) { return activation == Activation::relu ? "relu" : "none"; }

void validate_conv(ValidOperation& operation);
void validate_conv_data_gradient(ValidOperation& operation);
void validate_conv_weights_gradient(ValidOperation& operation);
void validate_copy(ValidOperation& operation);
void validate_elementwise(ValidOperation& operation);
void validate_gather(ValidOperation& operation);
void validate_heat(ValidOperation& operation);
void validate_matmul(ValidOperation& operation);
void validate_pool(ValidOperation& operation);
void validate_pool_gradient(ValidOperation& operation);
void validate_reduce(ValidOperation& operation);
void validate_softmax(ValidOperation& operation);
void validate_update(ValidOperation& operation);

/// The attributes that a Tuning becomes, for the operations that take one.
void add_tuning(Attributes& attributes, const Tuning& tuning);
void validate_tuning(ValidOperation& operation);

}  // namespace backplane::detail
