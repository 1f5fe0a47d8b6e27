#include <cupti_activity.h>
#include <cupti_version.h>

#include <set>
#include <utility>

#include "stand_in.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's

namespace {

using backplane::stand_in::card;

// The newest records, as the library of these headers writes them.
union Record {
  CUpti_Activity any;
#if CUPTI_API_VERSION >= 130000
  CUpti_ActivityKernel10 kernel;
  CUpti_ActivityMemcpy6 copy;
#else
  CUpti_ActivityKernel9 kernel;
  CUpti_ActivityMemcpy5 copy;
#endif
  CUpti_ActivityMemset4 fill;
};

thread_local std::uint32_t current_context = 0;
std::set<CUpti_ActivityKind> enabled;
std::set<std::string> symbols;
CUpti_TimestampCallbackFunc time_now = nullptr;
CUpti_BuffersCallbackRequestFunc request = nullptr;
CUpti_BuffersCallbackCompleteFunc complete = nullptr;
std::uint8_t* buffer = nullptr;
std::size_t buffer_bytes = 0;
std::size_t used_bytes = 0;

void hand_over() {
  if (!buffer) return;
  complete(nullptr, 0, std::exchange(buffer, nullptr), buffer_bytes, std::exchange(used_bytes, 0));
  --card().buffers_held;
}

template <class Kind>
Kind* add(CUpti_ActivityKind kind, const backplane::stand_in::Work& work) {
  if (!enabled.contains(kind)) return nullptr;
  if (used_bytes + sizeof(Record) > buffer_bytes) hand_over();
  if (!buffer) {
    std::size_t most_records = 0;
    request(&buffer, &buffer_bytes, &most_records);
    ++card().buffers_held;
  }
  auto* record = new (buffer + std::exchange(used_bytes, used_bytes + sizeof(Record))) Kind{.kind = kind};
  record->start = time_now ? time_now() : 1;
  record->end = work.nanoseconds == 0 ? 0 : record->start + work.nanoseconds;
  record->contextId = work.context;
  record->streamId = work.stream;
  return record;
}

std::uint32_t number_of(const void* handle) {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(handle));
}

}  // namespace

namespace backplane::stand_in {

Card& card() {
  static Card instance;
  return instance;
}

void make_current(std::uint32_t context) { current_context = context; }

void trace(const Work& work) {
  if (work.symbol == "fill") {
    add<decltype(Record::fill)>(CUPTI_ACTIVITY_KIND_MEMSET, work);
  } else if (work.symbol.ends_with("toD")) {
    if (auto* copy = add<decltype(Record::copy)>(CUPTI_ACTIVITY_KIND_MEMCPY, work))
      copy->copyKind =
          work.symbol == "DtoD" ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  } else if (auto* kernel = add<decltype(Record::kernel)>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, work)) {
    kernel->name = symbols.insert(work.symbol).first->c_str();
  }
}

}  // namespace backplane::stand_in

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context =
      reinterpret_cast<CUcontext>(std::uintptr_t{current_context});  // NOLINT(performance-no-int-to-ptr)
  return CUDA_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, std::uint32_t* id) {
  *id = number_of(context);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, std::uint8_t, std::uint32_t* id) {
  *id = number_of(stream);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  if (!enabled.empty()) return CUPTI_ERROR_INVALID_OPERATION;
  time_now = clock;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
  request = requested;
  complete = completed;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (card().another_tool) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  card().kinds_enabled += static_cast<int>(enabled.insert(kind).second);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  card().kinds_enabled -= static_cast<int>(enabled.erase(kind));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(std::uint32_t /*flag*/) {
  ++card().flushes;
  hand_over();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* records, std::size_t valid_bytes,
                                       CUpti_Activity** record) {
  std::uint8_t* next = *record ? reinterpret_cast<std::uint8_t*>(*record) + sizeof(Record) : records;
  if (next >= records + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, std::uint32_t, std::size_t* dropped) {
  *dropped = std::exchange(card().dropped_records, 0);
  return CUPTI_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
