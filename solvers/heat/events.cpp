#include "heat/events.hpp"

#include "heat/grid.hpp"

namespace backplane::heat {
namespace {

void change(const Event& event, Array& cells) {
  with_values(cells, [&]<class T>(std::span<T> values) {
    const auto value = static_cast<T>(event.value);
    for (T& cell : values) cell = event.kind == Event::Kind::set ? value : std::max(cell, value);
  });
}

}  // namespace

std::span<const Event> events_at(const Model& model, std::int64_t step) {
  return std::ranges::equal_range(model.problem().events, step, {}, &Event::after_steps);
}

State initial_state(const Model& model) {
  State start{.field = model.initial_field()};
  apply_events(events_at(model, 0), start.field);
  return start;
}

void apply_events(std::span<const Event> events, Array& field) {
  for (const Event& event : events) {
    for (const Box& slab : slabs(event.box)) {
      Array cells(part(field.view(), slab), field.type());
      change(event, cells);
      copy(cells.view(), part(field.view(), slab));
    }
  }
}

void apply_events(std::span<const Event> events, const Box& core, const Tensor& tensor) {
  for (const Event& event : events) {
    for (const Box& slab : slabs(intersection(event.box, core))) {
      const Tensor view = part(tensor, slab, core.from);
      Array cells = view.to_host();
      change(event, cells);
      view.upload(cells.view());
    }
  }
}

}  // namespace backplane::heat
