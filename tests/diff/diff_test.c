/* td_diff as a user calls it. */
#include <float.h>

#include "examples/kernels/attention.h"
#include "examples/kernels/gemm.h"
#include "tandem/ops.h"
#include "tests/diff/fixtures.h"
#include "tests/support/allocations.h"
#include "tests/support/cleanups.h"

#define IN_COMPARED (IN_INTERP | IN_DEVICES)
#define LIKE_AN_H100 .on = td_device_at(0), .call = TD_OPTIONS(td_call_options, .like = "sm_90a")

static int64_t small_or(int64_t small, int64_t usual) { return test_is_instrumented() ? small : usual; }

MODE_TEST_IN(diff, a_gemm_agrees_both_ways, IN_COMPARED) {
  skip_unless_dots_are_exact();
  int64_t m = small_or(3, 100), k = small_or(70, 1000);
  const td_arg *args = td_args(td_bind("a", NORMAL(TD_F16, m, k)), td_bind("b", NORMAL(TD_F16, 72, k)),
                               td_bind("out", NORMAL(TD_F16, m, 72)), td_bind("bm", 64), td_bind("bn", 64));
  td_diff_report **exact = report_slot(), **tolerant = report_slot();
  CHECK_OK(td_diff(td_kernel_of(gemm_plain), args, ERR, IN_THIS_MODE, .exact = true, .report = exact));
  CHECK_INT((*exact)->outputs[0]->compared, m * 72);
  CHECK_INT((*exact)->outputs[0]->unequal, 0);
  CHECK_OK(td_diff(td_kernel_of(gemm_plain), args, ERR, IN_THIS_MODE, .report = tolerant));
  CHECK_INT((*tolerant)->outputs[0]->unbounded, 0);
  CHECK((*tolerant)->outputs[0]->largest_allowed < 0.01 * sqrt((double)k));
}

MODE_TEST_IN(diff, attention_is_exact_with_either_exponential, IN_COMPARED) {
  skip_unless_dots_are_exact();
  int64_t keys = small_or(20, 500), side = test_mode_is(IN_OPENCL) ? 16 : 64;
  for (int exact = 0; exact < 2; exact++) {
    const td_arg *args =
        td_args(td_bind("q", NORMAL(TD_F16, 1, side, side)), td_bind("k", NORMAL(TD_F16, 1, keys, side)),
                td_bind("v", NORMAL(TD_F16, 1, keys, side)), td_bind("out", NORMAL(TD_F16, 1, side, side)),
                td_bind("bq", side), td_bind("bk", side), td_bind("head", side), td_bind("exact", exact));
    CHECK_OK(td_diff(td_kernel_of(attention), args, ERR, IN_THIS_MODE, .exact = true));
    td_diff_report **report = report_slot();
    CHECK_OK(td_diff(td_kernel_of(attention), args, ERR, IN_THIS_MODE, .report = report));
    CHECK_INT(*(*report)->inexact, 0);
    CHECK_INT((*report)->outputs[0]->unbounded, 0);
    CHECK_MSG((*report)->outputs[0]->largest_allowed < 0.05 / sqrt((double)keys), "%s", (*report)->text);
  }
}

MODE_TEST_IN(diff, a_gemm_of_8_bit_floats_has_a_tight_tolerance, IN_CUDA | IN_OPENCL) {
  skip_unless_dots_are_exact();
  int64_t k = small_or(128, 4096);
  td_plan *plan = test_alloc(sizeof *plan);
  const td_arg *args = td_args(td_bind("a", NORMAL(TD_E4M3, 70, k)), td_bind("b", NORMAL(TD_E4M3, 32, k)),
                               td_bind("out", NORMAL(TD_BF16, 70, 32)));
  CHECK_OK(td_operator_plan(td_operator_named("gemm"), args, plan, ERR));
  td_diff_report **report = report_slot();
  CHECK_OK(td_diff(plan->kernel, plan->args, ERR, IN_THIS_MODE, .report = report));
  CHECK_MSG((*report)->outputs[0]->largest_allowed < 0.05 * sqrt((double)k), "%s", (*report)->text);
}

