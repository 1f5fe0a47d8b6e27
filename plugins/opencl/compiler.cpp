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

Owned<cl_program, clReleaseProgram> build(const Queue& queue, const char* source,
                                          const std::string& options) {
  const plugin::Scope scope("opencl build", BP_PHASE_PREPARE);
  cl_device_id device = queue.hardware().id;
  Owned<cl_program, clReleaseProgram> program(
      create("clCreateProgramWithSource", clCreateProgramWithSource, queue.context(), 1, &source, nullptr));
  const cl_int status = clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw plugin::Error(BP_FAILED, "the driver cannot compile a kernel with " + options + ":\n" +
                                       query<std::string>(clGetProgramBuildInfo, program.get(), device,
                                                          CL_PROGRAM_BUILD_LOG));
  }
  check(status, "clBuildProgram");
  return program;
}

}  // namespace

void Target::require(bp_type type) const {
  if (type == BP_F64 && !fp64) plugin::decline("this device has no f64 arithmetic (cl_khr_fp64); use f32");
}

Entry& Compiler::find(const Program& program, const char* name) {
  const std::string options = options_for(program, target_);
  Built& built = built_[{program.source, options}];
  if (!built.program) built.program = build(*queue_, program.source, options);
  Entry& entry = built.entries[name];
  if (entry.name == nullptr) {
    entry.kernel.reset(create("clCreateKernel", clCreateKernel, built.program.get(), name));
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
