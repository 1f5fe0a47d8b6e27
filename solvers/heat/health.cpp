#include "heat/health.hpp"

#include <fmt/core.h>

#include <backplane/error.hpp>
#include <backplane/text.hpp>
#include <cmath>
#include <limits>
#include <utility>

#include "heat/events.hpp"
#include "heat/grid.hpp"
#include "heat/stencil.hpp"

namespace backplane::heat {
namespace {

// Over one rank's cells.
struct Sums : Balance {
  double largest_value = 0;
  double fastest_rise = 0;
  double outer_conductance = 0;
};

template <class T>
Sums own_sums(const Domain& domain, std::span<const T> field) {
  const Model& model = domain.window();
  Sums sums;
  const auto exchange = [&](double flow) { (flow > 0 ? sums.in : sums.out) += std::abs(flow); };
  Stencil stencil(model.problem(), model.boundaries(), model.core());
  stencil.for_each_cell(intersection(domain.own(), model.core()), [&](const CellTerms& cell) {
    const double here = field[cell.index];
    double gain = cell.source;
    exchange(cell.source);
    for (const Face& face : cell.faces) {
      const double flow =
          face.inflow +
          face.conductance * ((face.boundary ? face.boundary->value : field[face.neighbour]) - here);
      gain += flow;
      if (!face.boundary) continue;
      exchange(flow);
      sums.outer_conductance += face.conductance;
    }
    sums.unbalanced += std::abs(gain);
    sums.largest_value = std::max(sums.largest_value, std::abs(here));
    sums.fastest_rise = std::max(sums.fastest_rise, std::abs(gain) / cell.capacity);
  });
  return sums;
}

template <class T>
Balance balance_of(const Domain& domain, std::span<const T> field) {
  Sums all;
  for (const Sums& each : domain.team().gather(own_sums(domain, field))) {
    all.in += each.in;
    all.out += each.out;
    all.unbalanced += each.unbalanced;
    all.outer_conductance += each.outer_conductance;
    all.largest_value = std::max(all.largest_value, each.largest_value);
    all.fastest_rise = std::max(all.fastest_rise, each.fastest_rise);
  }
  const double rounding = std::numeric_limits<T>::epsilon() * all.largest_value;
  return {.in = all.in,
          .out = all.out,
          .unbalanced = all.unbalanced,
          .rounds_away = all.fastest_rise * domain.time_step() <= rounding,
          .only_rounding_passes = all.passing() <= 256 * rounding * all.outer_conductance};
}

// With no source, no flux and one temperature all around, nothing passes in the steady state.
bool flows_die_out(const Domain& domain) {
  std::optional<double> surroundings;
  for (const Boundary& face : domain.boundaries()) {
    if (face.kind == Boundary::Kind::flux && face.value != 0) return false;
    if (face.kind != Boundary::Kind::fixed && face.transfer == 0) continue;
    if (surroundings.value_or(face.value) != face.value) return false;
    surroundings = face.value;
  }
  return domain.problem().source.uniform() == 0.0;
}

}  // namespace

void require_finite(const Domain& domain, const State& state) {
  with_values(state.field, [&]<class T>(std::span<const T> values) {
    // Every frame passes through here, and without an early exit the loop vectorizes.
    const auto bad = [](T value) { return !(std::abs(value) <= std::numeric_limits<T>::max()); };
    int any = 0;
    for (const T value : values) any |= bad(value) ? 1 : 0;
    if (any == 0) return;
    const Cell& origin = domain.slab().window.from;
    for_each_row(domain.own(), domain.window().problem().size, values, [&](const Cell& start, auto row) {
      const auto first = std::ranges::find_if(row, bad);
      if (first == row.end()) return;
      const Cell cell{origin[0] + start[0], origin[1] + start[1],
                      origin[2] + start[2] + (first - row.begin())};
      throw Error(fmt::format("the field is no longer finite: cell {} is {} after {}", to_string(cell),
                              *first, format_count(state.step, "step")));
    });
  });
  domain.team().agree();
}

Balance balance(const Domain& domain, const Array& field) {
  return with_values(field, [&](auto values) { return balance_of(domain, values); });
}

SteadyWatch::SteadyWatch(Domain domain, double tolerance)
    : domain_(std::move(domain)), tolerance_(tolerance) {
  const auto events_of = [&](const Problem& problem) {
    return std::span(problem.events.begin(),
                     std::ranges::upper_bound(problem.events, domain_.steps(), {}, &Event::after_steps));
  };
  if (const auto events = events_of(domain_.problem()); !events.empty())
    last_event_ = events.back().after_steps;
  if (flows_die_out(domain_)) {
    Array disturbed = domain_.window().initial_field();
    const double at_start = balance(domain_, disturbed).unbalanced;
    apply_events(events_of(domain_.window().problem()), disturbed);
    least_passing_ = tolerance * std::max(at_start, balance(domain_, disturbed).unbalanced);
  }
}

std::int64_t SteadyWatch::next_step(std::int64_t step) const {
  std::int64_t since = 0;
  while (last_event_ + since < step) since += std::max<std::int64_t>(100, since / 10);
  return last_event_ + since;
}

SteadyWatch::Verdict SteadyWatch::judge(const Array& field) {
  const Balance now = balance(domain_, field);
  if (now.unbalanced <= tolerance_ * std::max(now.passing(), least_passing_)) return Verdict::steady;
  const bool improved = now.unbalanced < std::exchange(unbalanced_before_, now.unbalanced);
  if (!now.rounds_away || improved) return Verdict::changing;
  // With nothing passing, heat in and out balance, and the field is as even as its type can make it.
  return now.only_rounding_passes ? Verdict::steady : Verdict::stalled;
}

}  // namespace backplane::heat