/* On terms of one sign the short accumulator drifts most. */
TEST(diff, bounds_a_dot_of_8_bit_floats_tighter_where_it_promotes) {
  int64_t k = small_or(1024, 4096);
  double allowed[2];
  for (int fast = 0; fast < 2; fast++) {
    td_plan *plan = test_alloc(sizeof *plan);
    const td_arg *args = td_args(td_bind("a", normal_array(TD_E4M3, 2, TD_SHAPE(8, k))),
                                 td_bind("b", normal_array(TD_E4M3, 2, TD_SHAPE(8, k))),
                                 td_bind("out", NORMAL(TD_BF16, 8, 8)), td_bind("fast_accum", fast));
    CHECK_OK(td_operator_plan(td_operator_named("gemm"), args, plan, ERR));
    td_diff_report **report = report_slot();
    CHECK_OK(td_diff(plan->kernel, plan->args, ERR, LIKE_AN_H100, .report = report));
    allowed[fast] = (*report)->outputs[0]->largest_allowed;
  }
  CHECK_MSG(allowed[0] < 0.03 * 4 * (double)k && allowed[0] < allowed[1] / 3, "%g and %g", allowed[0], allowed[1]);
}

static void add_into_total(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, n);
  td_ref x =
      td_input(b, "x", TD_F32, .shape = td_dims(n, 32), .block = td_dims(TD_SQUEEZED, 32), .index = td_dims(i, 0));
  td_atomic_add(td_output(b, "total", TD_F32, .shape = td_dims(32), .block = td_dims(32)), td_load(x));
}

MODE_TEST_IN(diff, float_atomics_pass_a_tolerance_and_refuse_the_rest, IN_COMPARED) {
  td_kernel *kernel = td_kernel_of(add_into_total);
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 500, 32)), td_bind("total", NORMAL(TD_F32, 32)));
  CHECK_OK(td_diff(kernel, args, ERR, IN_THIS_MODE));
  CHECK_ERROR(td_diff(kernel, args, ERR, IN_THIS_MODE, .exact = true), TD_ERR_UNSUPPORTED, "atomic sum of floats");
  CHECK_ERROR(td_diff(kernel, args, ERR, IN_THIS_MODE, .sample = 4), TD_ERR_UNSUPPORTED, "a sample cannot be compared");
}

MODE_TEST_IN(diff, float_atomics_may_flush_subnormals, IN_COMPARED) {
  td_array *x = NORMAL(TD_F32, 3, 32), *total = NORMAL(TD_F32, 32);
  for (int i = 0; i < 3 * 32; i++) set_element(x, i, get_element(x, i) * FLT_MIN);
  for (int i = 0; i < 32; i++) set_element(total, i, FLT_MIN / 2);
  td_diff_report **report = report_slot();
  CHECK_OK(td_diff(td_kernel_of(add_into_total), td_args(td_bind("x", x), td_bind("total", total)), ERR, IN_THIS_MODE,
                   .report = report));
  CHECK_NEAR((*report)->outputs[0]->largest_allowed / FLT_MIN, 3 * 3, 0.01);
}

/* The last bit of each row's sum picks the bin that counts it. */
static void count_by_last_bit(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, n);
  td_ref x =
      td_input(b, "x", TD_F32, .shape = td_dims(n, ROW), .block = td_dims(TD_SQUEEZED, ROW), .index = td_dims(i, 0));
  td_ref out =
      td_output(b, "out", TD_I32, .shape = td_dims(n, 2), .block = td_dims(TD_SQUEEZED, 2), .index = td_dims(i, 0));
  td_val sum = td_sum(td_param(b, "sines", 0) ? td_cast(td_sin(td_cast(td_load(x), TD_F64)), TD_F32) : td_load(x));
  td_store(out, 0);
  td_store(td_at(out, td_and(td_bitcast(sum, TD_I32), 1)), 1);
}

MODE_TEST_IN(diff, follows_the_order_of_a_sum_that_steers_a_store, IN_DEVICES) {
  td_arg x = td_bind("x", NORMAL(TD_F32, 40, ROW)), out = td_bind("out", NORMAL(TD_I32, 40, 2));
  td_kernel *kernel = td_kernel_of(count_by_last_bit);
  td_diff_report **plain = report_slot(), **of_sines = report_slot();
  CHECK_ERROR(td_diff(kernel, td_args(x, out), ERR, IN_THIS_MODE, .ulps = 0, .skip_cause = true), TD_ERR_DIFFERENT, "");
  CHECK_OK(td_diff(kernel, td_args(x, out), ERR, IN_THIS_MODE, .report = plain));
  CHECK_STR((*plain)->steering, "");
  td_status status =
      td_diff(kernel, td_args(x, out, td_bind("sines", 1)), ERR, IN_THIS_MODE, .skip_cause = true, .report = of_sines);
  CHECK_MSG(status == TD_OK || strstr(ERR->message, "depends on rounding"), "%s", ERR->message);
  CHECK_CONTAINS((*of_sines)->steering, "write at tests/diff/diff_test.c:");
}

