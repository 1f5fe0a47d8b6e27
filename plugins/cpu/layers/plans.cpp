#include "layers/plans.hpp"

#include "layers/loops.hpp"
#include "layers/recipe.hpp"

namespace backplane::cpu::layers {
namespace {

class RecipePlan final : public plugin::Plan {
 public:
  explicit RecipePlan(const Context& context) : recipe(context) {}

  void prepare(const plugin::PlanInfo& info) override { recipe.prepare(info); }
  void execute(const plugin::Execution& call) override { recipe.run(call); }

  Recipe recipe;
};

template <class Description>
std::unique_ptr<plugin::Plan> plan_primitives(const Context& context, const Description& description) {
  const ThreadCount threads(context);
  auto plan = std::make_unique<RecipePlan>(context);
  try {
    write(plan->recipe, description);
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) throw std::bad_alloc();
    return nullptr;
  }
  return plan;
}

}  // namespace

std::unique_ptr<plugin::Plan> plan(const Context& context, plugin::Request& request) {
  const std::string_view name = request.name();
  if (name == "copy")
    return plan_primitives(context, Copy{request.operand("source"), request.operand("result")});
  if (name == "matmul") return plan_primitives(context, plugin::Matmul(request));
  if (name == "pool" || name == "pool_gradient") return plan_primitives(context, plugin::Pool(request));
  if (name == "reduce") return plan_primitives(context, plugin::Reduce(request));
  if (name == "softmax") return plan_primitives(context, plugin::Softmax(request));
  if (name == "gather") return plan_loops(context, plugin::Gather(request));
  if (name == "update") return plan_loops(context, plugin::Update(request));
  if (name != "elementwise") return nullptr;
  const plugin::Elementwise operation(request);
  if (auto primitives = plan_primitives(context, operation)) return primitives;
  return plan_loops(context, operation);
}

}  // namespace backplane::cpu::layers
