/* Arrays and kernels that the tests of the comparison share. */
#ifndef TESTS_DIFF_FIXTURES_H
#define TESTS_DIFF_FIXTURES_H

#include "examples/elements.h"
#include "tandem/diff.h"
#include "tandem/kernel.h"
#include "tests/support/modes.h"
#include "tools/diff/diff.h"

/* Dense, in a bell of variance 1 around `mean`, with the same bits on any machine. It lasts until the case ends. */
static inline td_array *normal_array(td_dtype dtype, double mean, int rank, const int64_t *shape) {
  td_array *array = test_alloc(sizeof *array);
  *array = td_array_view(NULL, dtype, rank, shape);
  int64_t count = td_array_elements(array);
  array->data = test_alloc((size_t)(count * td_dtype_size(dtype)));
  for (int64_t i = 0; i < count; i++) {
    int64_t sum = 0;
    for (int term = 0; term < 3; term++) sum += (int64_t)(test_random() >> 24) - ((int64_t)1 << 39);
    set_element(array, i, mean + (double)sum * 0x1p-39);
  }
  return array;
}
#define NORMAL(dtype, ...) normal_array(dtype, 0, TD_SHAPE(__VA_ARGS__))

static inline void free_reference(void *reference) { td_reference_free(reference); }
static inline void free_report(void *report) { td_diff_report_free(*(td_diff_report **)report); }

/* A place for one report, which is freed when the case ends. */
static inline td_diff_report **report_slot(void) {
  td_diff_report **slot = test_alloc(sizeof(td_diff_report *));
  test_defer(free_report, slot);
  return slot;
}

/* td_diff's options for the running case's mode. The interpreter imitates an H100. */
#define IN_THIS_MODE                                                                                          \
  .on = test_device(), .call = TD_OPTIONS(td_call_options, .like = test_mode_is(IN_INTERP) ? "sm_90a" : NULL, \
                                          .portable = test_mode_is(IN_PORTABLE))

static inline void skip_unless_dots_are_exact(void) {
  const td_device_info *info = td_device_describe(test_device());
  if (info->kind == TD_DEVICE_OPENCL && strcmp(info->target, "opencl") != 0)
    SKIP("the tensor core of %s has not been measured", info->target);
}

enum { ROW = 256, SUM_LINE = __LINE__ + 8 };
/* out[i] = scale * the sum of the squares of row i, in blocks of 4 rows */
static inline void sum_of_squares(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, 4));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n, ROW), .block = td_dims(4, ROW), .index = td_dims(i, 0));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(4), .index = td_dims(i));
  td_val row = td_load(x);
  td_val squares = td_mul(row, row);
  td_val total = td_sum(squares, .axes = td_axes(1));
  td_store(out, td_mul(total, td_scalar(b, "scale", TD_F32)));
}

#endif
