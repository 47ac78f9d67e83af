/* Dots of every dtype, size and batch, and the transforms that they accept. */
#include <math.h>

#include "tests/kernels/references.h"

/* b is [.., N, K], or with "kn" [.., K, N]. */
static void one_dot(td_builder *b) {
  td_val lhs = WHOLE_INPUT(b, "a"), rhs = WHOLE_INPUT(b, "b");
  WHOLE_OUTPUT(b, "out", td_dot(lhs, td_param(b, "kn", 0) ? rhs : td_transpose(rhs), .tf32 = td_param(b, "tf32", 0)));
}

/* Small integers, which every dtype holds and every order sums exactly. */
static void expect_exact_dot(td_array *a, td_array *b, td_array *out, bool kn, bool tf32) {
  double low = a->dtype == TD_U8 ? 0 : -4;
  for (int64_t k = td_array_elements(a); k-- > 0;) set_element(a, k, low + (double)test_random_int(0, 8));
  for (int64_t k = td_array_elements(b); k-- > 0;) set_element(b, k, low + (double)test_random_int(0, 8));
  RUN(one_dot, BIND(a), BIND(b), BIND(out), BIND(kn), BIND(tf32));
  product p = reference_product(a, kn ? reference_transposed(b) : b, out);
  EXPECT_EACH(out, p.values[k]);
}

static void dot_of(td_dtype dtype, int m, int n, int k, bool kn, bool tf32) {
  test_note("%s, %d by %d by %d", td_dtype_name(dtype), m, n, k);
  td_dtype result = dtype == TD_F64 ? TD_F64 : dtype == TD_I8 || dtype == TD_U8 ? TD_I32 : TD_F32;
  expect_exact_dot(ARRAY(dtype, m, k), kn ? ARRAY(dtype, k, n) : ARRAY(dtype, n, k), ARRAY(result, m, n), kn, tf32);
}

#define DOTS_OF(name, dtype, tf32)          \
  MODE_TEST(dot, name) {                    \
    dot_of(dtype, 64, 32, 64, false, tf32); \
    dot_of(dtype, 19, 10, 37, true, tf32);  \
  }

DOTS_OF(f16, TD_F16, false)
DOTS_OF(bf16, TD_BF16, false)
DOTS_OF(e4m3, TD_E4M3, false)
DOTS_OF(e5m2, TD_E5M2, false)
DOTS_OF(i8, TD_I8, false)
DOTS_OF(u8, TD_U8, false)
DOTS_OF(f32, TD_F32, false)
DOTS_OF(tf32, TD_F32, true)
DOTS_OF(f64, TD_F64, false)

MODE_TEST(dot, degenerate_sides) {
  dot_of(TD_F16, 1, 1, 1, true, false);
  dot_of(TD_F16, 1, 200, 48, false, false);
  dot_of(TD_F32, 40, 24, 1, true, false);
}

MODE_TEST(dot, sides_that_are_not_powers_of_two) { dot_of(TD_F16, 192, 176, 80, false, false); }
MODE_TEST(dot, larger_than_the_registers) { dot_of(TD_F16, 384, test_is_instrumented() ? 16 : 320, 32, true, false); }

MODE_TEST(dot, batches_broadcast) {
  expect_exact_dot(ARRAY(TD_F16, 3, 16, 32), ARRAY(TD_F16, 3, 8, 32), ARRAY(TD_F32, 3, 16, 8), false, false);
  expect_exact_dot(ARRAY(TD_F32, 2, 1, 5, 7), ARRAY(TD_F32, 3, 7, 4), ARRAY(TD_F32, 2, 3, 5, 4), true, false);
}

/* Operands that are computed, not loaded, and a result that is used twice. */
static void chain(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), w = WHOLE_INPUT(b, "w");
  td_val hidden = td_cast(td_max(td_dot(td_neg(x), td_transpose(w)), 0), TD_F16);
  WHOLE_OUTPUT(b, "hidden", hidden);
  WHOLE_OUTPUT(b, "out", td_dot(td_transpose(hidden), td_add(x, x), .acc = td_cast(w, TD_F32)));
}

