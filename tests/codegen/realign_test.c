/* Long unaligned rows, which are shifted in shared memory. */
#include "tests/codegen/generated.h"

enum { LENGTH = 16411 };

static int more_than_a_wave(void) { return test_is_instrumented() ? 2 : test_mode_is(IN_SIM) ? 11 : 300; }

static const td_program *check_rows(td_dtype dtype, array_layout x_layout, array_layout out_layout, int rows) {
  test_note("%s, layouts %d and %d, %d rows", td_dtype_name(dtype), x_layout, out_layout, rows);
  td_array *x = small_integers(LAID_OUT(x_layout, dtype, rows, LENGTH));
  td_array *out = LAID_OUT(out_layout, dtype, rows, LENGTH);
  const td_arg *args = td_args(BIND(x), BIND(out));
  RUN_WITH(subtract_top, args, );
  const double *values = harness_doubles(x);
  EXPECT_EACH(out, values[k] - 3);
  return GENERATED(subtract_top, args, "sm_90a");
}

MODE_TEST_IN(realign, rows_that_start_at_any_element, IN_INTERP | IN_CUDA) {
  static const td_dtype dtypes[] = {TD_I8, TD_F16, TD_F32};
  for (int i = 0; i < 3; i++) {
    const td_program *program = check_rows(dtypes[i], UNALIGNED, DENSE, test_is_instrumented() ? 2 : 33);
    CHECK_INT(remarks(program, TD_REMARK_REALIGNED_ROW), dtypes[i] == TD_F32 ? 1 : 2);
    CHECK_INT(remarks(program, TD_REMARK_HELD_PACKED), 0);
  }
}

MODE_TEST_IN(realign, leaves_its_buffers_to_the_next_task, IN_CUDA) {
  CHECK(remarks(check_rows(TD_F16, DENSE, UNALIGNED, more_than_a_wave()), TD_REMARK_REALIGNED_ROW));
}

/* The row's place is known only once another row has been read. */
static void follow_top(td_builder *b) {
  td_val row = td_parallel(b, td_extent(b, "x", 0));
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(TD_SQUEEZED, TD_WHOLE), .index = td_dims(row, 0));
  td_val first = td_load(x), top = td_cast(td_reduce_max(first), TD_I64);
  td_ref table = td_input(b, "table", TD_F16, .shape = td_dims(4, LENGTH));
  td_val second = td_load(td_at(table, td_and(top, 3)));
  td_store(td_output(b, "out", TD_F16, .shape = td_operand_shape(b, "x"), .block = td_dims(TD_SQUEEZED, TD_WHOLE),
                     .index = td_dims(row, 0)),
           td_add(first, second));
}

MODE_TEST_IN(realign, a_row_whose_place_a_task_works_out, IN_INTERP | IN_CUDA) {
  td_array *x = small_integers(ARRAY(TD_F16, more_than_a_wave(), LENGTH));
  td_array *table = small_integers(ARRAY(TD_F16, 4, LENGTH)), *out = ARRAY(TD_F16, x->shape[0], LENGTH);
  const td_arg *args = td_args(BIND(x), BIND(table), BIND(out));
  RUN_WITH(follow_top, args, );
  const double *rows = harness_doubles(x), *added = harness_doubles(table) + (ptrdiff_t)3 * LENGTH;
  EXPECT_EACH(out, rows[k] + added[k % LENGTH]);
  CHECK_INT(remarks(GENERATED(follow_top, args, "sm_90a"), TD_REMARK_REALIGNED_ROW), 3);
}

TEST(realign, no_aligned_row) {
  td_array x = td_array_of(NULL, TD_F16, 3, 32768);
  CHECK(!remarks(GENERATED(subtract_top, td_args(td_bind("x", &x)), "sm_90a"), TD_REMARK_REALIGNED_ROW));
}

enum { WINDOW = 2051 };

static void second_window(td_builder *b) {
  td_val rows = td_extent(b, "x", 0), row = td_parallel(b, rows);
  td_dims block = td_dims(TD_SQUEEZED, WINDOW);
  td_val x = td_load(td_input(b, "x", TD_F16, .block = block, .index = td_dims(row, 1), .fill = td_number(5)));
  td_store(td_output(b, "out", TD_F16, .shape = td_dims(rows, WINDOW), .block = block, .index = td_dims(row, 0)),
           td_sub(x, td_reduce_max(x)));
}

MODE_TEST_IN(realign, a_window_with_its_fill, IN_INTERP | IN_CUDA | IN_OPENCL) {
  static const int lengths[] = {2, 12, 1000, WINDOW - 1};
  for (int i = 0; i < 4; i++) {
    int inside = lengths[i], columns = WINDOW + inside;
    td_array *x = small_integers(ARRAY(TD_F16, 8, columns)), *out = ARRAY(TD_F16, 8, WINDOW);
    RUN_WITH(second_window, td_args(BIND(x), BIND(out)), );
    const double *values = harness_doubles(x) + WINDOW;
    EXPECT_EACH(out, k % WINDOW < inside ? values[k / WINDOW * columns + k % WINDOW] - 5 : 0);
    CHECK_INT(remarks(GENERATED(second_window, td_args(BIND(x)), "sm_90a"), TD_REMARK_REALIGNED_ROW), 2);
  }
}

enum { TOGETHER, APART, WEIGHT_FIRST, WEIGHT_ALONE, FORMS };

static void scale_and_shift(td_builder *b) {
  int form = td_param(b, "form", TOGETHER);
  td_val row = td_parallel(b, td_extent(b, "x", 0));
  td_dims block = td_dims(TD_SQUEEZED, TD_WHOLE), index = td_dims(row, 0);
  td_val x = td_load(td_input(b, "x", TD_F16, .block = block, .index = index));
  td_val weight = WHOLE_INPUT(b, "weight"), bias = WHOLE_INPUT(b, "bias"), y = td_sub(x, td_reduce_max(x));
  td_store(td_output(b, "out", TD_F16, .shape = td_operand_shape(b, "x"), .block = block, .index = index),
           form == TOGETHER       ? td_fma(y, weight, bias)
           : form == APART        ? td_add(td_mul(y, weight), bias)
           : form == WEIGHT_FIRST ? td_add(td_mul(weight, y), bias)
                                  : td_mul(y, weight));
}

MODE_TEST_IN(realign, rows_that_take_turns_in_shared_memory, IN_INTERP | IN_CUDA) {
  int rows = more_than_a_wave();
  td_array *x = small_integers(ARRAY(TD_F16, rows, LENGTH)), *weight = small_integers(ARRAY(TD_F16, LENGTH));
  td_array *bias = small_integers(LAID_OUT(UNALIGNED, TD_F16, LENGTH));
  const double *values = harness_doubles(x), *scales = harness_doubles(weight), *shifts = harness_doubles(bias);
  for (int form = 0; form < FORMS; form++) {
    test_note("form %d", form);
    td_array *out = LIKE(x, TD_F16);
    const td_arg *args = td_args(BIND(x), BIND(weight), BIND(bias), BIND(out), BIND(form));
    RUN_WITH(scale_and_shift, args, );
    EXPECT_EACH(out, (values[k] - 3) * scales[k % LENGTH] + (form == WEIGHT_ALONE ? 0 : shifts[k % LENGTH]));
    const td_program *program = GENERATED(scale_and_shift, args, "sm_90a");
    CHECK_INT(remarks(program, TD_REMARK_REALIGNED_ROW), form == WEIGHT_ALONE ? 2 : 3);
    CHECK(program->shared_bytes < 5 * LENGTH);
  }
}
