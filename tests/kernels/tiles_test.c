/* Reductions, scans and changes of shape. */
#include "tests/kernels/references.h"

static void reduce(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), positive = td_gt(x, 0);
  uint32_t axes = 0;
  for (int d = 0, bits = td_param(b, "axes", 0); bits >> d; d++) axes |= bits >> d & 1 ? td_axes(d) : 0;
  WHOLE_OUTPUT(b, "sum", td_sum(x, .axes = axes, .keep_dims = true));
  WHOLE_OUTPUT(
      b, "prod",
      td_prod(td_select(positive, td_full(b, td_dtype_of(x), TD_NO_DIMS, 1), -1), .axes = axes, .keep_dims = true));
  WHOLE_OUTPUT(b, "min", td_reduce_min(x, .axes = axes, .keep_dims = true));
  WHOLE_OUTPUT(b, "max", td_reduce_max(x, .axes = axes, .keep_dims = true));
  WHOLE_OUTPUT(b, "argmin", td_argmin(x, .axes = axes, .keep_dims = true));
  WHOLE_OUTPUT(b, "argmax", td_argmax(x, .axes = axes, .keep_dims = true));
  WHOLE_OUTPUT(b, "any", td_any(td_eq(x, 9), .axes = axes, .keep_dims = true));
  WHOLE_OUTPUT(b, "all", td_all(td_gt(x, -20), .axes = axes, .keep_dims = true));
}

typedef struct summary {
  double sum, sign, min, max, argmin, argmax, count;
  bool any, none_lowest;
} summary;

/* Whole numbers from -20 to 9: sums are exact in any order, ties are common, and a padding of 0 would show. */
static void check_reductions(td_array *x, int axes) {
  int64_t shape[TD_MAX_RANK], count = td_array_elements(x);
  for (int d = 0; d < x->rank; d++) shape[d] = axes >> d & 1 ? 1 : x->shape[d];
  for (int64_t k = 0; k < count; k++) set_element(x, k, (double)test_random_int(-20, k % 3 ? -1 : 9));
  td_array *sum = harness_array(x->dtype == TD_I16 ? TD_I64 : x->dtype, DENSE, x->rank, shape);
  td_array *prod = LIKE(sum, sum->dtype);
  td_array *min = LIKE(sum, x->dtype), *max = LIKE(sum, x->dtype), *argmin = LIKE(sum, TD_I64),
           *argmax = LIKE(sum, TD_I64);
  td_array *any = LIKE(sum, TD_BOOL), *all = LIKE(sum, TD_BOOL);
  RUN(reduce, BIND(x), BIND(axes), BIND(sum), BIND(prod), BIND(min), BIND(max), BIND(argmin), BIND(argmax), BIND(any),
      BIND(all));

  summary *wanted = test_alloc((size_t)td_array_elements(sum) * sizeof *wanted);
  const td_array *places = COUNTING(LIKE(sum, TD_I32));
  for (int64_t k = 0; k < count; k++) {
    summary *s = &wanted[(int)harness_broadcast_at(places, x, k)];
    double value = get_element(x, k);
    if (!s->count) *s = (summary){.sign = 1, .min = value, .max = value, .none_lowest = true};
    if (value < s->min) s->min = value, s->argmin = s->count;
    if (value > s->max) s->max = value, s->argmax = s->count;
    s->sum += value, s->sign *= value > 0 ? 1 : -1, s->any |= value == 9, s->none_lowest &= value > -20, s->count++;
  }
  EXPECT_EACH(sum, harness_rounded(x->dtype, wanted[k].sum));
  EXPECT_EACH(prod, wanted[k].sign);
  EXPECT_EACH(min, wanted[k].min);
  EXPECT_EACH(max, wanted[k].max);
  EXPECT_EACH(argmin, wanted[k].argmin);
  EXPECT_EACH(argmax, wanted[k].argmax);
  EXPECT_EACH(any, wanted[k].any);
  EXPECT_EACH(all, wanted[k].none_lowest);
}

