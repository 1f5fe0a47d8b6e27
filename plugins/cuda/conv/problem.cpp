#include "conv/problem.hpp"

#include <algorithm>
#include <backplane/plugin/element.hpp>
#include <functional>
#include <numeric>

namespace backplane::cuda::conv {
namespace {

enum class Channels { first, last };

std::int64_t element_count(const bp_tensor& tensor) {
  return std::accumulate(tensor.extents, tensor.extents + tensor.rank, std::int64_t{1}, std::multiplies());
}

void insert_unit_axis(bp_tensor& tensor, int place) {
  for (int axis = tensor.rank++; axis > place; --axis) {
    tensor.extents[axis] = tensor.extents[axis - 1];
    tensor.strides[axis] = tensor.strides[axis - 1];
  }
  tensor.extents[place] = 1;
}

bp_tensor packed(bp_tensor tensor, Channels channels) {
  std::int64_t stride = 1;
  const auto place = [&](int axis) {
    tensor.strides[axis] = stride;
    stride *= tensor.extents[axis];
  };
  if (channels == Channels::last) place(1);
  for (int axis = tensor.rank - 1; axis >= 2; --axis) place(axis);
  if (channels == Channels::first) place(1);
  place(0);
  return tensor;
}

Port port_of(const plugin::Operand& view, std::int64_t shift, Channels channels) {
  Port port{view, shift, packed(view, channels),
            view.alignment % tensor_alignment != 0 || shift % tensor_alignment != 0};
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.extents[axis] > 1 && view.strides[axis] != port.packed.strides[axis]) port.staged = true;
  }
  return port;
}

}  // namespace

std::size_t Port::bytes() const { return element_count(packed) * plugin::element_size(packed.type); }

Problem::Problem(plugin::Request& request) : precision(request) {
  plugin::ConvGeometry conv(request);
  if (conv.pass != plugin::ConvPass::forward) request.decline_operation();
  const plugin::ConvEpilogue epilogue(request);
  relu = epilogue.relu;
  const bp_type type = conv.x.type;
  if (type != BP_F64 && type != BP_F32 && type != BP_F16 && type != BP_BF16) {
    plugin::decline("has no conv in " + plugin::type_name(type));
  }

  // Negative padding becomes a smaller view of x.
  std::int64_t skipped = 0;
  for (int axis = 0; axis < conv.spatial_rank(); ++axis) {
    const std::int64_t low = conv.padding[axis];
    const std::int64_t high = conv.high_padding(axis);
    std::int64_t& extent = conv.x.extents[axis + 2];
    extent += std::min<std::int64_t>(low, 0) + std::min<std::int64_t>(high, 0);
    skipped -= std::min<std::int64_t>(low, 0) * conv.x.strides[axis + 2];
    if (extent <= 0 || conv.x.extents[1] == 0) plugin::decline("has no conv that reads no input");

    // More engines take even padding, so use that wherever it gives the same outputs.
    const std::int64_t window = (conv.w.extents[axis + 2] - 1) * conv.dilation[axis] + 1;
    const std::int64_t before = std::max<std::int64_t>(low, 0);
    const std::int64_t room = extent + 2 * before - window;
    const bool even = room >= 0 && room / conv.stride[axis] + 1 == conv.y.extents[axis + 2];
    stride.push_back(conv.stride[axis]);
    dilation.push_back(conv.dilation[axis]);
    low_padding.push_back(before);
    high_padding.push_back(even ? before : std::max<std::int64_t>(high, 0));
  }
  if (conv.spatial_rank() == 1) {
    for (bp_tensor* tensor : {&conv.x, &conv.w, &conv.y}) insert_unit_axis(*tensor, 2);
    for (auto* values : {&stride, &dilation}) values->insert(values->begin(), 1);
    for (auto* values : {&low_padding, &high_padding}) values->insert(values->begin(), 0);
  }

  const auto lay_out = [&](Channels channels) {
    x = port_of(conv.x, skipped * static_cast<std::int64_t>(plugin::element_size(type)), channels);
    w = port_of(conv.w, 0, channels);
    y = port_of(conv.y, 0, channels);
    if (epilogue.bias) {
      plugin::Operand view = *epilogue.bias;
      insert_unit_axis(view, 0);
      while (view.rank < conv.y.rank) insert_unit_axis(view, view.rank);
      bias = port_of(view, 0, channels);
    }
    return (x.staged ? x.bytes() : 0) + (w.staged ? w.bytes() : 0) + (y.staged ? y.bytes() : 0);
  };
  // The layout that copies less, and on a tie the one that the tensor cores prefer.
  const std::size_t copied_channels_first = lay_out(Channels::first);
  if (lay_out(Channels::last) > copied_channels_first) lay_out(Channels::first);
}

}  // namespace backplane::cuda::conv
