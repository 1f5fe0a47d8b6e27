// Opening devices, their memory, and their use from two threads.
#include <algorithm>
#include <future>
#include <limits>

#include "conformance/draw.hpp"
#include "conformance/rig.hpp"

namespace backplane::conformance {
namespace {

Tensor allocate(const Device& device, std::size_t bytes) {
  return Tensor::allocate(device, Type::u8, {static_cast<std::int64_t>(bytes)});
}

// Moves a part of a buffer each way, and expects the rest of the buffer and of the host's memory to stay.
void move_part(const Device& device, Dice& dice, std::size_t offset, std::size_t bytes) {
  constexpr std::size_t margin = 67;
  const std::size_t all = offset + bytes + margin;
  const Tensor buffer = allocate(device, all);
  HostBytes expected(device, all, dice);
  const HostBytes part(device, 1 + bytes, dice);
  HostBytes whole(device, all);
  HostBytes back(device, margin + bytes + margin, std::byte{0xA5});
  const Raw raw(device);
  raw.upload(buffer, 0, expected);
  device.synchronize();
  raw.upload(buffer, offset, std::span(part).subspan(1));
  device.synchronize();
  raw.download(whole, buffer, 0);
  raw.download(std::span(back).subspan(margin, bytes), buffer, offset);
  device.synchronize();

  std::ranges::copy(std::span(part).subspan(1), &expected[offset]);
  const std::size_t wrong = std::ranges::mismatch(whole, expected).in1 - whole.begin();
  require(wrong == all, "after an upload of {} bytes to offset {}, byte {} of the buffer is wrong", bytes,
          offset, wrong);
  require(std::ranges::equal(std::span(back).subspan(margin, bytes), std::span(part).subspan(1)),
          "a download of {} bytes from offset {} gave other bytes than the buffer has there", bytes, offset);
  std::fill_n(&back[margin], bytes, std::byte{0xA5});
  require(std::ranges::count(back, std::byte{0xA5}) == std::ssize(back),
          "a download of {} bytes wrote outside them", bytes);
}

// Whatever it can: a transfer, and an operation if it has one.
void use(Trial& trial) {
  move_part(trial.device, trial.dice, 0, 1000);
  try {
    run_sample(trial, accepted_sample(trial));
  } catch (const Skipped&) {
    return;
  }
}

void transfer_at_offsets(Trial& trial) {
  for (const std::size_t offset : {0, 1, 6, 256, 4099}) {
    for (const std::size_t bytes : {1, 3, 64, 1001}) move_part(trial.device, trial.dice, offset, bytes);
  }
  move_part(trial.device, trial.dice, 5, (std::size_t{5} << 20U) + 3);
}

// Sizes come and go in any order, as they do under a pool.
void keep_buffers_apart(Trial& trial) {
  std::array<std::pair<Tensor, std::vector<std::uint8_t>>, 12> alive;
  for (int turn = 0; turn < 60; ++turn) {
    auto& [buffer, bytes] = alive.at(trial.dice.next() % alive.size());
    buffer = {};
    bytes.assign(trial.dice.pick({1, 7, 64, 257, 4096, 70001}), static_cast<std::uint8_t>(turn));
    buffer = Tensor::from_host(trial.device, bytes, {std::ssize(bytes)});
    for (const auto& [other, own] : alive) {
      require(!other || other.to_vector<std::uint8_t>() == own,
              "a buffer of {} bytes changed when another of {} was allocated and written", own.size(),
              bytes.size());
    }
  }
}

void fail_to_allocate(Trial& trial) {
  const std::vector<std::uint8_t> bytes(1000, 42);
  const Tensor earlier = Tensor::from_host(trial.device, bytes, {1000});
  // The second is a small size in 32 bits, and the last is the most that the contract's offsets can reach.
  constexpr std::size_t huge = std::size_t{1} << 60U;
  for (const std::size_t size :
       {huge, huge + 64, std::numeric_limits<std::int64_t>::max() + std::size_t{0}}) {
    trial.begin(fmt::format("an allocation of {} bytes", size));
    const Raw raw(trial.device);
    bp_buffer buffer = nullptr;
    const Answer answer = raw.ask(raw.plugin.allocate, size, &buffer);
    if (answer.status == BP_OK) raw.plugin.release_buffer(raw.handle, buffer);
    require(answer.status == BP_OUT_OF_MEMORY, "allocate returned {}, and not BP_OUT_OF_MEMORY",
            to_string(answer));
  }
  trial.begin("its first work after a failed allocation");
  require(earlier.to_vector<std::uint8_t>() == bytes, "a buffer lost its contents");
  use(trial);
}

void open_and_close(Trial& trial) {
  for (int turn = 0; turn < 3; ++turn) {
    trial.begin("opening the device again");
    trial.device = trial.subject.open({.threads = 1 + turn});
    use(trial);
    trial.begin("closing one of two open devices");
    trial.device = trial.subject.device;
    use(trial);
  }
}

void on_two_threads(Trial& trial, const std::array<Device, 2>& devices) {
  std::vector<std::future<void>> threads;
  trial.begin("transfers and operations on two threads");
  threads.reserve(devices.size());
  for (const Device& device : devices) {
    threads.push_back(std::async(std::launch::async,
                                 [own = Trial{trial.subject, device, Dice(trial.dice.next())}]() mutable {
                                   for (int turn = 0; turn < 12; ++turn) use(own);
                                 }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

// Each call comes from a thread that ends before the next, so what a plugin keeps by thread is lost.
void hand_over(Trial& trial) {
  const auto elsewhere = [](const std::function<void()>& step) {
    std::async(std::launch::async, step).get();
  };
  elsewhere([&] { trial.device = trial.subject.open({.threads = trial.device.threads()}); });
  const Sample sample = accepted_sample(trial);
  std::unique_ptr<Rig> rig;
  elsewhere([&] { rig = std::make_unique<Rig>(prepare(trial, sample), sample); });
  elsewhere([&] { rig->load(sample); });
  elsewhere([&] { rig->execute(); });
  elsewhere([&] { rig->fetch(); });
  elsewhere([&] { rig->verify(trial); });
  elsewhere([&] {
    rig.reset();
    trial.device = trial.subject.device;
  });
}

}  // namespace

void add_device_cases(Cases& cases) {
  cases.push_back({"memory/transfers-at-any-offset", transfer_at_offsets});
  cases.push_back({"memory/buffers-are-distinct", keep_buffers_apart});
  cases.push_back({"memory/failed-allocation", fail_to_allocate});
  cases.push_back({"device/opens-twice-and-closes", open_and_close});
}

void add_thread_cases(Cases& cases) {
  cases.push_back({"threads/each-call-from-another", hand_over});
  cases.push_back({"threads/two-on-one-device",
                   [](Trial& trial) { on_two_threads(trial, {trial.device, trial.device}); }});
  cases.push_back({"threads/two-on-two-devices", [](Trial& trial) {
                     on_two_threads(trial,
                                    {trial.device, trial.subject.open({.threads = trial.device.threads()})});
                   }});
}

}  // namespace backplane::conformance
