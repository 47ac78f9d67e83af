/* Faults that users of other block-kernel systems have met, each reduced to a small input. */
#include "examples/kernels/attention.h"
#include "tests/kernels/references.h"

/* A product of a[M, K] and b[K, N] in one block of each, but for K. */
static void product_in_steps(td_builder *b) {
  int bk = td_param(b, "bk", 16), swizzle = td_param(b, "swizzle", 0);
  td_val m = td_extent(b, "a", 0), n = td_extent(b, "b", 1);
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "a", 1), bk));
  td_transform stated = swizzle ? td_swizzle(swizzle) : (td_transform){0};
  td_ref lhs =
      td_input(b, "a", TD_NO_DTYPE, .block = td_dims(m, bk), .index = td_dims(0, step), .transforms = {stated});
  td_ref rhs = td_input(b, "b", TD_NO_DTYPE, .block = td_dims(bk, n), .index = td_dims(step, 0));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(m, n));
  TD_WHEN(td_is_first(step)) td_store(out, 0);
  td_store(out, td_dot(td_load(lhs), td_load(rhs), .acc = td_load(out)));
}

static void expect_product_of_ones(td_dtype dtype, int64_t side, int64_t depth, int bk) {
  td_array *a = CONSTANT(ARRAY(dtype, side, depth), 1), *b = CONSTANT(ARRAY(dtype, depth, side), 1);
  td_array *out = ARRAY(TD_F32, side, side);
  RUN(product_in_steps, BIND(a), BIND(b), BIND(out), BIND(bk));
  EXPECT_EACH(out, (double)depth);
}

MODE_TEST(traps, tail_of_k_beside_nan) { expect_product_of_ones(TD_F16, 4, 384, 256); }

MODE_TEST(traps, k_block_of_20) {
  expect_product_of_ones(TD_F16, 16, 20, 20);
  td_array *a = ARRAY(TD_F16, 16, 20), *b = ARRAY(TD_F16, 20, 16), *out = ARRAY(TD_F32, 16, 16);
  CHECK_ERROR(td_call(td_kernel_of(product_in_steps),
                      td_args(BIND(a), BIND(b), BIND(out), td_bind("bk", 20), td_bind("swizzle", 128)), ERR),
              TD_ERR_KERNEL, "needs a last side of exactly 64 elements, not 20");
}

static void softmax_of_one_block(td_builder *b) {
  bool masked = td_param(b, "masked", false);
  td_ref x = td_input(b, "x", TD_NO_DTYPE, .block = td_dims(4), .fill = masked ? (td_val){0} : td_number(-INFINITY));
  td_val row = td_cast(td_load(x), TD_F32);
  if (masked) row = td_select(td_lt(td_arange(b, 4), td_extent(b, "x", 0)), row, -INFINITY);
  td_val top = td_reduce_max(row), weights = td_exp(td_sub(row, top));
  WHOLE_OUTPUT(b, "top", top);
  td_store(td_output(b, "out", TD_F32, .block = td_dims(4)), td_div(weights, td_sum(weights)));
}

MODE_TEST(traps, padding_in_a_reduction) {
  for (int masked = 0; masked <= 1; masked++) {
    td_array *x = CONSTANT(ARRAY(masked ? TD_E4M3 : TD_F32, 3), -1), *top = SCALAR(TD_F32), *out = ARRAY(TD_F32, 3);
    RUN(softmax_of_one_block, BIND(x), BIND(top), BIND(out), BIND(masked));
    EXPECT_VALUES(top, -1);
    EXPECT_EACH(out, 1.0f / 3);
    if (masked)
      CHECK_ERROR(td_call(td_kernel_of(softmax_of_one_block), td_args(BIND(x), BIND(top), BIND(out)), ERR),
                  TD_ERR_KERNEL, "infinity");
  }
}

