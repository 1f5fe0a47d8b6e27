#include "heat/output/picture.hpp"

#include <fmt/core.h>

#include <backplane/formats/in_parts.hpp>
#include <cstring>
#include <limits>

#include "heat/grid.hpp"
#include "heat/ranks/slab.hpp"

namespace backplane::heat {
namespace {

struct Pixel {
  std::size_t place;  // among the cells that are shown
  double value;
};

// Of the whole plane, as the scale beside it states.
std::array<double, 2> range_of(const Domain& domain, const Box& plane, const Array& field) {
  using Limits = std::numeric_limits<double>;
  std::array range{Limits::infinity(), -Limits::infinity()};
  const auto widen = [&](double least, double most) {
    range = {std::min(range[0], least), std::max(range[1], most)};
  };
  const Box own = intersection(counted_from(domain.slab().window.from, plane), domain.own());
  with_values(field, [&](auto values) {
    for_each_row(own, domain.window().problem().size, values, [&](const Cell&, auto row) {
      const auto [least, most] = std::ranges::minmax(row);
      widen(least, most);
    });
  });
  for (const auto& [least, most] : domain.team().gather(range)) widen(least, most);
  return range;
}

}  // namespace

void draw(const Domain& domain, const Slice& slice, const State& state) {
  const Problem& problem = domain.problem();
  const int right = slice.axis == 0 ? 1 : 0;
  const int up = slice.axis == 2 ? 1 : 2;
  const auto name = [](int axis) { return std::string(1, "xyz"[axis]); };
  const auto length = [&](int axis) {
    return problem.spacing[axis] * static_cast<double>(problem.size[axis]);
  };
  const formats::HeatMapOptions options{
      .lengths = {length(right), length(up)},
      .axis_names = {name(right), name(up)},
      .title = fmt::format("{} = {:.4g}, t = {:.6g}", name(slice.axis),
                           (static_cast<double>(slice.index) + 0.5) * problem.spacing[slice.axis],
                           static_cast<double>(state.step) * domain.time_step())};

  Box plane{.to = problem.size};
  plane.from[slice.axis] = slice.index;
  plane.to[slice.axis] = slice.index + 1;
  const std::array<double, 2> range = range_of(domain, plane, state.field);

  const auto [columns, rows] = formats::heat_map_cells({problem.size[right], problem.size[up]}, options);
  std::string own_pixels;
  for (std::size_t place = 0; place < columns.size() * rows.size(); ++place) {
    Cell cell = plane.from;
    cell[right] = columns[place / rows.size()];
    cell[up] = rows[place % rows.size()];
    if (const std::optional<double> value = own_value(domain, state.field, cell)) {
      const Pixel pixel{place, *value};
      own_pixels.append(reinterpret_cast<const char*>(&pixel), sizeof pixel);
    }
  }

  const std::vector<std::string> parts = domain.team().collect(std::move(own_pixels));
  if (parts.empty()) return;
  Array shown(Type::f64, {std::ssize(columns), std::ssize(rows)});
  for (const std::string& pixels : parts) {
    for (std::size_t offset = 0; offset < pixels.size(); offset += sizeof(Pixel)) {
      Pixel pixel{};
      std::memcpy(&pixel, &pixels[offset], sizeof pixel);
      shown.values<double>()[pixel.place] = pixel.value;
    }
  }
  formats::write_heat_map(slice.file, shown, range, options);
}

}  // namespace backplane::heat
