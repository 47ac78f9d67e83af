/* Every dtype: loads, stores, arithmetic, casts, bitcasts and scalar parameters. */
#include "tests/kernels/harness.h"

enum { DTYPE_COUNT = TD_F64 - TD_BOOL + 1 };
#define EACH_DTYPE(dtype) for (td_dtype dtype = TD_BOOL; dtype <= TD_F64; dtype++)

static const char *name_for(const char *role, td_dtype dtype) {
  return test_format("%s_%s", role, td_dtype_name(dtype));
}

static void arithmetic(td_builder *b) {
  td_dims block = td_dims(96), index = td_dims(td_parallel(b, 2));
  EACH_DTYPE(dtype) {
    td_val x = td_load(td_input(b, name_for("x", dtype), dtype, .block = block, .index = index));
    td_val s = td_scalar(b, name_for("s", dtype), dtype);
    td_val result = dtype == TD_BOOL ? td_xor(x, s) : td_select(td_lt(x, s), td_add(td_mul(x, x), s), td_sub(x, s));
    td_store(td_output(b, name_for("out", dtype), dtype, .block = block, .index = index), result);
  }
}

MODE_TEST(dtypes, arithmetic_with_a_scalar_parameter) {
  td_arg args[3 * DTYPE_COUNT + 1] = {0}, *next = args;
  EACH_DTYPE(dtype) {
    *next++ = td_bind(name_for("x", dtype), UNIFORM(ARRAY(dtype, 150), 0, dtype == TD_BOOL ? 1 : 11));
    *next++ = td_bind(name_for("s", dtype), dtype == TD_BOOL ? 1 : 6);
    *next++ = td_bind(name_for("out", dtype), ARRAY(dtype, 150));
  }
  harness_run(TEST_HERE, td_kernel_of(arithmetic), args, NULL);
  for (next = args; next->name; next += 3) {
    const td_array *out = next[2].value.array;
    const double *x = harness_doubles(next[0].value.array);
    td_dtype dtype = out->dtype;
    test_note("%s", td_dtype_name(dtype));
    EXPECT_EACH(out, dtype == TD_BOOL
                         ? !x[k]
                         : harness_rounded(dtype, x[k] < 6 ? harness_rounded(dtype, x[k] * x[k]) + 6 : x[k] - 6));
  }
}

static void cast_every_way(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  td_ref out = td_output(b, "out", TD_F32);
  td_val row_dtypes = td_add(td_iota(b, td_dims(DTYPE_COUNT, 1), 0), (int)TD_BOOL);
  EACH_DTYPE(from) {
    td_val rows = x;
    EACH_DTYPE(to) rows = td_select(td_eq(row_dtypes, (int)to), td_cast(td_cast(td_cast(x, from), to), TD_F32), rows);
    td_store(td_at(out, from - TD_BOOL), rows);
  }
}

static double cast(td_dtype dtype, double value) {
  return dtype == TD_BOOL ? value != 0 : dtype <= TD_U64 ? trunc(value) : harness_rounded(dtype, value);
}

MODE_TEST(dtypes, casts_between_all) {
  td_array *x = VALUES(ARRAY(TD_F32, 8), 0, 0.3, 1, 2.5, 9, 19, 45.7, 103),
           *out = ARRAY(TD_F32, DTYPE_COUNT, DTYPE_COUNT, 8);
  RUN(cast_every_way, BIND(x), BIND(out));
  EXPECT_EACH(out, cast((td_dtype)(TD_BOOL + k / 8 % DTYPE_COUNT),
                        cast((td_dtype)(TD_BOOL + k / 8 / DTYPE_COUNT), AT(x, k % 8))));
}

static const td_dtype sources[] = {TD_F16, TD_BF16}, targets[] = {TD_E4M3, TD_E5M2, TD_F16, TD_BF16, TD_F32};
enum { TARGET_COUNT = sizeof targets / sizeof targets[0] };

static void cast_patterns(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "bits", 0), 1024));
  td_val bits = td_load(td_input(b, "bits", TD_U16, .block = td_dims(1024), .index = td_dims(i)));
  for (int t = 0; t < TARGET_COUNT; t++) {
    td_ref out = td_output(b, td_dtype_name(targets[t]), targets[t], .block = td_dims(2, 1024), .index = td_dims(0, i));
    for (int s = 0; s < 2; s++) td_store(td_at(out, s), td_cast(td_bitcast(bits, sources[s]), targets[t]));
  }
}

