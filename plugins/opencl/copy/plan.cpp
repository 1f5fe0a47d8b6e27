#include <backplane/plugin/copy.hpp>
#include <cstdint>
#include <vector>

#include "copy_source.hpp"
#include "plans.hpp"

namespace backplane::opencl {
namespace {

#include "copy/arguments.h"

constexpr cl_long run_on_cpu = 16384;

Format format_of(bp_type type) {
  switch (type) {
    case BP_F64: return {8, 11, 52, 0, 0};
    case BP_F32: return {4, 8, 23, 0, 0};
    case BP_F16: return {2, 5, 10, 0, 0};
    case BP_BF16: return {2, 8, 7, 0, 0};
    case BP_I64: return {8, 0, 0, INT64_MIN, INT64_MAX};
    case BP_I32: return {4, 0, 0, INT32_MIN, INT32_MAX};
    case BP_U8: return {1, 0, 0, 0, UINT8_MAX};
    case BP_BOOL: return {1, 0, 0, 0, 1};
    default: plugin::decline("cannot copy " + plugin::type_name(type));
  }
}

class CopyPlan final : public plugin::Plan {
 public:
  CopyPlan(plugin::Request& request, Compiler& compiler)
      : compiler_(&compiler), source_(request.operand("source")), result_(request.operand("result")) {
    nest_.source_format = format_of(source_.type);
    nest_.result_format = format_of(result_.type);
  }

  void prepare(const plugin::PlanInfo& info) override {
    const std::vector<plugin::CopyLoop> loops = plugin::copy_loops(source_, result_);
    nest_.run = compiler_->target().cpu ? run_on_cpu : 1;
    nest_.row = loops.back().extent;
    nest_.rank = static_cast<cl_long>(loops.size());
    for (cl_long axis = 0; axis < nest_.rank; ++axis) {
      const plugin::CopyLoop& loop = loops[nest_.rank - 1 - axis];
      nest_.counts[axis] = axis == 0 ? divide_up(nest_.row, nest_.run) : loop.extent;
      nest_.source_strides[axis] = loop.source_stride;
      nest_.result_strides[axis] = loop.result_stride;
      tasks_ *= nest_.counts[axis];
    }
    const bool converts = source_.type != result_.type;
    compiler_->load(kernel_, {copy_source, {}}, converts ? "copy_converting" : "copy_bits");
    info.set("implementation", converts ? "strided conversion" : "strided copy");
  }

  void execute(const plugin::Execution& call) override {
    nest_.source_origin = origin_of(call[source_]);
    nest_.result_origin = origin_of(call[result_]);
    kernel_(tasks_, nest_, memory_of(call[source_].buffer), memory_of(call[result_].buffer));
    compiler_->queue().flush();
  }

 private:
  Compiler* compiler_;
  plugin::Operand source_;
  plugin::Operand result_;
  CopyNest nest_{};
  cl_long tasks_ = 1;
  Kernel<CopyNest, cl_mem, cl_mem> kernel_;
};

}  // namespace

std::unique_ptr<plugin::Plan> plan_copy(plugin::Request& request, Compiler& compiler) {
  return std::make_unique<CopyPlan>(request, compiler);
}

}  // namespace backplane::opencl