static void square_three(td_builder *b) {
  td_val x = td_load(td_at(td_input(b, "x", TD_I32), td_ds(2, 3)));
  td_input(b, "zeros", TD_I32);
  td_store(td_at(td_output(b, "out", TD_I32, .alias = "zeros"), td_ds(2, 3)), td_mul(x, x));
}

MODE_TEST(traps, slice_of_length_3) {
  td_array *x = COUNTING(ARRAY(TD_I32, 8)), *out = CONSTANT(ARRAY(TD_I32, 8), 0);
  RUN(square_three, BIND(x), td_bind("zeros", out), BIND(out));
  EXPECT_VALUES(out, 0, 0, 4, 9, 16, 0, 0, 0);
}

/* Of three causal queries on two keys, the first sees none and the last both. */
MODE_TEST(traps, query_with_no_visible_key) {
  td_array *q = CONSTANT(ARRAY(TD_F16, 1, 3, 4), 0), *k = CONSTANT(ARRAY(TD_F16, 1, 2, 4), 0), *out = LIKE(q, TD_F16);
  td_array *v = VALUES(LIKE(k, TD_F16), 1, 1, 1, 1, 3, 3, 3, 3);
  RUN(attention, BIND(q), BIND(k), BIND(v), BIND(out), td_bind("causal", 1), td_bind("head", 4), td_bind("bq", 4),
      td_bind("bk", 2));
  EXPECT_VALUES(out, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2);
}

static void number_the_points(td_builder *b) {
  td_val columns = td_extent(b, "out", 1), i = td_parallel(b, td_extent(b, "out", 0)), j = td_parallel(b, columns);
  td_ref out = td_output(b, "out", TD_I32, .block = td_dims(TD_SQUEEZED, TD_SQUEEZED), .index = td_dims(i, j));
  td_store(out, td_cast(td_add(td_mul(i, columns), j), TD_I32));
}

MODE_TEST(traps, grid_axis_above_65535) {
  td_array *out = ARRAY(TD_I32, 2, 70000);
  RUN(number_the_points, BIND(out));
  EXPECT_EACH(out, (double)k);
}

static void store_ones(td_builder *b) { td_store(td_output(b, "out", TD_F16, .block = td_dims(8, 32)), 1); }

MODE_TEST(traps, store_beside_a_view) {
  td_array *parent = CONSTANT(ARRAY(TD_F16, 8, 64), 7), *out = VIEW(parent, 0, LIST(8, 21), LIST(64, 1));
  RUN(store_ones, BIND(out));
  EXPECT_EACH(parent, k % 64 < 21 ? 1 : 7);
  CHECK_OK(td_call(td_kernel_of(store_ones), td_args(BIND(out)), ERR));
  EXPECT_EACH(parent, k % 64 < 21 ? 1 : 7);
}

MODE_TEST(traps, unaligned_base_and_rows) {
  td_array *a = VIEW(COUNTING(ARRAY(TD_F16, 273)), 1, LIST(16, 16), LIST(17, 1)), *b = CONSTANT(LIKE(a, TD_F16), 0);
  td_array *out = LIKE(a, TD_F16);
  CONSTANT(VIEW(b, 0, LIST(16), LIST(17)), 1);
  APPLY("gemm", BIND(a), BIND(b), BIND(out));
  EXPECT_EACH(out, (double)(1 + k + k / 16));
}

MODE_TEST(traps, zero_strides) {
  td_array *a = VIEW(CONSTANT(SCALAR(TD_F16), 2), 0, LIST(4, 8), LIST(0, 0)), *b = CONSTANT(ARRAY(TD_F16, 3, 8), 1);
  td_array *out = ARRAY(TD_F16, 4, 3);
  APPLY("gemm", BIND(a), BIND(b), BIND(out));
  EXPECT_EACH(out, 16);
}

static void copy(td_builder *b) { WHOLE_OUTPUT(b, "out", WHOLE_INPUT(b, "x")); }

