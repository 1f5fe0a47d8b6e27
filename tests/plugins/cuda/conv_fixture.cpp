#include "conv_fixture.hpp"

#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <vector>

namespace backplane::cuda_test {
namespace {

/// The outputs, in f64.
std::vector<Array> run(const Plan& plan, const Case& problem) {
  const std::vector<Operand> operands = operation_for(problem).operands;
  std::vector<Guarded> tensors;
  for (const Operand& operand : operands) {
    tensors.emplace_back(plan.device(), operand.layout, problem.shift);
    if (operand.role == Role::output) continue;
    tensors.back().write(Array::random(Type::f64, operand.layout.shape, tensors.size(), -2.9, 2.9)
                             .as(Type::i32)
                             .as(problem.type));
  }
  std::vector<Plan::Binding> bindings;
  bindings.reserve(tensors.size());
  for (const Guarded& tensor : tensors) bindings.emplace_back(tensor.tensor());
  const Tensor workspace = plan.allocate_workspace();
  const std::size_t allocations = emulator::card().allocations;
  plan.execute(bindings, {.workspace = &workspace});
  EXPECT_EQ(emulator::card().allocations, allocations) << "execute allocated";

  std::vector<Array> outputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].role == Role::output) outputs.push_back(tensors[i].read().as(Type::f64));
  }
  return outputs;
}

/// One for the process, because the framework reads the variable once.
struct CacheFolder {
  CacheFolder() { setenv("BACKPLANE_CACHE_DIR", path.c_str(), 1); }
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;
  ~CacheFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path = testing::TempDir() + "backplane-cuda-" + std::to_string(getpid());
};

}  // namespace

Operation operation_for(const Case& problem) {
  const auto operand = [&](const Layout& layout) {
    return Operand{.layout = layout, .alignment = problem.shift == 0 ? 16 : size_of(problem.type)};
  };
  const Operand x = operand(problem.arrange(problem.type, problem.x));
  const Operand w = operand(problem.arrange(problem.type, problem.w));
  const Operand y = operand(problem.arrange(problem.type, conv_shape(problem.x, problem.w, problem.options)));
  std::optional<Operand> bias;
  if (problem.bias) bias = operand(Layout::dense(problem.type, {problem.w[0]}));
  if (problem.pass == Pass::data) return conv_data_gradient_operation({y, w, x}, problem.options);
  if (problem.pass == Pass::weights) return conv_weights_gradient_operation({x, y, w, bias}, problem.options);
  return conv_operation({x, w, bias, y, problem.residual ? std::optional(y) : std::nullopt}, problem.options);
}

void ConvOnEitherCard::SetUp() {
  std::filesystem::remove_all(cache());
  EitherCard::SetUp();
  if (IsSkipped()) return;
  try {
    plan_of({{1, 1, 1, 1}, {1, 1, 1, 1}});
  } catch (const Unsupported& refusal) {
    const std::string reason = refusal.what();
    if (reason.find("needs cuDNN") == std::string::npos && reason.find("starting cuDNN") == std::string::npos)
      throw;
    GTEST_SKIP() << reason;
  }
  emulator::card().engines.clear();
}

std::filesystem::path ConvOnEitherCard::cache() {
  static const CacheFolder folder;
  return folder.path / "cuda-conv";
}

Properties ConvOnEitherCard::plan_of(const Case& problem) {
  const Plan plan = prepare_quickly(operation_for(problem), open());
  Properties properties = plan.properties();
  properties["workspace_bytes"] = std::to_string(plan.workspace_bytes());
  return properties;
}

Properties ConvOnEitherCard::expect_as_reference(const Case& problem) {
  const Operation operation = operation_for(problem);
  SCOPED_TRACE(operation.name + " of " + to_string(problem.arrange(problem.type, problem.x)) + " by " +
               to_string(problem.w));
  const Plan plan = prepare_quickly(operation, open());
  Case exact = problem;
  exact.options.math = Math::strict;
  exact.options.tuning = {};
  const std::vector<Array> outputs = run(plan, problem);
  const std::vector<Array> expected = run(operation_for(exact).prepare(open_reference()), exact);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(std::ranges::equal(outputs[i].values<double>(), expected[i].values<double>()))
        << "output " << i << " of " << testing::PrintToString(plan.properties());
  }
  return plan.properties();
}

}  // namespace backplane::cuda_test
