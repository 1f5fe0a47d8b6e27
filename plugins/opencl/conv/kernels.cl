// A direct convolution. A task keeps the sums of LANES filters by CONV_RUN outputs in registers, so that it
// loads a vector of weights and CONV_RUN inputs for CONV_RUN multiply-adds of vectors. Only the weights are
// packed, so x and y may have any strides. A group with fewer filters than lanes wastes the rest.

#define EACH_OUTPUT(o) _Pragma("unroll") for (int o = 0; o < CONV_RUN; ++o)

typedef union {
  Reals all;
  Real each[LANES];
} Lanes;

// A task is one vector. Lanes beyond a group's filters hold zeros.
kernel void conv_pack(long tasks, struct Convolution conv, global const Stored* w, global Reals* packed) {
  const long terms = conv.channels * conv.axes[0].taps * conv.axes[1].taps * conv.axes[2].taps;
  FOR_EACH_TASK(task, tasks) {
    long block = task;
    const long term = take_digit(&block, terms);
    long tap = term;
    long origin = conv.w.origin + take_digit(&tap, conv.channels) * conv.w.strides[1];
    origin += take_digit(&tap, conv.axes[2].taps) * conv.w.strides[4];
    origin += take_digit(&tap, conv.axes[1].taps) * conv.w.strides[3];
    origin += tap * conv.w.strides[2];
    long group = block;
    const long first = take_digit(&group, conv.blocks) * LANES;
    origin += (group * conv.filters + first) * conv.w.strides[0];

    Lanes weights;
    for (int lane = 0; lane < LANES; ++lane)
      weights.each[lane] = first + lane < conv.filters ? load(w, origin + lane * conv.w.strides[0]) : 0;
    packed[conv.packed_origin + block * conv.block_stride + term * conv.term_stride] = weights.all;
  }
}

typedef struct {
  long image;
  long block;  // over all groups
  long group;
  long filter;  // the first, within the group
  long at[3];   // the first output
} Patch;

// A core stays with one block's weights, which its cache then holds. A GPU's neighbouring work-items take
// neighbouring blocks, so that they share their inputs and their weights coalesce.
INLINE Patch patch_of(const struct Convolution* conv, long task) {
  Patch patch;
  if (!FOR_CPU) patch.block = take_digit(&task, conv->groups * conv->blocks);
  patch.at[2] = take_digit(&task, conv->runs) * CONV_RUN;
  patch.at[1] = take_digit(&task, conv->axes[1].output);
  patch.at[0] = take_digit(&task, conv->axes[0].output);
  if (FOR_CPU) patch.block = take_digit(&task, conv->groups * conv->blocks);
  patch.image = task;
  patch.group = patch.block;
  patch.filter = take_digit(&patch.group, conv->blocks) * LANES;
  return patch;
}

INLINE long input_of(struct ConvAxis axis, long output, long tap) {
  return output * axis.stride - axis.padding + tap * axis.dilation;
}

INLINE bool inside(struct ConvAxis axis, long input) { return input >= 0 && input < axis.input; }

// Adds one tap over the group's channels. `row` is where the inputs' row begins, and `input` the first's
// place.
INLINE void add_tap(const struct Convolution* conv, global const Stored* x, long row, long input,
                    global const Reals* weights, Reals* sums) {
  const struct ConvAxis axis = conv->axes[2];
  const long apart = axis.stride * conv->x.strides[4];
  long at = row + input * conv->x.strides[4];
  if (inside(axis, input) && inside(axis, input + (CONV_RUN - 1) * axis.stride)) {
    for (long channel = 0; channel < conv->channels; ++channel, at += conv->x.strides[1]) {
      const Reals w = weights[channel * conv->term_stride];
      EACH_OUTPUT(o) sums[o] = add_product(sums[o], load(x, at + o * apart), w);
    }
    return;
  }
  for (long channel = 0; channel < conv->channels; ++channel, at += conv->x.strides[1]) {
    const Reals w = weights[channel * conv->term_stride];
    EACH_OUTPUT(o) {
      if (inside(axis, input + o * axis.stride)) sums[o] = add_product(sums[o], load(x, at + o * apart), w);
    }
  }
}

INLINE long index_in(struct View view, Patch patch, long filter, long o) {
  return view.origin + patch.image * view.strides[0] + filter * view.strides[1] +
         patch.at[0] * view.strides[2] + patch.at[1] * view.strides[3] + (patch.at[2] + o) * view.strides[4];
}

// An absent bias or residual is a null pointer.
kernel void conv_direct(long tasks, struct Convolution conv, global const Stored* x,
                        global const Reals* packed, global const Stored* bias, global const Stored* residual,
                        global Stored* y) {
  FOR_EACH_TASK(task, tasks) {
    const Patch patch = patch_of(&conv, task);
    const long image =
        conv.x.origin + patch.image * conv.x.strides[0] + patch.group * conv.channels * conv.x.strides[1];
    global const Reals* block = packed + conv.packed_origin + patch.block * conv.block_stride;
    Reals sums[CONV_RUN];
    EACH_OUTPUT(o) sums[o] = 0;
    for (long i = 0; i < conv.axes[0].taps; ++i) {
      const long plane = input_of(conv.axes[0], patch.at[0], i);
      for (long j = 0; j < conv.axes[1].taps && inside(conv.axes[0], plane); ++j) {
        const long line = input_of(conv.axes[1], patch.at[1], j);
        for (long k = 0; k < conv.axes[2].taps && inside(conv.axes[1], line); ++k) {
          const long tap = (i * conv.axes[1].taps + j) * conv.axes[2].taps + k;
          add_tap(&conv, x, image + plane * conv.x.strides[2] + line * conv.x.strides[3],
                  input_of(conv.axes[2], patch.at[2], k), block + tap * conv.channels * conv.term_stride,
                  sums);
        }
      }
    }

    // The loops below index these at run time, which would take the sums themselves out of registers.
    Lanes done[CONV_RUN];
    EACH_OUTPUT(o) done[o].all = sums[o];
    const long outputs = min((long)CONV_RUN, conv.axes[2].output - patch.at[2]);
    const long lanes = min((long)LANES, conv.filters - patch.filter);
    for (long o = 0; o < outputs; ++o) {
      for (long lane = 0; lane < lanes; ++lane) {
        const long filter = patch.group * conv.filters + patch.filter + lane;
        Real value = done[o].each[lane];
        if (bias) value += load(bias, conv.bias.origin + filter * conv.bias.strides[0]);
        if (residual) value += load(residual, index_in(conv.residual, patch, filter, o));
        store(y, index_in(conv.y, patch, filter, o), conv.relu && value < 0 ? 0 : value);
      }
    }
  }
}
