/* Loops that scale each step's product, and so keep two sets of sums. */
#include "tests/codegen/generated.h"
#include "tests/kernels/references.h"

enum { ROWS = 64, COLUMNS = 32, DEPTH = 64, TASKS = 3 };

/* Task i sums the steps from i on, so the tasks of one block have odd and even counts, or none. */
static void scaled_steps(td_builder *b) {
  td_val i = td_parallel(b, TASKS), step = td_sequential(b, td_max(td_sub(td_extent(b, "scale", 1), i), 0));
  td_val at = td_add(step, i), rows = td_add(td_mul(i, ROWS), td_iota(b, td_dims(ROWS), 0));
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(TD_WHOLE, DEPTH), .index = td_dims(0, at));
  td_ref w = td_input(b, "w", TD_F16, .block = td_dims(COLUMNS, DEPTH), .index = td_dims(0, at));
  td_ref scale = td_input(b, "scale", TD_F32, .block = td_dims(ROWS, 1), .index = td_dims(i, at));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(TASKS * ROWS, COLUMNS), .block = td_dims(ROWS, COLUMNS),
                         .index = td_dims(i, 0), .partial = true);
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(ROWS, COLUMNS));
  td_val left = td_param(b, "gathers", 0) ? td_load(td_at(x, td_xor(rows, 1), TD_ALL))
                                          : td_load(td_at(x, td_ds(td_mul(i, ROWS), ROWS), TD_ALL));
  td_val weight = td_add(td_load(scale), td_cast(step, TD_F32));
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_add(td_load(acc), td_mul(td_dot(left, td_transpose(td_load(w))), weight)));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(acc));
}

static double expected(const double *x, const double *w, const double *scale, int steps, int gathers, int64_t element) {
  int64_t row = element / COLUMNS, first = row / ROWS, depth = (int64_t)steps * DEPTH;
  double total = 0;
  for (int64_t k = first * DEPTH; k < depth; k++) {
    int64_t step = k / DEPTH;
    double weight = scale[row * steps + step] + (double)(step - first);
    total += x[(row ^ gathers) * depth + k] * w[element % COLUMNS * depth + k] * weight;
  }
  return total;
}

static void check_steps(int steps, array_layout of_scales, int gathers) {
  test_note("%d steps, layout %d, gathers=%d", steps, of_scales, gathers);
  td_array *x = small_integers(ARRAY(TD_F16, TASKS * ROWS, steps * DEPTH));
  td_array *w = small_integers(ARRAY(TD_F16, COLUMNS, steps * DEPTH));
  td_array *scale = small_integers(LAID_OUT(of_scales, TD_F32, TASKS * ROWS, steps));
  td_array *out = CONSTANT(ARRAY(TD_F32, TASKS * ROWS, COLUMNS), 0);
  const td_arg *args = td_args(BIND(x), BIND(w), BIND(scale), BIND(out), BIND(gathers));
  RUN_WITH(scaled_steps, args, .stages = 3);
  const double *xs = harness_doubles(x), *ws = harness_doubles(w), *scales = harness_doubles(scale);
  EXPECT_EACH(out, expected(xs, ws, scales, steps, gathers, k));
  CHECK(!remarks(GENERATED(scaled_steps, args, "sm_90a", .stages = 3), TD_REMARK_SERIALISED));
  CHECK(remarks(GENERATED(scaled_steps, args, "sm_90a", .stages = 2), TD_REMARK_SERIALISED));
}

MODE_TEST_IN(skew, takes_any_number_of_steps, IN_INTERP | IN_CUDA) {
  check_steps(2, DENSE, 0);
  check_steps(7, DENSE, 0);
}

MODE_TEST_IN(skew, reads_scales_from_the_stage, IN_INTERP | IN_CUDA) { check_steps(5, TRANSPOSED, 0); }

MODE_TEST_IN(skew, takes_operands_from_two_rings, IN_INTERP | IN_CUDA) { check_steps(5, DENSE, 1); }

enum { FIXED_STEPS = 4 };

