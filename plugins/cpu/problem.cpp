#include "problem.hpp"

#include <backplane/plugin/element.hpp>
#include <string>

namespace backplane::cpu {
namespace {

using plugin::ConvGeometry;
using plugin::ConvPass;

constexpr std::size_t most_pieces = 4096;

int axis_of(int side) { return side == 0 ? 0 : side + 1; }

Box whole(const bp_tensor& tensor) {
  Box box;
  for (int side = 0; side < tensor.rank - 1; ++side) box[side].end = tensor.extents[axis_of(side)];
  return box;
}

// Of one channel.
std::int64_t places(const Box& box) {
  std::int64_t count = 1;
  for (const Span& span : box) count *= std::max<std::int64_t>(span.size(), 0);
  return count;
}

// The piece that computes `box`, which is of dx in a data gradient and otherwise of y.
Piece piece_for(const ConvGeometry& conv, const Box& box) {
  const bool from_x = conv.pass == ConvPass::data_gradient;
  Piece piece{.x = from_x ? box : whole(conv.x), .y = from_x ? whole(conv.y) : box};
  piece.x[0] = piece.y[0] = box[0];
  for (int axis = 0; axis < conv.spatial_rank(); ++axis) {
    Span& x = piece.x[axis + 1];
    Span& y = piece.y[axis + 1];
    const std::int64_t stride = conv.stride[axis];
    const std::int64_t padding = conv.padding[axis];
    const std::int64_t window = (conv.w.extents[axis + 2] - 1) * conv.dilation[axis] + 1;
    if (from_x) {
      const auto starting_before = [&](std::int64_t place) {
        return std::clamp<std::int64_t>((place + padding + stride - 1) / stride, 0, conv.y.extents[axis + 2]);
      };
      y = {starting_before(x.begin - window + 1), starting_before(x.end)};
    }
    const Span read{y.begin * stride - padding, (y.end - 1) * stride - padding + window};
    // Less than a stride may stay unread at the end, which keeps the usual x whole and so dense.
    x = {std::max(x.begin, read.begin), std::min(x.end, read.end + stride - 1)};
    piece.low_padding[axis] = x.begin - read.begin;
    piece.high_padding[axis] = std::max<std::int64_t>(read.end - x.end, 0);
  }
  return piece;
}

bool fits(const bp_tensor& tensor, const Box& box, std::int64_t bytes) {
  constexpr std::int64_t block = 16;  // to which oneDNN's own layouts round the channels up
  const std::int64_t channels = (tensor.extents[1] + block - 1) / block * block;
  return places(box) <= bytes / static_cast<std::int64_t>(plugin::element_size(tensor.type)) / channels;
}

// Halves the outermost axis first, which keeps channels-last pieces dense.
void cut(const ConvGeometry& conv, const Box& box, std::int64_t bytes, std::vector<Piece>& pieces) {
  const Piece piece = piece_for(conv, box);
  if (places(piece.x) == 0 || places(piece.y) == 0) {
    if (conv.pass == ConvPass::data_gradient || places(box) == 0) return;
    plugin::decline("oneDNN cannot compute outputs that read nothing but padding");
  }
  if (fits(conv.x, piece.x, bytes) && fits(conv.y, piece.y, bytes)) {
    pieces.push_back(piece);
    return;
  }
  const auto side = std::ranges::find_if(box, [](Span span) { return span.size() > 1; }) - box.begin();
  if (side == std::ssize(box) || pieces.size() >= most_pieces) {
    plugin::decline("cannot cut this into at most " + std::to_string(most_pieces) + " pieces of " +
                    std::to_string(bytes) + " bytes for oneDNN");
  }
  Box low = box;
  Box high = box;
  low[side].end = high[side].begin = box[side].begin + box[side].size() / 2;
  cut(conv, low, bytes, pieces);
  cut(conv, high, bytes, pieces);
}

void require_forward_strides(const bp_tensor& tensor) {
  if (std::find(tensor.extents, tensor.extents + tensor.rank, 0) != tensor.extents + tensor.rank) return;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.extents[axis] > 1 && tensor.strides[axis] < 1)
      plugin::decline("needs operands that are neither flipped nor broadcast; copy such a one first");
  }
}

}  // namespace

plugin::Operand crop(plugin::Operand operand, const Box& box) {
  std::int64_t first = 0;
  for (int side = 0; side < operand.rank - 1; ++side) {
    operand.extents[axis_of(side)] = box[side].size();
    first += box[side].begin * operand.strides[axis_of(side)];
  }
  operand.offset = first * static_cast<std::int64_t>(plugin::element_size(operand.type));
  return operand;
}

bool may_read_only_padding(const ConvGeometry& conv, const Piece& piece) {
  for (int axis = 0; axis < conv.spatial_rank(); ++axis) {
    const std::int64_t reach = (conv.w.extents[axis + 2] - 1) * conv.dilation[axis];
    if (std::max(piece.low_padding[axis], piece.high_padding[axis]) > reach) return true;
    if (reach > 0 && conv.dilation[axis] > piece.x[axis + 1].size()) return true;
  }
  return false;
}

std::int64_t reach_bytes(const bp_tensor& tensor) {
  std::int64_t last = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) last += (tensor.extents[axis] - 1) * tensor.strides[axis];
  return (last + 1) * static_cast<std::int64_t>(plugin::element_size(tensor.type));
}

Problem::Problem(plugin::Request& request, std::int64_t piece_bytes) : conv(request) {
  const bp_type type = conv.x.type;
  if (type != BP_F32 && type != BP_F16 && type != BP_BF16)
    plugin::decline("oneDNN has no conv in " + plugin::type_name(type));
  const plugin::ConvPrecision precision(request);
  if (precision.accumulate_f16) plugin::decline("oneDNN cannot accumulate in f16");
  if (precision.tf32) plugin::decline("oneDNN has no TF32 on a CPU");

  if (conv.pass == ConvPass::forward) {
    const plugin::ConvEpilogue epilogue(request);
    bias = epilogue.bias;
    relu = epilogue.relu;
    residual = request.optional_operand("residual");
  } else if (conv.pass == ConvPass::weights_gradient) {
    bias = request.optional_operand("dbias");
  }
  for (const plugin::Operand& operand : operands()) require_forward_strides(operand);
  cut_to(piece_bytes);
}

void Problem::cut_to(std::int64_t bytes) {
  pieces.clear();
  if (conv.w.extents[0] > 0)
    cut(conv, whole(conv.pass == ConvPass::data_gradient ? conv.x : conv.y), bytes, pieces);
}

bool Problem::leaves_gaps() const {
  if (conv.pass != ConvPass::data_gradient) return pieces.empty();
  std::int64_t written = 0;
  for (const Piece& piece : pieces) written += places(piece.x);
  return written < places(whole(conv.x));
}

std::vector<plugin::Operand> Problem::operands() const {
  std::vector all{conv.x, conv.w, conv.y};
  if (bias) all.push_back(*bias);
  if (residual) all.push_back(*residual);
  return all;
}

}  // namespace backplane::cpu
