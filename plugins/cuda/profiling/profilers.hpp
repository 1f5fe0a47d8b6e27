// The contract's tables for tracing and counters. Nothing here needs CUPTI until one is started.
#pragma once

#include <backplane/plugin.h>

#include <backplane/plugin/export.hpp>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct CUstream_st;

namespace backplane::cuda::profiling {

/// What is profiled.
struct Target {
  int card = 0;
  CUstream_st* stream = nullptr;
  std::function<void()> make_current;  ///< the card's context, on the calling thread
};

/// From a table's start to its stop.
class Session : public plugin::Pinned {
 public:
  virtual void collect(bool drained, const bp_kernel_sink& sink) = 0;
};

/// Both throw BP_UNAVAILABLE with the remedy, and the second BP_INVALID for an unknown metric.
std::unique_ptr<Session> start_tracing(const Target& target);
std::unique_ptr<Session> start_counters(const Target& target, const std::vector<std::string>& metrics);

/// One device's.
struct Profilers {
  Target target;
  std::unique_ptr<Session> tracing;
  std::unique_ptr<Session> counters;
};

/// Null for the name of another table.
template <Profilers& (*of)(bp_device)>
const void* find_table(std::string_view name) {
  using plugin::detail::guarded;
  static constexpr bp_trace_table trace{
      .struct_size = sizeof trace,
      .start =
          [](bp_device device, bp_error* error) {
            return guarded(error, [&] { of(device).tracing = start_tracing(of(device).target); });
          },
      .collect =
          [](bp_device device, std::int32_t drained, const bp_kernel_sink* sink, bp_error* error) {
            return guarded(error, [&] { of(device).tracing->collect(drained != 0, *sink); });
          },
      .stop = [](bp_device device) { of(device).tracing.reset(); }};
  static constexpr bp_counter_table counters{
      .struct_size = sizeof counters,
      .start =
          [](bp_device device, const char* const* names, std::size_t count, bp_error* error) {
            return guarded(error, [&] {
              of(device).counters = start_counters(of(device).target, {names, names + count});
            });
          },
      .collect =
          [](bp_device device, const bp_kernel_sink* sink, bp_error* error) {
            return guarded(error, [&] { of(device).counters->collect(true, *sink); });
          },
      .stop = [](bp_device device) { of(device).counters.reset(); }};
  if (name == BP_TRACE_TABLE) return &trace;
  return name == BP_COUNTER_TABLE ? &counters : nullptr;
}

}  // namespace backplane::cuda::profiling
