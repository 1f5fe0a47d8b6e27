// The cuda plugin's profilers on the stand-in. Devices 0 and 1 are two streams of one card, and device 2
// is another card. The operation "launch" runs the words of its attribute "symbols" once a step, the
// first for 1 µs, the second for 2 µs and so on.
#include <dlfcn.h>

#include <backplane/plugin.hpp>
#include <sstream>

#include "profiling/profilers.hpp"
#include "stand_in.hpp"

// NOLINTBEGIN(readability-identifier-naming): the linker's names
extern "C" void* __real_dlopen(const char* file, int mode);
extern "C" void* __wrap_dlopen(const char* file, int mode) {
  const bool missing =
      backplane::stand_in::card().library_missing && std::string_view(file) != "libcuda.so.1";
  return __real_dlopen(missing ? "libcupti.so.absent" : STAND_IN, mode);
}
// NOLINTEND(readability-identifier-naming)

namespace backplane::stand_in {
namespace {

namespace profiling = cuda::profiling;

class Plan final : public plugin::Plan {
 public:
  Plan(const Work& place, plugin::Request& request) {
    std::istringstream symbols(request.text("symbols", ""));
    for (Work work = place; symbols >> work.symbol; works_.push_back(work)) work.nanoseconds += 1000;
  }
  void prepare(const plugin::PlanInfo& /*info*/) override {}
  void execute(const plugin::Execution& call) override {
    for (std::int64_t step = 0; step < call.steps(); ++step) {
      for (const Work& work : works_) {
        trace(work);
        count(work);
      }
    }
  }

 private:
  std::vector<Work> works_;
};

class Device final : public plugin::HostDevice {
 public:
  explicit Device(std::uint32_t index) : place_{.context = 1 + index / 2, .stream = 10 + index} {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    auto* stream = reinterpret_cast<CUstream_st*>(std::uintptr_t{place_.stream});
    profilers_.target = {static_cast<int>(index / 2), stream, [this] { make_current(place_.context); }};
  }

  std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override {
    if (request.name() != "launch") request.decline_operation();
    return std::make_unique<Plan>(place_, request);
  }
  const void* find_table(std::string_view name) override { return profiling::find_table<profilers_of>(name); }

 private:
  static profiling::Profilers& profilers_of(bp_device device) {
    return static_cast<Device&>(from_handle(device)).profilers_;
  }

  Work place_;
  profiling::Profilers profilers_;
};

struct Backend final : plugin::Backend<Device> {
  int count_devices() override { return 3; }
  void describe(int /*index*/, bp_device_info& info) override { info.kind = BP_DEVICE_GPU; }
  std::unique_ptr<Device> open(plugin::OpenRequest& request) override {
    return std::make_unique<Device>(request.index);
  }
};

}  // namespace
}  // namespace backplane::stand_in

BACKPLANE_PLUGIN(backplane::stand_in::Backend)
