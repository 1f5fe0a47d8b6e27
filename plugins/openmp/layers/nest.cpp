#include "layers/nest.hpp"

#include <backplane/plugin/element.hpp>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "conv/axis.hpp"

namespace backplane::openmp::layers {
namespace {

bool continues(const Loop& inner, const Loop& outer) {
  return std::ranges::equal(inner.strides, outer.strides,
                            [&](Index step, Index next) { return step * inner.count == next; });
}

// A broadcast is no reason to make a loop the innermost.
Index distance(Index stride) { return stride == 0 ? std::numeric_limits<Index>::max() : std::abs(stride); }

std::optional<std::size_t> find_transposed(std::span<const Loop> loops, const Loop& columns) {
  for (std::size_t i = 1; i < columns.strides.size(); ++i) {
    const auto fastest =
        std::ranges::min_element(loops, {}, [&](const Loop& loop) { return distance(loop.strides[i]); });
    if (fastest != loops.end() && distance(fastest->strides[i]) < std::abs(columns.strides[i]))
      return fastest - loops.begin();
  }
  return std::nullopt;
}

}  // namespace

Index stride_of(const bp_tensor& tensor, int axis) {
  if (tensor.extents[axis] == 1) return 0;
  return tensor.strides[axis] * static_cast<Index>(plugin::element_size(tensor.type));
}

double count_of(const bp_tensor& tensor) {
  return std::accumulate(tensor.extents, tensor.extents + tensor.rank, 1.0, std::multiplies<>());
}

Nest::Nest(const std::vector<bp_tensor>& tensors, const std::function<bool(int axis)>& covers) {
  std::vector<Loop> axes;
  for (int axis = tensors.front().rank - 1; axis >= 0; --axis) {
    Loop loop{tensors.front().extents[axis]};
    if (loop.count == 1 || !covers(axis)) continue;
    for (std::size_t i = 0; i < tensors.size(); ++i) loop.strides.at(i) = stride_of(tensors[i], axis);
    const auto key = [](const Loop& other) { return distance(other.strides[0]); };
    axes.insert(std::ranges::upper_bound(axes, key(loop), {}, key), loop);
  }
  for (const Loop& loop : axes) {
    if (!loops_.empty() && continues(loops_.back(), loop)) {
      loops_.back().count *= loop.count;
    } else {
      loops_.push_back(loop);
    }
  }
}

Loop Nest::take(std::size_t index) {
  if (index >= loops_.size()) return {};
  const Loop loop = loops_[index];
  loops_.erase(loops_.begin() + static_cast<std::ptrdiff_t>(index));
  return loop;
}

Index Nest::count() const {
  Index product = 1;
  for (const Loop& loop : loops_) product *= loop.count;
  return product;
}

void Stretches::cut(Index most, Index unit) {
  size_ = conv::even_size(divide_up(inner_.count, unit), std::max<Index>(most / unit, 1)) * unit;
  size_ = std::min(size_, inner_.count);
  pieces_ = divide_up(inner_.count, size_);
}

Tiling::Tiling(const std::vector<bp_tensor>& tensors, Index capacity)
    : Tiling(Nest(tensors, [](int) { return true; }), capacity) {}

Tiling::Tiling(Nest nest, Index capacity)
    : columns_(nest.take()),
      transposed_(find_transposed(nest.loops(), columns_)),
      rows_(std::move(nest), transposed_.value_or(0)) {
  constexpr Index side = 64;
  const Index widest = transposed_ ? std::max(side, capacity / rows().count / side * side) : capacity;
  width_ = std::min(columns_.count, widest);
  tiles_a_row_ = divide_up(columns_.count, width_);
  rows_.cut(capacity / width_, transposed_ && capacity / width_ >= floats_a_line ? floats_a_line : 1);
}

}  // namespace backplane::openmp::layers
