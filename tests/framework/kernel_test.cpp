#include <backplane/plugin/native.h>

#include <backplane/kernel.hpp>
#include <backplane/layers.hpp>
#include <backplane/profiler.hpp>
#include <thread>

#include "mocks/traits.hpp"
#include "support/backends.hpp"
#include "support/surroundings.hpp"

namespace backplane::tests {
namespace {

using Floats = std::vector<float>;

// Registrations last as long as the process, so each test has an operation of its own.
std::string own_name() { return testing::UnitTest::GetInstance()->current_test_info()->name(); }

Operation doubling(std::int64_t count = 3, const std::string& name = own_name()) {
  const Layout layout = Layout::dense(Type::f32, {count});
  return {.name = name,
          .operands = {{.name = "in", .layout = layout, .alignment = 4},
                       {.name = "out", .layout = layout, .role = Role::output}}};
}

Kernel running(const std::function<void(const KernelCall&)>& execute, std::int64_t workspace_bytes = 0) {
  return {[=](const Operation&, const Device&) { return PreparedKernel{execute, workspace_bytes}; }};
}

void double_in_place(const KernelCall& call) {
  for (std::int64_t i = 0; i < call.tensor("in").shape()[0]; ++i)
    call.data<float>("out")[i] = static_cast<float>(2 * call.steps()) * call.data<const float>("in")[i];
}

// Adds the input to itself. What it returns holds `token`.
Kernel composite(const std::shared_ptr<int>& token = {}) {
  const auto sum = [](const Operation& own) {
    return elementwise_operation({own.operands[0], own.operands[0]}, own.operands[1], {});
  };
  return {
      [=, weak = std::weak_ptr(token)](const Operation& own, const Device& device) {
        return PreparedKernel{[plan = sum(own).prepare(device), held = weak.lock()](const KernelCall& call) {
          plan.execute({call.tensor("in"), call.tensor("in"), call.tensor("out")});
        }};
      },
      [=](const Operation& own, const Device& device) { return sum(own).supports(device); }};
}

Floats run(const Plan& plan, const ExecuteOptions& options = {}) {
  const Tensor in = Tensor::from_host(plan.device(), Floats{9, 1, 2, 3}, {4}).slice(0, 1, 4);
  const Tensor out = Tensor::allocate(plan.device(), Type::f32, {3});
  plan.execute({in, out}, options);
  return out.to_vector<float>();
}

TEST(OwnKernels, GetTheAddressesOfAShippedBackend) {
  register_operation({.name = own_name(), .takes_steps = true});
  register_kernel(own_name(), "reference", running(double_in_place));
  const Plan plan = doubling().prepare(open_reference());
  EXPECT_EQ(run(plan), (Floats{2, 4, 6}));
  EXPECT_EQ(run(plan, {.steps = 5}), (Floats{10, 20, 30}));
  EXPECT_EQ(plan.properties().at("implementation"), "the application's kernel");
  EXPECT_TRUE(doubling().algorithms(open_reference()).empty());

  const Device other = open_mock("queued");
  EXPECT_EQ(doubling().supports(other).reason, "has no kernel for " + own_name());
  EXPECT_REFUSED(Unsupported, doubling().prepare(other), "queued: has no kernel for");
}

TEST(OwnKernels, GiveWayToTheCompositeWhereTheyAreAbsentOrDecline) {
  register_operation({.name = own_name(), .composite = composite()});
  Kernel picky = running(double_in_place);
  picky.supports = [](const Operation& own, const Device&) {
    return Support{own.operands[0].layout.count() % 2 == 0, "needs an even count"};
  };
  register_kernel(own_name(), "reference", picky);
  register_kernel(own_name(), "only-heat", picky);

  EXPECT_EQ(doubling(4).prepare(open_reference()).properties().at("implementation"),
            "the application's kernel");
  for (const Device& device : {open_reference(), open_mock("queued")}) {
    const Plan plan = doubling().prepare(device);
    EXPECT_EQ(plan.properties().at("implementation"), "built-in operations");
    EXPECT_EQ(run(plan), (Floats{2, 4, 6}));
  }
  EXPECT_EQ(doubling().supports(open_mock("only-heat")).reason,
            "needs an even count; from built-in operations, has no elementwise operation");
}

TEST(OwnKernels, LeaveToAPluginWhatItKnowsByThatName) {
  // Other tests use this name too, with steps and with no operands.
  Kernel only_here = composite();
  only_here.supports = [](const Operation& own, const Device&) {
    return Support{own.operands.size() == 2, "no"};
  };
  register_operation({.name = "empty", .takes_steps = true, .composite = only_here});
  EXPECT_FALSE(doubling(3, "empty").prepare(open_mock("queued")).properties().contains("implementation"));
  EXPECT_EQ(run(doubling(3, "empty").prepare(open_reference())), (Floats{2, 4, 6}));
}

TEST(OwnKernels, GetOpenStridesAsDenseOnesThatAreNoLongerOpen) {
  register_operation({.name = own_name(), .composite = {[](const Operation& own, const Device&) {
                                            EXPECT_EQ(own.operands[1].layout, Layout::dense(Type::f32, {3}));
                                            EXPECT_FALSE(own.operands[1].open_strides);
                                            return PreparedKernel{double_in_place};
                                          }}});
  Operation open = doubling();
  open.operands[1].layout.strides = {7};
  open.operands[1].open_strides = true;
  EXPECT_EQ(run(open.prepare(open_reference())), (Floats{2, 4, 6}));
}

TEST(OwnKernels, SeeOnlyWhatIsValidAndBoundAsPlanned) {
  register_operation({.name = own_name(), .validate = [](const Operation& own) {
                        if (own.operands[0].layout.count() > 3) throw InvalidInput("too long");
                      }});
  register_kernel(own_name(), "reference", running([](const KernelCall&) { ADD_FAILURE() << "it ran"; }));
  const Device device = open_reference();
  EXPECT_REFUSED(InvalidInput, doubling(4).validate(), "too long");
  EXPECT_REFUSED(InvalidInput, doubling(4).supports(device), "too long");

  const Plan plan = doubling().prepare(device);
  const Tensor three = Tensor::allocate(device, Type::f32, {3});
  const Tensor none = Tensor::allocate(device, Type::f32, {0});
  EXPECT_REFUSED(InvalidInput, plan.execute({three, three}), "overlaps");
  EXPECT_REFUSED(InvalidInput, plan.execute({none, three}), "but the plan is for");
  EXPECT_REFUSED(InvalidInput, run(plan, {.steps = 2}), "cannot take 2 steps");
  doubling(0).prepare(device).execute({none, none});
}

TEST(OwnKernels, GetTheirWorkspaceAndAreToldOfAWrongOperandOrType) {
  register_operation({.name = own_name()});
  register_kernel(own_name(), "reference",
                  running(
                      [](const KernelCall& call) {
                        EXPECT_GE(call.workspace().layout().count(), 100);
                        EXPECT_EQ(native_buffer(call.tensor("in")), call.data<float>("in") - 1);
                        EXPECT_REFUSED(InvalidInput, call.data<double>("in"),
                                       "takes f64 for in, which is f32");
                        static_cast<void>(call.tensor("inn"));
                      },
                      100));
  EXPECT_REFUSED(InvalidInput, run(doubling().prepare(open_reference())), "has no operand 'inn'");
  EXPECT_REFUSED(Unsupported, native_buffer(Tensor::allocate(open_mock("queued"), Type::f32, {1})),
                 "does not say");
}

TEST(OwnKernels, AreRefusedWithTheReasonAtRegistration) {
  EXPECT_REFUSED(InvalidInput, register_operation({.name = "conv"}), "built-in");
  EXPECT_REFUSED(InvalidInput, register_operation({}), "needs a name");
  EXPECT_REFUSED(InvalidInput, register_kernel(own_name(), "cuda", running({})), "call register_operation");
  register_operation({.name = own_name()});
  EXPECT_REFUSED(InvalidInput, register_operation({.name = own_name()}), "already");
  EXPECT_REFUSED(InvalidInput, register_kernel(own_name(), "cuda:1", running({})), "not 'cuda:1'");
  EXPECT_REFUSED(InvalidInput, register_kernel(own_name(), "cuda", {}), "has no prepare");
  register_kernel(own_name(), "reference", running({}));
  EXPECT_REFUSED(InvalidInput, register_kernel(own_name(), "reference", running({})), "already");
  EXPECT_REFUSED(InvalidInput, doubling().prepare(open_reference()), "nothing to execute");
}

TEST(OwnKernels, InTheCacheOfPlansDoNotKeepTheirDeviceOpen) {
  const auto token = std::make_shared<int>();
  register_operation({.name = own_name(), .composite = composite(token)});
  std::optional<Device> device = open_mock("queued");
  EXPECT_EQ(run(doubling().cached_plan(*device)), (Floats{2, 4, 6}));
  EXPECT_EQ(token.use_count(), 2);
  device.reset();
  EXPECT_EQ(token.use_count(), 1);
}

TEST(OwnKernels, WithNoStreamToJoinStartWhenEarlierWorkIsDone) {
  const Device device = open_mock("failing");
  register_operation({.name = own_name()});
  register_kernel(own_name(), "failing",
                  running([](const KernelCall&) { ADD_FAILURE() << "it did not wait"; }));
  const Plan plan = doubling().prepare(device);
  const Plan earlier = doubling(3, "empty").prepare(device);
  const Tensor in = Tensor::allocate(device, Type::f32, {3});
  const Tensor out = Tensor::allocate(device, Type::f32, {3});
  earlier.execute({in, out});
  EXPECT_REFUSED(Error, plan.execute({in, out}), "the device fell over");
}

TEST(OwnKernels, AreOneLaunchInAProfileAndACompositeIsItsParts) {
  register_operation({.name = own_name(), .composite = composite()});
  register_kernel(own_name(), "reference", composite());
  const Plan own = doubling().prepare(open_device("reference"));
  const Plan parts = doubling().prepare(open_mock("queued"));
  clear_kernels();
  start_kernel_profiler();
  for (const Plan& plan : {own, own, parts}) run(plan);
  stop_kernel_profiler();
  std::map<std::string, std::int64_t> launches;
  for (const KernelTime& kernel : current_profile().kernels)
    launches[kernel.device + " " + kernel.name.substr(0, kernel.name.find(':'))] += kernel.count;
  EXPECT_EQ(launches, (decltype(launches){{"reference " + own_name(), 2}, {"queued elementwise", 1}}));
}

TEST(OwnKernels, ArePreparedInInitialization) {
  struct Job final : Workload {
    [[nodiscard]] WorkloadInfo info() const override { return {.name = "job"}; }
    Properties set_up(const Device& device) override { return doubling().prepare(device).properties(); }
    std::int64_t run(std::int64_t iterations) override { return iterations; }
  } job;
  register_operation({.name = own_name()});
  register_kernel(own_name(), "reference", {[](const Operation&, const Device&) {
                    std::this_thread::sleep_for(mock::delay);
                    return PreparedKernel{double_in_place};
                  }});
  EXPECT_GE(measure(job, open_reference(), {.full = true}).init.prepare, mock::delay);
}

TEST(Contract, KeepsTheLayoutOfNativeHandles) {
  EXPECT_STREQ(BP_NATIVE_TABLE, "native handles");
  EXPECT_EQ(offsetof(bp_native_table, buffer), 8U);
  EXPECT_EQ(offsetof(bp_native_table, queue), 16U);
}

}  // namespace
}  // namespace backplane::tests
