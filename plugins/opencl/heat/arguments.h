// What the host passes to the kernels of heat. This is both C++ and OpenCL C. The host has reordered the axes
// so that z is the fastest in memory. Face 2 * axis is the low one, and the next the high one.
// NOLINTBEGIN(modernize-avoid-c-arrays)

// In elements.
struct Field {
  cl_long origin;
  cl_long strides[3];
};

struct HeatPass {
  cl_long extents[3];
  cl_long periodic[3];
  cl_long open[6];  // whether heat crosses the face
  struct Field from;
  struct Field to;
  struct Field resistivity;
  struct Field inverse_capacity;
  struct Field source;
  cl_long height;  // of a column
  // The rest is for tiles.
  cl_long parts[3];  // a task is one part of each axis
  cl_long steps;
  cl_long rings_origin;
  cl_long ring_row;    // elements from one row to the next
  cl_long ring_plane;  // and from one plane to the next
};

#ifdef __cplusplus
template <class Real>
#endif
struct HeatTerms {
  Real weights[3];
  Real heating;
  Real half_cell[3];  // its resistance, at a resistivity of 1
  Real resistance[6];
  Real conductance[6];  // of the two in series
  Real ambient[6];
  Real flux[6];
};

// NOLINTEND(modernize-avoid-c-arrays)
