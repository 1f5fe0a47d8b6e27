#pragma once

#include <backplane/plugin.h>

#include <algorithm>
#include <backplane/array.hpp>
#include <backplane/device.hpp>
#include <backplane/layout.hpp>
#include <memory>
#include <optional>

namespace backplane::detail {

/// The terms on which a buffer holds another library's memory.
struct Loan {
  std::shared_ptr<const void> owner;
  void (*disown)(bp_device, bp_buffer);  ///< may be null
  std::int64_t padding;                  ///< bytes at the start that only align the buffer, and are not lent
  bool read_only;
};

/// One allocation on a device, which it keeps open.
struct Buffer {
  Buffer(Device owner, std::int64_t size);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  Device device;
  std::int64_t bytes;
  bp_buffer handle = nullptr;  ///< null if there are no bytes
  std::optional<Loan> loan;

  /// Throws InvalidInput if the memory was lent for reading only. `action` starts the message.
  void require_writable(const char* action) const;
};

/// A layout as the contract states it, with no buffer.
inline bp_tensor to_contract(const Layout& layout) {
  bp_tensor tensor{
      .struct_size = sizeof tensor, .type = static_cast<bp_type>(layout.type), .rank = layout.rank()};
  std::ranges::copy(layout.shape, tensor.extents);
  std::ranges::copy(layout.strides, tensor.strides);
  return tensor;
}

/// A view of `value` as every element of an array.
inline ConstHostView repeated(const double& value, const Dims& shape) {
  return {reinterpret_cast<const std::byte*>(&value), {Type::f64, shape, Dims::filled(shape.size(), 0)}};
}

/// Throws InvalidInput unless `source` can be copied into `result`. `action` starts the message.
void require_copyable(const char* action, const Layout& source, const Layout& result);

}  // namespace backplane::detail
