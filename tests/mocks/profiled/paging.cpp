// A CPU device whose operation "touch" faults in one fresh page a step on each of three threads: the
// caller's, one that is as old as the device, and one that starts for the purpose. "nap" sleeps for a
// millisecond a step.
#include <sys/mman.h>
#include <unistd.h>

#include <backplane/plugin.hpp>

#include "mocks/queue.hpp"

namespace backplane::mock {
namespace {

// The sanitizer's shadow of the pages would fault too.
[[gnu::no_sanitize_address]] void touch(std::int64_t pages) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const auto bytes = static_cast<std::size_t>(pages * page);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  for (std::int64_t i = 0; i < pages; ++i) static_cast<volatile char*>(memory)[i * page] = 1;
  munmap(memory, bytes);
}

struct Touch final : plugin::Plan {
  explicit Touch(Queue& worker) : pool(worker) {}
  void prepare(const plugin::PlanInfo& /*info*/) override {}
  void execute(const plugin::Execution& call) override {
    touch(call.steps());
    pool.wait(pool.push([&] { touch(call.steps()); }));
    std::thread(touch, call.steps()).join();
  }

  Queue& pool;
};

struct Nap final : plugin::Plan {
  void prepare(const plugin::PlanInfo& info) override { info.set("implementation", "asleep"); }
  void execute(const plugin::Execution& call) override {
    std::this_thread::sleep_for(std::chrono::milliseconds(call.steps()));
  }
};

struct Device final : plugin::HostDevice {
  std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override {
    if (request.name() == "touch") return std::make_unique<Touch>(pool);
    if (request.name() == "nap") return std::make_unique<Nap>();
    request.decline_operation();
  }

  Queue pool;
};

struct Backend final : plugin::Backend<Device> {
  std::unique_ptr<Device> open(plugin::OpenRequest& /*request*/) override {
    return std::make_unique<Device>();
  }
};

}  // namespace
}  // namespace backplane::mock

BACKPLANE_PLUGIN(backplane::mock::Backend)
