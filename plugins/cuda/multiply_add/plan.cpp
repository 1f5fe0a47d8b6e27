#include "multiply_add/plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "multiply_add/kernels.hpp"

namespace backplane::cuda::multiply_add {
namespace {

constexpr std::chrono::duration<double> step_time(100e-6);

bp_type type_named(const std::string& name) {
  if (name == "f64") return BP_F64;
  if (name == "f32") return BP_F32;
  if (name == "f16") return BP_F16;
  if (name == "bf16") return BP_BF16;
  plugin::decline("has multiply_add for the types f64, f32, f16 and bf16, and not '" + name + "'");
}

class MultiplyAddPlan final : public plugin::Plan {
 public:
  MultiplyAddPlan(const Queue& queue, plugin::Request& request)
      : queue_(queue), result_(request.operand("result")), variants_(variants()) {
    if (result_.type != BP_F32 || result_.rank != 1 || result_.extents[0] != 1)
      throw plugin::Error(BP_INVALID, "the result of multiply_add must be f32 [1]");
    const std::string name = request.text("type", "f32");
    const bp_type type = type_named(name);
    const std::string tensor_cores = request.text("tensor_cores", "off");
    if (tensor_cores != "on" && tensor_cores != "off")
      plugin::decline("takes tensor_cores 'on' for multiply_add, and not '" + tensor_cores + "'");

    const int capability = 10 * queue.attribute(cudaDevAttrComputeCapabilityMajor) +
                           queue.attribute(cudaDevAttrComputeCapabilityMinor);
    std::erase_if(variants_, [&](const Variant& variant) {
      return variant.type != type || variant.tensor_cores != (tensor_cores == "on") ||
             variant.least_capability > capability;
    });
    if (variants_.empty()) {
      plugin::decline("has no " + name + " multiply_add for this card" +
                      (tensor_cores == "on" ? "'s tensor cores" : ""));
    }
  }

  void prepare(const plugin::PlanInfo& info) override {
    const auto variant = std::ranges::find_if(variants_, [&](const Variant& each) { return compiled(each); });
    if (variant == variants_.end())
      plugin::decline("was built for older cards; add this one to CMAKE_CUDA_ARCHITECTURES");
    kernel_ = variant->kernel;
    // As many blocks as run at once, so that all begin and end together.
    const int blocks = queue_.load(kernel_, block_threads);
    launch_ = {.grid = static_cast<unsigned>(blocks), .block = block_threads};
    rounds_ = rounds_in_a_step();
    info.set("implementation", variant->instruction);
    info.set("tensor_cores", variant->tensor_cores ? "yes" : "no");
    info.set("operations", std::to_string(variant->operations * rounds_ * blocks * block_threads));
  }

  void execute(const plugin::Execution& call) override {
    if (call.steps() > std::numeric_limits<std::int64_t>::max() / rounds_)
      throw plugin::Error(BP_INVALID, "multiply_add cannot count so many steps");
    queue_.launch(kernel_, launch_, {.result = call.data<float>(result_), .rounds = rounds_ * call.steps()});
  }

 private:
  // The card may be running code for an older one, which lacks its instructions.
  [[nodiscard]] bool compiled(const Variant& variant) const {
    queue_.make_current();
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(variant.kernel)),
          "loading a kernel");
    return attributes.ptxVersion >= variant.least_capability;
  }

  [[nodiscard]] std::int64_t rounds_in_a_step() const {
    const Queue::Memory result = queue_.try_allocate(sizeof(float));
    if (!result) throw plugin::Error(BP_OUT_OF_MEMORY, "the card has no room for a trial of multiply_add");
    const auto time = [&](std::int64_t rounds) {
      const Event begin = queue_.record();
      queue_.launch(kernel_, launch_, {.result = reinterpret_cast<float*>(result.get()), .rounds = rounds});
      const Event end = queue_.record();
      queue_.wait(end.get());
      return queue_.time_between(begin.get(), end.get());
    };
    // Until the launch is a small part. The shorter of two trials leaves out what a first one sets up.
    for (std::int64_t rounds = 1;; rounds *= 4) {
      const double steps = std::min(time(rounds), time(rounds)) / step_time;
      if (steps >= 5) return std::max<std::int64_t>(std::llround(static_cast<double>(rounds) / steps), 1);
    }
  }

  const Queue& queue_;
  plugin::Operand result_;
  std::vector<Variant> variants_;
  Kernel<Arguments> kernel_ = nullptr;
  Launch launch_;
  std::int64_t rounds_ = 1;
};

}  // namespace

std::unique_ptr<plugin::Plan> plan(const Queue& queue, plugin::Request& request) {
  return std::make_unique<MultiplyAddPlan>(queue, request);
}

}  // namespace backplane::cuda::multiply_add
