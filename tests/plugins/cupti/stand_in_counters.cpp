// Its counter data is the number of ranges, and then each range's value, all as doubles.
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <algorithm>
#include <set>
#include <vector>

#include "stand_in.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's

namespace {

using backplane::stand_in::card;

enum class Stage { off, initialized, enabled, configured, started, stopped };

Stage stage = Stage::off;
CUpti_RangeProfiler_SetConfig_Params configuration;
std::vector<double> undecoded;
CUpti_CallbackFunc callback = nullptr;
void* callback_data = nullptr;
std::set<CUpti_CallbackId> watched;

CUptiResult advance(bool allowed, Stage next, int objects = 0) {
  if (!allowed) return CUPTI_ERROR_INVALID_OPERATION;
  stage = next;
  card().counter_objects += objects;
  return CUPTI_SUCCESS;
}

const double* doubles(const std::uint8_t* image) { return reinterpret_cast<const double*>(image); }

}  // namespace

void backplane::stand_in::count(const Work& work) {
  constexpr CUpti_CallbackId launch = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx;
  if (stage == Stage::started && work.context == 1)
    undecoded.push_back(static_cast<double>(work.nanoseconds));
  if (work.in_graph || !watched.contains(launch)) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* context = reinterpret_cast<CUcontext>(std::uintptr_t{work.context});
  CUresult result = CUDA_SUCCESS;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    const CUpti_CallbackData call{.callbackSite = site,
                                  .functionReturnValue = site == CUPTI_API_EXIT ? &result : nullptr,
                                  .symbolName = work.symbol.c_str(),
                                  .context = context};
    callback(callback_data, CUPTI_CB_DOMAIN_DRIVER_API, launch, &call);
  }
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc function, void* data) {
  if (callback || card().another_tool) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  callback = function;
  callback_data = data;
  return advance(true, stage, 1);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  callback = nullptr;
  watched.clear();
  return advance(true, stage, -1);
}

CUptiResult cuptiEnableCallback(std::uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain,
                                CUpti_CallbackId id) {
  watched.insert(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) {
  return advance(stage == Stage::off, Stage::initialized, 1);
}

CUptiResult cuptiProfilerDeInitialize(CUpti_Profiler_DeInitialize_Params*) {
  return advance(stage == Stage::initialized, Stage::off, -1);
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* call) {
  call->pChipName = card().chip.c_str();
  return advance(stage == Stage::initialized, stage);
}

CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params* call) {
  if (card().counters_forbidden) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  call->counterAvailabilityImageSize = 0;
  return advance(stage == Stage::initialized, stage);
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* call) {
  return advance(stage == Stage::initialized && call->ctx, Stage::enabled, 1);
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params*) {
  undecoded.clear();
  return advance(stage >= Stage::enabled && stage != Stage::started, Stage::initialized, -1);
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params* call) {
  call->counterDataSize = (1 + call->maxNumOfRanges) * sizeof(double);
  return advance(stage == Stage::enabled && call->maxNumRangeTreeNodes >= call->maxNumOfRanges, stage);
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params* call) {
  std::fill_n(call->pCounterData, call->counterDataSize, 0);
  return advance(stage >= Stage::enabled && stage != Stage::started, stage);
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* call) {
  // The real library must be able to read the configuration that it made.
  CUpti_Profiler_Host_GetNumOfPasses_Params passes{
      .structSize = CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE,
      .configImageSize = call->configSize,
      .pConfigImage = const_cast<std::uint8_t*>(call->pConfig)};
  const bool valid = cuptiProfilerHostGetNumOfPasses(&passes) == CUPTI_SUCCESS && passes.numOfPasses > 0 &&
                     call->range == CUPTI_AutoRange && call->replayMode == CUPTI_KernelReplay;
  configuration = *call;
  return advance(valid && (stage == Stage::enabled || stage == Stage::stopped), Stage::configured);
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params*) {
  return advance(stage == Stage::configured, Stage::started);
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params*) {
  return advance(stage == Stage::started, Stage::stopped);
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params* call) {
  auto* image = reinterpret_cast<double*>(configuration.pCounterDataImage);
  const auto held = static_cast<std::size_t>(image[0]);
  const std::size_t taken = std::min(undecoded.size(), configuration.maxRangesPerPass - held);
  std::copy_n(undecoded.begin(), taken, image + 1 + held);
  image[0] += static_cast<double>(taken);
  call->numOfRangeDropped = undecoded.size() - taken;
  undecoded.clear();
  return advance(stage == Stage::stopped, stage);
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params* call) {
  call->numTotalRanges = static_cast<std::size_t>(doubles(call->pCounterDataImage)[0]);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params* call) {
  std::fill_n(call->pMetricValues, call->numMetrics, doubles(call->pCounterDataImage)[1 + call->rangeIndex]);
  return CUPTI_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
