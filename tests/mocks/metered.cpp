// A device of known speed. It holds no data, and its clock moves only by what its operations would cost.
#include <backplane/plugin.hpp>
#include <string>
#include <utility>

namespace backplane::mock {
namespace {

class Plan final : public plugin::Plan {
 public:
  Plan(double& clock, double step_seconds, std::string operations)
      : clock_(clock), step_seconds_(step_seconds), operations_(std::move(operations)) {}

  void prepare(const plugin::PlanInfo& info) override { info.set("operations", operations_); }
  void execute(const plugin::Execution& call) override {
    constexpr double launch = 5e-6;
    clock_ += std::exchange(loading_, 0) + launch + step_seconds_ * static_cast<double>(call.steps());
  }

 private:
  double& clock_;
  double step_seconds_;
  std::string operations_;
  double loading_ = 1;
};

class Device final : public plugin::QueuedDevice {
 public:
  explicit Device(std::string operations) : operations_(std::move(operations)) {}

  bp_buffer allocate(std::size_t /*bytes*/) override { return reinterpret_cast<bp_buffer>(new char); }
  void release(bp_buffer buffer) noexcept override { delete reinterpret_cast<char*>(buffer); }
  void upload(bp_buffer, std::size_t, const void*, std::size_t) override {}
  void download(void*, bp_buffer, std::size_t, std::size_t) override {}

  // 100 GB/s; 1 Tflop/s in f32, and 8 in f16 on tensor cores.
  std::unique_ptr<plugin::Plan> plan(plugin::Request& request) override {
    const auto elements = static_cast<double>(request.operand("result").extents[0]);
    if (request.name() == "copy") {
      request.operand("source");
      return std::make_unique<Plan>(clock_, 2 * sizeof(float) * elements / 100e9, "");
    }
    if (request.name() != "multiply_add") request.decline_operation();
    const std::string type = request.text("type", "");
    if (type == "f32") return std::make_unique<Plan>(clock_, 1e6 / 1e12, operations_);
    if (type == "f16" && request.text("tensor_cores", "off") == "on")
      return std::make_unique<Plan>(clock_, 1e6 / 8e12, operations_);
    plugin::decline("has no such arithmetic");
  }

  void synchronize() override {}
  bp_event record_event() override { return reinterpret_cast<bp_event>(new double(clock_)); }
  void wait(bp_event /*event*/) override {}
  std::chrono::duration<double> time_between(bp_event from, bp_event to) override {
    return std::chrono::duration<double>(*reinterpret_cast<double*>(to) - *reinterpret_cast<double*>(from));
  }
  void release_event(bp_event event) noexcept override { delete reinterpret_cast<double*>(event); }

 private:
  std::string operations_;
  double clock_ = 0;
};

struct Backend final : plugin::Backend<Device> {
  void describe(int /*index*/, bp_device_info& info) override {
    info.kind = BP_DEVICE_GPU;
    info.memory_bytes = std::uint64_t{1} << 33U;
  }
  int priority(int /*index*/, std::string_view /*operation*/) noexcept override { return BP_PRIORITY_NEVER; }
  std::unique_ptr<Device> open(plugin::OpenRequest& request) override {
    return std::make_unique<Device>(request.text("operations", "1000000"));
  }
};

}  // namespace
}  // namespace backplane::mock

BACKPLANE_PLUGIN(backplane::mock::Backend)