MODE_TEST(reduce, rows) { check_reductions(ARRAY(TD_F32, 37, 11), 2); }
MODE_TEST(reduce, columns) { check_reductions(ARRAY(TD_F16, 6, 67), 1); }
MODE_TEST(reduce, everything) { check_reductions(ARRAY(TD_I32, 3, 7), 3); }
MODE_TEST(reduce, a_middle_axis) { check_reductions(ARRAY(TD_F64, 3, 5, 6), 2); }
MODE_TEST(reduce, axes_apart) { check_reductions(ARRAY(TD_I16, 3, 4, 5, 2), 5); }
MODE_TEST(reduce, an_axis_of_one) { check_reductions(ARRAY(TD_BF16, 9, 1), 2); }

static void reduce_across_many_threads(void) {
  check_reductions(ARRAY(TD_F16, 150, 24), 1);
  check_reductions(ARRAY(TD_I32, 33, 70), 3);
}

/* PoCL takes minutes to compile these. */
MODE_TEST_IN(reduce, across_many_threads, IN_ALL & ~IN_OPENCL) { reduce_across_many_threads(); }
LARGE_MODE_TEST_IN(reduce, across_many_work_items, IN_OPENCL) { reduce_across_many_threads(); }

static void scan(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  int axis = td_param(b, "axis", 0);
  WHOLE_OUTPUT(b, "sum", td_cumsum(x, axis));
  WHOLE_OUTPUT(b, "prod", td_cumprod(td_sign(x), axis));
  WHOLE_OUTPUT(b, "min", td_cummin(x, axis));
  WHOLE_OUTPUT(b, "max", td_cummax(x, axis));
}

static void check_scans(td_array *x, int axis) {
  for (int64_t k = td_array_elements(x); k-- > 0;) set_element(x, k, (double)(test_random_int(-99, 99) | 1));
  td_array *sum = LIKE(x, x->dtype), *prod = LIKE(x, x->dtype), *min = LIKE(x, x->dtype), *max = LIKE(x, x->dtype);
  RUN(scan, BIND(x), BIND(axis), BIND(sum), BIND(prod), BIND(min), BIND(max));
  for (int64_t r = 0; r < reference_row(x, axis, 0).row_count; r++) {
    row_places row = reference_row(x, axis, r);
    double total = 0, sign = 1, least = INFINITY, most = -INFINITY;
    for (int64_t i = 0, k = row.first; i < row.length; i++, k += row.step) {
      double value = get_element(x, k);
      harness_expect(TEST_HERE, "sum", sum, k, harness_rounded(x->dtype, total += value), 0);
      harness_expect(TEST_HERE, "prod", prod, k, sign *= copysign(1, value), 0);
      harness_expect(TEST_HERE, "min", min, k, least = fmin(least, value), 0);
      harness_expect(TEST_HERE, "max", max, k, most = fmax(most, value), 0);
    }
  }
}

MODE_TEST(scan, a_long_row) { check_scans(ARRAY(TD_F32, 3000), 0); }
MODE_TEST(scan, down_columns) { check_scans(ARRAY(TD_I64, 70, 12), 0); }
MODE_TEST(scan, a_middle_axis) { check_scans(ARRAY(TD_F16, 3, 10, 5), -2); }

static void reshape(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  WHOLE_OUTPUT(b, "reshaped", td_reshape(td_add(x, 1), td_dims(5, -1)));
  WHOLE_OUTPUT(b, "permuted", td_permute(x, 2, 0, 1));
  WHOLE_OUTPUT(b, "sliced", td_slice(x, td_ds(1, 2), 4, td_ds(2, 3, 3)));
  WHOLE_OUTPUT(b, "rotated",
               td_concat(td_slice(x, TD_ALL, TD_ALL, td_ds(3, 7)), td_slice(x, TD_ALL, TD_ALL, td_ds(0, 3)), -1));
  WHOLE_OUTPUT(b, "stacked", td_concat(x, td_neg(x), 0));
  td_val column = td_broadcast(td_expand(td_slice(x, 2, TD_ALL, 0), 1), td_dims(6, 4));
  WHOLE_OUTPUT(b, "spread", td_add(column, td_cast(td_iota(b, td_dims(6, 4), 1), TD_I32)));
}

