// The order of the queue, and its events. These cases wait only at their end.
#include <algorithm>
#include <thread>

#include "conformance/draw.hpp"
#include "conformance/rig.hpp"

namespace backplane::conformance {
namespace {

using Clock = std::chrono::steady_clock;

// Both keep the queue busy for longer than the host needs to make its next call.
constexpr int backlog = 40;
constexpr std::size_t large_transfer = std::size_t{1} << 20U;

void order_transfers(Trial& trial) {
  const Device& device = trial.device;
  const Tensor buffer = Tensor::allocate(device, Type::u8, {large_transfer});
  std::deque<HostBytes> sent;
  std::deque<HostBytes> received;
  // A small transfer may take another path than a large one.
  for (const std::size_t bytes :
       {large_transfer, std::size_t{16}, large_transfer, large_transfer, std::size_t{16}}) {
    sent.emplace_back(device, bytes, trial.dice);
    received.emplace_back(device, bytes);
  }
  const Raw raw(device);
  for (std::size_t i = 0; i < sent.size(); ++i) {
    raw.upload(buffer, 0, sent[i]);
    raw.download(received[i], buffer, 0);
  }
  device.synchronize();
  for (std::size_t i = 0; i < sent.size(); ++i)
    require(std::ranges::equal(sent[i], received[i]), "download {} did not give the upload just before it",
            i + 1);
}

void order_transfers_and_operations(Trial& trial) {
  Sample sample = accepted_sample(trial);
  Rig rig(prepare(trial, sample), sample);
  trial.begin(describe(sample) + "; three rounds of uploads, runs and downloads without a wait");
  for (int round = 0; round < 3; ++round) {
    rig.load(sample);
    rig.execute(backlog);
    rig.fetch();
    sample.randomize(trial.dice);
  }
  rig.verify(trial);
}

void release_buffers_in_use(Trial& trial) {
  const Sample sample = accepted_sample(trial);
  Rig rig(prepare(trial, sample), sample);
  trial.begin(describe(sample) + "; its inputs are released while it is in the queue");
  rig.load(sample);
  trial.device.synchronize();  // a late upload would repair what an early release spoils
  rig.execute(backlog);
  // These may get the same memory, and their uploads must then wait their turn.
  std::vector<Tensor> heirs;
  std::deque<HostBytes> rubbish;
  for (const std::int64_t bytes : rig.release_inputs()) {
    heirs.push_back(Tensor::allocate(trial.device, Type::u8, {bytes}));
    Raw(trial.device).upload(heirs.back(), 0, rubbish.emplace_back(trial.device, bytes, std::byte{0xFF}));
  }
  rig.fetch();
  rig.verify(trial);
}

void release_plan_in_use(Trial& trial) {
  const Sample sample = accepted_sample(trial);
  Rig rig(prepare(trial, sample), sample);
  trial.begin(describe(sample) + "; its plan is released while it is in the queue");
  rig.load(sample);
  rig.execute(backlog);
  rig.release_plan();
  rig.fetch();
  rig.verify(trial);
}

void require_queue(const Trial& trial) {
  if (!Raw(trial.device).plugin.synchronize) throw Skipped("its calls finish their work before they return");
}

void wait_for_events(Trial& trial) {
  require_queue(trial);
  const Device& device = trial.device;
  const Tensor buffer = Tensor::allocate(device, Type::u8, {large_transfer});
  const HostBytes sent(device, large_transfer, trial.dice);
  std::deque<HostBytes> received;
  std::vector<Event> marks;
  const Raw raw(device);
  for (int i = 0; i < 4; ++i) received.emplace_back(device, large_transfer);
  for (HostBytes& bytes : received) {
    raw.upload(buffer, 0, sent);
    raw.download(bytes, buffer, 0);
    static_cast<void>(device.record());  // released before the queue has reached it
    marks.push_back(device.record());
  }
  // Out of order, and twice.
  for (const std::size_t i : {1, 0, 3, 3, 2}) {
    marks[i].wait();
    require(received[i].back() == sent.back() && std::ranges::equal(received[i], sent),
            "wait_event returned before a download that was ahead of its mark had finished");
  }
}

void wait_for_operations(Trial& trial) {
  require_queue(trial);
  const Sample sample = accepted_sample(trial);
  const Plan plan = prepare(trial, sample);
  Rig rig(plan, sample);
  trial.begin(describe(sample) + "; the host waits for a mark behind it, and not for the queue");
  rig.load(sample);
  rig.execute(backlog);
  rig.fetch();
  trial.device.record().wait();
  judge(trial, sample, rig.outputs(0), plan.properties());
}

// The host's clock brackets the device's from both sides, however busy the machine is.
void time_between_events(Trial& trial) {
  require_queue(trial);
  constexpr Seconds pause{0.02};
  const auto begin = Clock::now();
  std::vector<Event> marks;
  for (int i = 0; i < 3; ++i) {
    if (i > 0) std::this_thread::sleep_for(pause);
    marks.emplace_back(trial.device.record()).wait();
  }
  const double most = Seconds(Clock::now() - begin).count();
  const double least = 2 * pause.count();
  const double whole = marks[2].since(marks[0]).count();
  require(whole > 0.9 * least && whole < 1.1 * most,
          "seconds_between gives {:.3g} for marks that were {:.3g} to {:.3g} seconds apart", whole, least,
          most);
  const double parts = (marks[1].since(marks[0]) + marks[2].since(marks[1])).count();
  require(std::abs(parts - whole) < 1e-4, "two intervals add up to {:.6g} s, and are {:.6g} s as one", parts,
          whole);
}

}  // namespace

void add_queue_cases(Cases& cases) {
  cases.push_back({"queue/transfers-keep-their-order", order_transfers});
  cases.push_back({"queue/transfers-and-operations-keep-their-order", order_transfers_and_operations});
  cases.push_back({"queue/buffers-are-released-in-turn", release_buffers_in_use});
  cases.push_back({"queue/plans-are-released-in-turn", release_plan_in_use});
  cases.push_back({"events/follow-transfers", wait_for_events});
  cases.push_back({"events/follow-operations", wait_for_operations});
  cases.push_back({"events/tell-seconds", time_between_events});
}

}  // namespace backplane::conformance
