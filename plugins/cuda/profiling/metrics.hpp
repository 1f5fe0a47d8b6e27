// The part of counting that needs no card: which metrics a chip has, how to collect them, and their values.
#pragma once

#include <cupti_profiler_host.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace backplane::cuda::profiling {

/// One of CUPTI's opaque blocks.
using Image = std::vector<std::uint8_t>;

class Metrics {
 public:
  /// `wanted` holds sets and NVIDIA's names. Throws BP_INVALID with names that the chip has.
  Metrics(const char* chip, const Image& availability, const std::vector<std::string>& wanted);

  /// Not const, because CUPTI's pointers are not.
  [[nodiscard]] std::vector<const char*>& names() { return pointers_; }
  [[nodiscard]] const Image& configuration() const { return configuration_; }
  /// Of one launch, in the order of the names.
  [[nodiscard]] std::vector<double> evaluate(const Image& counts, std::size_t launch);

 private:
  struct Release {
    void operator()(CUpti_Profiler_Host_Object* host) const noexcept;
  };

  [[nodiscard]] std::vector<std::string> full_names(const std::string& metric) const;
  [[nodiscard]] std::vector<std::string> bases() const;
  [[nodiscard]] bool has(const std::string& metric) const;
  [[noreturn]] void refuse(const std::string& metric) const;
  void add(const std::string& metric);

  std::string chip_;
  std::unique_ptr<CUpti_Profiler_Host_Object, Release> host_;
  std::vector<std::string> names_;
  std::vector<const char*> pointers_;
  Image configuration_;
};

}  // namespace backplane::cuda::profiling
