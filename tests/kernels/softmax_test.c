/* The ready softmax. */
#include "tests/kernels/references.h"

static void normalise(td_array *x, array_layout layout, int axis) {
  td_array *out = harness_array(x->dtype, layout, x->rank, x->shape);
  APPLY("softmax", BIND(x), BIND(axis), BIND(out));
  EXPECT_SOFTMAX(x, axis, out);
}

static void rows_of(td_dtype dtype, int64_t count, int64_t length) {
  test_note("%s rows of %d", td_dtype_name(dtype), (int)length);
  normalise(UNIFORM(ARRAY(dtype, count, length), -9, -1), DENSE, -1);
}

MODE_TEST(softmax, short_rows) {
  rows_of(TD_F32, 5, 1);
  rows_of(TD_F32, 1030, 3);
  rows_of(TD_BF16, 9, 768);
  rows_of(TD_F64, 3, 100);
}

MODE_TEST(softmax, rows_of_4096) { rows_of(TD_F16, 3, 4096); }
MODE_TEST(softmax, rows_of_4097) { rows_of(TD_F16, 9, 4097); }
MODE_TEST(softmax, rows_of_50257) { rows_of(TD_F16, test_is_instrumented() ? 1 : 9, 50257); }
MODE_TEST(softmax, rows_longer_than_a_tile) { rows_of(TD_F32, 2, test_is_instrumented() ? 65537 : 200003); }

MODE_TEST(softmax, any_rank_axis_and_strides) {
  normalise(NORMAL(LAID_OUT(UNALIGNED, TD_F16, 2, 3, 5, 21)), INSET, -1);
  normalise(NORMAL(ARRAY(TD_F32, 3, 5, 21)), DENSE, 1);
  normalise(NORMAL(LAID_OUT(REVERSED, TD_F32, 3)), DENSE, 0);
  normalise(NORMAL(SCALAR(TD_F32)), DENSE, -1);
}

MODE_TEST(softmax, empty) {
  rows_of(TD_F32, 0, 3);
  rows_of(TD_F32, 3, 0);
}

MODE_TEST(softmax, infinities_whole_and_in_pieces) {
  for (int piece = 0; piece <= 2; piece += 2) {
    td_array *x = VALUES(ARRAY(TD_F32, 5, 3), -1e30, -1e30, -INFINITY, -INFINITY, -INFINITY, 7, -INFINITY, -INFINITY,
                         -INFINITY, 1, NAN, 2, 9000, 0, 9000);
    APPLY("softmax", BIND(x), BIND(piece), td_bind("out", x));
    EXPECT_VALUES(x, 0.5, 0.5, 0, 0, 0, 1, NAN, NAN, NAN, NAN, NAN, NAN, 0.5, 0, 0.5);
  }
}

TEST(softmax, errors) {
  td_array *x = ARRAY(TD_F16, 2, 3), *out = LIKE(x, TD_F16);
  CHECK_ERROR(td_softmax(ARRAY(TD_E4M3, 2, 3), out, ERR), TD_ERR_ARGUMENT, "\"x\" is e4m3");
  CHECK_ERROR(td_apply(td_operator_named("softmax"), td_args(BIND(x), td_bind("axis", 2), BIND(out)), ERR),
              TD_ERR_ARGUMENT, "\"axis\" is 2, but \"x\" has rank 2, so it must be from -2 to 1");
}

TEST(softmax, names_a_block_that_cannot_be) {
  td_array *x = ARRAY(TD_F32, 2, 3), *out = ARRAY(TD_F32, 2, 3);
  td_operator *op = td_operator_named("softmax");
  CHECK_ERROR(td_apply(op, td_args(BIND(x), BIND(out), td_bind("block_rows", 0)), ERR), TD_ERR_ARGUMENT, "block_rows");
  CHECK_ERROR(td_apply(op, td_args(BIND(x), BIND(out), td_bind("piece", -1)), ERR), TD_ERR_ARGUMENT, "piece");
}
