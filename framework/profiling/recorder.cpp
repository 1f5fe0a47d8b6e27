#include "profiling/recorder.hpp"

#include <fmt/core.h>

#include <backplane/error.hpp>
#include <cmath>
#include <deque>

#include "loading/device_state.hpp"
#include "profiling/kernel_log.hpp"
#include "profiling/perf_counters.hpp"

namespace backplane::detail {
namespace {

// A device, and where its findings go.
struct Subject {
  DeviceState& device;
  KernelLog& log;
  std::string id = device.info.id();

  // Whether the wait succeeded. The profiler's waits must not take an error from the device's user.
  template <class Wait>
  [[nodiscard]] bool quietly(const Wait& wait) const {
    try {
      wait();
      return true;
    } catch (const Error& error) {
      device.defer(std::current_exception());
      log.add_note(fmt::format("{}; some launches may be missing.", error.what()));
      return false;
    }
  }
  void drain() const {
    static_cast<void>(quietly([&] { device.synchronize(); }));
  }
};

class HostClock final : public Recorder {
 public:
  explicit HostClock(Subject subject) : subject_(std::move(subject)) {}

  void execute(const std::string& kernel, bp_plan plan, const bp_execution& execution) override {
    const Nanoseconds begin = monotonic_time();
    subject_.device.call(&bp_plugin::execute, plan, &execution);
    subject_.log.add_launch({subject_.id, kernel}, begin, monotonic_time() - begin);
  }

 private:
  Subject subject_;
};

// An event on either side of each launch. The contract cannot ask whether one has been reached, so a
// launch is read only when so many are behind it that waiting for it cannot leave the device idle.
class Events final : public Recorder {
 public:
  explicit Events(Subject subject) : subject_(std::move(subject)) {}

  void execute(const std::string& kernel, bp_plan plan, const bp_execution& execution) override {
    Pending launch{.kernel = kernel, .enqueued = monotonic_time(), .begin = record()};
    subject_.device.call(&bp_plugin::execute, plan, &execution);
    launch.end = record();
    pending_.push_back(std::move(launch));
    if (pending_.size() > most_pending) read_oldest();
  }

  void flush() override {
    while (!pending_.empty()) read_oldest();
  }

 private:
  static constexpr std::size_t most_pending = 1024;

  struct Recorded {
    explicit Recorded(const DeviceState& owner) : device(owner) {
      device.call(&bp_plugin::record_event, &event);
    }
    Recorded(const Recorded&) = delete;
    Recorded& operator=(const Recorded&) = delete;
    ~Recorded() { device.table().release_event(device.handle(), event); }

    const DeviceState& device;
    bp_event event = nullptr;
  };
  using Mark = std::unique_ptr<Recorded>;

  struct Pending {
    std::string kernel;
    Nanoseconds enqueued;
    Mark begin;
    Mark end;
  };

  [[nodiscard]] Mark record() const { return std::make_unique<Recorded>(subject_.device); }

  [[nodiscard]] Nanoseconds between(const Mark& from, const Mark& to) const {
    double seconds = 0;
    subject_.device.call(&bp_plugin::seconds_between, from->event, to->event, &seconds);
    return Nanoseconds(std::llround(seconds * 1e9));
  }

  // Events give only differences. A launch is placed by its distance from the one before, and held
  // between its enqueuing and now, so that the device's clock cannot drift away from the host's.
  void read(Pending& launch) {
    subject_.device.call(&bp_plugin::wait_event, launch.end->event);
    const Nanoseconds duration = between(launch.begin, launch.end);
    const Nanoseconds by_device = last_ ? last_time_ + between(last_, launch.begin) : launch.enqueued;
    const Nanoseconds begin = std::max(std::min(by_device, monotonic_time() - duration), launch.enqueued);
    subject_.log.add_launch({subject_.id, launch.kernel}, begin, duration);
    last_ = std::move(launch.end);
    last_time_ = begin + duration;
  }

  void read_oldest() {
    if (subject_.quietly([&] { read(pending_.front()); })) {
      pending_.pop_front();
    } else {
      pending_.clear();  // any of them may be the one that failed
    }
  }

  Subject subject_;
  std::deque<Pending> pending_;
  Mark last_;  // the end of the launch that was read last
  Nanoseconds last_time_{};
};

// Logs what one of the plugin's tables reports, under the kernels' own names unless it is given one.
class Sink {
 public:
  Sink(const Subject& subject, std::string_view name) : subject_(subject), name_(name) {}

  // A table that fails costs its records, and not the run.
  template <class Table, class... Arguments>
  void collect(const Table& table, Arguments... arguments) {
    const bp_kernel_sink sink{sizeof sink, this, launch, metric, lost};
    ErrorSlot error;
    if (table.collect(subject_.device.handle(), arguments..., &sink, error.get()) != BP_OK)
      subject_.log.add_note(
          fmt::format("{}: {}; some launches may be missing.", subject_.id, error.message()));
  }

 private:
  static const Sink& self(void* context) { return *static_cast<const Sink*>(context); }