/* With no device, to follow the target's order would be to compare the interpreter with itself. */
TEST(diff, is_inconclusive_where_rounding_steers_and_there_is_no_device) {
  td_arg x = td_bind("x", NORMAL(TD_F32, 40, ROW)), out = td_bind("out", NORMAL(TD_I32, 40, 2));
  td_diff_report **report = report_slot();
  CHECK_ERROR(td_diff(td_kernel_of(count_by_last_bit), td_args(x, out), ERR, LIKE_AN_H100, .report = report),
              TD_ERR_DIFFERENT, "");
  CHECK((*report)->inconclusive);
  CHECK_CONTAINS((*report)->steering, "write at tests/diff/diff_test.c:");
}

enum { DIVISION_LINE = __LINE__ + 6 };
/* One over a sum that is zero but for rounding. */
static void invert_noise(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F32, .shape = td_dims(32, ROW), .block = td_dims(32, ROW)));
  td_val mean = td_div(td_sum(x, .axes = td_axes(1), .keep_dims = true), ROW);
  td_val noise = td_sum(td_sub(x, mean), .axes = td_axes(1));
  td_val inverse = td_div(td_param(b, "numerator", 1), noise);
  td_store(td_output(b, "out", TD_F32, .shape = td_dims(32), .block = td_dims(32)), inverse);
}

TEST(diff, does_not_pass_elements_that_differ_and_have_no_bound) {
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 32, ROW)), td_bind("out", NORMAL(TD_F32, 32)));
  td_diff_report **report = report_slot();
  CHECK_ERROR(td_diff(td_kernel_of(invert_noise), args, ERR, LIKE_AN_H100, .report = report), TD_ERR_DIFFERENT, "");
  const td_diff_output *out = (*report)->outputs[0];
  CHECK(!(*report)->passed && (*report)->inconclusive);
  CHECK(out->unchecked > 0 && out->unchecked == out->unequal && out->failed == 0);
  CHECK_STR((*report)->cause, "div");
  CHECK_INT((*report)->cause_loc.line, DIVISION_LINE);
}

MODE_TEST_IN(diff, settles_elements_with_no_bound_in_the_order_of_the_device, IN_DEVICES) {
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 32, ROW)), td_bind("out", NORMAL(TD_F32, 32)));
  td_diff_report **report = report_slot();
  CHECK_OK(td_diff(td_kernel_of(invert_noise), args, ERR, IN_THIS_MODE, .report = report));
  CHECK_INT((*report)->outputs[0]->unequal, 0);
  CHECK_INT((*report)->outputs[0]->unbounded, 0);
}

MODE_TEST_IN(diff, a_reference_settles_its_own_trace_and_no_other, IN_DEVICES) {
  td_resolved *own = test_alloc(sizeof *own), *other = test_alloc(sizeof *other);
  td_kernel *kernel = td_kernel_of(invert_noise);
  td_arg x = td_bind("x", NORMAL(TD_F32, 32, ROW));
  td_call_options on = {.size = sizeof on, .on = test_device()};
  CHECK_OK(td_resolve(kernel, td_args(x), &on, TD_TO_TUNE, own, ERR));
  CHECK_OK(td_resolve(kernel, td_args(x, td_bind("numerator", 2)), &on, TD_TO_TUNE, other, ERR));
  td_reference *reference;
  CHECK_OK(td_reference_new(own, 0, &reference, ERR));
  test_defer(free_reference, reference);
  for (own->config.warps = 1; own->config.warps <= 2; own->config.warps++)
    CHECK_OK(td_reference_check(reference, own, ERR));
  CHECK_ERROR(td_reference_check(reference, other, ERR), TD_ERR_UNSUPPORTED, "");
  CHECK(td_reference_was_inconclusive(reference));
}

