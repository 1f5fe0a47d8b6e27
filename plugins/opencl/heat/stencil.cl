// One step of LANES cells along z, for both kernels. It adds differences, so that no mean drifts. With
// VARYING, any of the three material fields may be present, and an absent one is a null pointer.

// `first` and `last` pick a lane. `shift_up` and `shift_down` move the lanes along by one, and bring in
// `edge`.
#if LANES == 1
#define first(v) (v)
#define last(v) (v)
#define shift_up(edge, v) (edge)
#define shift_down(v, edge) (edge)
#else
#define first(v) (v).s0
#endif
#if LANES == 2
#define last(v) (v).s1
#define shift_up(edge, v) (Reals)(edge, (v).s0)
#define shift_down(v, edge) (Reals)((v).s1, edge)
#elif LANES == 4
#define last(v) (v).s3
#define shift_up(edge, v) (Reals)(edge, (v).s012)
#define shift_down(v, edge) (Reals)((v).s123, edge)
#elif LANES == 8
#define last(v) (v).s7
#define shift_up(edge, v) (Reals)(edge, (v).s012, (v).s3456)
#define shift_down(v, edge) (Reals)((v).s1234, (v).s567, edge)
#elif LANES == 16
#define last(v) (v).sf
#define shift_up(edge, v) (Reals)(edge, (v).s012, (v).s3456, (v).s789abcde)
#define shift_down(v, edge) (Reals)((v).s12345678, (v).s9abc, (v).sdef, edge)
#endif

// Unlike vload and vstore in PoCL, this is sure to be one instruction.
typedef Reals UnalignedReals __attribute__((aligned(REAL_BYTES)));
INLINE Reals load(global const Real* cells) { return *(global const UnalignedReals*)cells; }
INLINE void store(global Real* cells, Reals values) { *(global UnalignedReals*)cells = values; }

typedef struct {
  const struct HeatPass* pass;
  const struct HeatTerms* terms;
  global const Real* resistivity;
  global const Real* inverse_capacity;
  global const Real* source;
} Problem;

// A place along an axis, and the steps from it to its neighbours. Beyond an outer face a cell is its own
// neighbour, which exchanges nothing with it.
typedef struct {
  long at;
  long low;
  long high;
} Place;

INLINE Place place(const struct HeatPass* pass, int axis, long at) {
  const long end = pass->extents[axis] - 1;
  const long around = pass->periodic[axis] ? end : 0;
  const Place found = {at, at == 0 ? around : -1, at == end ? -around : 1};
  return found;
}

// The cells along z at one x and y, and the distances to the rows beside them.
typedef struct {
  global const Real* cells;
  long stride;
  long x_low, x_high, y_low, y_high;
} Row;

INLINE long row_origin(struct Field field, Place x, Place y) {
  return field.origin + x.at * field.strides[0] + y.at * field.strides[1];
}

INLINE long z_stride(struct Field field) { return LANES == 1 ? field.strides[2] : 1; }

INLINE Row row_of(global const Real* buffer, struct Field field, Place x, Place y) {
  const Row row = {buffer + row_origin(field, x, y), z_stride(field),          x.low * field.strides[0],
                   x.high * field.strides[0],        y.low * field.strides[1], y.high * field.strides[1]};
  return row;
}

typedef struct {
  Reals centre, x_low, x_high, y_low, y_high, z_low, z_high;
} Star;

INLINE Star star_at(const struct HeatPass* pass, Row row, long z) {
  global const Real* cells = row.cells + z * row.stride;
  const long end = pass->extents[2] - 1;
  const long around = pass->periodic[2] ? end : 0;
  Star star = {load(cells), load(cells + row.x_low), load(cells + row.x_high), load(cells + row.y_low),
               load(cells + row.y_high)};
  if (z == 0) {
    star.z_low = shift_up(row.cells[around * row.stride], star.centre);
  } else {
    star.z_low = load(cells - row.stride);
  }
  if (z + LANES > end) {
    star.z_high = shift_down(star.centre, row.cells[(end - around) * row.stride]);
  } else {
    star.z_high = load(cells + row.stride);
  }
  return star;
}

INLINE Reals flow_through(const struct HeatTerms* terms, int face, Reals u, Reals resistivity) {
  const Reals difference = terms->ambient[face] - u;
#if VARYING
  return terms->flux[face] +
         difference / (terms->resistance[face] + resistivity * terms->half_cell[face / 2]);
#else
  return terms->flux[face] + difference * terms->conductance[face];
#endif
}

// Both cells of a pair compute the same conductance, so what one loses the other gains.
INLINE Reals flow_between(Real weight, Reals u, Reals u_beside, Reals r, Reals r_beside) {
  return 2 * weight / (r + r_beside) * (u_beside - u);
}

INLINE Reals material(global const Real* buffer, struct Field field, Place x, Place y, long z) {
  return load(buffer + row_origin(field, x, y) + z * z_stride(field));
}

// The next values of the cells from z on, which all lie inside the row.
INLINE Reals advanced(Problem problem, Row row, Place x, Place y, long z) {
  const struct HeatPass* pass = problem.pass;
  const struct HeatTerms* terms = problem.terms;
  const Star u = star_at(pass, row, z);
  Reals resistivity = 1;
  Reals flow = terms->heating;
  if (VARYING && problem.resistivity) {
    const Star r = star_at(pass, row_of(problem.resistivity, pass->resistivity, x, y), z);
    resistivity = r.centre;
    flow += flow_between(terms->weights[0], u.centre, u.x_low, r.centre, r.x_low) +
            flow_between(terms->weights[0], u.centre, u.x_high, r.centre, r.x_high);
    flow += flow_between(terms->weights[1], u.centre, u.y_low, r.centre, r.y_low) +
            flow_between(terms->weights[1], u.centre, u.y_high, r.centre, r.y_high);
    flow += flow_between(terms->weights[2], u.centre, u.z_low, r.centre, r.z_low) +
            flow_between(terms->weights[2], u.centre, u.z_high, r.centre, r.z_high);
  } else {
    flow += terms->weights[0] * ((u.x_low - u.centre) + (u.x_high - u.centre));
    flow += terms->weights[1] * ((u.y_low - u.centre) + (u.y_high - u.centre));
    flow += terms->weights[2] * ((u.z_low - u.centre) + (u.z_high - u.centre));
  }

  if (x.low == 0 && pass->open[0]) flow += flow_through(terms, 0, u.centre, resistivity);
  if (x.high == 0 && pass->open[1]) flow += flow_through(terms, 1, u.centre, resistivity);
  if (y.low == 0 && pass->open[2]) flow += flow_through(terms, 2, u.centre, resistivity);
  if (y.high == 0 && pass->open[3]) flow += flow_through(terms, 3, u.centre, resistivity);
  const Reals none = 0;
  if (z == 0 && pass->open[4]) flow += shift_up(first(flow_through(terms, 4, u.centre, resistivity)), none);
  if (z + LANES == pass->extents[2] && pass->open[5])
    flow += shift_down(none, last(flow_through(terms, 5, u.centre, resistivity)));

  if (VARYING && problem.source) flow += material(problem.source, pass->source, x, y, z);
  if (VARYING && problem.inverse_capacity)
    flow *= material(problem.inverse_capacity, pass->inverse_capacity, x, y, z);
  return u.centre + flow;
}

// Both kernels take the same arguments.
#define HEAT_PARAMETERS                                                                               \
  long tasks, struct HeatPass pass, struct HeatTerms terms, global const Real *from, global Real *to, \
      global const Real *resistivity, global const Real *inverse_capacity, global const Real *source, \
      global Real *rings
