#pragma once

#include <backplane/plugin.h>

#include <backplane/device.hpp>
#include <mutex>

#include "loading/plugin.hpp"
#include "operations/plan_cache.hpp"

namespace backplane::detail {

/// What the copies of a Device share. Hold lock() to call the plugin or touch what is not const.
class DeviceState {
 public:
  DeviceState(const Plugin& plugin, bp_device handle, DeviceInfo description, int thread_count,
              const Initialization& cost);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  /// Recursive, because buffers and plans may die, and tell the plugin, while it is held.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  [[nodiscard]] const bp_plugin& table() const { return plugin_.table(); }
  [[nodiscard]] bp_device handle() const { return handle_; }
  [[nodiscard]] bool has_queue() const { return table().synchronize != nullptr; }

  /// Calls a function of the table on this device, and throws its error.
  template <class Function, class... Arguments>
  void call(Function bp_plugin::* function, Arguments... arguments) const {
    plugin_.call(function, handle_, arguments...);
  }

  /// One of plugin.h's optional tables, or null.
  template <class Table>
  [[nodiscard]] const Table* find_table(const char* name) const {
    return table().find_table ? static_cast<const Table*>(table().find_table(handle_, name)) : nullptr;
  }

  void synchronize() const {
    if (has_queue()) call(&bp_plugin::synchronize);
  }

  const DeviceInfo info;
  const int threads;
  const Initialization opening_cost;
  const bp_address_table* const addresses;  ///< null if buffers are opaque
  const bool host_accessible;
  std::int64_t allocated_bytes = 0;
  std::int64_t peak_allocated_bytes = 0;  ///< since measure() last reset it
  PlanCache plans;

 private:
  const Plugin& plugin_;
  bp_device handle_;
  std::recursive_mutex mutex_;
};

}  // namespace backplane::detail
