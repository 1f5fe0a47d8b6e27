#include "operations/validation.hpp"

namespace backplane::detail {

// Only what departs from the default is added, since every eager call makes these anew.
void add_tuning(Attributes& attributes, const Tuning& tuning) {
  if (!tuning.algorithm.empty()) attributes.emplace("algorithm", tuning.algorithm);
  if (tuning.tensor_cores != TensorCores::any)
    attributes.emplace("tensor_cores", tuning.tensor_cores == TensorCores::on ? "on" : "off");
  if (tuning.search == Search::exhaustive) attributes.emplace("search", "exhaustive");
  if (tuning.workspace_limit) attributes.emplace("workspace_limit", Integers{*tuning.workspace_limit});
  if (tuning.deterministic) attributes.emplace("deterministic", Integers{1});
}

void validate_tuning(ValidOperation& operation) {
  operation.take<std::string>("algorithm", "");
  const auto cores = operation.take<std::string>("tensor_cores", "any");
  if (cores != "any" && cores != "on" && cores != "off")
    operation.refuse("tensor_cores is '{}'; use any, on or off", cores);
  operation.take_choice("search", "heuristic", "exhaustive");
  operation.take_flag("deterministic");
  if (operation.attributes.contains("workspace_limit")) {
    const std::int64_t limit = operation.take("workspace_limit", Integers{-1})[0];
    if (limit < 0) operation.refuse("the workspace limit is {} bytes; it must be 0 or more", limit);
    operation.workspace_limit = limit;
  }
}

}  // namespace backplane::detail
