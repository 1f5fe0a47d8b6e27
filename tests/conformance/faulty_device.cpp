// The queue runs only when the host waits, so a fault of order shows every time and not by chance.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <map>

#include "conformance/faults.hpp"

namespace backplane::faulty {

bool has(std::string_view fault) {
  static const std::string own = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&has), &self);
    return std::filesystem::path(self.dli_fname).filename().string();
  }();
  return own == fault;
}

namespace {

using Clock = std::chrono::steady_clock;
using Task = std::function<void()>;

struct Mark {
  bool reached = false;
  Clock::time_point time;
};

class Device final : public plugin::QueuedDevice {
 public:
  explicit Device(int threads) : threads_(threads) { opened_here = true; }
  ~Device() override {
    if (has("crashes-on-closing")) std::abort();
    closed = closed || has("closes-every-device");
    for (const auto& [size, block] : spare_) std::free(block);
  }

  bp_buffer allocate(std::size_t bytes) override {
    if (has("truncates-sizes"))
      bytes = std::max<std::uint32_t>(1, static_cast<std::uint32_t>(bytes) % (1U << 30U));
    if (closed || lost_) throw plugin::Error(BP_FAILED, "the context is lost");
    if (bytes > (std::size_t{1} << 30U)) {
      lost_ = has("dies-of-a-failed-allocation");
      throw std::bad_alloc();
    }
    const auto spare =
        std::find_if(spare_.begin(), spare_.end(), [&](const auto& block) { return block.first == bytes; });
    void* block = spare == spare_.end() ? std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment)
                                        : spare->second;
    if (spare != spare_.end()) spare_.erase(spare);
    sizes_[block] = bytes;
    return static_cast<bp_buffer>(block);
  }

  void release(bp_buffer buffer) noexcept override {
    submit(has("frees-buffers-at-once"), [this, buffer] {
      std::memset(buffer, 0xFF, sizes_.at(buffer));
      spare_.emplace_front(sizes_.extract(buffer).mapped(), buffer);
      if (spare_.size() <= 16) return;
      std::free(spare_.back().second);
      spare_.pop_back();
    });
  }

  void upload(bp_buffer to, std::size_t offset, const void* from, std::size_t bytes) override {
    if (has("rounds-offsets")) offset &= ~std::size_t{3};
    submit(has("hurries-small-uploads") && bytes <= 64,
           [=] { std::memcpy(reinterpret_cast<std::byte*>(to) + offset, from, bytes); });
  }

  void download(void* to, bp_buffer from, std::size_t offset, std::size_t bytes) override {
    if (has("downloads-whole-words")) bytes = (bytes + 3) / 4 * 4;
    submit(false, [=] { std::memcpy(to, reinterpret_cast<const std::byte*>(from) + offset, bytes); });
  }

  std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override {
    return faulty::plan(request, threads_, [this](Task task) { launch(std::move(task)); });
  }

  void synchronize() override {
    run_while([] { return true; });
  }
  bp_event record_event() override {
    auto* mark = new Mark;
    submit(has("marks-at-once"), [mark] { *mark = {true, Clock::now()}; });
    return reinterpret_cast<bp_event>(mark);
  }
  void wait(bp_event event) override {
    run_while([event] { return !mark_of(event).reached; });
  }
  std::chrono::duration<double> time_between(bp_event from, bp_event to) override {
    return (mark_of(to).time - mark_of(from).time) * (has("tells-milliseconds") ? 1000 : 1);
  }
  void release_event(bp_event event) noexcept override {
    submit(false, [event] { delete &mark_of(event); });
  }

  const void* find_table(std::string_view name) override {
    static constexpr bp_address_table addresses{sizeof addresses, [](bp_device) -> std::int32_t { return 0; },
                                                [](bp_device, bp_buffer buffer) -> void* {
                                                  return reinterpret_cast<std::byte*>(buffer) +
                                                         (has("overstates-its-alignment") ? 16 : 0);
                                                },
                                                [](bp_device) -> void* { return nullptr; }};
    if (name == BP_ADDRESS_TABLE) return &addresses;
    if (name == BP_CAPTURE_TABLE) return &capture;
    return name == BP_TRACE_TABLE ? &tracing : nullptr;
  }