TEST(diff, a_tolerance_of_zero_allows_nothing) {
  td_kernel *kernel = td_kernel_of(sum_of_squares);
  const td_arg *args =
      td_args(td_bind("x", NORMAL(TD_F32, 16, ROW)), td_bind("out", NORMAL(TD_F32, 16)), td_bind("scale", 1));
  td_diff_options mine = {0};
  CHECK_OK(td_diff(kernel, args, ERR, LIKE_AN_H100));
  CHECK_OK(td_diff(kernel, args, ERR, LIKE_AN_H100, .skip_cause = mine.ulps == 0));
  CHECK_OK(td_diff(kernel, args, ERR, LIKE_AN_H100, .exact = true, .ulps = 0));
  CHECK_ERROR(td_diff(kernel, args, ERR, LIKE_AN_H100, .absolute = mine.absolute), TD_ERR_DIFFERENT, "");
  CHECK_ERROR(td_diff(kernel, args, ERR, LIKE_AN_H100, .has_tolerance = true), TD_ERR_DIFFERENT, "");
  CHECK_ERROR(td_diff(kernel, args, ERR, LIKE_AN_H100, .relative = 0, .reproducer = test_path("case")),
              TD_ERR_DIFFERENT, "");
  CHECK_ERROR(td_diff_replay(test_path("case"), ERR), TD_ERR_DIFFERENT, "");
  CHECK_OK(td_diff_replay(test_path("case"), ERR, .relative = 1e-3));
}

TEST(diff, needs_a_second_mode) {
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 32, ROW)), td_bind("out", NORMAL(TD_F32, 32)));
  for (int checked = 0; checked < 2; checked++)
    CHECK_ERROR(td_diff(td_kernel_of(invert_noise), args, ERR, .on = td_device_at(checked)), TD_ERR_NO_DEVICE, "");
}

static void store_at_point_3(td_builder *b) {
  td_val i = td_parallel(b, 8);
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(8), .block = td_dims(1), .index = td_dims(i));
  TD_WHEN(td_eq(i, 3)) td_store(out, 1);
}

TEST(diff, refuses_a_sample_that_writes_nothing) {
  const td_arg *args = td_args(td_bind("out", NORMAL(TD_F32, 8)));
  CHECK_ERROR(td_diff(td_kernel_of(store_at_point_3), args, ERR, LIKE_AN_H100, .sample = 2), TD_ERR_UNSUPPORTED,
              "\"out\"");
  CHECK_OK(td_diff(td_kernel_of(store_at_point_3), args, ERR, LIKE_AN_H100, .sample = 8));
}

static void store_if_sum_is_odd(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F32, .shape = td_dims(32, ROW), .block = td_dims(32, ROW)));
  td_val is_odd = td_cast(td_and(td_bitcast(td_sum(x, .axes = td_axes(1)), TD_I32), 1), TD_BOOL);
  td_store(td_output(b, "out", TD_I32, .shape = td_dims(32), .block = td_dims(32)), 1, .mask = is_odd);
}

MODE_TEST_IN(diff, leaves_an_element_alone_if_its_store_was_in_doubt, IN_COMPARED) {
  td_array out = td_array_of(test_alloc(32 * sizeof(int32_t)), TD_I32, 32);
  CHECK_ERROR(td_diff(td_kernel_of(store_if_sum_is_odd),
                      td_args(td_bind("x", NORMAL(TD_F32, 32, ROW)), td_bind("out", &out)), ERR, IN_THIS_MODE),
              test_mode_is(IN_INTERP) ? TD_ERR_DIFFERENT : TD_OK, "");
  unsigned seen = 0;
  for (int i = 0; i < 32; i++) seen |= get_element(&out, i) == 0 ? 1 : get_element(&out, i) == 1 ? 2 : 4;
  CHECK_INT(seen, 1 | 2);
}

static void double_in_place(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, 32));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(32), .index = td_dims(i));
  td_ref y = td_output(b, "y", TD_F32, .shape = td_dims(n), .block = td_dims(32), .index = td_dims(i), .alias = "x");
  td_store(y, td_mul(td_load(x), 2));
}

MODE_TEST_IN(diff, acts_as_one_call_on_arrays_in_place, IN_COMPARED) {
  td_array *host = NORMAL(TD_F32, 70), *x = test_alloc(sizeof *x);
  double last = get_element(host, 69);
  CHECK_OK(td_array_clone(test_device(), host, x, ERR));
  test_defer(test_free_array, x);
  CHECK_OK(td_diff(td_kernel_of(double_in_place), td_args(td_bind("x", x)), ERR, IN_THIS_MODE, .exact = true));
  CHECK_OK(td_array_copy(host, x, ERR));
  CHECK_FLOAT(get_element(host, 69), 2 * last);
}

static void double_each(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, 32));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(32), .index = td_dims(i));
  td_store(td_output(b, "y", TD_F32, .shape = td_dims(n), .block = td_dims(32), .index = td_dims(i)),
           td_mul(td_load(x), 2));
}

