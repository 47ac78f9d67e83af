#include "tests/scalar/reference.h"

#include <math.h>
#include <string.h>

__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 unsigned_wide;

static const struct format {
  int fraction_bits, bias;
  td_bits overflow; /* the code after the greatest finite one */
} formats[TD_DTYPE_COUNT] = {
    [TD_E4M3] = {3, 7, 0x7f},     [TD_E5M2] = {2, 15, 0x7c},        [TD_F16] = {10, 15, 0x7c00},
    [TD_BF16] = {7, 127, 0x7f80}, [TD_F32] = {23, 127, 0x7f800000}, [TD_F64] = {52, 1023, 0x7ff0000000000000},
};

static int width_of(td_dtype dtype) { return 8 * td_dtype_size(dtype); }
static td_bits sign_of(td_dtype dtype) { return (td_bits)1 << (width_of(dtype) - 1); }
static bool is_float(td_dtype dtype) { return td_dtype_in(dtype, TD_FLOAT); }

static double magnitude_of(const struct format *f, td_bits code) {
  td_bits one = (td_bits)1 << f->fraction_bits;
  int field = (int)(code / one);
  return ldexp((double)(code % one + (field ? one : 0)), (field ? field : 1) - f->bias - f->fraction_bits);
}

double reference_value(td_dtype dtype, td_bits bits) {
  const struct format *f = &formats[dtype];
  td_bits code = bits & (sign_of(dtype) - 1);
  double magnitude = code < f->overflow                        ? magnitude_of(f, code)
                     : code == f->overflow && dtype != TD_E4M3 ? INFINITY
                                                               : NAN;
  return bits == code ? magnitude : -magnitude;
}

static int exponent_at(const struct format *f, double value) {
  return value == 0 || ilogb(value) < 1 - f->bias ? 1 - f->bias : ilogb(value);
}

double reference_ulp(td_dtype dtype, double value) {
  return ldexp(1, exponent_at(&formats[dtype], value) - formats[dtype].fraction_bits);
}

td_bits reference_round(td_dtype dtype, double value) {
  const struct format *f = &formats[dtype];
  td_bits sign = signbit(value) ? sign_of(dtype) : 0;
  if (isnan(value)) return sign_of(dtype) - 1;
  if (isinf(value)) return sign | f->overflow;
  td_bits code = ((td_bits)(exponent_at(f, value) + f->bias - 1) << f->fraction_bits) +
                 (td_bits)rint(fabs(value) / reference_ulp(dtype, value));
  return sign | (code < f->overflow ? code : f->overflow);
}

bool reference_same(td_dtype dtype, td_bits a, td_bits b) {
  return a == b || (is_float(dtype) && isnan(reference_value(dtype, a)) && isnan(reference_value(dtype, b)));
}

double reference_error(td_dtype dtype, td_bits result, double value) {
  double got = reference_value(dtype, result);
  if (!isfinite(got) && reference_same(dtype, result, reference_round(dtype, value))) return 0;
  if (isinf(got)) got = copysign(magnitude_of(&formats[dtype], formats[dtype].overflow), got);
  if (isnan(got) || !isfinite(value) || (value == 0 && !signbit(got) != !signbit(value))) return INFINITY;
  return fabs(got - value) / reference_ulp(dtype, value);
}

static wide integer_value(td_dtype dtype, td_bits bits) {
  return td_dtype_in(dtype, TD_SIGNED) && bits & sign_of(dtype) ? (wide)bits - 2 * (wide)sign_of(dtype) : (wide)bits;
}

static td_bits wrap(td_dtype dtype, wide value) { return (td_bits)value & (2 * sign_of(dtype) - 1); }

