// What the host passes to the kernels of conv. This is both C++ and OpenCL C. There are always three spatial
// axes, and origins and strides are in elements.
// NOLINTBEGIN(modernize-avoid-c-arrays)

// The outputs along the last spatial axis that one task computes, for a vector of filters.
enum { CONV_RUN = 8 };

// Images or filters, channels, and the spatial axes.
struct View {
  cl_long origin;
  cl_long strides[5];
};

struct ConvAxis {
  cl_long input;
  cl_long output;
  cl_long taps;
  cl_long stride;
  cl_long dilation;
  cl_long padding;
};

struct Convolution {
  cl_long groups;
  cl_long channels;  // in a group, as are the next two
  cl_long filters;
  cl_long blocks;  // vectors of filters
  cl_long runs;    // in a row of outputs
  cl_long relu;
  struct ConvAxis axes[3];
  struct View x;
  struct View w;
  struct View y;
  struct View bias;
  struct View residual;
  // The packed weights, in vectors. A term is a tap and a channel, with the channel faster.
  cl_long packed_origin;
  cl_long block_stride;
  cl_long term_stride;
};

// NOLINTEND(modernize-avoid-c-arrays)