MODE_TEST_IN(diff, reads_an_input_as_it_was_where_an_output_overlaps_it, IN_COMPARED) {
  td_array *all = NORMAL(TD_F32, 101), x = *all, y = *all;
  x.shape[0] = y.shape[0] = 100;
  y.offset = sizeof(float);
  double first_of_a_block = get_element(all, 64);
  CHECK_OK(td_diff(td_kernel_of(double_each), td_args(td_bind("x", &x), td_bind("y", &y)), ERR, IN_THIS_MODE));
  CHECK_FLOAT(get_element(all, 65), 2 * first_of_a_block);
}

MODE_TEST_IN(diff, takes_empty_arrays_and_new_outputs, IN_COMPARED) {
  for (int n = 0; n < 6; n += 5) {
    td_array *out = test_alloc(sizeof *out);
    test_defer(test_free_array, out);
    const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, n, ROW)), td_bind_new("out", out), td_bind("scale", 1));
    CHECK_OK(td_diff(td_kernel_of(sum_of_squares), args, ERR, IN_THIS_MODE));
    CHECK_INT(out->shape[0], n);
  }
}

/* With no room for rounding, the device's order of the sum is a difference. */
MODE_TEST_IN(diff, names_the_first_op_that_differs_and_writes_a_reproducer, IN_COMPARED) {
  td_array *x = NORMAL(TD_F32, 30, ROW + 1), *out = NORMAL(TD_F32, 30);
  x->shape[1] = ROW;
  x->offset = sizeof(float);
  out->offset = 29 * sizeof(float);
  out->strides[0] = -1;
  const td_arg *args = td_args(td_bind("x", x), td_bind("out", out), td_bind("scale", 0.1));
  td_diff_report **first = report_slot(), **again = report_slot();
  /* A mode's devices share the case's folder. */
  const char *folder = test_path(test_format("case on %s", td_device_describe(test_device())->mode));
  CHECK_ERROR(
      td_diff(td_kernel_of(sum_of_squares), args, ERR, IN_THIS_MODE, .ulps = 0, .report = first, .reproducer = folder),
      TD_ERR_DIFFERENT, "the first op that differs is the reduce at ");
  CHECK_STR((*first)->cause, "reduce");
  CHECK_INT((*first)->cause_loc.line, SUM_LINE);
  CHECK_INT((*first)->point.at[0], (*first)->outputs[0]->worst[0].index.at[0] / 4);

  CHECK_ERROR(td_diff_replay((*first)->reproducer, ERR, .report = again, .reproducer = folder), TD_ERR_DIFFERENT,
              "stated tolerance");
  CHECK_STR((*again)->reproducer, test_format("%s-2", folder));
  CHECK_STR(test_read_file(test_format("%s-2/report.txt", folder), NULL),
            test_read_file(test_format("%s/report.txt", folder), NULL));
  CHECK_OK(td_diff_replay(folder, ERR, .exact = true));
}

static void sums_above_2_to_the_62(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F32, .shape = td_dims(32, ROW), .block = td_dims(32, ROW)));
  td_val bits = td_cast(td_bitcast(td_sum(x, .axes = td_axes(1)), TD_U32), TD_I64);
  td_store(td_output(b, "out", TD_I64, .shape = td_dims(32), .block = td_dims(32)), td_add(bits, INT64_C(1) << 62));
}

TEST(diff, prints_every_digit_of_a_large_integer) {
  td_array *actual = NORMAL(TD_I64, 32), *expected = NORMAL(TD_I64, 32);
  td_arg x = td_bind("x", NORMAL(TD_F32, 32, ROW));
  td_kernel *kernel = td_kernel_of(sums_above_2_to_the_62);
  td_diff_report **report = report_slot();
  CHECK_OK(td_call(kernel, td_args(x, td_bind("out", expected)), ERR, .on = td_device_at(0)));
  CHECK_ERROR(td_diff(kernel, td_args(x, td_bind("out", actual)), ERR, .on = td_device_at(0), .ulps = 0,
                      .report = report, .call = TD_OPTIONS(td_call_options, .like = "sm_80")),
              TD_ERR_DIFFERENT, "");
  int at = (int)(*report)->outputs[0]->worst[0].index.at[0];
  CHECK_CONTAINS((*report)->text, test_format("[%d] is %lld, not %lld (", at, (long long)((int64_t *)actual->data)[at],
                                              (long long)((int64_t *)expected->data)[at]));
}

