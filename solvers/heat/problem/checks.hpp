// What a Problem must satisfy, whether it came from a file or from a program.
#pragma once

#include <fmt/core.h>

#include <backplane/error.hpp>
#include <backplane/heat/problem.hpp>
#include <utility>

namespace backplane::heat {

/// Throws InvalidInput that starts with `key`, after the file and line that set it if those are known.
template <class... Values>
[[noreturn]] void refuse(const Problem& problem, const std::string& key, fmt::format_string<Values...> format,
                         Values&&... values) {
  const auto origin = problem.origins.find(key);
  throw InvalidInput(fmt::format("{} {}", origin == problem.origins.end() ? key : origin->second,
                                 fmt::format(format, std::forward<Values>(values)...)));
}

/// A Problem's fields, by their keys in `origins` and `inputs`.
inline constexpr std::array<std::pair<const char*, Field Problem::*>, 4> field_keys{
    {{"material.conductivity", &Problem::conductivity},
     {"material.heat_capacity", &Problem::heat_capacity},
     {"source.value", &Problem::source},
     {"initial.value", &Problem::initial}}};

/// Sizes, and that every box and cell lies in the grid.
void check_geometry(const Problem& problem);

/// All but the stability of the time step and how the faces' boundaries go together.
void check_problem(const Problem& problem);

/// The same without the arrays, for a grid that `ranks` divide, of which this machine has `local_ranks`.
void check_outline(const Problem& problem, int ranks, int local_ranks);
void check_array_shape(const Problem& problem, const std::string& key, const Dims& shape);
/// `values` are the cells `box` of that field's array, in f32 or f64.
void check_array_values(const Problem& problem, const std::string& key, const Array& values, const Box& box);

}  // namespace backplane::heat