MODE_TEST(traps, negative_stride) {
  td_array *x = VIEW(COUNTING(ARRAY(TD_F32, 6)), 2, LIST(2, 3), LIST(3, -1)), *out = LIKE(x, TD_F32);
  RUN(copy, BIND(x), BIND(out));
  EXPECT_VALUES(out, 2, 1, 0, 5, 4, 3);
}

static void add_one_in_place(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  td_store(td_output(b, "out", TD_I32, .alias = "x"), td_add(x, 1));
}

MODE_TEST(traps, byte_offset) {
  int32_t buffer[] = {10, 20, 30, 40};
  td_array x = td_array_of(buffer, TD_I32, 2);
  x.offset = 8;
  CHECK_OK(td_call(td_kernel_of(add_one_in_place), td_args(td_bind("x", &x), td_bind("out", &x)), ERR));
  CHECK_BYTES(buffer, ((int32_t[]){10, 20, 31, 41}), sizeof buffer);
}

static void floating_point(td_builder *b) {
  td_val a = WHOLE_INPUT(b, "a"),
         with_nan = td_load(td_input(b, "with_nan", TD_F32, .block = td_dims(4), .fill = td_number(-INFINITY)));
  WHOLE_OUTPUT(b, "unfused", td_sub(td_mul(a, a), 1 + 0x1p-11));
  WHOLE_OUTPUT(b, "fused", td_fma(a, a, -1 - 0x1p-11));
  WHOLE_OUTPUT(b, "tiny", 1e-40);
  WHOLE_OUTPUT(b, "narrowed", td_bitcast(td_cast(WHOLE_INPUT(b, "ties"), TD_E5M2), TD_U8));
  WHOLE_OUTPUT(b, "top", td_reduce_max(with_nan));
  WHOLE_OUTPUT(b, "place", td_argmax(with_nan));
}

MODE_TEST(traps, floating_point) {
  td_array *a = CONSTANT(SCALAR(TD_F32), 1 + 0x1p-12), *unfused = SCALAR(TD_F32), *fused = SCALAR(TD_F32);
  td_array *ties = VALUES(ARRAY(TD_F16, 3), 1.125, 1.375, 1.875), *narrowed = ARRAY(TD_U8, 3), *tiny = ARRAY(TD_F32, 8);
  td_array *with_nan = VALUES(ARRAY(TD_F32, 3), 5, NAN, 9), *top = CONSTANT(SCALAR(TD_F32), 0), *place = SCALAR(TD_I64);
  RUN(floating_point, BIND(a), BIND(unfused), BIND(fused), BIND(ties), BIND(narrowed), BIND(tiny), BIND(with_nan),
      BIND(top), BIND(place));
  EXPECT_VALUES(unfused, 0);
  EXPECT_VALUES(fused, 0x1p-24);
  EXPECT_EACH(tiny, 0x116c2 * 0x1p-149);
  EXPECT_VALUES(narrowed, 0x3c, 0x3e, 0x40);
  EXPECT_VALUES(top, NAN);
  EXPECT_VALUES(place, 1);
}

static void divide(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), y = WHOLE_INPUT(b, "y");
  td_ref out = td_output(b, "out", TD_I32);
  td_store(td_at(out, 0), td_floor_div(x, y));
  td_store(td_at(out, 1), td_mod(x, y));
  td_store(td_at(out, 2), td_trunc_div(x, y));
  td_store(td_at(out, 3), td_rem(x, y));
}

MODE_TEST(traps, signs_in_division) {
  td_array *x = VALUES(ARRAY(TD_I32, 4), -7, 7, -7, 7), *y = VALUES(ARRAY(TD_I32, 4), 2, -2, -2, 2),
           *out = ARRAY(TD_I32, 4, 4);
  RUN(divide, BIND(x), BIND(y), BIND(out));
  EXPECT_VALUES(out, -4, -4, 3, 3, 1, -1, -1, 1, -3, -3, 3, 3, -1, 1, -1, 1);
}
