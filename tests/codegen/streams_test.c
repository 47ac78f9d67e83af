/* Long unaligned rows, which move by bulk copies. */
#include <string.h>

#include "tests/codegen/generated.h"

enum { LENGTH = 16411, MORE_THAN_A_WAVE = 300 };

static void subtract_top(td_builder *b) {
  td_val row = td_parallel(b, td_extent(b, "x", 0));
  td_dims block = td_dims(TD_SQUEEZED, TD_WHOLE), index = td_dims(row, 0);
  td_val x = td_load(td_input(b, "x", TD_NO_DTYPE, .block = block, .index = index));
  td_ref out = td_output(b, "out", td_dtype_of(x), .shape = td_operand_shape(b, "x"), .block = block, .index = index);
  td_store(out, td_sub(x, td_reduce_max(x)));
}

static const char *check_rows(td_dtype dtype, array_layout x_layout, array_layout out_layout, int rows, int stages) {
  test_note("%s, layouts %d and %d, %d rows, stages=%d", td_dtype_name(dtype), x_layout, out_layout, rows, stages);
  td_array *x = small_integers(LAID_OUT(x_layout, dtype, rows, LENGTH));
  td_array *out = LAID_OUT(out_layout, dtype, rows, LENGTH);
  const td_arg *args = td_args(BIND(x), BIND(out));
  RUN_WITH(subtract_top, args, .stages = stages);
  const double *values = harness_doubles(x);
  EXPECT_EACH(out, values[k] - 3);
  return remarks_of(GENERATED(subtract_top, args, "sm_90a", .stages = stages));
}

MODE_TEST_IN(streams, start_at_any_element, IN_INTERP | IN_CUDA) {
  static const td_dtype dtypes[] = {TD_I8, TD_F16, TD_F32};
  for (int i = 0; i < 3; i++) {
    const char *remarks = check_rows(dtypes[i], UNALIGNED, DENSE, test_is_instrumented() ? 1 : 17, 0);
    CHECK_CONTAINS(remarks, "a bulk copy loads");
    CHECK_CONTAINS(remarks, "a bulk copy stores");
  }
}

MODE_TEST_IN(streams, run_ahead_of_their_tasks, IN_CUDA) {
  for (int stages = 1; stages <= 2; stages++)
    CHECK_CONTAINS(check_rows(TD_F16, DENSE, UNALIGNED, MORE_THAN_A_WAVE, stages), "a bulk copy loads");
}

/* The row's place is known only once another row has been read, so no copy can start a task ahead. */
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

MODE_TEST_IN(streams, wait_for_a_place_that_a_task_works_out, IN_INTERP | IN_CUDA) {
  td_array *x = small_integers(ARRAY(TD_F16, test_is_instrumented() ? 1 : MORE_THAN_A_WAVE, LENGTH));
  td_array *table = small_integers(ARRAY(TD_F16, 4, LENGTH)), *out = ARRAY(TD_F16, x->shape[0], LENGTH);
  const td_arg *args = td_args(BIND(x), BIND(table), BIND(out));
  RUN_WITH(follow_top, args, .stages = 2);
  const double *rows = harness_doubles(x), *added = harness_doubles(table) + (ptrdiff_t)3 * LENGTH;
  EXPECT_EACH(out, rows[k] + added[k % LENGTH]);
  /* x is copied twice ahead of the tasks and once in each, and the table only once in each. */
  const char *source = GENERATED(follow_top, args, "sm_90a", .stages = 2)->source;
  CHECK_INT(occurrences(source, "  bulk_load_run("), 4);
}

TEST(streams, leave_aligned_rows_to_threads) {
  td_array x = td_array_of(NULL, TD_F16, 3, 32768);
  CHECK(!strstr(GENERATED(subtract_top, td_args(td_bind("x", &x)), "sm_90a")->source, "bulk"));
}

TEST(streams, give_way_to_stages_that_do_not_fit) {
  td_array x = td_array_of(NULL, TD_F16, 3, 50257);
  CHECK(!strstr(GENERATED(subtract_top, td_args(td_bind("x", &x)), "sm_90a", .stages = 3)->source, "bulk"));
}
