#include "conv/problem.hpp"

#include <algorithm>
#include <backplane/plugin/element.hpp>
#include <functional>
#include <numeric>
#include <span>

namespace backplane::cuda::conv {
namespace {

void insert_unit_axis(bp_tensor& tensor, int place) {
  for (int axis = tensor.rank++; axis > place; --axis) {
    tensor.extents[axis] = tensor.extents[axis - 1];
    tensor.strides[axis] = tensor.strides[axis - 1];
  }
  tensor.extents[place] = 1;
}

View view_of(plugin::Operand operand, const char* name, View::Buffer buffer) {
  if (operand.rank == 3) insert_unit_axis(operand, 2);
  return {operand, name, buffer, buffer};
}

View channel_view_of(plugin::Operand operand, const char* name, int rank) {
  insert_unit_axis(operand, 0);
  while (operand.rank < rank) insert_unit_axis(operand, operand.rank);
  return view_of(operand, name, &Buffers::bias);
}

template <class Viewed, class Owner>
std::vector<Viewed*> views_of(Owner& problem) {
  std::vector<Viewed*> views{&problem.x, &problem.w, &problem.y};
  if (problem.all_zero)
    std::erase_if(views, [&](const View* view) { return view->role != problem.output(); });
  if (problem.bias) views.push_back(&*problem.bias);
  if (problem.residual) views.push_back(&*problem.residual);
  return views;
}

std::string list(std::span<const std::int64_t> values) {
  std::string text;
  for (const std::int64_t value : values) text += (text.empty() ? "" : ",") + std::to_string(value);
  return "[" + text + "]";
}

std::string describe(const View& view) {
  const auto rank = static_cast<std::size_t>(view.rank);
  return view.name + list({view.extents, rank}) + list({view.strides, rank}) +
         (view.aligned() ? " " : "unaligned ");
}

}  // namespace

std::int64_t View::count() const {
  return std::accumulate(extents, extents + rank, std::int64_t{1}, std::multiplies());
}

std::size_t View::bytes() const { return count() * plugin::element_size(type); }

void View::slice(int axis, std::int64_t begin, std::int64_t end) {
  shift += begin * strides[axis] * static_cast<std::int64_t>(plugin::element_size(type));
  extents[axis] = end - begin;
}

Problem::Problem(plugin::Request& request) : precision(request) {
  const plugin::ConvGeometry conv(request);
  if (conv.x.type != BP_F64 && conv.x.type != BP_F32 && conv.x.type != BP_F16 && conv.x.type != BP_BF16)
    plugin::decline("has no conv in " + plugin::type_name(conv.x.type));
  pass = conv.pass;
  x = view_of(conv.x, pass == plugin::ConvPass::data_gradient ? "dx" : "x", &Buffers::x);
  w = view_of(conv.w, pass == plugin::ConvPass::weights_gradient ? "dw" : "w", &Buffers::w);
  y = view_of(conv.y, pass == plugin::ConvPass::forward ? "y" : "dy", &Buffers::y);
  const auto per_axis = [&](const std::array<std::int64_t, 3>& given, std::int64_t for_unit_axis) {
    std::vector values(given.begin(), given.begin() + conv.spatial_rank());
    if (values.size() == 1) values.insert(values.begin(), for_unit_axis);
    return values;
  };
  stride = per_axis(conv.stride, 1);
  dilation = per_axis(conv.dilation, 1);
  padding = per_axis(conv.padding, 0);
  groups = conv.groups;

  if (pass == plugin::ConvPass::forward) {
    const plugin::ConvEpilogue epilogue(request);
    relu = epilogue.relu;
    if (epilogue.bias) bias = channel_view_of(*epilogue.bias, "bias", y.rank);
    if (const auto added = request.optional_operand("residual"))
      residual = view_of(*added, "residual", &Buffers::residual);
  } else if (pass == plugin::ConvPass::weights_gradient) {
    if (const auto sums = request.optional_operand("dbias")) dbias = channel_view_of(*sums, "dbias", y.rank);
  }
}

View::Buffer Problem::output() const {
  if (pass == plugin::ConvPass::forward) return &Buffers::y;
  return pass == plugin::ConvPass::data_gradient ? &Buffers::x : &Buffers::w;
}

std::vector<View*> Problem::views() { return views_of<View>(*this); }
std::vector<const View*> Problem::views() const { return views_of<const View>(*this); }

std::string describe(const Problem& problem) {
  std::string text = plugin::type_name(problem.type()) + " ";
  for (const View* view : problem.views()) text += describe(*view);
  if (problem.dbias) text += describe(*problem.dbias);
  return text + "stride" + list(problem.stride) + " dilation" + list(problem.dilation) + " padding" +
         list(problem.padding) + (problem.precision.accumulate_f16 ? " f16 sums" : "") +
         (problem.precision.tf32 ? " tf32" : "") + (problem.relu ? " relu" : "");
}

}  // namespace backplane::cuda::conv