TEST(diff, refuses_options_that_contradict) {
  CHECK_ERROR(td_diff(td_kernel_of(gemm_plain), NULL, ERR, .exact = true, .ulps = 1), TD_ERR_ARGUMENT, "no tolerance");
  CHECK_ERROR(td_diff(td_kernel_of(gemm_plain), NULL, ERR, .relative = NAN), TD_ERR_ARGUMENT, "negative or NaN");
}

TEST(diff, says_what_is_wrong_with_a_reproducer) {
  const td_arg *args =
      td_args(td_bind("x", NORMAL(TD_F32, 16, ROW)), td_bind("out", NORMAL(TD_F32, 16)), td_bind("scale", 1));
  CHECK_ERROR(td_diff(td_kernel_of(sum_of_squares), args, ERR, .on = td_device_at(0), .ulps = 0, .skip_cause = true,
                      .reproducer = test_path("case"), .call = TD_OPTIONS(td_call_options, .like = "sm_80")),
              TD_ERR_DIFFERENT, "tandem diff ");
  static const char *const damaged[][2] = {
      {"", "does not start with"},
      {"tandem reproducer 2\n", "this is version 2"},
      {"tandem reproducer 1\n\ncolour 3\n", "options.txt:3: this \"colour\" line"},
      {"tandem reproducer 1\narray x 0 0 -256 1\n", "\"array\" line"},
      {"tandem reproducer 1\narray x 0 0 256\n", "x.npy has rank 2, but"},
      {"tandem reproducer 1\narray x 0 0 256 1\n", "has no \"array\" line for \"out\""},
      {"tandem reproducer 1\narray ../before/x 0 0 256 1\n", "\"array\" line"},
      {"tandem reproducer 1\narray y 0 0 1\n", "y.npy"}};
  for (size_t i = 0; i < sizeof damaged / sizeof *damaged; i++) {
    test_write_file(test_path("case/options.txt"), damaged[i][0], strlen(damaged[i][0]));
    CHECK_ERROR(td_diff_replay(test_path("case"), ERR), TD_ERR_FILE, damaged[i][1]);
  }
  CHECK_ERROR(td_diff_replay(test_path("absent"), ERR), TD_ERR_FILE, "options.txt");
}

/* The search for a cause and the reproducer are extras: without memory for them, the difference still stands. */
TEST(diff, survives_each_failed_allocation) {
  const td_arg *args =
      td_args(td_bind("x", NORMAL(TD_F32, 16, ROW)), td_bind("out", NORMAL(TD_F32, 16)), td_bind("scale", 1));
  for (int is_replay = 0; is_replay < 2; is_replay++)
    for (int64_t ahead = -1, made = 0; ahead < made; ahead += small_or(7, 1)) {
      test_note("allocation %d", (int)ahead);
      td_diff_options options = {.size = sizeof options,
                                 .on = td_device_at(0),
                                 .has_tolerance = true,
                                 .report = report_slot(),
                                 .reproducer = test_path("case"),
                                 .call = TD_OPTIONS(td_call_options, .like = "sm_80")};
      const char *folder = test_path("case");
      int64_t before = test_allocation_count();
      test_fail_allocation(ahead);
      td_status status = is_replay ? td_diff_replay_with(folder, &options, ERR)
                                   : td_diff_with(td_kernel_of(sum_of_squares), args, &options, ERR);
      test_fail_allocation(-1);
      if (ahead < 0) made = test_allocation_count() - before;
      CHECK_MSG(status == TD_ERR_DIFFERENT || (status == TD_ERR_MEMORY && ahead >= 0), "%s", ERR->message);
      CHECK_INT(*options.report != NULL, status == TD_ERR_DIFFERENT);
    }
}

static void sort_powers(td_builder *b) {
  td_val x = td_exp2_approx(td_load(td_input(b, "x", TD_F32)));
  td_store(td_output(b, "out", TD_F32), td_concat(td_sort(x, 0, TD_ASCENDING), td_top_k(x, 5, 0).at[0], 0));
}

TEST(diff, bounds_the_values_of_a_sort) {
  td_diff_report **report = report_slot();
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 50)), td_bind("out", NORMAL(TD_F32, 55)));
  CHECK_OK(td_diff(td_kernel_of(sort_powers), args, ERR, LIKE_AN_H100, .report = report));
  CHECK_INT((*report)->outputs[0]->unbounded, 0);
  CHECK((*report)->outputs[0]->largest_allowed > 0 && (*report)->outputs[0]->largest_allowed < 1e-5);
}
