// Conversion between any two types in integer arithmetic. It rounds once, needs neither f64 nor f16 of the
// device, keeps the subnormal numbers that a GPU may flush, and makes one kernel serve all 56 pairs.

// Plus or minus digits * 2^exponent. An infinity has an exponent beyond every format's.
typedef struct {
  bool negative;
  bool nan;
  ulong digits;
  int exponent;
} Number;

#define INFINITE_EXPONENT 4096

INLINE Number from_floating(ulong bits, int exponent_bits, int fraction_bits) {
  const int all_ones = (1 << exponent_bits) - 1;
  const int field = (int)(bits >> fraction_bits) & all_ones;
  const ulong implicit = 1UL << fraction_bits;
  const ulong fraction = bits & (implicit - 1);
  Number number;
  number.negative = (bits >> (exponent_bits + fraction_bits)) & 1;
  number.nan = field == all_ones && fraction != 0;
  number.digits = field == 0 ? fraction : implicit | fraction;
  number.exponent = field == all_ones ? INFINITE_EXPONENT : max(field, 1) - all_ones / 2 - fraction_bits;
  return number;
}

INLINE Number from_integer(long value) {
  const Number number = {value < 0, false, abs(value), 0};
  return number;
}

// To nearest, with ties to even.
INLINE ulong to_floating(Number number, int exponent_bits, int fraction_bits) {
  const ulong sign = (ulong)number.negative << (exponent_bits + fraction_bits);
  const ulong infinity = ((1UL << exponent_bits) - 1) << fraction_bits;
  if (number.nan) return sign | infinity | 1UL << (fraction_bits - 1);
  if (number.digits == 0) return sign;

  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int zeros = (int)clz(number.digits);
  const int magnitude = number.exponent + 63 - zeros;
  if (magnitude > bias) return sign | infinity;
  const int scale = max(magnitude, 1 - bias);
  const int dropped = 63 - fraction_bits + scale - magnitude;
  if (dropped > 64) return sign;

  const ulong digits = number.digits << zeros;
  const ulong kept = digits >> 1 >> (dropped - 1);
  const ulong rest = digits << (64 - dropped);
  const bool up = (rest | (kept & 1)) > 1UL << 63;
  // The implicit bit, and a carry out of the fraction, each add one to the exponent.
  return sign | (((ulong)(scale + bias - 1) << fraction_bits) + kept + up);
}

// Truncated and saturated.
INLINE ulong to_integer(Number number, long least, long greatest) {
  if (number.nan || number.exponent <= -64) return 0;
  ulong whole = ULONG_MAX;
  if (number.exponent <= 0) {
    whole = number.digits >> -number.exponent;
  } else if (number.exponent <= (int)clz(number.digits)) {
    whole = number.digits << number.exponent;
  }
  return number.negative ? -min(whole, -(ulong)least) : min(whole, (ulong)greatest);
}

INLINE bool is_bool(struct Format format) { return format.greatest == 1; }

// An i32 arrives sign-extended. Only the low bytes of the answer are stored, which wraps an integer.
INLINE ulong converted(ulong bits, struct Format from, struct Format to) {
  if (is_bool(from)) bits = bits != 0;
  const bool floating = from.exponent_bits != 0;
  const Number number =
      floating ? from_floating(bits, from.exponent_bits, from.fraction_bits) : from_integer(bits);
  if (to.exponent_bits != 0) return to_floating(number, to.exponent_bits, to.fraction_bits);
  if (is_bool(to)) return number.digits != 0;
  return floating ? to_integer(number, to.least, to.greatest) : bits;
}
