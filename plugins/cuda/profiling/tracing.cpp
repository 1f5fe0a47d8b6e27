// Every kernel on the card, through CUPTI's activity records. The card stamps the times itself, and
// CUPTI hands them over a bufferful at a time on a thread of its own, so nothing waits for a launch.
#include <cupti_activity.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "profiling/cupti.hpp"

namespace backplane::cuda::profiling {
namespace {

// Later versions of each record have only grown at the end.
using KernelRecord = CUpti_ActivityKernel9;
using CopyRecord = CUpti_ActivityMemcpy5;
using FillRecord = CUpti_ActivityMemset4;

constexpr std::array kinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                           CUPTI_ACTIVITY_KIND_MEMSET};
constexpr std::size_t buffer_bytes = std::size_t{1} << 20U;
constexpr std::size_t most_uncollected = std::size_t{1} << 20U;  // launches of a device, of 24 bytes each

struct Launch {
  const char* name;
  std::int64_t begin;
  std::int64_t end;
};

// Where one device's launches wait for the host.
struct Inbox {
  std::uint32_t context = 0;
  std::uint32_t stream = 0;
  std::vector<Launch> launches;
  std::int64_t lost = 0;
};

// CUPTI traces the whole process, and its callbacks take no context.
struct Post {
  std::mutex switching;  // held while CUPTI is turned on or off, which may call back
  std::mutex mutex;      // for the rest
  std::vector<Inbox*> inboxes;
  std::map<std::string, std::string, std::less<>> names;  // by symbol; as many as the process has kernels

  const char* name_of(const char* symbol) {
    const std::string_view key = symbol ? symbol : "";
    auto found = names.find(key);
    if (found == names.end()) found = names.emplace(key, kernel_name(symbol)).first;
    return found->second.c_str();
  }

  // cuDNN runs some kernels on streams of its own. Those go to the first device of their context.
  template <class Record>
  void deliver(const Record& record, const char* name) {
    Inbox* chosen = nullptr;
    for (Inbox* inbox : inboxes) {
      if (inbox->context == record.contextId && (!chosen || inbox->stream == record.streamId)) chosen = inbox;
    }
    if (!chosen) return;
    const bool stamped = record.start != 0 && record.end != 0;
    if (stamped && chosen->launches.size() < most_uncollected) {
      chosen->launches.push_back(
          {name, static_cast<std::int64_t>(record.start), static_cast<std::int64_t>(record.end)});
    } else {
      ++chosen->lost;
    }
  }

  void sort(const CUpti_Activity& record) {
    if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& kernel = reinterpret_cast<const KernelRecord&>(record);
      deliver(kernel, name_of(kernel.name));
    } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      deliver(reinterpret_cast<const FillRecord&>(record), "memset");
    } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      // Transfers are host scopes, as on every backend.
      const auto& copy = reinterpret_cast<const CopyRecord&>(record);
      if (copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD) deliver(copy, "memcpy within the card");
    }
  }
};

Post& post() {
  static auto& instance = *new Post;  // CUPTI may call during exit
  return instance;
}

std::uint64_t monotonic_time() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Given none, CUPTI counts the records as dropped.
void give_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* most_records) noexcept {
  *buffer = static_cast<std::uint8_t*>(std::malloc(buffer_bytes));
  *bytes = *buffer ? buffer_bytes : 0;
  *most_records = 0;  // as many as fit
}

void take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer, std::size_t /*bytes*/,
                 std::size_t valid_bytes) noexcept try {
  const std::unique_ptr<std::uint8_t, void (*)(void*)> owner(buffer, std::free);
  const auto next = CUPTI(cuptiActivityGetNextRecord);
  const std::scoped_lock lock(post().mutex);
  for (CUpti_Activity* record = nullptr; next.attempt(buffer, valid_bytes, &record) == CUPTI_SUCCESS;)
    post().sort(*record);
} catch (const std::exception& error) {
  plugin::host().log(BP_LOG_WARNING, error.what());
}

void turn_off() noexcept try {
  for (const CUpti_ActivityKind kind : kinds) CUPTI(cuptiActivityDisable).attempt(kind);
  CUPTI(cuptiActivityFlushAll).attempt(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);  // which returns the buffers
} catch (const std::exception& error) {
  plugin::host().log(BP_LOG_DEBUG, error.what());
}

void turn_on() {
  CUPTI(cuptiActivityRegisterTimestampCallback)(monotonic_time);
  CUPTI(cuptiActivityRegisterCallbacks)(give_buffer, take_buffer);
  try {
    for (const CUpti_ActivityKind kind : kinds) CUPTI(cuptiActivityEnable)(kind);
  } catch (...) {
    turn_off();
    throw;
  }
}

class Tracing final : public Session {
 public:
  explicit Tracing(const Target& target) {
    CUcontext context = context_of(target);
    const std::scoped_lock switching(post().switching);
    const bool first = post().inboxes.empty();
    if (first) turn_on();
    try {
      CUPTI(cuptiGetContextId)(context, &inbox_.context);
      CUPTI(cuptiGetStreamIdEx)(context, target.stream, std::uint8_t{0}, &inbox_.stream);
      const std::scoped_lock lock(post().mutex);
      post().inboxes.push_back(&inbox_);
    } catch (...) {
      if (first) turn_off();
      throw;
    }
  }

  ~Tracing() override {
    const std::scoped_lock switching(post().switching);
    if (post().inboxes.size() == 1) turn_off();
    const std::scoped_lock lock(post().mutex);
    std::erase(post().inboxes, &inbox_);
  }

  void collect(bool drained, const bp_kernel_sink& sink) override {
    std::size_t dropped = 0;
    if (drained) {
      // Forced, or another stream's unfinished kernel would hold back the buffer that it shares with ours.
      CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
      CUPTI(cuptiActivityGetNumDroppedRecords)(nullptr, 0U, &dropped);
    }
    std::unique_lock lock(post().mutex);
    const std::vector<Launch> launches = std::exchange(inbox_.launches, {});
    const std::int64_t lost = std::exchange(inbox_.lost, 0) + static_cast<std::int64_t>(dropped);
    lock.unlock();
    for (const Launch& launch : launches) sink.launch(sink.context, launch.name, launch.begin, launch.end);
    if (lost > 0) sink.lost(sink.context, lost);
  }

 private:
  Inbox inbox_;
};

}  // namespace

std::unique_ptr<Session> start_tracing(const Target& target) { return std::make_unique<Tracing>(target); }

}  // namespace backplane::cuda::profiling
