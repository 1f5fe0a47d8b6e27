#include "layers/axes.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

namespace backplane::cpu::layers {

std::vector<plugin::Operand> merge_axes(std::vector<plugin::Operand> operands) {
  const std::vector<plugin::Operand> before = operands;
  const plugin::Operand& first = before.front();
  std::vector<int> order;
  for (int axis = 0; axis < first.rank; ++axis) {
    if (first.extents[axis] != 1) order.push_back(axis);
  }
  std::ranges::sort(order, std::greater(), [&](int axis) { return std::abs(first.strides[axis]); });

  int rank = 0;
  for (const int axis : order) {
    const std::int64_t extent = first.extents[axis];
    const bool joins =
        rank > 0 && std::ranges::equal(operands, before, [&](const auto& merged, const auto& old) {
          return merged.strides[rank - 1] == extent * old.strides[axis];
        });
    if (!joins) ++rank;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i].extents[rank - 1] = joins ? operands[i].extents[rank - 1] * extent : extent;
      operands[i].strides[rank - 1] = before[i].strides[axis];
    }
  }
  for (plugin::Operand& operand : operands) {
    operand.rank = std::max(rank, 1);
    if (rank == 0) operand.extents[0] = operand.strides[0] = 1;
  }
  return operands;
}

std::int64_t count_of(const bp_tensor& tensor) {
  const std::int64_t* const end = tensor.extents + tensor.rank;
  if (std::find(tensor.extents, end, 0) != end) return 0;
  return std::accumulate(tensor.extents, end, std::int64_t{1}, std::multiplies<>());
}

plugin::Operand without_repeats(plugin::Operand operand) {
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (operand.strides[axis] == 0) operand.extents[axis] = 1;
  }
  return operand;
}

bp_tensor dense(bp_tensor tensor) { return dense_along(tensor, tensor.rank - 1); }

bp_tensor dense_along(bp_tensor tensor, int fastest) {
  tensor.type = BP_F32;
  tensor.strides[fastest] = 1;
  std::int64_t stride = tensor.extents[fastest];
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (axis != fastest) tensor.strides[axis] = std::exchange(stride, stride * tensor.extents[axis]);
  }
  return tensor;
}

bool laid_alike(const bp_tensor& a, const bp_tensor& b) {
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.extents[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.type == b.type;
}

}  // namespace backplane::cpu::layers
