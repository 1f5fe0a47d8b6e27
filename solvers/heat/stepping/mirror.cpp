#include "heat/stepping/mirror.hpp"

#include "heat/grid.hpp"
#include "heat/stencil.hpp"

namespace backplane::heat {
namespace {

// The coefficients of a step, for one material.
class UniformTerms {
 public:
  explicit UniformTerms(const Model& model)
      : per_capacity_(model.time_step() / model.capacity_scale()), source_(model.problem().source.number()) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const double k = model.conductivity_scale();
      conductance_[axis] = inner_conductance(k, k, model.problem().spacing[axis]);
    }
  }

  [[nodiscard]] double conductance(const Cell&, const Cell&, std::size_t axis) const {
    return conductance_[axis];
  }
  [[nodiscard]] double rise(const Cell&, double inflow) const { return per_capacity_ * (inflow + source_); }

 private:
  std::array<double, 3> conductance_{};
  double per_capacity_;
  double source_;
};

// The same for any fields, at the cost of looking each cell up.
class VaryingTerms {
 public:
  explicit VaryingTerms(const Model& model) : problem_(model.problem()), time_step_(model.time_step()) {}

  [[nodiscard]] double conductance(const Cell& cell, const Cell& neighbour, std::size_t axis) const {
    const Field& k = problem_.conductivity;
    return inner_conductance(k.at(problem_.size, cell), k.at(problem_.size, neighbour),
                             problem_.spacing[axis]);
  }
  [[nodiscard]] double rise(const Cell& cell, double inflow) const {
    return time_step_ * (inflow + problem_.source.at(problem_.size, cell)) /
           problem_.heat_capacity.at(problem_.size, cell);
  }

 private:
  const Problem& problem_;
  double time_step_;
};

// Before the step a shell cell has the value of the nearest core cell. So has its neighbour inward,
// and heat flows only along the face. This reads the core and writes the shell, in one array.
template <std::size_t Normal, class T, class Terms>
void step_face(const Model& model, const Terms terms, std::int64_t layer, std::span<T> field) {
  constexpr std::size_t slow = Normal == 0 ? 1 : 0;
  constexpr std::size_t fast = Normal == 2 ? 1 : 2;
  const Cell size = model.problem().size;
  const Box core = model.core();
  const Cell strides{size[1] * size[2], size[2], 1};
  const auto nearest = [&](std::size_t axis, std::int64_t index) {
    return std::clamp(index, core.from[axis], core.to[axis] - 1) * strides[axis];
  };
  const T* const plane = &field[nearest(Normal, layer)];
  for (std::int64_t line = 0; line < size[slow]; ++line) {
    const T* const before = plane + nearest(slow, line - 1);
    const T* const row = plane + nearest(slow, line);
    const T* const after = plane + nearest(slow, line + 1);
    // `place` finds a cell of the face within a row of the core.
    const auto step_cells = [&](std::int64_t begin, std::int64_t end, const auto& place) {
      for (std::int64_t i = begin; i < end; ++i) {
        Cell cell{};
        cell[Normal] = layer;
        cell[slow] = line;
        cell[fast] = i;
        const double here = row[place(i)];
        const auto flow = [&](std::size_t axis, std::int64_t direction, double there) {
          Cell other = cell;  // at the grid's edge it stays the cell itself, and nothing flows
          other[axis] = std::clamp<std::int64_t>(cell[axis] + direction, 0, size[axis] - 1);
          return terms.conductance(cell, other, axis) * (there - here);
        };
        const double inflow = (flow(slow, -1, before[place(i)]) + flow(slow, 1, after[place(i)])) +
                              (flow(fast, -1, row[place(i - 1)]) + flow(fast, 1, row[place(i + 1)]));
        field[index_of(size, cell)] = static_cast<T>(here + terms.rise(cell, inflow));
      }
    };
    // Every frame comes through here. Away from a row's ends nothing is clamped, and the loop vectorizes.
    const auto clamped = [&](std::int64_t i) { return nearest(fast, i); };
    const std::int64_t inner_begin = core.from[fast] + 1;
    const std::int64_t inner_end = std::max(inner_begin, core.to[fast] - 1);
    step_cells(0, inner_begin, clamped);
    step_cells(inner_begin, inner_end, [&](std::int64_t i) { return fast == 2 ? i : i * strides[fast]; });
    step_cells(inner_end, size[fast], clamped);
  }
}

template <class T, class Terms>
void step_faces(const Model& model, const Terms& terms, std::span<T> field) {
  const Box core = model.core();
  for (const Cell& layers : {Cell{}, core.to}) {
    if (core.from[0] > 0) step_face<0>(model, terms, layers[0], field);
    if (core.from[1] > 0) step_face<1>(model, terms, layers[1], field);
    if (core.from[2] > 0) step_face<2>(model, terms, layers[2], field);
  }
}

// The outermost layers of `box`, on the axes that have a shell.
std::vector<Box> faces_of(const Model& model, const Box& box) {
  std::vector<Box> faces;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (model.core().from[axis] == 0) continue;
    faces.emplace_back(box).to[axis] = box.from[axis] + 1;
    faces.emplace_back(box).from[axis] = box.to[axis] - 1;
  }
  return faces;
}

}  // namespace

std::vector<Box> shell_faces(const Model& model) { return faces_of(model, {.to = model.problem().size}); }

std::vector<Box> core_faces(const Model& model) { return faces_of(model, model.core()); }

void step_shell(const Model& model, Array& field) {
  with_values(field, [&](auto values) {
    if (model.varying_fields() == 0) {
      step_faces(model, UniformTerms(model), values);
    } else {
      step_faces(model, VaryingTerms(model), values);
    }
  });
}

}  // namespace backplane::heat
