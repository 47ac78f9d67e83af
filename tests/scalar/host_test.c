/* The modes share their scalar ops, so these are held against something independent. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/scalar/functions.h"
#include "tests/scalar/reference.h"
#include "tests/scalar/samples.h"
#include "tests/support/test.h"

/* The distance from the true value, in ULPs, that docs/numbers.md states for our own f32 functions. */
static const double own_bounds[TD_OP_COUNT] = {
    [TD_OP_RSQRT] = 1.5, [TD_OP_EXP] = 1,    [TD_OP_EXP2] = 1,  [TD_OP_LOG] = 1,   [TD_OP_LOG2] = 1.5,
    [TD_OP_TANH] = 1.5,  [TD_OP_ERF] = 1.5,  [TD_OP_EXPM1] = 2, [TD_OP_LOG1P] = 2, [TD_OP_SIN] = 2,
    [TD_OP_COS] = 2,     [TD_OP_TAN] = 3,    [TD_OP_ASIN] = 2,  [TD_OP_ACOS] = 2,  [TD_OP_SINH] = 2,
    [TD_OP_COSH] = 2,    [TD_OP_ERFC] = 4.5, [TD_OP_ATAN2] = 2, [TD_OP_POW] = 1};

static double bound_of(td_scalar_op op) {
  if (td_dtype_size(op.operand) < 4) return 0.501;
  return op.operand == TD_F32 && own_bounds[op.op] ? own_bounds[op.op] : td_scalar_ulps(op);
}

/* Returns the error in ULPs. */
static double check(td_scalar_op op, sample row) {
  td_bits result = td_scalar_eval(op, row.args);
  double value;
  if (!reference_real(op, row.args, &value)) {
    td_bits expected = reference_exact(op, row.args);
    CHECK_MSG(op.op == TD_OP_BITCAST || op.op == TD_OP_SELECT ? result == expected
                                                              : reference_same(op.result, result, expected),
              "%s gives %#" PRIx64 ", not %#" PRIx64, sample_text(op, row), result, expected);
    return 0;
  }
  double error = reference_error(op.result, result, value);
  CHECK_MSG(error <= bound_of(op), "%s gives %a, %.3f ULPs from %a", sample_text(op, row),
            reference_value(op.result, result), error, value);
  return error;
}

static void check_dtypes(unsigned dtypes, int count) {
  if (test_is_instrumented()) count = 1000;
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype++) {
    if (!td_dtype_in(dtype, dtypes)) continue;
    td_scalar_op functions[MOST_FUNCTIONS_OF_A_DTYPE];
    const sample *rows = sample_arguments(dtype, count);
    for (int f = sample_functions(dtype, functions); f--;) {
      bool is_repetitive = td_dtype_size(dtype) == 1 && td_ops[functions[f].op].arity == 1;
      for (int i = 0; i < (is_repetitive ? 256 : count); i++) check(functions[f], sample_for(functions[f], rows[i]));
    }
  }
}

TEST(scalar, integers_match_exact_arithmetic) { check_dtypes(TD_LOGICAL, ALL_SAMPLES); }
TEST(scalar, narrow_floats_match_doubles) { check_dtypes(TD_DTYPE_RANGE(TD_E4M3, TD_BF16), ALL_SAMPLES); }
TEST(scalar, wide_floats_match_libm) { check_dtypes(TD_DTYPE_RANGE(TD_F32, TD_F64), ALL_SAMPLES); }

static double sweep_f32(td_op op, td_dtype result, td_bits stride) {
  double worst = 0;
  for (td_bits bits = 0; bits >> 32 == 0; bits += stride)
    worst = fmax(worst, check((td_scalar_op){op, result, TD_F32}, (sample){{bits}}));
  return worst;
}

TEST(scalar, f32_functions_keep_their_bounds) {
  td_bits stride = test_is_instrumented() ? 1000003 : 4099;
  for (td_op op = TD_OP_NONE; op < TD_OP_COUNT; op++)
    if (own_bounds[op] && td_ops[op].arity == 1) sweep_f32(op, TD_F32, stride);
  for (td_dtype to = TD_E4M3; to <= TD_BF16; to++) sweep_f32(TD_OP_CAST, to, stride);
}

