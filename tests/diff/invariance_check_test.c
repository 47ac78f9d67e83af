/* The check of a user's kernel for invariance. */
#include "tests/diff/fixtures.h"

static const td_batch_axis by_rows[] = {{"x", 0}, {"out", 0}, {0}};

enum { SUM_OF_ROWS_LINE = __LINE__ + 11 };
/* With `adapts`, few rows are summed in longer pieces. With `mixes`, each result has the number of rows in it. */
static void sum_of_rows(td_builder *b) {
  td_val rows = td_extent(b, "x", 0);
  int piece = td_param(b, "adapts", 0) && td_static(td_lt(rows, 4)) ? 256 : 64;
  td_val i = td_parallel(b, rows), j = td_sequential(b, 512 / piece);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(rows, 512), .block = td_dims(1, piece), .index = td_dims(i, j));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(rows), .block = td_dims(1), .index = td_dims(i));
  TD_WHEN(td_is_first(j)) {
    td_store(out, td_cast(td_mul(rows, td_param(b, "mixes", 0)), TD_F32));
  }
  td_store(out, td_add(td_load(out), td_sum(td_load(x), .axes = td_axes(1))));
}

static td_status check(bool adapts, bool mixes, const td_batch_axis *axes) {
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 9, 512)), td_bind("out", NORMAL(TD_F32, 9)),
                               td_bind("adapts", adapts), td_bind("mixes", mixes));
  return td_check_invariance(td_kernel_of(sum_of_rows), args, axes, ERR, .on = test_device());
}

MODE_TEST_IN(invariance_check, passes_a_kernel_or_names_the_cause, IN_INTERP | IN_CUDA) {
  CHECK_OK(check(false, false, by_rows));
  CHECK_ERROR(check(true, false, by_rows), TD_ERR_DIFFERENT, test_format("%s:%d", __FILE__, SUM_OF_ROWS_LINE));
  CHECK_ERROR(check(false, true, by_rows), TD_ERR_DIFFERENT, "other rows");
}

/* The compiler splits the axis only for batches that are too small to fill a GPU. */
static void reduced_rows(td_builder *b) {
  td_val rows = td_extent(b, "x", 0), length = td_extent(b, "x", 1);
  td_val i = td_parallel(b, rows);
  td_val step = td_reduction(b, td_cdiv(length, 128));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(1, 128), .index = td_dims(i, step));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(rows), .block = td_dims(1), .index = td_dims(i));
  td_ref total = td_scratch(b, "total", TD_F32, .block = td_dims(1), .combine = "add");
  TD_WHEN(td_is_first(step)) td_store(total, 0);
  td_store(total, td_add(td_load(total), td_sum(td_load(x), .axes = td_axes(1))));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(total));
}

MODE_TEST_IN(invariance_check, names_a_split_that_follows_from_the_sizes, IN_INTERP) {
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 24, 1 << 18)), td_bind("out", NORMAL(TD_F32, 24)));
  CHECK_ERROR(
      td_check_invariance(td_kernel_of(reduced_rows), args, by_rows, ERR, .on = test_device(), .like = "sm_90a"),
      TD_ERR_DIFFERENT, "is split into");
}

MODE_TEST_IN(invariance_check, refuses_axes_that_are_no_batch, IN_INTERP) {
  CHECK_ERROR(check(false, false, NULL), TD_ERR_ARGUMENT, "output");
  CHECK_ERROR(check(false, false, (td_batch_axis[]){{"y", 0}, {0}}), TD_ERR_ARGUMENT, "\"y\"");
  CHECK_ERROR(check(false, false, (td_batch_axis[]){{"x", 1}, {"out", 0}, {0}}), TD_ERR_ARGUMENT, "length");
}