 private:
  using Recording = std::vector<Task>;
  static constexpr std::size_t alignment = 64;
  static const bp_capture_table capture;
  static const bp_trace_table tracing;
  static inline bool closed = false;

  static Device& of(bp_device device) { return static_cast<Device&>(from_handle(device)); }
  static Mark& mark_of(bp_event event) { return *reinterpret_cast<Mark*>(event); }
  static std::int64_t now() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

  void submit(bool at_once, Task task) { at_once ? task() : queue_.push_back(std::move(task)); }

  void launch(Task task) {
    if (has("is-bound-to-its-thread") && !opened_here) throw plugin::Error(BP_FAILED, "no current context");
    if (recording_) recording_->push_back(task);
    if (recording_ && !has("runs-what-it-records")) return;
    submit(has("computes-on-another-queue"), [this, work = std::move(task)] {
      const std::int64_t begin = now();
      work();
      if (tracing_) launches_.emplace_back(begin, now());
    });
  }

  template <class Condition>
  void run_while(const Condition& condition) {
    while (!queue_.empty() && condition()) {
      const Task task = std::move(queue_.front());
      queue_.pop_front();
      task();
    }
  }

  static inline thread_local bool opened_here = false;
  int threads_;
  bool lost_ = false;
  std::deque<Task> queue_;
  std::map<void*, std::size_t> sizes_;
  std::deque<std::pair<std::size_t, void*>> spare_;  // the latest first
  std::unique_ptr<Recording> recording_;
  bool tracing_ = false;
  std::vector<std::pair<std::int64_t, std::int64_t>> launches_;
};

const bp_capture_table Device::capture{
    sizeof capture,
    [](bp_device device, bp_error*) -> bp_status {
      of(device).recording_ = std::make_unique<Recording>();
      return BP_OK;
    },
    [](bp_device device, bp_recording* recording, bp_error*) -> bp_status {
      *recording = reinterpret_cast<bp_recording>(of(device).recording_.release());
      return BP_OK;
    },
    [](bp_device device, bp_recording recording, bp_error*) -> bp_status {
      for (const Task& task : *reinterpret_cast<Recording*>(recording)) of(device).launch(task);
      return BP_OK;
    },
    [](bp_device, bp_recording recording) { delete reinterpret_cast<Recording*>(recording); }};

const bp_trace_table Device::tracing{
    sizeof tracing,
    [](bp_device device, bp_error*) -> bp_status {
      of(device).tracing_ = true;
      return BP_OK;
    },
    [](bp_device device, std::int32_t, const bp_kernel_sink* sink, bp_error*) -> bp_status {
      for (const auto& [begin, end] : of(device).launches_) sink->launch(sink->context, "kernel", begin, end);
      if (!has("traces-launches-twice")) of(device).launches_.clear();
      return BP_OK;
    },
    [](bp_device device) { of(device).tracing_ = false; }};

struct Backend final : plugin::Backend<Device> {
  std::unique_ptr<Device> open(plugin::OpenRequest& request) override {
    if (has("ignores-new-options")) request.integer("not_yet_invented", 0);
    return std::make_unique<Device>(request.threads);
  }
};

// The C++ classes cannot get a message wrong.
const bp_plugin* sound = nullptr;

bp_status supports(bp_device device, const bp_operation* operation, bp_error* error) {
  bp_error roomy = *error;
  if (has("overflows-messages")) roomy.capacity = 1000;
  const bp_status status = sound->supports(device, operation, &roomy);
  if (has("gives-no-reason")) error->message[0] = '\0';
  return status;
}

}  // namespace
}  // namespace backplane::faulty

extern "C" const bp_plugin* backplane_plugin(const bp_host* host) {
  using namespace backplane::faulty;
  if (has("crashes-on-loading")) std::abort();
  sound = backplane::plugin::detail::table<Backend>(host);
  static bp_plugin table = *sound;
  table.supports = supports;
  return &table;
}