#define EVERY_F32(name, op) \
  LARGE_TEST(scalar, name##_of_every_f32) { printf("worst: %.3f ULPs\n", sweep_f32(op, TD_F32, 1)); }
EVERY_F32(exp, TD_OP_EXP)
EVERY_F32(exp2, TD_OP_EXP2)
EVERY_F32(log, TD_OP_LOG)
EVERY_F32(log2, TD_OP_LOG2)
EVERY_F32(tanh, TD_OP_TANH)
EVERY_F32(erf, TD_OP_ERF)
EVERY_F32(expm1, TD_OP_EXPM1)
EVERY_F32(log1p, TD_OP_LOG1P)
EVERY_F32(sin, TD_OP_SIN)
EVERY_F32(cos, TD_OP_COS)
EVERY_F32(tan, TD_OP_TAN)
EVERY_F32(asin, TD_OP_ASIN)
EVERY_F32(acos, TD_OP_ACOS)
EVERY_F32(sinh, TD_OP_SINH)
EVERY_F32(cosh, TD_OP_COSH)
EVERY_F32(erfc, TD_OP_ERFC)

/* Powers over the whole range of results, half of them of a base near 1, and angles all round the circle. */
TEST(scalar, f32_functions_of_two_keep_their_bounds) {
  for (int i = 0; i < (test_is_instrumented() ? 1000 : 300000); i++) {
    double base = (float)exp2(test_random_uniform(-1, 1) * (i % 2 ? 1 : 140));
    double power = test_random_uniform(-152, 130) / log2(base);
    check((td_scalar_op){TD_OP_POW, TD_F32, TD_F32}, (sample){{TD_BITS32((float)base), TD_BITS32((float)power)}});
    float y = (float)test_random_uniform(-1, 1), x = (float)test_random_uniform(-1, 1);
    check((td_scalar_op){TD_OP_ATAN2, TD_F32, TD_F32}, (sample){{TD_BITS32(y), TD_BITS32(x)}});
  }
}

TEST(scalar, a_power_that_f32_can_hold_is_exact) {
  for (int base = 2; base < 4096; base++) {
    CHECK_FLOAT(td_pow_f32((float)(base * base), 0.5f), base);
    for (int64_t n = 1, power = -base; llabs(power) < 1 << 24; n++, power *= -base)
      CHECK_FLOAT(td_pow_f32((float)-base, (float)n), (double)power);
  }
}

/* No f32 comes nearer to a multiple of pi / 2. */
TEST(scalar, the_hardest_angle_is_reduced_in_full) {
  for (td_op op = TD_OP_SIN; op <= TD_OP_TAN; op++)
    check((td_scalar_op){op, TD_F32, TD_F32}, (sample){{TD_BITS32(0x1.f37c8ap+95f)}});
}

LARGE_TEST(scalar, fma_of_every_8_bit_triple) {
  for (td_dtype dtype = TD_E4M3; dtype <= TD_E5M2; dtype++)
    for (td_bits i = 0; i < 1 << 24; i++)
      check((td_scalar_op){TD_OP_FMA, dtype, dtype}, (sample){{i & 0xff, i >> 8 & 0xff, i >> 16}});
}

/* Rounding to f32 first would land each of these on a tie. */
TEST(scalar, narrow_results_round_once) {
  CHECK_BITS(td_cast_f64_to_f16(1 + 0x1p-11 + 0x1p-40), 0x3c01);
  CHECK_BITS(td_cast_i32_to_bf16(0x40400001), 0x4e81);
  CHECK_BITS(td_cast_i64_to_bf16(-0x4040000000000001), 0xde81);
  td_bf16 a = td_cast_f32_to_bf16(1.5f), b = td_cast_f32_to_bf16(1 + 0x1p-7f), c = td_cast_f32_to_bf16(-0x1p-60f);
  CHECK_FLOAT(td_cast_bf16_to_f32(td_fma_bf16(a, b, c)), 1.5 + 0x1p-7);
}

TEST(scalar, functions_are_exact_where_the_value_is) {
  CHECK_FLOAT(td_exp_f32(0), 1);
  CHECK_FLOAT(td_exp_f32(-INFINITY), 0);
  CHECK_FLOAT(td_log_f32(1), 0);
  CHECK_FLOAT(td_tanh_f32(-INFINITY), -1);
  CHECK_FLOAT(td_erf_f32(INFINITY), 1);
  for (int n = -149; n < 128; n++) {
    CHECK_FLOAT(td_exp2_f32((float)n), ldexp(1, n));
    CHECK_FLOAT(td_log2_f32(ldexpf(1, n)), n);
  }
}

TEST(scalar, floor_division_follows_the_exact_quotient) {
  CHECK_FLOAT(td_floor_div_f64(1, 0.1), 9);
  CHECK_FLOAT(td_floor_div_f32(-7, 2), -4);
  CHECK_FLOAT(td_mod_f32(-7, 2), 1);
  CHECK_FLOAT(td_floor_div_f32(-1, INFINITY), -1);
}

/* The known answers of Threefry-2x32-20, as the XOR of their two words. */
TEST(scalar, random_bits_are_threefry) {
  CHECK_BITS(td_random_bits_u64(0, 0), 0x6b200159 ^ 0x99ba4efe);
  CHECK_BITS(td_random_bits_u64(UINT64_MAX, UINT64_MAX), 0x1cb996fc ^ 0xbb002be7);
  CHECK_BITS(td_random_bits_u64(0x13198a2e03707344, 0x243f6a8885a308d3), 0xc4923a9c ^ 0x483df7a0);
}

TEST(scalar, identities_change_nothing) {
  static const td_op combines[] = {TD_OP_ADD, TD_OP_MUL, TD_OP_MIN, TD_OP_MAX, TD_OP_AND, TD_OP_OR, TD_OP_XOR};
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype++) {
    const sample *rows = sample_arguments(dtype, 256);
    for (size_t c = 0; c < sizeof combines / sizeof *combines; c++) {
      td_scalar_op op = {combines[c], dtype, dtype};
      for (int i = 0; i < 256 && td_dtype_in(dtype, td_ops[op.op].dtypes); i++) {
        sample row = {{td_identity(op.op, dtype), rows[i].args[0]}};
        CHECK_MSG(reference_same(dtype, td_scalar_eval(op, row.args), row.args[1]), "%s", sample_text(op, row));
      }
    }
  }
}
