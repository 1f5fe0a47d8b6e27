// Moving strided views between the host and a device. The contract moves only runs of bytes, and a
// plugin need not have the copy operation, so the gathering, scattering and converting happen here.
#include "tensor/transfer.hpp"

#include <backplane/profiler.hpp>
#include <cstdlib>
#include <vector>

#include "loading/device_state.hpp"
#include "tensor/buffer.hpp"

namespace backplane {
namespace {

// Large enough to hide the latency of a transfer, and small beside any grid worth splitting.
constexpr std::int64_t staging_bytes = std::int64_t{16} << 20;

// Halves two views of one shape along the slowest axis of the first, until it can be staged.
template <class Other, class Move>
void in_pieces(const Tensor& tensor, const Other& other, const Move& move) {
  const Layout& layout = tensor.layout();
  if (layout.reach().size() <= staging_bytes) {
    move(tensor, other);
    return;
  }
  const auto step = [&](int axis) { return layout.shape[axis] > 1 ? std::abs(layout.strides[axis]) : -1; };
  int slowest = 0;
  for (int axis = 1; axis < layout.rank(); ++axis) {
    if (step(axis) > step(slowest)) slowest = axis;
  }
  const std::int64_t end = layout.shape[slowest];
  in_pieces(tensor.slice(slowest, 0, end / 2), other.slice(slowest, 0, end / 2), move);
  in_pieces(tensor.slice(slowest, end / 2, end), other.slice(slowest, end / 2, end), move);
}

// These two move all the bytes that the view reaches. The caller holds the device's lock.
void read_reach(const Tensor& tensor, std::byte* to) {
  detail::DeviceState& state = tensor.device().state();
  const ByteRange reach = tensor.layout().reach();
  state.call(&bp_plugin::download, to, tensor.buffer().handle,
             static_cast<std::size_t>(tensor.offset() + reach.begin), static_cast<std::size_t>(reach.size()));
  state.synchronize();
}

void write_reach(const Tensor& tensor, const std::byte* from) {
  detail::DeviceState& state = tensor.device().state();
  state.call(&bp_plugin::upload, tensor.buffer().handle, static_cast<std::size_t>(tensor.offset()), from,
             static_cast<std::size_t>(tensor.layout().reach().size()));
  state.synchronize();
}

HostView in_place(const Tensor& tensor) {
  tensor.device().synchronize();
  return {static_cast<std::byte*>(tensor.address()), tensor.layout()};
}

}  // namespace

void Tensor::upload(const ConstHostView& values) const {
  detail::DeviceState& state = device().state();
  detail::require_copyable("upload", values.layout, layout_);
  buffer_->require_writable("upload");
  if (layout_.count() == 0) return;
  const Scope profiled("upload");
  const PhaseScope scope(Phase::upload);
  // Held throughout, because a view with gaps is read, changed and written back.
  const auto lock = state.lock();
  if (layout_ == values.layout && layout_.gapless()) {
    write_reach(*this, values.data);
  } else if (state.host_accessible) {
    copy(values, in_place(*this));
  } else {
    std::vector<std::byte> staging;
    in_pieces(*this, values, [&](const Tensor& piece, const ConstHostView& part) {
      staging.resize(static_cast<std::size_t>(piece.reach_.size()));
      if (!piece.layout().gapless()) read_reach(piece, staging.data());
      copy(part, {staging.data(), piece.layout()});
      write_reach(piece, staging.data());
    });
  }
}

void Tensor::download(const HostView& values) const {
  detail::DeviceState& state = device().state();
  detail::require_copyable("download", layout_, values.layout);
  if (layout_.count() == 0) return;
  const Scope profiled("download");
  const auto lock = state.lock();
  if (layout_ == values.layout && layout_.gapless()) {
    read_reach(*this, values.data);
  } else if (state.host_accessible) {
    copy(in_place(*this), values);
  } else {
    std::vector<std::byte> staging;
    in_pieces(*this, values, [&](const Tensor& piece, const HostView& part) {
      staging.resize(static_cast<std::size_t>(piece.reach_.size()));
      read_reach(piece, staging.data());
      copy({staging.data() - piece.reach_.begin, piece.layout()}, part);
    });
  }
}

void detail::transfer(const Tensor& source, const Tensor& result) {
  const Scope profiled("transfer between devices");
  result.buffer().require_writable("copy");
  if (source.overlaps(result)) {
    result.upload(source.to_host().view());
  } else if (source.device().state().host_accessible) {
    result.upload(in_place(source));
  } else if (result.device().state().host_accessible) {
    source.download(in_place(result));
  } else {
    in_pieces(result, source, [](const Tensor& to, const Tensor& from) { to.upload(from.to_host().view()); });
  }
}

}  // namespace backplane