static wide floor_quotient(wide a, wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

static wide integer_op(td_op op, td_dtype dtype, const td_bits *args) {
  wide a = integer_value(dtype, args[0]), b = integer_value(dtype, args[1]);
  int width = width_of(dtype), count = 0, shift = b < 0 || b > width ? width : (int)b;
  switch (op) {
  case TD_OP_ADD: return a + b;
  case TD_OP_SUB: return a - b;
  case TD_OP_MUL: return (wide)((unsigned_wide)a * (unsigned_wide)b);
  case TD_OP_MUL_HIGH: return (wide)((unsigned_wide)a * (unsigned_wide)b >> width);
  case TD_OP_FLOOR_DIV: return b ? floor_quotient(a, b) : -1;
  case TD_OP_MOD: return b ? a - b * floor_quotient(a, b) : 0;
  case TD_OP_TRUNC_DIV: return b ? a / b : -1;
  case TD_OP_REM: return b ? a % b : a;
  case TD_OP_CDIV: return b ? -floor_quotient(-a, b) : -1;
  case TD_OP_NEG: return -a;
  case TD_OP_ABS: return a < 0 ? -a : a;
  case TD_OP_SIGN: return a < 0 ? -1 : a > 0;
  case TD_OP_MIN: return a < b ? a : b;
  case TD_OP_MAX: return a > b ? a : b;
  case TD_OP_EQ: return a == b;
  case TD_OP_NE: return a != b;
  case TD_OP_LT: return a < b;
  case TD_OP_LE: return a <= b;
  case TD_OP_AND: return a & b;
  case TD_OP_OR: return a | b;
  case TD_OP_XOR: return a ^ b;
  case TD_OP_NOT: return dtype == TD_BOOL ? !a : ~a;
  case TD_OP_SHL: return (wide)((unsigned_wide)a << shift);
  case TD_OP_SHR: return floor_quotient(a, (wide)1 << shift);
  case TD_OP_CLZ:
    while (count < width && !(args[0] >> (width - 1 - count) & 1)) count++;
    return count;
  default:
    for (int bit = 0; bit < width; bit++) count += (int)(args[0] >> bit & 1);
    return count;
  }
}

/* For types up to f32, whose products are exact in a double. An inexact sum is made odd, so that it is no tie. */
static double fused(double a, double b, double c) {
  double product = a * b, sum = product + c;
  double lost = fabs(product) > fabs(c) ? c - (sum - product) : product - (sum - c);
  td_bits bits;
  memcpy(&bits, &sum, sizeof bits);
  return isfinite(sum) && lost != 0 && bits % 2 == 0 ? nextafter(sum, lost * INFINITY) : sum;
}

/* Python's a // b, each step rounded to `dtype`. */
static double python_floor_div(td_dtype dtype, double a, double b) {
#define ROUNDED(x) reference_value(dtype, reference_round(dtype, x))
  if (b == 0) return a / b;
  double rest = fmod(a, b), quotient = ROUNDED(ROUNDED(a - rest) / b);
  if (rest != 0 && (rest < 0) != (b < 0)) quotient = ROUNDED(quotient - 1);
  if (quotient == 0) return copysign(0, a / b);
  return quotient - floor(quotient) > 0.5 ? ceil(quotient) : floor(quotient);
}

static double float_op(td_op op, td_dtype operand, double a, double b, double c) {
  td_dtype dtype = operand == TD_F64 ? TD_F64 : TD_F32;
  switch (op) {
  case TD_OP_ADD: return a + b;
  case TD_OP_SUB: return a - b;
  case TD_OP_MUL: return a * b;
  case TD_OP_DIV: return a / b;
  case TD_OP_FMA: return dtype == TD_F64 ? fma(a, b, c) : fused(a, b, c);
  case TD_OP_FLOOR_DIV: return python_floor_div(dtype, a, b);
  case TD_OP_MOD: return fmod(a, b) == 0 ? copysign(0, b) : (a < 0) == (b < 0) ? fmod(a, b) : fmod(a, b) + b;
  case TD_OP_TRUNC_DIV: return trunc(ROUNDED(a / b));
  case TD_OP_REM: return fmod(a, b);
  case TD_OP_NEG: return -a;
  case TD_OP_ABS: return fabs(a);
  case TD_OP_SIGN: return a == 0 || isnan(a) ? a : copysign(1, a);
  case TD_OP_COPYSIGN: return isnan(b) ? fabs(a) : copysign(a, b);
  case TD_OP_FMIN: return isnan(b) || a < b || (a == b && signbit(a)) ? a : b;
  case TD_OP_FMAX: return isnan(b) || a > b || (a == b && !signbit(a)) ? a : b;
  case TD_OP_MIN: return isnan(a) || isnan(b) ? NAN : a < b || (a == b && signbit(a)) ? a : b;
  case TD_OP_MAX: return isnan(a) || isnan(b) ? NAN : a > b || (a == b && !signbit(a)) ? a : b;
  case TD_OP_EQ: return a == b;
  case TD_OP_NE: return a != b;
  case TD_OP_LT: return a < b;
  case TD_OP_LE: return a <= b;
  case TD_OP_FLOOR: return floor(a);
  case TD_OP_CEIL: return ceil(a);
  case TD_OP_TRUNC: return trunc(a);
  case TD_OP_ROUND: return nearbyint(a);
  default: return sqrt(a);
  }
}

static td_bits integer_to_float(td_dtype to, wide value) {
  wide magnitude = value < 0 ? -value : value, step = 1;
  while (magnitude / step >> (formats[to].fraction_bits + 1)) step *= 2;
  wide whole = magnitude / step, twice_rest = magnitude % step * 2;
  whole += twice_rest > step || (twice_rest == step && whole % 2);
  return reference_round(to, (double)(value < 0 ? -whole : whole) * (double)step);
}

static td_bits cast(td_dtype to, td_dtype from, td_bits bits) {
  if (!is_float(from)) {
    wide value = integer_value(from, bits);
    return to == TD_BOOL ? value != 0 : is_float(to) ? integer_to_float(to, value) : wrap(to, value);
  }
  double value = reference_value(from, bits);
  if (to == TD_BOOL) return value != 0;
  if (is_float(to)) return reference_round(to, value);
  if (isnan(value)) return 0;
  wide least = td_dtype_in(to, TD_SIGNED) ? -(wide)sign_of(to) : 0, most = least + 2 * (wide)sign_of(to) - 1;
  wide whole = (wide)fmax(-1e30, fmin(value, 1e30));
  return wrap(to, whole < least ? least : whole > most ? most : whole);
}

static uint64_t threefry(uint64_t key, uint64_t counter) {
  static const int turns[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  uint32_t keys[3] = {(uint32_t)(key >> 32), (uint32_t)key, (uint32_t)(key >> 32 ^ key) ^ 0x1bd11bda};
  uint32_t x = (uint32_t)(counter >> 32), y = (uint32_t)counter;
  for (uint32_t round = 0;; round++) {
    if (round % 4 == 0) x += keys[round / 4 % 3], y += keys[(round / 4 + 1) % 3] + round / 4;
    if (round == 20) return (uint64_t)x << 32 | y;
    x += y;
    y = (y << turns[round % 8] | y >> (32 - turns[round % 8])) ^ x;
  }
}

td_bits reference_exact(td_scalar_op op, const td_bits *args) {
  td_dtype dtype = op.operand;
  if (op.op == TD_OP_SELECT) return args[0] ? args[1] : args[2];
  if (op.op == TD_OP_BITCAST) return args[0];
  if (op.op == TD_OP_CAST) return cast(op.result, dtype, args[0]);
  if (op.op == TD_OP_RANDOM_BITS64) return threefry(args[0], args[1]);
  if (op.op == TD_OP_RANDOM_BITS) return (uint32_t)(threefry(args[0], args[1]) ^ threefry(args[0], args[1]) >> 32);
  if (!is_float(dtype)) return wrap(op.result, integer_op(op.op, dtype, args));
  double value = float_op(op.op, dtype, reference_value(dtype, args[0]), reference_value(dtype, args[1]),
                          reference_value(dtype, args[2]));
  return op.result == TD_BOOL ? value != 0 : reference_round(dtype, value);
}

static double reciprocal_root(double a) { return 1 / sqrt(a); }
static double flushed_exp2(double a) { return a < -126 ? 0 : exp2(a); }
static double quotient(double a, double b) { return a / b; }

bool reference_real(td_scalar_op op, const td_bits *args, double *value) {
  /* clang-format off */
  static double (*const unary[TD_OP_COUNT])(double) = {
      [TD_OP_RSQRT] = reciprocal_root, [TD_OP_EXP] = exp, [TD_OP_EXP2] = exp2, [TD_OP_LOG] = log, [TD_OP_LOG2] = log2,
      [TD_OP_TANH] = tanh, [TD_OP_ERF] = erf, [TD_OP_ERFC] = erfc, [TD_OP_EXPM1] = expm1, [TD_OP_LOG1P] = log1p,
      [TD_OP_SIN] = sin, [TD_OP_COS] = cos, [TD_OP_TAN] = tan, [TD_OP_ASIN] = asin, [TD_OP_ACOS] = acos,
      [TD_OP_SINH] = sinh, [TD_OP_COSH] = cosh, [TD_OP_RSQRT_APPROX] = reciprocal_root,
      [TD_OP_EXP2_APPROX] = flushed_exp2, [TD_OP_LOG2_APPROX] = log2, [TD_OP_TANH_APPROX] = tanh};
  static double (*const binary[TD_OP_COUNT])(double, double) = {
      [TD_OP_ATAN2] = atan2, [TD_OP_POW] = pow, [TD_OP_DIV_APPROX] = quotient};
  /* clang-format on */
  if (unary[op.op]) *value = unary[op.op](reference_value(op.operand, args[0]));
  if (binary[op.op]) *value = binary[op.op](reference_value(op.operand, args[0]), reference_value(op.operand, args[1]));
  return unary[op.op] || binary[op.op];
}
