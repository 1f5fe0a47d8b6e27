// The C contract itself, for what the framework would wait for, refuse or hide.
#pragma once

#include <backplane/plugin.h>

#include <backplane/operation.hpp>
#include <mutex>

#include "conformance/trial.hpp"

namespace backplane::conformance {

struct Answer {
  bp_status status = BP_OK;
  std::string message;
};

/// As "BP_FAILED (its message)".
std::string to_string(const Answer& answer);

/// Calls with room for `capacity` bytes of message. Fails if the plugin writes beyond that, or returns an
/// error without a terminated message.
Answer answer_of(const std::function<bp_status(bp_error*)>& call, std::size_t capacity = 1000);

/// Holds a device's lock, and calls its plugin directly.
class Raw {
 public:
  explicit Raw(const Device& device);

  /// `function` takes the device first and the error last.
  template <class Function, class... Arguments>
  Answer ask(Function function, Arguments... arguments) const {
    return answer_of([&](bp_error* error) { return function(handle, arguments..., error); });
  }
  /// As ask(), but fails unless it succeeds.
  template <class Function, class... Arguments>
  void call(const char* name, Function function, Arguments... arguments) const {
    const Answer answer = ask(function, arguments...);
    if (answer.status != BP_OK) fail("{} returned {}", name, to_string(answer));
  }

  /// Both enqueue. `offset` counts from the start of the tensor's allocation.
  void upload(const Tensor& to, std::size_t offset, std::span<const std::byte> from) const;
  void download(std::span<std::byte> to, const Tensor& from, std::size_t offset) const;

  [[nodiscard]] const void* find_table(const char* name) const;

  const bp_plugin& plugin;
  bp_device_handle* const handle;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

/// Host memory for transfers. Whatever is thrown, it outlives those in the queue.
class HostBytes : public std::vector<std::byte> {
 public:
  HostBytes(Device device, std::size_t count, std::byte value = {})
      : std::vector<std::byte>(count, value), device_(std::move(device)) {}
  HostBytes(Device device, std::size_t count, Dice& dice);
  HostBytes(const HostBytes&) = delete;
  HostBytes& operator=(const HostBytes&) = delete;
  ~HostBytes();

 private:
  Device device_;
};

/// Validated, and without the attributes that are at their default: as a plugin would be given it.
Operation as_handed_over(const Operation& operation, const Device& device);

/// Any operation as the contract states it, valid or not.
class RawOperation {
 public:
  explicit RawOperation(Operation operation);
  RawOperation(const RawOperation&) = delete;
  RawOperation& operator=(const RawOperation&) = delete;
  ~RawOperation();

  [[nodiscard]] const bp_operation* get() const { return &stated_; }

  /// May be changed, but not resized.
  std::vector<bp_tensor> tensors;
  std::vector<bp_operand> operands;

 private:
  struct Attributes;

  Operation operation_;
  std::unique_ptr<Attributes> attributes_;
  std::vector<const bp_operand*> pointers_;
  bp_operation stated_{};
};

/// Takes properties, and keeps none.
inline constexpr bp_properties no_properties{sizeof(bp_properties), nullptr,
                                             [](void*, const char*, const char*) {}};

}  // namespace backplane::conformance
