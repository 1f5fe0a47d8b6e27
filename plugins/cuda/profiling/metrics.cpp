#include "profiling/metrics.hpp"

#include <algorithm>
#include <span>

#include "profiling/cupti.hpp"

namespace backplane::cuda::profiling {
namespace {

// The host does not time kernels meanwhile, so the card's own reading, in nanoseconds, always comes along.
constexpr const char* duration = "gpu__time_duration.sum";
constexpr std::size_t most_suggestions = 12;  // so that they fit an error message

// Empty if it is no set. A chip gets those that it has: some Blackwell chips rename the DRAM counters.
std::vector<std::string> members_of(const std::string& set) {
  if (set == "memory") {
    return {"dram__bytes_read.sum", "dram__bytes_write.sum", "dram__bytes_op_read.sum",
            "dram__bytes_op_write.sum", "dram__throughput.avg.pct_of_peak_sustained_elapsed"};
  }
  if (set == "cache") return {"l1tex__t_sector_hit_rate.pct", "lts__t_sector_hit_rate.pct"};
  if (set == "occupancy") {
    return {"sm__warps_active.avg.pct_of_peak_sustained_active",
            "sm__throughput.avg.pct_of_peak_sustained_elapsed"};
  }
  if (set == "tensor") {
    return {"sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active",
            "sm__inst_executed_pipe_tensor.sum"};
  }
  return {};
}

std::string base_of(const std::string& metric) { return metric.substr(0, metric.find('.')); }

// Those that begin most like `metric`, and the shortest of them first.
std::string nearest(std::vector<std::string> names, const std::string& metric) {
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return std::pair(name.begin() - std::ranges::mismatch(name, metric).in1, name.size());
  });
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most_suggestions); ++i)
    text += (i == 0 ? "" : ", ") + names[i];
  return text;
}

}  // namespace

void Metrics::Release::operator()(CUpti_Profiler_Host_Object* host) const noexcept try {
  CUPTI(cuptiProfilerHostDeinitialize)
      .with(CUPTI_PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, .pHostObject = host));
} catch (const std::exception& error) {
  plugin::host().log(BP_LOG_DEBUG, error.what());
}

Metrics::Metrics(const char* chip, const Image& availability, const std::vector<std::string>& wanted)
    : chip_(chip) {
  const auto parameters = CUPTI_PARAMETERS(
      CUpti_Profiler_Host_Initialize_Params, .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER,
      .pChipName = chip, .pCounterAvailabilityImage = availability.empty() ? nullptr : availability.data());
  host_.reset(CUPTI(cuptiProfilerHostInitialize).with(parameters).pHostObject);

  // Names are checked first, since CUPTI takes no more once it has refused one.
  add(duration);
  for (const std::string& metric : wanted) add(metric);
  for (const std::string& name : names_) pointers_.push_back(name.c_str());
  CUPTI(cuptiProfilerHostConfigAddMetrics)
      .with(CUPTI_PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, .pHostObject = host_.get(),
                             .ppMetricNames = pointers_.data(), .numMetrics = pointers_.size()));

  const auto size =
      CUPTI_PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, .pHostObject = host_.get());
  configuration_.resize(CUPTI(cuptiProfilerHostGetConfigImageSize).with(size).configImageSize);
  CUPTI(cuptiProfilerHostGetConfigImage)
      .with(CUPTI_PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, .pHostObject = host_.get(),
                             .configImageSize = configuration_.size(),
                             .pConfigImage = configuration_.data()));
}

void Metrics::add(const std::string& metric) {
  std::vector<std::string> members = members_of(metric);
  if (members.empty()) members.push_back(metric);
  std::erase_if(members, [&](const std::string& member) { return !has(member); });
  if (members.empty()) refuse(metric);
  for (const std::string& member : members) {
    if (std::ranges::count(names_, member) == 0) names_.push_back(member);
  }
}

// A name is a base, such as dram__bytes, and a suffix, such as .sum. Empty if the base is unknown.
std::vector<std::string> Metrics::full_names(const std::string& metric) const {
  const std::string base = base_of(metric);
  auto properties = CUPTI_PARAMETERS(CUpti_Profiler_Host_GetMetricProperties_Params,
                                     .pHostObject = host_.get(), .pMetricName = base.c_str());
  if (CUPTI(cuptiProfilerHostGetMetricProperties).attempt(&properties) != CUPTI_SUCCESS) return {};
  const auto suffixes =
      CUPTI(cuptiProfilerHostGetSubMetrics)
          .with(CUPTI_PARAMETERS(CUpti_Profiler_Host_GetSubMetrics_Params, .pHostObject = host_.get(),
                                 .metricType = properties.metricType, .pMetricName = base.c_str()));
  std::vector<std::string> names;
  for (const char* suffix : std::span(suffixes.ppSubMetrics, suffixes.numOfSubmetrics))
    names.push_back(base + suffix);
  return names;
}

std::vector<std::string> Metrics::bases() const {
  std::vector<std::string> names;
  for (const CUpti_MetricType type :
       {CUPTI_METRIC_TYPE_COUNTER, CUPTI_METRIC_TYPE_RATIO, CUPTI_METRIC_TYPE_THROUGHPUT}) {
    const auto found = CUPTI(cuptiProfilerHostGetBaseMetrics)
                           .with(CUPTI_PARAMETERS(CUpti_Profiler_Host_GetBaseMetrics_Params,
                                                  .pHostObject = host_.get(), .metricType = type));
    names.insert(names.end(), found.ppMetricNames, found.ppMetricNames + found.numMetrics);
  }
  return names;
}

bool Metrics::has(const std::string& metric) const {
  return std::ranges::count(full_names(metric), metric) > 0;
}

void Metrics::refuse(const std::string& metric) const {
  const std::string missing = chip_ + " has no metric '" + metric + "'; use ";
  if (const std::vector<std::string> names = full_names(metric); !names.empty())
    throw plugin::Error(BP_INVALID, missing + "a suffix, as in " + nearest(names, metric));
  throw plugin::Error(BP_INVALID, missing +
                                      "a set (memory, cache, occupancy, tensor), or a name that `ncu "
                                      "--query-metrics` lists, such as " +
                                      nearest(bases(), metric));
}

std::vector<double> Metrics::evaluate(const Image& counts, std::size_t launch) {
  std::vector<double> values(names_.size());
  CUPTI(cuptiProfilerHostEvaluateToGpuValues)
      .with(CUPTI_PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, .pHostObject = host_.get(),
                             .pCounterDataImage = counts.data(), .counterDataImageSize = counts.size(),
                             .rangeIndex = launch, .ppMetricNames = pointers_.data(),
                             .numMetrics = pointers_.size(), .pMetricValues = values.data()));
  return values;
}

}  // namespace backplane::cuda::profiling
