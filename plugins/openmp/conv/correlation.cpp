#include "conv/correlation.hpp"

#include <backplane/plugin/element.hpp>
#include <utility>

namespace backplane::openmp::conv {
namespace {

Index element_bytes(const bp_tensor& tensor) { return static_cast<Index>(plugin::element_size(tensor.type)); }

// The spatial axes that a convolution lacks are the first ones.
std::size_t place_of(const bp_tensor& tensor, int axis) {
  return rank - static_cast<std::size_t>(tensor.rank - axis);
}

void transpose(Correlation& problem) {
  std::swap(problem.input, problem.output);
  std::swap(problem.channels, problem.filters);
  std::swap(problem.weights.channel, problem.weights.filter);
  for (std::size_t a = 0; a < rank; ++a) {
    Axis& axis = problem.axes[a];
    std::swap(axis.inputs, axis.outputs);
    std::swap(axis.stride, axis.spread);
    axis.padding = (axis.taps - 1) * axis.dilation - axis.padding;
    problem.weights.first += (axis.taps - 1) * problem.weights.tap[a];
    problem.weights.tap[a] *= -1;
  }
}

}  // namespace

Index byte_stride(const bp_tensor& tensor, int axis) {
  const bool empty = tensor.extents[0] == 0 || (tensor.rank > 1 && tensor.extents[1] == 0);
  return empty || tensor.extents[axis] == 1 ? 0 : tensor.strides[axis] * element_bytes(tensor);
}

ImageStrides::ImageStrides(const bp_tensor& tensor)
    : pixel{byte_stride(tensor, 0)},
      channel(tensor.extents[1] == 1 ? element_bytes(tensor) : byte_stride(tensor, 1)) {
  for (int axis = 2; axis < tensor.rank; ++axis) pixel[place_of(tensor, axis)] = byte_stride(tensor, axis);
}

Correlation::Correlation(const plugin::ConvGeometry& conv)
    : axes{Axis{.inputs = conv.x.extents[0], .outputs = conv.x.extents[0]}},
      groups(conv.groups),
      channels(conv.w.extents[1]),
      filters(conv.w.extents[0] / groups),
      input(conv.x),
      output(conv.y),
      weights{.group = groups > 1 ? filters * byte_stride(conv.w, 0) : 0,
              .filter = byte_stride(conv.w, 0),
              .channel = byte_stride(conv.w, 1)} {
  for (int axis = 2; axis < conv.x.rank; ++axis) {
    axes[place_of(conv.x, axis)] = {.inputs = conv.x.extents[axis],
                                    .outputs = conv.y.extents[axis],
                                    .taps = conv.w.extents[axis],
                                    .stride = conv.stride[axis - 2],
                                    .dilation = conv.dilation[axis - 2],
                                    .padding = conv.padding[axis - 2]};
    weights.tap[place_of(conv.x, axis)] = byte_stride(conv.w, axis);
  }
  if (conv.pass == plugin::ConvPass::data_gradient) transpose(*this);
}

}  // namespace backplane::openmp::conv
