// Strided copies. Tasks follow the result's memory order, so that writes are contiguous where they can be.

typedef struct {
  long source;
  long result;
  long length;
} Run;

INLINE Run run_of(const struct CopyNest* nest, long task) {
  const long begin = (nest->rank == 1 ? task : take_digit(&task, nest->counts[0])) * nest->run;
  Run run = {nest->source_origin + begin * nest->source_strides[0],
             nest->result_origin + begin * nest->result_strides[0],
             FOR_CPU ? min(nest->run, nest->row - begin) : 1};
#pragma unroll
  for (int axis = 1; axis < 8; ++axis) {
    if (axis >= nest->rank) continue;
    const long index = axis + 1 == nest->rank ? task : take_digit(&task, nest->counts[axis]);
    run.source += index * nest->source_strides[axis];
    run.result += index * nest->result_strides[axis];
  }
  return run;
}

#define MOVE(Bits)                                                  \
  for (long i = 0; i < run.length; ++i)                             \
  ((global Bits*)result)[run.result + i * nest.result_strides[0]] = \
      ((global const Bits*)source)[run.source + i * nest.source_strides[0]]

kernel void copy_bits(long tasks, struct CopyNest nest, global const uchar* source, global uchar* result) {
  FOR_EACH_TASK(task, tasks) {
    const Run run = run_of(&nest, task);
    switch (nest.source_format.bytes) {
      case 1: MOVE(uchar); break;
      case 2: MOVE(ushort); break;
      case 4: MOVE(uint); break;
      default: MOVE(ulong);
    }
  }
}

INLINE ulong load_bits(global const uchar* elements, long index, long bytes) {
  switch (bytes) {
    case 1: return elements[index];
    case 2: return ((global const ushort*)elements)[index];
    case 4: return (long)((global const int*)elements)[index];
    default: return ((global const ulong*)elements)[index];
  }
}

INLINE void store_bits(global uchar* elements, long index, long bytes, ulong bits) {
  switch (bytes) {
    case 1: elements[index] = (uchar)bits; break;
    case 2: ((global ushort*)elements)[index] = (ushort)bits; break;
    case 4: ((global uint*)elements)[index] = (uint)bits; break;
    default: ((global ulong*)elements)[index] = bits;
  }
}

kernel void copy_converting(long tasks, struct CopyNest nest, global const uchar* source,
                            global uchar* result) {
  FOR_EACH_TASK(task, tasks) {
    const Run run = run_of(&nest, task);
    for (long i = 0; i < run.length; ++i) {
      const ulong bits = load_bits(source, run.source + i * nest.source_strides[0], nest.source_format.bytes);
      store_bits(result, run.result + i * nest.result_strides[0], nest.result_format.bytes,
                 converted(bits, nest.source_format, nest.result_format));
    }
  }
}
