/* The top bits of the fraction pick a segment, and the rest, as a 17-bit x, go into c0 + c1 x + c2 square(x). The sum
   is cut toward zero. It has at most 46 bits, so doubles hold it exactly, and vectorise where 64-bit integers do not.
 */
#include "interp/special_unit.h"

#include "core/scalar/dialect.h"
#include "interp/special_unit_tables.h"

#define SIGN 0x80000000u
#define INFINITE 0x7f800000u
#define NOT_A_NUMBER 0x7fffffffu
#define ONE 0x3f800000u
#define FRACTION 0x7fffffu

/* The unit's own instructions, MUFU in SASS. They take and give the bits of floats, and flush subnormals. */

/* x * x / 2^19, without the partial products that weigh less than 2^19. */
TD_FN int32_t square(int32_t x) {
  int32_t sum = (x >> 9) * (x >> 9) >> 1;
#pragma GCC unroll 7
  for (int bit = 2; bit < 9; bit++) sum += -(x >> bit & 1) & x >> (18 - bit);
  return sum;
}

TD_FN double interpolate(const double *table, uint32_t segment, uint32_t x) {
  int at = 3 * (int)segment;
  return table[at] + table[at + 1] * (int32_t)x + table[at + 2] * square((int32_t)x);
}

/* value * 2^scale, for a value of 1 or more. */
TD_FN uint32_t cut_to_float(double value, int scale) {
  uint32_t bits = TD_BITS32((float)TD_FLOAT64(TD_BITS64(value) & ~(uint64_t)0 << 29));
  int exponent = (int)(bits >> 23) + scale;
  return exponent <= 0 ? 0 : exponent >= 255 ? INFINITE : bits + ((uint32_t)scale << 23);
}

TD_FN int exponent_of(uint32_t bits) { return (int)(bits >> 23 & 0xff) - 127; }
TD_FN uint32_t unless_nan(uint32_t bits, uint32_t result) { return (bits & ~SIGN) > INFINITE ? NOT_A_NUMBER : result; }

TD_FN uint32_t mufu_ex2(uint32_t bits) {
  bool is_large = (bits & ~SIGN) >= TD_BITS32(128);
  int32_t size = (int32_t)(TD_FLOAT32(is_large ? 0 : bits & ~SIGN) * 0x1p23f);
  int32_t fixed = bits & SIGN ? ~size + !(size & (int32_t)FRACTION) : size;
  double sum = interpolate(exp2_table, (uint32_t)fixed >> 17 & 63, (uint32_t)fixed & 0x1ffff);
  uint32_t result = cut_to_float(sum, (fixed >> 23) - 40), beyond = bits & SIGN ? 0 : INFINITE;
  return unless_nan(bits, is_large ? beyond : result);
}

TD_FN uint32_t mufu_lg2(uint32_t bits) {
  int exponent = exponent_of(bits);
  double sum = exponent * 0x1p38 + interpolate(log2_table, bits >> 17 & 63, bits & 0x1ffff);
  uint32_t result = (exponent < 0 ? SIGN : 0) | cut_to_float(floor((fabs(sum) - (exponent < 0)) / 4), -36);
  result = bits == ONE ? 0 : result;
  result = bits == INFINITE ? INFINITE : result;
  result = bits > INFINITE ? NOT_A_NUMBER : result;
  return exponent == -127 ? SIGN | INFINITE : result;
}

TD_FN uint32_t mufu_rcp(uint32_t bits) {
  int exponent = exponent_of(bits);
  double sum = interpolate(reciprocal_table, bits >> 16 & 127, (bits & 0xffff) << 1);
  uint32_t result = cut_to_float(bits & FRACTION ? sum : 0x1p41, -41 - exponent);
  return unless_nan(bits, (bits & SIGN) | (exponent == -127 ? INFINITE : result));
}

TD_FN uint32_t mufu_rsq(uint32_t bits) {
  int exponent = exponent_of(bits);
  uint32_t of_four = (bits - ONE) & 0xffffff; /* the fraction, below whether the exponent is odd */
  double sum = interpolate(rsqrt_table, of_four >> 17, of_four & 0x1ffff);
  uint32_t result = cut_to_float(of_four ? sum : 0x1p41, -41 - (exponent >> 1));
  result = bits == INFINITE ? 0 : result;
  result = bits > INFINITE ? NOT_A_NUMBER : result;
  return exponent == -127 ? (bits & SIGN) | INFINITE : result;
}

