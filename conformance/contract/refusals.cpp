// What a later Backplane might ask. A plugin that accepted it would be silently wrong.
#include "conformance/draw.hpp"
#include "conformance/rig.hpp"

namespace backplane::conformance {
namespace {

constexpr const char* novelty = "not_yet_invented";

void require_declined(Trial& trial, const RawOperation& operation, const std::string& what) {
  trial.begin(what);
  const Raw raw(trial.device);
  const Answer asked = raw.ask(raw.plugin.supports, operation.get());
  require(asked.status == BP_UNSUPPORTED, "supports returned {} for {}, and not BP_UNSUPPORTED",
          to_string(asked), what);

  std::vector<bp_tensor> open = operation.tensors;
  std::vector<std::int64_t*> strides;
  strides.reserve(open.size());
  for (bp_tensor& tensor : open) strides.push_back(tensor.strides);
  bp_plan_info info{.struct_size = sizeof info, .strides = strides.data(), .properties = &no_properties};
  bp_plan plan = nullptr;
  const Answer prepared = raw.ask(raw.plugin.prepare, operation.get(), &info, &plan);
  if (prepared.status == BP_OK) raw.plugin.release_plan(raw.handle, plan);
  require(prepared.status == BP_UNSUPPORTED, "prepare returned {} for {}, which supports declines",
          to_string(prepared), what);
}

Operation accepted(Trial& trial, const Family& family) {
  try {
    return as_handed_over(accepted_sample(trial, &family).operation, trial.device);
  } catch (const Declined& reason) {
    throw Skipped(reason.what());
  }
}

void add_attribute(Trial& trial, Operation operation) {
  operation.attributes[novelty] = Integers{1};
  require_declined(trial, RawOperation(operation), "an unknown attribute of " + operation.name);
}

void add_operand(Trial& trial, Operation operation) {
  operation.operands.emplace_back(operation.operands.front()).name = novelty;
  require_declined(trial, RawOperation(operation), "an unknown operand of " + operation.name);
}

// An operation that has no such attribute must decline it all the more.
void change_values(Trial& trial, const Operation& operation) {
  for (const char* name : {"function", "activation", "math", "accumulate", "search", "tensor_cores"}) {
    Operation changed = operation;
    changed.attributes[name] = std::string(novelty);
    require_declined(trial, RawOperation(changed), fmt::format("an unknown {} of {}", name, operation.name));
  }
}

void change_types(Trial& trial, const Operation& operation) {
  for (const Operand& operand : operation.operands) {
    RawOperation changed(operation);
    for (bp_tensor& tensor : changed.tensors) {
      if (tensor.type == static_cast<bp_type>(operand.layout.type)) tensor.type = 99;
    }
    require_declined(trial, changed,
                     fmt::format("{} with {} in an unknown type", operation.name, operand.name));
  }
}

void add_flag(Trial& trial, const Operation& operation) {
  RawOperation changed(operation);
  changed.operands.front().flags |= 1U << 20U;
  require_declined(trial, changed, "an unknown flag on an operand of " + operation.name);
}

Operation unknown_operation(const Device& device) {
  Operation operation{.name = novelty, .operands = {dense({4}), dense({4})}};
  operation.operands[0].name = "source";
  operation.operands[1].name = "result";
  operation.operands[1].role = Role::output;
  return as_handed_over(operation, device);
}

void give_little_room(Trial& trial) {
  const RawOperation operation(unknown_operation(trial.device));
  const Raw raw(trial.device);
  static_cast<void>(
      answer_of([&](bp_error* error) { return raw.plugin.supports(raw.handle, operation.get(), error); }, 4));
}

void add_option(Trial& trial) {
  trial.begin("opening the device with an unknown option");
  try {
    static_cast<void>(trial.subject.open({.threads = 1, .options = {{novelty, Integers{1}}}}));
  } catch (const Unsupported& error) {
    require(!std::string_view(error.what()).ends_with("gave no reason"), "it declines without a message");
    return;
  }
  fail("open_device accepts an unknown option");
}

}  // namespace

void add_refusal_cases(Cases& cases) {
  cases.push_back({"refusals/unknown-option", add_option});
  cases.push_back({"refusals/unknown-operation", [](Trial& trial) {
                     require_declined(trial, RawOperation(unknown_operation(trial.device)),
                                      "an unknown operation");
                   }});
  cases.push_back({"refusals/message-fits-its-room", give_little_room});
  const auto add = [&](const char* name, const auto& spoil) {
    for (const Family& family : families()) {
      cases.push_back({fmt::format("refusals/unknown-{}/{}", name, family.operation),
                       [&family, spoil](Trial& trial) { spoil(trial, accepted(trial, family)); }});
    }
  };
  add("attribute", &add_attribute);
  add("operand", &add_operand);
  add("value", &change_values);
  add("type", &change_types);
  add("flag", &add_flag);
}

}  // namespace backplane::conformance
