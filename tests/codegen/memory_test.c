/* Stores, scratch and barriers on paths that the ready ops do not take. */
#include <string.h>

#include "tests/codegen/generated.h"

enum { ON_CUDA = IN_INTERP | IN_CUDA | IN_PORTABLE, PIECE = 4096 };

static void copy_rows(td_builder *b) {
  td_val rows = td_size(b, "rows"), columns = td_size(b, "columns");
  td_val i = td_parallel(b, rows), j = td_parallel(b, td_cdiv(columns, PIECE));
  td_dims shape = td_dims(rows, columns), block = td_dims(1, PIECE), index = td_dims(i, j);
  td_val x = td_load(td_input(b, "x", TD_NO_DTYPE, .shape = shape, .block = block, .index = index));
  td_store(td_output(b, "out", td_dtype_of(x), .shape = shape, .block = block, .index = index), x);
}

/* An odd stride gives 16 rows every misalignment. RUN checks that the bytes between them keep their poison. */
MODE_TEST_IN(realign, stores_at_every_misalignment, IN_INTERP | IN_CUDA) {
  static const td_dtype dtypes[] = {TD_U8, TD_F16, TD_F32};
  static const int lengths[] = {1, 3, 17, PIECE - 1, PIECE + 5};
  for (int n = 0; n < 3 * 5; n++) {
    int length = lengths[n % 5];
    test_note("dtype %d, %d columns", dtypes[n / 5], length);
    td_array *x = UNIFORM(ARRAY(dtypes[n / 5], 16, length), 0, 100), *buffer = ARRAY(x->dtype, 16 * (length + 18));
    td_array *out = VIEW(buffer, 1, LIST(16, length), LIST(length + 18, 1));
    RUN(copy_rows, BIND(x), BIND(out));
    EXPECT_EACH(out, get_element(x, k));
    CHECK(remarks(GENERATED(copy_rows, td_args(BIND(x), BIND(out)), "sm_90a"), TD_REMARK_REALIGNED_ROW));
  }
}

static void keep_the_last_positive(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32), kept = td_scratch(b, "kept", TD_F32, .block = td_dims(100));
  td_store(kept, -7);
  TD_FOR(b, row, 0, 4) {
    td_val values = td_load(td_at(x, row));
    td_store(kept, values, .mask = td_gt(values, 0));
    td_store(kept, 9, .mask = td_gt(row, 4));
  }
  store_result(b, td_load(kept, .mask = td_lt(td_arange(b, 100), 90), .other = td_number(5)));
}

MODE_TEST_IN(promote, honours_masks, ON_CUDA) {
  td_array *x = small_integers(ARRAY(TD_F32, 4, 100)), *out = ARRAY(TD_F32, 100);
  RUN(keep_the_last_positive, BIND(x), BIND(out));
  double wanted[100];
  for (int k = 0; k < 100; k++) {
    wanted[k] = k < 90 ? -7 : 5;
    for (int row = 0; k < 90 && row < 4; row++) wanted[k] = AT(x, row, k) > 0 ? AT(x, row, k) : wanted[k];
  }
  EXPECT_EACH(out, wanted[k]);
  CHECK_INT(GENERATED(keep_the_last_positive, td_args(BIND(x)), "sm_90a")->shared_bytes, 0);
}

/* The loop holds one access, and other threads stored each of its elements in the step before. */
static void slide_a_store(td_builder *b) {
  td_val steps = td_size(b, "steps");
  td_ref out = td_output(b, "out", TD_I64, .shape = td_dims(td_add(td_mul(steps, 100), 924)));
  TD_FOR(b, step, 0, steps) td_store(td_at(out, td_ds(td_mul(step, 100), 1024)), step);
}

MODE_TEST_IN(barriers, close_a_loop, ON_CUDA) {
  enum { STEPS = 200 };
  td_array *out = ARRAY(TD_I64, STEPS * 100 + 924);
  RUN_WITH(slide_a_store, td_args(BIND(out), td_bind("steps", STEPS)), .warps = 8);
  EXPECT_EACH(out, k / 100 < STEPS ? k / 100 : STEPS - 1);
  const td_program *program =
      GENERATED(slide_a_store, td_args(BIND(out), td_bind("steps", STEPS)), "sm_80", .warps = 8);
  CHECK_INT(occurrences(program->source, "barrier.sync"), 1);
}

TEST(barriers, stay_out_of_a_plain_copy) {
  td_array x = td_array_of(NULL, TD_F32, 16, 2 * PIECE);
  CHECK(!strstr(GENERATED(copy_rows, td_args(td_bind("x", &x)), "sm_80")->source, "barrier.sync"));
}

static void keep_maxima(td_builder *b) { td_atomic_max(td_output(b, "out", TD_F32), WHOLE_INPUT(b, "x")); }

TEST(swaps, go_on_until_the_whole_warp_is_done) {
  td_array *x = ARRAY(TD_F32, 20), *out = ARRAY(TD_F32, 20);
  const char *source = GENERATED(keep_maxima, td_args(BIND(x), BIND(out)), "sm_80")->source;
  CHECK_INT(occurrences(source, "atomicCAS"), 1);
  CHECK_CONTAINS(strstr(source, "atomicCAS"), "__any_sync");
}
