/* Rows that the blocks of a cluster share. */
#include <string.h>

#include "core/base/integer.h"
#include "tests/codegen/generated.h"

enum { LENGTH = 52001, MORE_THAN_A_WAVE = 7 };

MODE_TEST_IN(long_rows, start_at_any_element, IN_INTERP | IN_CUDA) {
  static const td_dtype dtypes[] = {TD_I8, TD_F16, TD_F32, TD_F64};
  for (int i = 0; i < TD_COUNT(dtypes); i++) {
    td_array *x = small_integers(LAID_OUT(i % 2 ? DENSE : UNALIGNED, dtypes[i], 2, LENGTH));
    td_array *out = LAID_OUT(i < 2 ? UNALIGNED : GAPPED, dtypes[i], 2, LENGTH);
    RUN_WITH(subtract_top, td_args(BIND(x), BIND(out)), );
    const double *values = harness_doubles(x);
    EXPECT_EACH(out, values[k] - 3);
    CHECK_INT(GENERATED(subtract_top, td_args(BIND(x), BIND(out)), "sm_90a")->cluster, 6);
  }
}

MODE_TEST_IN(long_rows, stay_in_one_block_if_it_reads_what_another_would_store, IN_INTERP | IN_CUDA) {
  td_array *x = small_integers(ARRAY(TD_F16, 1, LENGTH)), *out = LIKE(x, TD_F16);
  const td_arg *args = td_args(BIND(x), BIND(out), td_bind("rereads", LENGTH - 1));
  RUN_WITH(subtract_top, args, );
  const double *values = harness_doubles(x);
  EXPECT_EACH(out, values[k ? k : LENGTH - 1] - 3);
  CHECK_INT(GENERATED(subtract_top, args, "sm_90a")->cluster, 1);
}

TEST(long_rows, loop_over_their_tasks_only_if_a_launch_may_have_too_few_clusters) {
  for (int rows = 1 << 26; rows <= 1 << 27; rows *= 2) {
    td_array x = td_array_of(NULL, TD_F16, rows, 1 << 18);
    const td_program *program = GENERATED(subtract_top, td_args(td_bind("x", &x)), "sm_90a");
    CHECK((rows == 1 << 27) == (strstr(program->source, "for (") != NULL));
  }
}

/* The steps of a loop take turns in the slots of the exchange, and only one block may add to the total. */
static void count_above(td_builder *b) {
  td_val row = td_parallel(b, td_extent(b, "x", 0));
  td_val x = td_load(td_input(b, "x", TD_I32, .block = td_dims(TD_SQUEEZED, TD_WHOLE), .index = td_dims(row, 0)));
  td_ref total = td_output(b, "total", TD_I32, .shape = TD_NO_DIMS);
  TD_FOR(b, level, -3, 4) td_atomic_add(total, td_sum(td_gt(x, td_cast(level, TD_I32))));
}

MODE_TEST_IN(long_rows, are_reduced_again_and_again, IN_INTERP | IN_CUDA) {
  td_array *x = small_integers(ARRAY(TD_I32, MORE_THAN_A_WAVE, 4099)), *total = CONSTANT(SCALAR(TD_I32), 0);
  RUN_WITH(count_above, td_args(BIND(x), BIND(total)), .cluster = 8, .warps = 2);
  double wanted = 0, *values = harness_doubles(x);
  for (int k = 0; k < td_array_elements(x); k++) wanted += values[k] + 3;
  EXPECT_EACH(total, wanted);
  CHECK_INT(GENERATED(count_above, td_args(BIND(x)), "sm_90a", .cluster = 8)->cluster, 5);
}