/* The sum of (x_k x_k^T) s_k, where s has a shape that is known now, and s_k is one of each `width` columns. With
   "own", each step keeps its product in a var that starts as ones. */
static void fixed_steps(td_builder *b) {
  int width = td_param(b, "width", 1);
  td_val step = td_sequential(b, FIXED_STEPS);
  td_val x = td_load(td_input(b, "x", TD_F16, .block = td_dims(ROWS, DEPTH), .index = td_dims(0, step)));
  td_ref s = td_input(b, "s", TD_F32, .shape = td_dims(ROWS, td_param(b, "scales", 0)), .block = td_dims(ROWS, width),
                      .index = td_dims(0, step));
  td_ref out =
      td_output(b, "out", TD_F32, .shape = td_dims(ROWS, ROWS), .block = td_dims(ROWS, ROWS), .index = td_dims(0, 0));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(ROWS, ROWS));
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  bool has_own = td_param(b, "own", false);
  td_ref own = has_own ? td_var(b, "own", td_full(b, TD_F32, td_dims(ROWS, ROWS), 1)) : acc;
  td_val square = td_dot(x, td_transpose(x));
  if (has_own) td_store(own, square), square = td_load(own);
  td_val scale = width == 1 ? td_load(s)
                            : td_load(td_at(s, TD_ALL, td_ds(td_mod(step, width + 1), 1)), .other = td_number(2),
                                      .mask = td_lt(td_mod(step, width + 1), width));
  td_store(acc, td_add(td_load(acc), td_mul(square, scale)));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(acc));
}

static void check_fixed_steps(int width, int scales, int own) {
  td_array *x = CONSTANT(ARRAY(TD_F16, ROWS, FIXED_STEPS * DEPTH), 1), *s = CONSTANT(ARRAY(TD_F32, ROWS, scales), 2);
  td_array *out = ARRAY(TD_F32, ROWS, ROWS);
  RUN(fixed_steps, BIND(x), BIND(s), BIND(out), BIND(width), BIND(scales), BIND(own));
  EXPECT_EACH(out, 2 * FIXED_STEPS * DEPTH);
}

MODE_TEST_IN(skew, keeps_a_product_that_overwrites_a_var, IN_INTERP | IN_CUDA) { check_fixed_steps(1, 16, true); }

/* The simulator faults on a load outside an array. */
MODE_TEST_IN(skew, loads_ahead_only_within_the_array, IN_INTERP | IN_CUDA) {
  for (int width = 1; width <= 2; width++)
    for (int spare = 0; spare <= 1; spare++) check_fixed_steps(width, (FIXED_STEPS + spare) * width, false);
}

/* The sum of (x_k x_k^T) s[max(k - 1, 0)]. */
static void scaled_by_the_step_before(td_builder *b) {
  td_val step = td_sequential(b, td_floor_div(td_extent(b, "x", 1), DEPTH));
  td_val x = td_load(td_input(b, "x", TD_F16, .block = td_dims(ROWS, DEPTH), .index = td_dims(0, step)));
  td_val scale = td_load(td_at(td_input(b, "s", TD_F32), td_max(td_sub(step, 1), 0)));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(ROWS, ROWS));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(ROWS, ROWS));
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_add(td_load(acc), td_mul(td_dot(x, td_transpose(x)), scale)));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(acc));
}

/* Only in the first step does the maximum matter. */
MODE_TEST_IN(skew, loads_for_the_first_step_as_it_is_written, IN_INTERP | IN_CUDA) {
  for (int steps = 1; steps <= 4; steps++) {
    td_array *x = CONSTANT(ARRAY(TD_F16, ROWS, steps * DEPTH), 1), *s = CONSTANT(ARRAY(TD_F32, steps), 2);
    td_array *out = ARRAY(TD_F32, ROWS, ROWS);
    RUN(scaled_by_the_step_before, BIND(x), BIND(s), BIND(out));
    EXPECT_EACH(out, 2 * steps * DEPTH);
  }
}