  [[nodiscard]] KernelLog::Kernel named(const char* kernel) const {
    return {subject_.id, name_.empty() && kernel ? kernel : name_};
  }

  static void launch(void* context, const char* kernel, std::int64_t begin, std::int64_t end) noexcept {
    if (end < begin) return lost(context, 1);
    self(context).subject_.log.add_launch(self(context).named(kernel), Nanoseconds(begin),
                                          Nanoseconds(end - begin));
  }
  // A ratio of nothing to nothing is no value, and would spoil the mean of the others.
  static void metric(void* context, const char* kernel, const char* name, double value) noexcept {
    if (name && std::isfinite(value))
      self(context).subject_.log.add_metric(self(context).named(kernel), name, value);
  }
  static void lost(void* context, std::int64_t launches) noexcept {
    self(context).subject_.log.add_lost(launches);
  }

  const Subject& subject_;
  std::string_view name_;
};

template <class Table, class... Arguments>
void start(const Subject& subject, const Table& table, Arguments... arguments) {
  ErrorSlot error;
  const bp_status status = table.start(subject.device.handle(), arguments..., error.get());
  if (status != BP_OK) error.raise(status, subject.id);
}

class PluginTrace final : public Recorder {
 public:
  PluginTrace(Subject subject, const bp_trace_table& table) : subject_(std::move(subject)), table_(table) {
    start(subject_, table_);
  }
  ~PluginTrace() override { table_.stop(subject_.device.handle()); }

  void execute(const std::string& /*kernel*/, bp_plan plan, const bp_execution& execution) override {
    subject_.device.call(&bp_plugin::execute, plan, &execution);
    Sink(subject_, {}).collect(table_, 0);
  }
  void flush() override { flush_as({}); }
  void flush_as(std::string_view name) override {
    subject_.drain();
    Sink(subject_, name).collect(table_, 1);
  }

 private:
  Subject subject_;
  const bp_trace_table& table_;
};

class PluginCounters final : public Recorder {
 public:
  PluginCounters(Subject subject, const bp_counter_table& table, const std::vector<const char*>& metrics)
      : subject_(std::move(subject)), table_(table) {
    start(subject_, table_, metrics.data(), metrics.size());
  }
  ~PluginCounters() override { table_.stop(subject_.device.handle()); }

  void execute(const std::string& /*kernel*/, bp_plan plan, const bp_execution& execution) override {
    subject_.device.call(&bp_plugin::execute, plan, &execution);
    flush();  // nothing is being timed, and the plugin has room for few launches
  }
  void flush() override { flush_as({}); }
  void flush_as(std::string_view name) override {
    subject_.drain();
    Sink(subject_, name).collect(table_);
  }

 private:
  Subject subject_;
  const bp_counter_table& table_;
};

class HostCounters final : public Recorder {
 public:
  HostCounters(Subject subject, std::shared_ptr<const PerfCounters> counters)
      : subject_(std::move(subject)),
        counters_(std::move(counters)),
        timer_(time_kernels(subject_.device, subject_.log)) {}

  void execute(const std::string& kernel, bp_plan plan, const bp_execution& execution) override {
    subject_.drain();
    const PerfCounters::Reading before = counters_->read();
    timer_->execute(kernel, plan, execution);
    subject_.drain();
    for (const auto& [name, count] : counters_->since(before))
      subject_.log.add_metric({subject_.id, kernel}, name, count);
  }
  void flush() override { timer_->flush(); }
  void flush_as(std::string_view name) override { timer_->flush_as(name); }

 private:
  Subject subject_;
  std::shared_ptr<const PerfCounters> counters_;
  std::unique_ptr<Recorder> timer_;
};

}  // namespace

std::unique_ptr<Recorder> time_kernels(DeviceState& device, KernelLog& log) {
  const Subject subject{device, log};
  subject.drain();  // earlier work is not the profile's
  if (const auto* table = device.find_table<bp_trace_table>(BP_TRACE_TABLE)) {
    try {
      return std::make_unique<PluginTrace>(subject, *table);
    } catch (const Error& error) {
      log.add_note(fmt::format("{}. Each operation is timed as one kernel instead.", error.what()));
    }
  }
  if (device.has_queue()) return std::make_unique<Events>(subject);
  return std::make_unique<HostClock>(subject);
}

std::unique_ptr<Recorder> count_in_plugin(DeviceState& device, KernelLog& log,
                                          const std::vector<std::string>& metrics) {
  const Subject subject{device, log};
  const auto* table = device.find_table<bp_counter_table>(BP_COUNTER_TABLE);
  if (!table) throw Unavailable(subject.id + ": has no counters");
  std::vector<const char*> names;
  names.reserve(metrics.size());
  for (const std::string& metric : metrics) names.push_back(metric.c_str());
  subject.drain();
  return std::make_unique<PluginCounters>(subject, *table, names);
}

std::unique_ptr<Recorder> count_on_host(DeviceState& device, KernelLog& log,
                                        std::shared_ptr<const PerfCounters> counters) {
  return std::make_unique<HostCounters>(Subject{device, log}, std::move(counters));
}

}  // namespace backplane::detail
