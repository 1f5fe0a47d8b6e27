// For a toolkit whose CUPTI is missing, or too old for counters.
#include "diagnostics.hpp"
#include "profiling/profilers.hpp"

namespace backplane::cuda::profiling {

#ifndef BACKPLANE_CUPTI_LIBRARY
std::unique_ptr<Session> start_tracing(const Target& /*target*/) {
  throw plugin::Error(BP_UNAVAILABLE,
                      "was built without CUPTI; install it, or set CUPTI_ROOT, and build again");
}
#endif

std::unique_ptr<Session> start_counters(const Target& /*target*/,
                                        const std::vector<std::string>& /*metrics*/) {
  throw plugin::Error(BP_UNAVAILABLE, "has counters only if built with the CUPTI of CUDA 12.6.2 or later");
}

}  // namespace backplane::cuda::profiling

#ifndef BACKPLANE_CUPTI_LIBRARY
void backplane::cuda::examine_cupti(const LibraryExamination& examination) {
  examination.report(BP_SEVERITY_NOTE, "no-cupti",
                     "it has no kernel tracing or counters, because it was built without CUPTI",
                     "to profile kernels, install CUPTI or set CUPTI_ROOT, and build again");
}
#endif
