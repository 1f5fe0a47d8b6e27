// Several steps on a CPU, where a launch costs as much as a step of a small grid, and memory limits a large
// one. A work-item sweeps a tile along x as a wavefront, in which each step trails the one before by a plane.
// The steps in between live in rings of three planes, which stay in the core's cache. Work-groups cannot wait
// for each other, so a tile computes again the margin of its neighbours that it will need.
#if FOR_CPU

typedef struct {
  long begin;
  long end;
} Span;

INLINE Span part_of(const struct HeatPass* pass, int axis, long part) {
  const long size = pass->extents[axis] / pass->parts[axis];
  const long larger = pass->extents[axis] % pass->parts[axis];
  const Span span = {part * size + min(part, larger), (part + 1) * size + min(part + 1, larger)};
  return span;
}

// On a periodic axis the margin runs on beyond the ends.
INLINE Span widened(const struct HeatPass* pass, int axis, Span span, long margin) {
  const Span wide = {span.begin - margin, span.end + margin};
  const Span clipped = {max(wide.begin, 0L), min(wide.end, pass->extents[axis])};
  return pass->periodic[axis] ? wide : clipped;
}

INLINE long wrapped(long at, long extent) {
  return at >= 0 && at < extent ? at : (at % extent + extent) % extent;
}

// The last vector overlaps the one before it, so there is no remainder.
INLINE void advance_row(Problem problem, Row row, Place x, Place y, Span zs, global Real* out, long stride) {
  for (long next = zs.begin; next < zs.end; next += LANES) {
    const long z = min(next, zs.end - LANES);
    store(out + z * stride, advanced(problem, row, x, y, z));
  }
}

// Where a step's plane begins among a work-item's rings.
INLINE long ring_plane(const struct HeatPass* pass, long step, long plane) {
  return (3 * step + wrapped(plane, 3)) * pass->ring_plane;
}

// Computes rows `ys` of a plane in one of the pass's steps. Rings begin at row `ring_y`.
INLINE void advance_plane(Problem problem, global const Real* from, global Real* to, global Real* rings,
                          long step, long plane, Span ys, Span zs, long ring_y) {
  const struct HeatPass* pass = problem.pass;
  const Place x = place(pass, 0, wrapped(plane, pass->extents[0]));
  const long before = ring_plane(pass, step - 1, plane);
  const long x_low = x.low == 0 ? 0 : ring_plane(pass, step - 1, plane - 1) - before;
  const long x_high = x.high == 0 ? 0 : ring_plane(pass, step - 1, plane + 1) - before;
  const long after = ring_plane(pass, step, plane);
  const bool is_last = step + 1 == pass->steps;

  long at = wrapped(ys.begin, pass->extents[1]);
  for (long line = ys.begin; line < ys.end; ++line) {
    const Place y = place(pass, 1, at);
    at += y.high;
    global Real* ring = rings + (line - ring_y) * pass->ring_row;
    Row row = {
        ring + before, 1, x_low, x_high, y.low == 0 ? 0 : -pass->ring_row, y.high == 0 ? 0 : pass->ring_row};
    if (step == 0) row = row_of(from, pass->from, x, y);
    advance_row(problem, row, x, y, zs, is_last ? to + row_origin(pass->to, x, y) : ring + after,
                is_last ? z_stride(pass->to) : 1);
  }
}

kernel void heat_tiles(HEAT_PARAMETERS) {
  const Problem problem = {&pass, &terms, resistivity, inverse_capacity, source};
  const long margin = pass.steps - 1;
  global Real* own_rings = rings + pass.rings_origin + get_global_id(0) * 3 * margin * pass.ring_plane;
  FOR_EACH_TASK(task, tasks) {
    long tile = task;
    const Span zs = part_of(&pass, 2, take_digit(&tile, pass.parts[2]));
    const Span ys = part_of(&pass, 1, take_digit(&tile, pass.parts[1]));
    const Span xs = part_of(&pass, 0, tile);
    const long ring_y = widened(&pass, 1, ys, margin).begin;
    for (long front = widened(&pass, 0, xs, margin).begin; front < xs.end + margin; ++front) {
      for (long step = 0; step < pass.steps; ++step) {
        const Span planes = widened(&pass, 0, xs, margin - step);
        const long plane = front - step;
        if (plane < planes.begin || plane >= planes.end) continue;
        advance_plane(problem, from, to, own_rings, step, plane, widened(&pass, 1, ys, margin - step), zs,
                      ring_y);
      }
    }
  }
}

#endif
