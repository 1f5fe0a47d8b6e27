// Hardware counters for each kernel. CUPTI makes every launch a range, and replays it until all the
// counters have had their turn. It only numbers the ranges, so their names come from watching launches.
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "profiling/cupti.hpp"
#include "profiling/metrics.hpp"

namespace backplane::cuda::profiling {
namespace {

// Between two collections, which is to say of one execute.
constexpr std::size_t most_launches = 512;

/// Runs steps of undoing in reverse when it ends. One that fails does not stop the others.
class Undo : plugin::Pinned {
 public:
  void add(std::function<void()> step) { steps_.push_back(std::move(step)); }

  ~Undo() override {
    for (; !steps_.empty(); steps_.pop_back()) {
      try {
        steps_.back()();
      } catch (const std::exception& error) {
        plugin::host().log(BP_LOG_DEBUG, error.what());
      }
    }
  }

 private:
  std::vector<std::function<void()>> steps_;
};

/// The kernels that are launched in one context, in order.
class LaunchWatch {
 public:
  struct Seen {
    std::vector<std::string> names;  ///< of the first most_launches
    std::size_t count = 0;
  };

  explicit LaunchWatch(CUcontext context) : context_(context) {
    CUpti_SubscriberHandle subscriber = nullptr;
    CUPTI(cuptiSubscribe)(&subscriber, on_call, this);
    undo_.add([subscriber] { CUPTI(cuptiUnsubscribe)(subscriber); });
    // The runtime and cuDNN both launch through the driver.
    for (const CUpti_CallbackId call :
         {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
          CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
          CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
          CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz})
      CUPTI(cuptiEnableCallback)(1U, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, call);
  }

  Seen take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(seen_, {});
  }

 private:
  static void on_call(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId /*call*/,
                      const void* data) noexcept {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API) return;
    auto& watch = *static_cast<LaunchWatch*>(self);
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    if (call.callbackSite != CUPTI_API_EXIT || call.context != watch.context_ ||
        *static_cast<const CUresult*>(call.functionReturnValue) != CUDA_SUCCESS)
      return;
    const std::scoped_lock lock(watch.mutex_);
    if (watch.seen_.count++ < most_launches) watch.seen_.names.push_back(kernel_name(call.symbolName));
  }

  CUcontext context_;
  std::mutex mutex_;
  Seen seen_;
  Undo undo_;
};

std::unique_ptr<Metrics> metrics_of_card(int card, CUcontext context,
                                         const std::vector<std::string>& wanted) {
  const auto chip = CUPTI(cuptiDeviceGetChipName)
                        .with(CUPTI_PARAMETERS(CUpti_Device_GetChipName_Params,
                                               .deviceIndex = static_cast<std::size_t>(card)));
  const auto ask = CUPTI(cuptiProfilerGetCounterAvailability);
  auto question = ask.with(CUPTI_PARAMETERS(CUpti_Profiler_GetCounterAvailability_Params, .ctx = context));
  Image availability(question.counterAvailabilityImageSize);
  question.pCounterAvailabilityImage = availability.data();
  ask(&question);
  return std::make_unique<Metrics>(chip.pChipName, availability, wanted);
}

