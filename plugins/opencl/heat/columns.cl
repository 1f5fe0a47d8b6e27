// One step on a GPU. Neighbouring work-items take neighbouring cells along z, so that their loads coalesce,
// and each walks a short column along x, which pays for its divisions. The caches supply the reuse.
#if !FOR_CPU

kernel void heat_columns(HEAT_PARAMETERS) {
  const Problem problem = {&pass, &terms, resistivity, inverse_capacity, source};
  FOR_EACH_TASK(task, tasks) {
    long column = task;
    const long z = take_digit(&column, pass.extents[2]);
    const Place y = place(&pass, 1, take_digit(&column, pass.extents[1]));
    const long top = min((column + 1) * pass.height, pass.extents[0]);
    for (long at = column * pass.height; at < top; ++at) {
      const Place x = place(&pass, 0, at);
      to[row_origin(pass.to, x, y) + z * z_stride(pass.to)] =
          advanced(problem, row_of(from, pass.from, x, y), x, y, z);
    }
  }
}

#endif
