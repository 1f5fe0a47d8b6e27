#include "clockwork.hpp"

#include <backplane/plugin.hpp>
#include <utility>

namespace backplane::mock {
namespace {

struct Launch {
  const char* kernel;
  std::chrono::nanoseconds begin;
  std::chrono::nanoseconds end;
};

struct Works {
  Ledger ledger;
  std::chrono::nanoseconds clock = std::chrono::steady_clock::now().time_since_epoch();
  std::vector<Launch> unreported;

  void run(const char* kernel, std::chrono::nanoseconds time) {
    if (ledger.table_running) unreported.push_back({kernel, clock, clock + time});
    clock += time;
  }
};

class Plan final : public plugin::Plan {
 public:
  Plan(Works& works, plugin::Request& request) : works_(works), name_(request.text("name", "by hand")) {}

  void prepare(const plugin::PlanInfo& info) override {
    const plugin::Scope scope("compile");
    works_.run("spring", 3 * step);  // a trial
    info.set("implementation", name_);
  }

  void execute(const plugin::Execution& call) override {
    ++works_.ledger.executes;
    for (std::int64_t i = 0; i < call.steps(); ++i) works_.run("spring", step);
    if (works_.ledger.table_running) works_.run("bell", step / 2);
  }

 private:
  Works& works_;
  std::string name_;
};

class Device final : public plugin::QueuedDevice {
 public:
  explicit Device(plugin::OpenRequest& request)
      : trace_(request.text("trace", "")), counters_(request.text("counters", "")) {}

  bp_buffer allocate(std::size_t /*bytes*/) override { plugin::decline("has no memory"); }
  void release(bp_buffer /*buffer*/) noexcept override {}
  void upload(bp_buffer, std::size_t, const void*, std::size_t) override {}
  void download(void*, bp_buffer, std::size_t, std::size_t) override {}
  std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override {
    if (request.name() != "wind") request.decline_operation();
    return std::make_unique<Plan>(works_, request);
  }

  void synchronize() override {
    ++works_.ledger.synchronizations;
    fail_if_told();
  }
  bp_event record_event() override {
    ++works_.ledger.events_made;
    ++works_.ledger.events_alive;
    return reinterpret_cast<bp_event>(new Mark{works_.clock, works_.ledger.executes});
  }
  void wait(bp_event event) override {
    Ledger& ledger = works_.ledger;
    ledger.least_backlog = std::min(ledger.least_backlog, ledger.executes - mark_of(event)->executes);
    fail_if_told();
  }
  std::chrono::duration<double> time_between(bp_event from, bp_event to) override {
    return mark_of(to)->time - mark_of(from)->time;
  }
  void release_event(bp_event event) noexcept override {
    --works_.ledger.events_alive;
    delete mark_of(event);
  }

  const void* find_table(std::string_view name) override {
    static constexpr bp_address_table addresses{
        sizeof addresses, [](bp_device) -> std::int32_t { return 0; },
        [](bp_device, bp_buffer buffer) -> void* { return buffer; },
        [](bp_device device) -> void* { return &self(device).works_.ledger; }};
    static constexpr bp_trace_table trace{sizeof trace, start_trace, collect_trace, stop};
    static constexpr bp_counter_table counters{sizeof counters, start_counters, collect_counters, stop};
    if (name == BP_TRACE_TABLE && !trace_.empty()) return &trace;
    if (name == BP_COUNTER_TABLE && !counters_.empty()) return &counters;
    return name == BP_ADDRESS_TABLE ? &addresses : nullptr;
  }

 private:
  struct Mark {
    std::chrono::nanoseconds time;
    std::int64_t executes;
  };
  static Mark* mark_of(bp_event event) { return reinterpret_cast<Mark*>(event); }
  static Device& self(bp_device device) { return static_cast<Device&>(from_handle(device)); }

  void fail_if_told() {
    if (std::exchange(works_.ledger.fail_next_wait, false)) throw std::runtime_error("the spring broke");
  }

  static bp_status start_trace(bp_device device, bp_error* error) {
    return plugin::detail::guarded(error, [&] {
      if (self(device).trace_ == "refuse") throw plugin::Error(BP_UNAVAILABLE, "the loupe is missing");
      self(device).works_.ledger.table_running = true;
    });
  }

  // As a driver does, it holds launches back until it has a bufferful.
  static bp_status collect_trace(bp_device device, std::int32_t drained, const bp_kernel_sink* sink,
                                 bp_error*) {
    Works& works = self(device).works_;
    if (drained == 0 && works.unreported.size() < 100) return BP_OK;
    for (const Launch& launch : std::exchange(works.unreported, {}))
      sink->launch(sink->context, launch.kernel, launch.begin.count(), launch.end.count());
    sink->lost(sink->context, std::exchange(works.ledger.lost, 0));
    return BP_OK;
  }

  static bp_status start_counters(bp_device device, const char* const* names, std::size_t count,
                                  bp_error* error) {
    return plugin::detail::guarded(error, [&] {
      if (count != 1 || std::string_view(names[0]) != "ticks")
        throw plugin::Error(BP_INVALID, "knows only the metric ticks");
      if (self(device).counters_ == "refuse") throw plugin::Error(BP_UNAVAILABLE, "ask the watchmaker");
      self(device).works_.ledger.table_running = true;
    });
  }

  static bp_status collect_counters(bp_device device, const bp_kernel_sink* sink, bp_error*) {
    for (const Launch& launch : std::exchange(self(device).works_.unreported, {}))
      sink->metric(sink->context, launch.kernel, "ticks",
                   static_cast<double>((launch.end - launch.begin).count()));
    return BP_OK;
  }

  static void stop(bp_device device) { self(device).works_.ledger.table_running = false; }

  std::string trace_;
  std::string counters_;
  Works works_;
};

struct Backend final : plugin::Backend<Device> {
  int count_devices() override { return 2; }
  void describe(int /*index*/, bp_device_info& info) override { info.kind = BP_DEVICE_GPU; }
  std::unique_ptr<Device> open(plugin::OpenRequest& request) override {
    return std::make_unique<Device>(request);
  }
};

}  // namespace
}  // namespace backplane::mock

BACKPLANE_PLUGIN(backplane::mock::Backend)