MODE_TEST(dot, feeds_another_dot) {
  td_array *x = ARRAY(TD_F16, 64, 32), *w = LIKE(x, TD_F16), *hidden = ARRAY(TD_F16, 64, 64), *out = LIKE(w, TD_F32);
  for (int k = 0; k < 64 * 32; k++)
    set_element(x, k, (double)test_random_int(-3, 3)), set_element(w, k, (double)test_random_int(-3, 3));
  RUN(chain, BIND(x), BIND(w), BIND(hidden), BIND(out));
  product first = reference_product(x, w, hidden);
  EXPECT_EACH(hidden, fmax(-first.values[k], 0));
  product second = reference_product(reference_transposed(hidden), reference_transposed(x), out);
  EXPECT_EACH(out, 2 * second.values[k] + get_element(w, k));
}

static void stated_dot(td_builder *b) {
  int width = td_param(b, "width", 64), swizzle = td_param(b, "swizzle", 128);
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "a", 1), 64));
  td_transform tile = td_tile(td_param(b, "height", 8), width),
               spread = swizzle ? td_swizzle(swizzle) : (td_transform){0};
  td_ref lhs =
      td_input(b, "a", TD_F16, .block = td_dims(64, 64), .index = td_dims(0, step), .transforms = {tile, spread});
  td_ref rhs =
      td_input(b, "b", TD_F16, .block = td_dims(32, 64), .index = td_dims(0, step), .transforms = {tile, spread});
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(64, 32));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(64, 32));
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(acc));
}

MODE_TEST(dot, takes_each_swizzle) {
  for (int swizzle = 32; swizzle <= 128; swizzle *= 2) {
    test_note("swizzle %d", swizzle);
    td_array *a = NORMAL(ARRAY(TD_F16, 60, 200)), *b = NORMAL(ARRAY(TD_F16, 32, 200)), *out = ARRAY(TD_F32, 60, 32);
    RUN(stated_dot, BIND(a), BIND(b), BIND(out), BIND(swizzle), td_bind("width", swizzle / 2));
    EXPECT_GEMM(a, b, out);
  }
}

MODE_TEST(dot, refuses_unsuitable_transforms_alike_in_every_mode) {
  td_array *a = ARRAY(TD_F16, 64, 64), *b = ARRAY(TD_F16, 32, 64), *out = ARRAY(TD_F32, 64, 32);
  td_device *interpreter;
  CHECK_OK(td_device_open("interp", &interpreter, ERR));
  for (td_arg *fault = (td_arg[]){td_bind("swizzle", 0), td_bind("height", 4), {0}}; fault->name; fault++) {
    const td_arg *args = td_args(BIND(a), BIND(b), BIND(out), *fault);
    td_error interpreted;
    CHECK_INT(td_call(td_kernel_of(stated_dot), args, &interpreted, .on = interpreter), TD_ERR_KERNEL);
    CHECK_ERROR(td_call(td_kernel_of(stated_dot), args, ERR), TD_ERR_KERNEL, "td_tile(8, 64), td_swizzle(128)");
    CHECK_STR(test_error.message, interpreted.message);
    CHECK_CONTAINS(interpreted.message, __FILE__);
  }
}

static void dot_in_a_loop(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "a", 0), 64)), depth = td_extent(b, "a", 1);
  td_ref lhs = td_input(b, "a", TD_F16, .block = td_dims(64, TD_WHOLE), .index = td_dims(i, 0));
  td_ref rhs = td_input(b, "b", TD_F16, .block = td_dims(32, TD_WHOLE));
  td_ref acc = td_var(b, "acc", td_full(b, TD_F32, td_dims(64, 32), 0));
  TD_FOR(b, start, 0, depth, 64) {
    td_val inside = td_lt(td_add(start, td_arange(b, 64)), depth);
    td_val x = td_load(td_at(lhs, TD_ALL, td_ds(start, 64)), .mask = inside);
    td_val y = td_load(td_at(rhs, TD_ALL, td_ds(start, 64)), .mask = inside);
    td_store(acc, td_dot(x, td_transpose(y), .acc = td_load(acc)));
  }
  td_store(td_output(b, "out", TD_F32, .block = td_dims(64, 32), .index = td_dims(i, 0)), td_load(acc));
}

