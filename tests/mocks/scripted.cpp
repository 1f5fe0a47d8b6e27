// A device whose clock moves only as it is told, so that tests of sampling depend on no real time. The
// operation "wait" advances it by a microsecond a step. Its conv is the reference's under several names, each
// with a time of its own, as a card's would be. On the second device, each image takes a quarter of that.
#include <backplane/plugin.hpp>
#include <backplane/plugin/conv.hpp>

#include "reference/plans.hpp"

namespace backplane::mock {
namespace {

using std::chrono::microseconds;

struct WaitPlan final : plugin::Plan {
  explicit WaitPlan(microseconds& time) : now(time) {}
  void prepare(const plugin::PlanInfo& /*info*/) override {}
  void execute(const plugin::Execution& call) override { now += microseconds(call.steps()); }

  microseconds& now;
};

struct Candidate {
  plugin::AlgorithmTraits traits;
  microseconds time;
  bool true_half;  // whether it can accumulate in f16
};

// In the order of the heuristics.
constexpr std::array candidates{Candidate{{"own", true}, microseconds(20'000), false},
                                Candidate{{"vendor:plain", false}, microseconds(80'000), true},
                                Candidate{{"vendor:tensor", true, false, 4096}, microseconds(40'000), false}};

class ConvPlan final : public plugin::Plan {
 public:
  ConvPlan(microseconds& now, plugin::Request& request, int device)
      : now_(now), quarters_(device == 0 ? 4 : request.operand("x").extents[0]) {
    const plugin::Tuning tuning(request);
    const bool true_half = plugin::ConvPrecision(request).accumulate_f16;
    for (const Candidate& candidate : candidates) {
      if (tuning.objection(candidate.traits).empty() && (candidate.true_half || !true_half))
        allowed_.push_back(candidate);
    }
    if (allowed_.empty()) plugin::decline("has no such algorithm");
    if (tuning.exhaustive) std::ranges::sort(allowed_, {}, &Candidate::time);
    inner_ = reference::plan_conv(request);
  }

  void list_algorithms(const plugin::Properties& algorithms) override {
    for (const Candidate& candidate : allowed_)
      algorithms.set(std::string(candidate.traits.name).c_str(),
                     candidate.traits.deterministic ? "" : "uses atomics");
  }

  void prepare(const plugin::PlanInfo& info) override {
    const plugin::AlgorithmTraits& chosen = allowed_.front().traits;
    info.set_workspace(chosen.workspace_bytes);
    info.set("implementation", std::string(chosen.name) + " kernel");
    info.set("algorithm", std::string(chosen.name));
    info.set("tensor_cores", chosen.tensor_cores ? "yes" : "no");
    info.set("deterministic", chosen.deterministic ? "yes" : "no");
    if (chosen.name == "own") info.set("library", "vendor");
  }

  void execute(const plugin::Execution& call) override {
    inner_->execute(call);
    now_ += allowed_.front().time * quarters_ / 4;
  }

 private:
  microseconds& now_;
  std::int64_t quarters_;
  std::vector<Candidate> allowed_;
  std::unique_ptr<plugin::Plan> inner_;
};

class Device final : public plugin::QueuedDevice {
 public:
  explicit Device(int index) : index_(index) {}

  bp_buffer allocate(std::size_t bytes) override { return memory_.allocate(bytes); }
  void release(bp_buffer buffer) noexcept override { memory_.release(buffer); }
  void upload(bp_buffer to, std::size_t offset, const void* from, std::size_t bytes) override {
    memory_.upload(to, offset, from, bytes);
  }
  void download(void* to, bp_buffer from, std::size_t offset, std::size_t bytes) override {
    memory_.download(to, from, offset, bytes);
  }

  std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override {
    if (request.name() == "wait") return std::make_unique<WaitPlan>(now_);
    if (request.name() == "conv") return std::make_unique<ConvPlan>(now_, request, index_);
    request.decline_operation();
  }

  void synchronize() override {}
  bp_event record_event() override { return reinterpret_cast<bp_event>(new microseconds(now_)); }
  void wait(bp_event /*event*/) override {}
  std::chrono::duration<double> time_between(bp_event from, bp_event to) override {
    return *reinterpret_cast<microseconds*>(to) - *reinterpret_cast<microseconds*>(from);
  }
  void release_event(bp_event event) noexcept override { delete reinterpret_cast<microseconds*>(event); }

 private:
  struct Memory final : plugin::HostDevice {
    std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override { request.decline_operation(); }
  };

  int index_;
  Memory memory_;
  microseconds now_{};
};

struct Backend final : plugin::Backend<Device> {
  int count_devices() override { return 2; }
  void describe(int /*index*/, bp_device_info& info) override {
    info.kind = BP_DEVICE_GPU;
    plugin::Properties(info.properties).set("name", "scripted card");
    plugin::Properties(info.properties).set("cache_bytes", "50000");
  }
  int priority(int /*index*/, std::string_view /*operation*/) noexcept override { return BP_PRIORITY_NEVER; }
  std::unique_ptr<Device> open(plugin::OpenRequest& request) override {
    return std::make_unique<Device>(request.index);
  }
};

}  // namespace
}  // namespace backplane::mock

BACKPLANE_PLUGIN(backplane::mock::Backend)