MODE_TEST(shapes, of_odd_sides) {
  td_array *x = COUNTING(ARRAY(TD_I32, 3, 6, 10)), *reshaped = ARRAY(TD_I32, 5, 36),
           *permuted = ARRAY(TD_I32, 10, 3, 6);
  td_array *sliced = ARRAY(TD_I32, 2, 3), *rotated = LIKE(x, TD_I32), *stacked = ARRAY(TD_I32, 6, 6, 10),
           *spread = ARRAY(TD_I32, 6, 4);
  RUN(reshape, BIND(x), BIND(reshaped), BIND(permuted), BIND(sliced), BIND(rotated), BIND(stacked), BIND(spread));
  EXPECT_EACH(reshaped, (double)(k + 1));
  EXPECT_EACH(permuted, AT(x, k / 6 % 3, k % 6, k / 18));
  EXPECT_VALUES(sliced, 102, 105, 108, 162, 165, 168);
  EXPECT_EACH(rotated, AT(x, k / 60, k / 10 % 6, (k + 3) % 10));
  EXPECT_EACH(stacked, (double)(k < 180 ? k : 180 - k));
  EXPECT_EACH(spread, AT(x, 2, k / 4, 0) + (double)(k % 4));
}

/* As a rotary embedding does. */
static void swap_pairs(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), pairs = td_reshape(x, td_dims(64, 32, 2));
  td_val even = td_slice(pairs, TD_ALL, TD_ALL, td_ds(0, 1)), odd = td_slice(pairs, TD_ALL, TD_ALL, td_ds(1, 1));
  WHOLE_OUTPUT(b, "swapped", td_reshape(td_concat(odd, even, 2), td_dims(64, 64)));
  WHOLE_OUTPUT(b, "skew", td_sub(x, td_transpose(x)));
}

MODE_TEST(shapes, of_power_of_two_sides) {
  td_array *x = COUNTING(ARRAY(TD_I16, 64, 64)), *swapped = LIKE(x, TD_I16), *skew = LIKE(x, TD_I16);
  RUN(swap_pairs, BIND(x), BIND(swapped), BIND(skew));
  EXPECT_EACH(swapped, (double)(k ^ 1));
  EXPECT_EACH(skew, AT(x, k / 64, k % 64) - AT(x, k % 64, k / 64));
}

static void one_large_block(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  td_val centred = td_sub(x, td_reduce_max(x, .axes = td_axes(1), .keep_dims = true));
  WHOLE_OUTPUT(b, "out", td_add(centred, td_transpose(x)));
  WHOLE_OUTPUT(b, "total", td_sum(centred));
}

MODE_TEST(shapes, a_block_of_a_million_elements) {
  int64_t side = test_is_instrumented() ? 100 : 1000;
  td_array *x = UNIFORM(ARRAY(TD_I32, side, side), -999, 999), *out = LIKE(x, TD_I32), *total = SCALAR(TD_I32);
  RUN(one_large_block, BIND(x), BIND(out), BIND(total));
  const double *values = harness_doubles(x);
  double *tops = test_alloc((size_t)side * sizeof *tops), sum = 0;
  for (int64_t k = 0; k < side * side; k++) tops[k / side] = k % side ? fmax(tops[k / side], values[k]) : values[k];
  for (int64_t k = 0; k < side * side; k++) sum += values[k] - tops[k / side];
  EXPECT_EACH(out, values[k] - tops[k / side] + values[k % side * side + k / side]);
  EXPECT_VALUES(total, sum);
}