MODE_TEST(dot, in_a_counted_loop_over_whole_arrays) {
  td_array *a = NORMAL(ARRAY(TD_F16, 70, 600)), *b = NORMAL(ARRAY(TD_F16, 24, 600)), *out = ARRAY(TD_F32, 70, 24);
  RUN(dot_in_a_loop, BIND(a), BIND(b), BIND(out));
  EXPECT_GEMM(a, b, out);
}

static void split_dot(td_builder *b) {
  td_val j = td_parallel(b, td_cdiv(td_extent(b, "b", 0), 64)),
         step = td_reduction(b, td_cdiv(td_extent(b, "a", 1), 64));
  td_ref lhs = td_input(b, "a", TD_F16, .block = td_dims(16, 64), .index = td_dims(0, step));
  td_ref rhs = td_input(b, "b", TD_F16, .block = td_dims(64, 64), .index = td_dims(j, step));
  td_ref out = td_output(b, "out", TD_F16, .block = td_dims(16, 64), .index = td_dims(0, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(16, 64), .combine = "add");
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_cast(td_load(acc), TD_F16));
}

MODE_TEST(dot, along_a_split_reduction_axis) {
  for (int depth = 136; depth < 800; depth += 512) {
    td_array *a = NORMAL(ARRAY(TD_F16, 5, depth)), *b = NORMAL(ARRAY(TD_F16, 72, depth)), *out = ARRAY(TD_F16, 5, 72);
    harness_run(TEST_HERE, td_kernel_of(split_dot), td_args(BIND(a), BIND(b), BIND(out)),
                TD_OPTIONS(td_call_options, .split = 4));
    EXPECT_GEMM(a, b, out);
  }
}

static void long_fp8_dot(td_builder *b) {
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "a", 1), 320));
  td_ref lhs = td_input(b, "a", TD_E4M3, .block = td_dims(64, 320), .index = td_dims(0, step));
  td_ref rhs = td_input(b, "b", TD_E4M3, .block = td_dims(8, 320), .index = td_dims(0, step));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(64, 8));
  TD_WHEN(td_is_first(step)) td_store(out, 0);
  bool fast = td_param(b, "fast", 0);
  td_store(out, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(out), .fast_accum = fast));
}

/* Sums of one sign lose the most to a short accumulator. */
static double fp8_drift(bool fast) {
  enum { DEPTH = 4096 };
  td_array *a = UNIFORM(ARRAY(TD_E4M3, 8, DEPTH), 0, 2), *b = UNIFORM(ARRAY(TD_E4M3, 8, DEPTH), 0, 2);
  td_array *out = ARRAY(TD_F32, 8, 8);
  harness_run(TEST_HERE, td_kernel_of(long_fp8_dot), td_args(BIND(a), BIND(b), BIND(out), td_bind("fast", (int)fast)),
              TD_OPTIONS(td_call_options, .like = test_mode_is(IN_INTERP) ? "sm_90a" : NULL));
  double *wanted = reference_product(a, b, out).values, worst = 0;
  for (int k = 0; k < 8 * 8; k++) worst = fmax(worst, fabs(get_element(out, k) / wanted[k] - 1));
  return worst;
}

MODE_TEST(dot, of_8_bit_floats_does_not_drift) {
  CHECK(fp8_drift(false) < 0.003);
  if (test_mode_is(IN_INTERP)) CHECK(fp8_drift(true) > 0.02);
}
