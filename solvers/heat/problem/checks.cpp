#include "heat/problem/checks.hpp"

#include <backplane/machine.hpp>
#include <backplane/text.hpp>
#include <cmath>
#include <limits>

#include "heat/grid.hpp"

namespace backplane::heat {
namespace {

// The values that a quantity may take.
struct Range {
  double least;
  double most;
  const char* words;

  [[nodiscard]] bool holds(double value) const { return value >= least && value <= most; }
};

using Limits = std::numeric_limits<double>;
constexpr Range finite{Limits::lowest(), Limits::max(), "finite"};
constexpr Range non_negative{0, Limits::max(), "finite and not negative"};
constexpr Range positive{Limits::min(), Limits::max(), "finite and positive"};

Range temperatures(const Problem& problem) {
  constexpr double largest = std::numeric_limits<float>::max();
  return problem.type == Type::f32 ? Range{-largest, largest, "finite in f32"} : finite;
}

struct NamedField {
  const char* key;
  const char* boxes;
  const Field& field;
  Range range;

  [[nodiscard]] std::string box_key(std::size_t index) const { return fmt::format("{}[{}]", boxes, index); }
};

std::array<NamedField, 4> fields_of(const Problem& problem) {
  return {{{"material.conductivity", "material.conductivity.box", problem.conductivity, non_negative},
           {"material.heat_capacity", "material.heat_capacity.box", problem.heat_capacity, positive},
           {"source.value", "source.box", problem.source, finite},
           {"initial.value", "initial.box", problem.initial, temperatures(problem)}}};
}

void check_value(const Problem& problem, const std::string& key, double value, const Range& range) {
  if (!range.holds(value)) refuse(problem, key, "is {}; it must be {}", value, range.words);
}

void check_count(const Problem& problem, const std::string& key, std::int64_t count, std::int64_t least) {
  constexpr std::int64_t most = std::int64_t{1} << 60;  // so that sums of a few counts do not overflow
  if (count < least) refuse(problem, key, "is {}; it must be at least {}", count, least);
  if (count > most) refuse(problem, key, "is {}; it must be at most {}", count, most);
}

void check_box(const Problem& problem, const std::string& key, const Box& box) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (box.from[axis] < 0 || box.to[axis] > problem.size[axis]) {
      refuse(problem, key, "reaches from {} to {}, outside the grid of {}", to_string(box.from),
             to_string(box.to), to_string(problem.size));
    }
    if (box.from[axis] >= box.to[axis]) {
      refuse(problem, key, "from {} to {} holds no cell: from is included, and to is not",
             to_string(box.from), to_string(box.to));
    }
  }
}

Dims without_ones(const Dims& shape) {
  Dims result;
  for (const std::int64_t extent : shape) {
    if (extent != 1) result.push_back(extent);
  }
  return result;
}

void check_field(const Problem& problem, const NamedField& named) {
  for (std::size_t i = 0; i < named.field.boxes.size(); ++i) {
    const auto& [box, value] = named.field.boxes[i];
    if (named.range.holds(value)) continue;
    refuse(problem, named.box_key(i), "is {} from cell {} on; it must be {}", value, to_string(box.from),
           named.range.words);
  }
  if (!named.field.array()) check_value(problem, named.key, named.field.number(), named.range);
}

void check_boundary(const Problem& problem, const std::string& key, const Boundary& boundary) {
  check_value(problem, key, boundary.value,
              boundary.kind == Boundary::Kind::flux ? finite : temperatures(problem));
  if (!non_negative.holds(boundary.transfer)) {
    refuse(problem, key, "has a convection of {}; it must be {}", boundary.transfer, non_negative.words);
  }
}

void check_time(const Problem& problem) {
  const Time& time = problem.time;
  if (time.steps.has_value() == time.end.has_value()) {
    refuse(problem, "time", "needs steps or end, and has {}", time.steps ? "both" : "neither");
  }
  if (time.step) check_value(problem, "time.step", *time.step, positive);
  if (time.steps) check_count(problem, "time.steps", *time.steps, 0);
  if (time.end) check_value(problem, "time.end", *time.end, non_negative);
  if (time.steady)
    check_value(problem, "time.steady", *time.steady, {Limits::min(), 0.5, "above 0 and at most 0.5"});
}

void check_output(const Problem& problem) {
  const Output& output = problem.output;
  check_count(problem, "output.first", output.first, 0);
  check_count(problem, "output.every", output.every, 1);
  if (!output.vtk.empty() && output.vtk.extension() != ".pvd") {
    refuse(problem, "output.vtk", "is {}; ParaView needs the name to end in .pvd", output.vtk.string());
  }
  if (!output.probes.empty() && output.history.empty()) {
    refuse(problem, "output.probe[0]", "has nowhere to go; set output.history to a CSV file");
  }
}

