#include "compiler.hpp"

#include <algorithm>

namespace backplane::opencl {
namespace {

std::string options_for(const Program& program, const Target& target) {
  // Without -w, PoCL counts its own headers' warnings on the user's terminal.
  std::string options = "-cl-std=CL1.2 -w -DFOR_CPU=" + std::to_string(target.cpu ? 1 : 0);
  if (program.flush_subnormals) options += " -cl-denorms-are-zero";
  for (const auto& [name, value] : program.macros) options += " -D" + name + "=" + std::to_string(value);
  return options;
}

}  // namespace

void Target::require(bp_type type) const {
  if (type == BP_F64 && !fp64) plugin::decline("this device has no f64 arithmetic (cl_khr_fp64); use f32");
}

Entry& Compiler::find(const Program& program, const char* name) {
  cl_program built = queue_->context().program(program.source, options_for(program, target_));
  Entry& entry = entries_[{built, name}];
  if (entry.name == nullptr) {
    entry.kernel.reset(create("clCreateKernel", clCreateKernel, built, name));
    entry.widest = widest_range(entry.kernel.get());
    entry.name = name;
  }
  return entry;
}

Range Compiler::widest_range(cl_kernel kernel) const {
  const Hardware& hardware = queue_->hardware();
  // More than one for each core lets the driver even out their speeds.
  if (target_.cpu) return {std::size_t{8} * hardware.compute_units, 1};

  const auto allowed =
      query<std::size_t>(clGetKernelWorkGroupInfo, kernel, hardware.id, CL_KERNEL_WORK_GROUP_SIZE);
  std::size_t group_size = 256;
  while (group_size > std::min(allowed, hardware.largest_group)) group_size /= 2;
  // Several times what a compute unit holds at once, so that the last wave is a small part.
  return {std::size_t{64} * hardware.compute_units, group_size};
}

}  // namespace backplane::opencl
