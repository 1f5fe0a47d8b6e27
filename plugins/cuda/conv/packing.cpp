#include "conv/packing.hpp"

#include "queue.hpp"

namespace backplane::cuda::conv {
namespace {

void close_gaps(bp_tensor& tensor, Channels channels) {
  std::int64_t stride = 1;
  const auto place = [&](int axis) {
    tensor.strides[axis] = stride;
    stride *= tensor.extents[axis];
  };
  if (channels == Channels::last) place(1);
  for (int axis = tensor.rank - 1; axis >= 2; --axis) place(axis);
  if (channels == Channels::first) place(1);
  place(0);
}

}  // namespace

Channels cheaper_layout(const Problem& problem) {
  const auto copied_bytes = [&](Channels channels) {
    std::size_t bytes = 0;
    packed(problem, channels, bytes);
    return bytes;
  };
  return copied_bytes(Channels::first) < copied_bytes(Channels::last) ? Channels::first : Channels::last;
}

View place_in_workspace(View view, Channels channels, std::size_t& workspace_bytes) {
  close_gaps(view, channels);
  view.home = &Buffers::workspace;
  view.shift = static_cast<std::int64_t>(workspace_bytes);
  view.alignment = Queue::alignment;
  workspace_bytes += round_up(static_cast<std::int64_t>(view.bytes()), Queue::alignment);
  return view;
}

Problem packed(Problem problem, Channels channels, std::size_t& workspace_bytes) {
  for (View* view : problem.views()) {
    if (view->aligned() &&
        (channels == Channels::last ? plugin::is_channels_last(*view) : plugin::is_dense(*view))) {
      close_gaps(*view, channels);  // cuDNN reads the layout from the strides of unit axes too
    } else {
      *view = place_in_workspace(*view, channels, workspace_bytes);
    }
  }
  return problem;
}

}  // namespace backplane::cuda::conv