void check_memory(const Problem& problem, int ranks, int local_ranks) {
  auto bytes = static_cast<double>(size_of(problem.type)) * local_ranks / ranks;
  for (const std::int64_t extent : problem.size) bytes *= static_cast<double>(extent);
  if (bytes <= static_cast<double>(host_memory_bytes())) return;
  throw OutOfMemory(fmt::format(
      "a grid of {} cells needs {} of memory for {}one {} field, and this machine has {}",
      to_string(problem.size), format_bytes(bytes), local_ranks < ranks ? "this machine's part of " : "",
      to_string(problem.type), format_bytes(static_cast<double>(host_memory_bytes()))));
}

}  // namespace

void check_geometry(const Problem& problem) {
  if (std::ranges::min(problem.size) < 1) {
    refuse(problem, "grid.size", "is {}; each axis needs at least one cell", to_string(problem.size));
  }
  for (const NamedField& named : fields_of(problem)) {
    for (std::size_t i = 0; i < named.field.boxes.size(); ++i)
      check_box(problem, named.box_key(i), named.field.boxes[i].box);
  }
  for (std::size_t i = 0; i < problem.events.size(); ++i) {
    check_box(problem, fmt::format("event[{}]", i), problem.events[i].box);
  }
  for (std::size_t i = 0; i < problem.output.probes.size(); ++i) {
    const Cell& at = problem.output.probes[i].at;
    if (std::ranges::min(at) >= 0 && std::ranges::equal(at, problem.size, std::less())) continue;
    refuse(problem, fmt::format("output.probe[{}]", i), "at {} is outside the grid of {}", to_string(at),
           to_string(problem.size));
  }
  for (std::size_t i = 0; i < problem.output.slices.size(); ++i) {
    const Slice& slice = problem.output.slices[i];
    if (slice.axis >= 0 && slice.axis < 3 && slice.index >= 0 && slice.index < problem.size[slice.axis])
      continue;
    refuse(problem, fmt::format("output.slice[{}]", i), "at index {} is outside the grid of {}", slice.index,
           to_string(problem.size));
  }
}

void check_array_shape(const Problem& problem, const std::string& key, const Dims& shape) {
  const Dims grid(problem.size);
  if (shape != grid && shape != without_ones(grid))
    refuse(problem, key, "has the shape {}, but the grid is {}", to_string(shape), to_string(grid));
}

void check_array_values(const Problem& problem, const std::string& key, const Array& values, const Box& box) {
  const std::array fields = fields_of(problem);
  const Range range =
      std::ranges::find_if(fields, [&](const NamedField& named) { return named.key == key; })->range;
  with_values(values, [&](auto cells) {
    const auto bad = std::ranges::find_if(cells, [&](double value) { return !range.holds(value); });
    if (bad == cells.end()) return;
    refuse(problem, key, "is {} at cell {}; it must be {}", *bad,
           to_string(cell_in(box, bad - cells.begin())), range.words);
  });
}

void check_problem(const Problem& problem) {
  check_outline(problem, 1, 1);
  for (const auto& [key, field] : field_keys) {
    const Array* array = (problem.*field).array();
    if (array == nullptr) continue;
    check_array_shape(problem, key, array->shape());
    check_array_values(problem, key, *array, {.to = problem.size});
  }
}

void check_outline(const Problem& problem, int ranks, int local_ranks) {
  if (problem.type != Type::f32 && problem.type != Type::f64) {
    refuse(problem, "grid.type", "is {}; use f32 or f64", to_string(problem.type));
  }
  check_geometry(problem);
  check_memory(problem, ranks, local_ranks);
  for (const double spacing : problem.spacing) {
    check_value(problem, "grid.spacing", spacing, {1e-100, 1e100, "positive, from 1e-100 to 1e100"});
  }
  check_time(problem);
  for (const NamedField& named : fields_of(problem)) check_field(problem, named);
  check_boundary(problem, "boundary.all", problem.boundary);
  for (std::size_t face = 0; face < problem.faces.size(); ++face) {
    check_boundary(problem, fmt::format("boundary.{}", face_names[face]),
                   problem.faces[face].value_or(Boundary{}));
  }
  for (std::size_t i = 0; i < problem.events.size(); ++i) {
    check_count(problem, fmt::format("event[{}].after_steps", i), problem.events[i].after_steps, 0);
    check_value(problem, fmt::format("event[{}]", i), problem.events[i].value, temperatures(problem));
  }
  check_output(problem);
}

}  // namespace backplane::heat
