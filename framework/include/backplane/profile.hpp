// What the profilers found, as plain data. profiler.hpp runs them.
#pragma once

#include <backplane/phase.hpp>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace backplane {

/// A host scope, over all the times that it was entered from its parent.
struct ScopeTime {
  std::string name;
  std::int64_t count = 0;
  Seconds total{};
  std::vector<ScopeTime> children;

  /// Outside its children.
  [[nodiscard]] Seconds self() const {
    Seconds time = total;
    for (const ScopeTime& child : children) time -= child.total;
    return time;
  }
};

/// A kernel, over all its launches on one device.
struct KernelTime {
  std::string device;
  std::string name;
  std::int64_t count = 0;
  Seconds total{};
  Seconds min{};
  Seconds max{};
  std::map<std::string, double> metrics;  ///< each the mean of a launch

  [[nodiscard]] Seconds mean() const { return count == 0 ? Seconds{} : total / static_cast<double>(count); }
};

struct KernelLaunch {
  std::string device;
  std::string name;
  Seconds begin{};  ///< on the steady clock
  Seconds duration{};
};

struct Profile {
  std::vector<ScopeTime> scopes;
  std::vector<KernelTime> kernels;     ///< the longest in all first
  std::vector<KernelLaunch> launches;  ///< in trace mode: the latest, in order
  std::vector<std::string> notes;      ///< of what is missing, why, and the remedy
};

struct KernelProfileOptions {
  enum class Mode { count, trace };

  Mode mode = Mode::count;
  /// Hardware counters: sets ("memory", "cache", "occupancy", "tensor"), or the vendor's own names.
  std::vector<std::string> metrics;
};

}  // namespace backplane
