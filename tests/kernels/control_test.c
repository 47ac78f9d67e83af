/* Conditions, loops, and state that crosses them. */
#include "tests/kernels/harness.h"

static td_val row_of(td_builder *b, td_val i) {
  return td_load(td_input(b, "x", TD_I32, .block = td_dims(TD_SQUEEZED, TD_WHOLE), .index = td_dims(i, 0)));
}

static td_ref output_row(td_builder *b, td_val i) {
  return td_output(b, "out", TD_I32, .block = td_dims(TD_SQUEEZED, TD_WHOLE), .index = td_dims(i, 0));
}

/* Each branch has a reduction of its own, which on a device means barriers under a condition. */
static void branch(td_builder *b) {
  td_val i = td_parallel(b, td_extent(b, "x", 0)), x = row_of(b, i);
  td_ref out = output_row(b, i), shift = td_var(b, "shift", td_full(b, TD_I32, TD_NO_DIMS, 1000));
  TD_WHEN(td_gt(td_sum(x), 0)) {
    TD_WHEN(td_eq(td_mod(i, 2), 0)) td_store(shift, td_reduce_max(x));
  } else td_store(shift, td_reduce_min(x));
  td_store(out, td_sub(x, td_load(shift)));
}

MODE_TEST(control, nested_conditions_on_data) {
  td_array *x = UNIFORM(ARRAY(TD_I32, 16, 300), -500, 500), *out = LIKE(x, TD_I32);
  RUN(branch, BIND(x), BIND(out));
  double shifts[16];
  for (int i = 0; i < 16; i++) {
    double sum = 0, least = INFINITY, most = -INFINITY;
    for (int j = 0; j < 300; j++) sum += AT(x, i, j), least = fmin(least, AT(x, i, j)), most = fmax(most, AT(x, i, j));
    shifts[i] = sum <= 0 ? least : i % 2 ? 1000 : most;
  }
  EXPECT_EACH(out, get_element(x, k) - shifts[k / 300]);
}

/* The two variables trade places, which a careless lowering of carried values gets wrong. */
static void nested_loops(td_builder *b) {
  td_val i = td_parallel(b, td_extent(b, "x", 0)), x = row_of(b, i);
  td_ref out = output_row(b, i), older = td_var(b, "older", x), newer = td_var(b, "newer", td_neg(x));
  TD_FOR(b, j, td_scalar(b, "begin", TD_I64), i, 2) {
    td_ref count = td_var(b, "count", td_full(b, TD_I32, TD_NO_DIMS, 0));
    TD_FOR(b, l, 0, j) td_store(count, td_add(td_load(count), td_cast(l, TD_I32)));
    TD_WHEN(td_is_last(j)) td_store(count, td_add(td_load(count), 100));
    td_val was = td_load(older);
    td_store(older, td_load(newer));
    td_store(newer, td_add(was, td_load(count)));
  }
  td_store(out, td_add(td_mul(td_load(older), 3), td_load(newer)));
}

static double looped(double x, int i, int begin) {
  double older = x, newer = -x;
  for (int j = begin; j < i; j += 2) {
    double was = older;
    older = newer;
    newer = was + (j > 0 ? j * (j - 1) / 2 : 0) + (j + 2 >= i ? 100 : 0);
  }
  return 3 * older + newer;
}

MODE_TEST(control, nested_loops_with_computed_bounds) {
  for (int begin = -3; begin <= 2; begin += 5) {
    td_array *x = UNIFORM(ARRAY(TD_I32, 9, 40), -50, 50), *out = LIKE(x, TD_I32);
    RUN(nested_loops, BIND(x), BIND(out), BIND(begin));
    EXPECT_EACH(out, looped(get_element(x, k), (int)k / 40, begin));
  }
}

static void common_divisor(td_builder *b) {
  td_val i = td_parallel(b, td_extent(b, "x", 0)), x = row_of(b, i);
  td_ref out = output_row(b, i), rest = td_var(b, "rest", x);
  td_store(out, td_scalar(b, "with", TD_I32));
  TD_WHILE(b, td_any(td_load(rest))) {
    td_val u = td_load(out), v = td_load(rest), done = td_eq(v, 0);
    td_store(out, td_select(done, u, v));
    td_store(rest, td_select(done, 0, td_mod(u, td_max(v, 1))));
  }
}

static int gcd(int u, int v) { return v ? gcd(v, u % v) : u; }

MODE_TEST(control, while_with_its_state_in_the_output) {
  td_array *x = UNIFORM(ARRAY(TD_I32, 3, 200), 0, 9999), *out = LIKE(x, TD_I32);
  CONSTANT(VIEW(x, 200, LIST(200), LIST(1)), 0);
  RUN(common_divisor, BIND(x), BIND(out), td_bind("with", 5040));
  EXPECT_EACH(out, gcd(5040, (int)get_element(x, k)));
}

/* Two sequential axes around a parallel one; the inner extent depends on both others, and may be zero. */
static void visit_in_order(td_builder *b) {
  td_val outer = td_sequential(b, 3), i = td_parallel(b, 4), inner = td_sequential(b, td_mul(outer, i));
  td_input(b, "before", TD_I64);
  td_ref out = td_output(b, "out", TD_I64, .block = td_dims(TD_SQUEEZED), .index = td_dims(i), .alias = "before");
  td_store(out, td_add(td_mul(td_load(out), 10), td_add(outer, inner)));
}

MODE_TEST(control, sequential_axes_run_in_order) {
  td_array *out = CONSTANT(ARRAY(TD_I64, 4), 9);
  RUN(visit_in_order, td_bind("before", out), BIND(out));
  EXPECT_VALUES(out, 9, 9123, 9122345, 9123234567);
}

static void running_extremes(td_builder *b) {
  td_val step = td_reduction(b, td_cdiv(td_extent(b, "x", 0), 8));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(8, 20), .index = td_dims(step, 0), .fill = td_number(-INFINITY));
  td_ref out = td_output(b, "out", TD_F32), top = td_scratch(b, "top", TD_F32, .block = td_dims(20), .combine = "max");
  TD_WHEN(td_is_first(step)) td_store(top, -INFINITY);
  td_store(top, td_max(td_load(top), td_reduce_max(td_load(x), .axes = td_axes(0))));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(top));
}

MODE_TEST(control, a_maximum_along_a_split_axis) {
  td_array *x = UNIFORM(ARRAY(TD_F32, 75, 20), -9, -1), *out = ARRAY(TD_F32, 20);
  for (int j = 0; j < 20; j++) set_element(x, (74 - 3 * j) * 20 + j, -j / 32.0 - 0.25);
  harness_run(TEST_HERE, td_kernel_of(running_extremes), td_args(BIND(x), BIND(out)),
              TD_OPTIONS(td_call_options, .split = 2));
  EXPECT_EACH(out, (double)-k / 32 - 0.25);
}