MODE_TEST(dtypes, casts_of_every_16_bit_float) {
  int step = test_is_instrumented() ? 61 : 1, count = 65536 / step;
  td_array *bits = harness_ramp(ARRAY(TD_U16, count), 0, step);
  td_arg args[TARGET_COUNT + 2] = {BIND(bits)};
  for (int t = 0; t < TARGET_COUNT; t++)
    args[1 + t] = td_bind(td_dtype_name(targets[t]), CONSTANT(ARRAY(targets[t], 2, count), 7));
  harness_run(TEST_HERE, td_kernel_of(cast_patterns), args, NULL);
  for (int t = 0; t < TARGET_COUNT; t++) {
    test_note("to %s", td_dtype_name(targets[t]));
    const td_array *out = args[1 + t].value.array;
    EXPECT_EACH(out, harness_rounded(targets[t], narrow_to_double(narrow_format_of(sources[k / count]),
                                                                  (unsigned)(k % count * step))));
  }
}

static void wide_integers(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), mixed = td_xor(td_mul(x, UINT64_C(0x9e3779b97f4a7c15)), td_shr(x, 33));
  WHOLE_OUTPUT(b, "out", td_add(td_mod(mixed, td_scalar(b, "modulus", TD_U64)), td_popcount(x)));
  WHOLE_OUTPUT(b, "widened", td_add(td_cast(x, TD_I8), td_cast(x, TD_I32)));
}

MODE_TEST(dtypes, integers_wrap_and_widen) {
  const uint64_t modulus = UINT64_C(0xfedcba9876543211);
  td_array *x = ARRAY(TD_U64, 70), *out = LIKE(x, TD_U64), *widened = LIKE(x, TD_I32);
  uint64_t *values = (uint64_t *)element_address(x, 0);
  for (int k = 0; k < 70; k++) values[k] = test_random();
  RUN(wide_integers, BIND(x), BIND(modulus), BIND(out), BIND(widened));
  for (int k = 0; k < 70; k++) {
    uint64_t wanted =
        (values[k] * 0x9e3779b97f4a7c15u ^ values[k] >> 33) % modulus + (uint64_t)__builtin_popcountll(values[k]);
    CHECK_BITS(*(uint64_t *)element_address(out, k), wanted);
    CHECK_INT(get_element(widened, k), (int32_t)(uint32_t)(values[k] + (uint64_t)(int8_t)values[k]));
  }
}

static void draw(td_builder *b) {
  int side = td_param(b, "side", 256);
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "uniform", 0), side));
  td_val seed = td_scalar(b, "seed", TD_U64), counter = td_add(td_mul(i, side), td_arange(b, side));
  td_store(td_output(b, "uniform", TD_F32, .block = td_dims(side), .index = td_dims(i)),
           td_random_uniform(seed, counter));
  td_store(td_output(b, "normal", TD_F32, .block = td_dims(side), .index = td_dims(i)),
           td_random_normal(seed, counter));
}

static void expect_moments(const td_array *array, double mean, double variance) {
  double count = (double)td_array_elements(array), sum = 0, squares = 0;
  for (int64_t k = 0; k < td_array_elements(array); k++)
    sum += get_element(array, k), squares += pow(get_element(array, k) - mean, 2);
  CHECK_NEAR(sum / count, mean, 4 * sqrt(variance / count));
  CHECK_NEAR(squares / count, variance, 4 * variance * sqrt(2 / count));
}

MODE_TEST(dtypes, random_numbers_depend_on_seed_and_counter_alone) {
  td_array *uniform = ARRAY(TD_F32, 5000), *normal = LIKE(uniform, TD_F32), *again = LIKE(uniform, TD_F32);
  RUN(draw, BIND(uniform), BIND(normal), td_bind("seed", 7));
  expect_moments(uniform, 0.5, 1.0 / 12);
  expect_moments(normal, 0, 1);
  const double *first_normals = harness_doubles(normal);
  td_device *interpreter;
  CHECK_OK(td_device_open("interp", &interpreter, ERR));
  CHECK_OK(td_call(td_kernel_of(draw),
                   td_args(td_bind("uniform", again), BIND(normal), td_bind("seed", 7), td_bind("side", 100)), ERR,
                   .on = interpreter));
  EXPECT_EACH(again, get_element(uniform, k));
  if (!test_mode_is(IN_DEVICES)) EXPECT_EACH(normal, first_normals[k]); /* a device has its own cos */
  RUN(draw, td_bind("uniform", again), BIND(normal), td_bind("seed", 8));
  for (int k = 0; k < 10; k++) CHECK(get_element(again, k) != get_element(uniform, k));
}
