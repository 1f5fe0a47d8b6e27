// Elements of the type that STORED_F16, STORED_BF16 or else REAL_BYTES names. None needs cl_khr_fp16.

#if STORED_F16
typedef half Stored;
INLINE Real load(global const Stored* elements, long index) { return vload_half(0, elements + index); }
INLINE void store(global Stored* elements, long index, Real value) {
  vstore_half_rte(value, 0, elements + index);
}
#elif STORED_BF16
typedef ushort Stored;
INLINE Real load(global const Stored* elements, long index) { return as_float((uint)elements[index] << 16); }
INLINE void store(global Stored* elements, long index, Real value) {
  const uint bits = as_uint(value);
  elements[index] = isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
#else
typedef Real Stored;
INLINE Real load(global const Stored* elements, long index) { return elements[index]; }
INLINE void store(global Stored* elements, long index, Real value) { elements[index] = value; }
#endif

// With SUM_F16, every partial sum is rounded to f16.
INLINE Reals add_product(Reals sum, Real x, Reals w) {
  sum += x * w;
#if SUM_F16
  WIDE(ushort) rounded;
  JOIN(WIDE(vstore_half), _rte)(sum, 0, (private half*)&rounded);
  sum = WIDE(vload_half)(0, (const private half*)&rounded);
#endif
  return sum;
}
