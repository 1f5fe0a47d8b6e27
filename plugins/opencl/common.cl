// What every program begins with. The host defines FOR_CPU, and for arithmetic REAL_BYTES and LANES.

#define INLINE static inline __attribute__((always_inline))
#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

// A kernel's first argument counts its tasks, whatever the range that it was launched on. With none it
// gets zeros for all the others, and must do nothing.
// A core takes a run of tasks, and a GPU's work-items take neighbouring ones.
#if FOR_CPU
INLINE long first_task_of(long item, long tasks) {
  const long items = get_global_size(0);
  return tasks / items * item + min(item, tasks % items);
}
#define FOR_EACH_TASK(task, tasks)                                                                           \
  for (long task = first_task_of(get_global_id(0), tasks), end = first_task_of(get_global_id(0) + 1, tasks); \
       task < end; ++task)
#else
#define FOR_EACH_TASK(task, tasks) \
  for (long task = get_global_id(0); task < tasks; task += get_global_size(0))
#endif

// Splits the fastest digit off a number.
INLINE long take_digit(long* number, long base) {
  const long whole = *number;
  *number = whole / base;
  return whole - *number * base;
}

// The structs that the host shares are written in its names.
typedef long cl_long;

#ifdef REAL_BYTES
#if REAL_BYTES == 8
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#else
#define REAL float
#endif
typedef REAL Real;

// WIDE(float) is the vector type, and WIDE(vload) the function.
#if LANES == 1
#define WIDE(name) name
#else
#define WIDE(name) JOIN(name, LANES)
#endif
typedef WIDE(REAL) Reals;
#endif
