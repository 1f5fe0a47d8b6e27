// What the host passes to the kernels of copy. This is both C++ and OpenCL C.
// NOLINTBEGIN(modernize-avoid-c-arrays)

// How the bits of an element stand for a number.
struct Format {
  cl_long bytes;
  cl_long exponent_bits;  // 0 for an integer
  cl_long fraction_bits;
  cl_long least;  // of an integer
  cl_long greatest;
};

// Loops, the innermost first. A task is one run of the innermost. Origins and strides are in elements.
struct CopyNest {
  cl_long rank;
  cl_long run;
  cl_long row;        // the innermost loop's extent
  cl_long counts[8];  // runs in a row, then the other extents
  cl_long source_origin;
  cl_long source_strides[8];
  cl_long result_origin;
  cl_long result_strides[8];
  struct Format source_format;
  struct Format result_format;
};

// NOLINTEND(modernize-avoid-c-arrays)