/* Below its table it gives the argument, a subnormal too, and above it 1. */
TD_FN uint32_t mufu_tanh(uint32_t bits) {
  int exponent = exponent_of(bits), binade = exponent < -8 ? 0 : exponent > 2 ? 10 : exponent + 8;
  uint32_t place = (bits & FRACTION) >> (6 - tanh_segment_bits[binade]);
  double sum = interpolate(tanh_table, (uint32_t)tanh_first_segment[binade] + (place >> 17), place & 0x1ffff);
  uint32_t result = (bits & SIGN) | (exponent > 2 ? ONE : cut_to_float(sum, exponent - 40));
  return unless_nan(bits, exponent < -8 ? bits : result);
}

/* The PTX instructions. Without .ftz, ptxas scales what would be subnormal. */

#define MUFU(name, x) TD_FLOAT32(mufu_##name(TD_BITS32(x)))

TD_FN bool is_subnormal(float x) { return fabsf(x) < 0x1p-126f; }
TD_FN float to_normal(float x) { return is_subnormal(x) ? 0x1p24f : 1; }

TD_FN float ex2_approx_ftz(float a) { return MUFU(ex2, a); }
TD_FN float lg2_approx(float a) { return MUFU(lg2, a * to_normal(a)) - (is_subnormal(a) ? 24.0f : 0); }
TD_FN float rsqrt_approx(float a) { return MUFU(rsq, a * to_normal(a)) * (is_subnormal(a) ? 0x1p12f : 1); }
TD_FN float tanh_approx(float a) { return MUFU(tanh, a); }

TD_FN float div_full(float a, float b) {
  float scale = fabsf(b) > 0x1p126f ? 0.25f : to_normal(b);
  return MUFU(rcp, b * scale) * (a * scale);
}

/* op, instruction, arity */
#define INSTRUCTIONS(X)             \
  X(DIV_APPROX, div_full, 2)        \
  X(RSQRT_APPROX, rsqrt_approx, 1)  \
  X(EXP2_APPROX, ex2_approx_ftz, 1) \
  X(LOG2_APPROX, lg2_approx, 1)     \
  X(TANH_APPROX, tanh_approx, 1)

#define APPLY_1(function, a, b) function(a)
#define APPLY_2(function, a, b) function(a, b)

#define DEFINE_LOOP(name, function, arity)                                                                             \
  static void name(void *out, const td_loop_operand *in, int64_t groups, const td_fetch *fetch) {                      \
    td_fetch lines = *fetch;                                                                                           \
    td_loop_operand a = in[0], b = in[(arity)-1];                                                                      \
    for (float *to = out; groups; groups--, to += TD_GROUP, a.data += a.advance, b.data += b.advance) {                \
      td_fetch_lines(&lines);                                                                                          \
      _Pragma("omp simd") for (int n = 0; n < TD_GROUP; n++) to[n] =                                                   \
          APPLY_##arity(function, ((const float *)(const void *)a.data)[n], ((const float *)(const void *)b.data)[n]); \
    }                                                                                                                  \
  }

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2")))
#else
#define WIDE
#endif

#define X(op, function, arity)                                                                               \
  static td_bits function##_of_bits(const td_bits *args) {                                                   \
    return TD_BITS32(APPLY_##arity(function, TD_FLOAT32((uint32_t)args[0]), TD_FLOAT32((uint32_t)args[1]))); \
  }                                                                                                          \
  DEFINE_LOOP(function##_portable, function, arity)                                                          \
  WIDE DEFINE_LOOP(function##_wide, function, arity)
INSTRUCTIONS(X)
#undef X

static const struct {
  td_scalar_fn *function;
  td_loop *portable, *wide;
} models[TD_OP_COUNT] = {
#define X(op, function, arity) [TD_OP_##op] = {function##_of_bits, function##_portable, function##_wide},
    INSTRUCTIONS(X)
#undef X
};

td_scalar_fn *td_special_unit_function(td_op op) { return models[op].function; }

td_loop *td_special_unit_loop(const td_isa *isa, td_op op) {
  return isa == &td_isa_portable ? models[op].portable : models[op].wide;
}