class Counters final : public Session {
 public:
  Counters(const Target& target, const std::vector<std::string>& wanted)
      : target_(target), context_(context_of(target)), watch_(context_) {
    CUPTI(cuptiProfilerInitialize).with(CUPTI_PARAMETERS(CUpti_Profiler_Initialize_Params));
    undo_.add(
        [] { CUPTI(cuptiProfilerDeInitialize).with(CUPTI_PARAMETERS(CUpti_Profiler_DeInitialize_Params)); });
    metrics_ = metrics_of_card(target.card, context_, wanted);

    const auto enable = CUPTI_PARAMETERS(CUpti_RangeProfiler_Enable_Params, .ctx = context_);
    profiler_ = CUPTI(cuptiRangeProfilerEnable).with(enable).pRangeProfilerObject;
    undo_.add([this] {
      CUPTI(cuptiRangeProfilerDisable)
          .with(CUPTI_PARAMETERS(CUpti_RangeProfiler_Disable_Params, .pRangeProfilerObject = profiler_));
    });
    const auto size =
        CUPTI_PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, .pRangeProfilerObject = profiler_,
                         .pMetricNames = metrics_->names().data(), .numMetrics = metrics_->names().size(),
                         .maxNumOfRanges = most_launches, .maxNumRangeTreeNodes = most_launches);
    counts_.resize(CUPTI(cuptiRangeProfilerGetCounterDataSize).with(size).counterDataSize);
    undo_.add([this] { pause(); });
    resume();
  }

  void collect(bool /*drained*/, const bp_kernel_sink& sink) override {
    if (!running_) return;  // after a failure, which has been reported
    pause();
    const LaunchWatch::Seen seen = watch_.take();
    const auto decode =
        CUPTI_PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, .pRangeProfilerObject = profiler_);
    const std::size_t dropped = CUPTI(cuptiRangeProfilerDecodeData).with(decode).numOfRangeDropped;
    const auto info =
        CUPTI_PARAMETERS(CUpti_RangeProfiler_GetCounterDataInfo_Params, .pCounterDataImage = counts_.data(),
                         .counterDataImageSize = counts_.size());
    const std::size_t ranges = CUPTI(cuptiRangeProfilerGetCounterDataInfo).with(info).numTotalRanges;

    // After a launch that went unseen, as those of a graph do, every name could be its neighbour's.
    const bool matched = seen.names.size() == ranges;
    for (std::size_t range = 0; range < ranges; ++range) {
      const char* kernel = matched ? seen.names[range].c_str() : "(unnamed)";
      const std::vector<double> values = metrics_->evaluate(counts_, range);
      for (std::size_t i = 0; i < values.size(); ++i)
        sink.metric(sink.context, kernel, metrics_->names()[i], values[i]);
    }
    const std::size_t lost = std::max(ranges + dropped, seen.count) - ranges;
    if (lost > 0) sink.lost(sink.context, static_cast<std::int64_t>(lost));
    resume();
  }

 private:
  // With no counts.
  void resume() {
    CUPTI(cuptiRangeProfilerCounterDataImageInitialize)
        .with(CUPTI_PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params,
                               .pRangeProfilerObject = profiler_, .counterDataSize = counts_.size(),
                               .pCounterData = counts_.data()));
    const Image& configuration = metrics_->configuration();
    CUPTI(cuptiRangeProfilerSetConfig)
        .with(CUPTI_PARAMETERS(CUpti_RangeProfiler_SetConfig_Params, .pRangeProfilerObject = profiler_,
                               .configSize = configuration.size(), .pConfig = configuration.data(),
                               .counterDataImageSize = counts_.size(), .pCounterDataImage = counts_.data(),
                               .range = CUPTI_AutoRange, .replayMode = CUPTI_KernelReplay,
                               .maxRangesPerPass = most_launches, .numNestingLevels = 1, .minNestingLevel = 1,
                               .passIndex = 0, .targetNestingLevel = 1));
    watch_.take();
    CUPTI(cuptiRangeProfilerStart)
        .with(CUPTI_PARAMETERS(CUpti_RangeProfiler_Start_Params, .pRangeProfilerObject = profiler_));
    running_ = true;
  }

  void pause() {
    target_.make_current();
    if (!std::exchange(running_, false)) return;
    CUPTI(cuptiRangeProfilerStop)
        .with(CUPTI_PARAMETERS(CUpti_RangeProfiler_Stop_Params, .pRangeProfilerObject = profiler_));
  }

  Target target_;
  CUcontext context_;
  LaunchWatch watch_;
  std::unique_ptr<Metrics> metrics_;
  CUpti_RangeProfiler_Object* profiler_ = nullptr;
  Image counts_;
  bool running_ = false;
  Undo undo_;
};

}  // namespace

std::unique_ptr<Session> start_counters(const Target& target, const std::vector<std::string>& metrics) {
  return std::make_unique<Counters>(target, metrics);
}

}  // namespace backplane::cuda::profiling
