/* The ready norms and reductions. */
#include "tests/kernels/references.h"

static void expect_norm(const td_array *x, int axis, bool centre, double eps, const td_array *weight,
                        const td_array *bias, const td_array *out) {
  const double *values = harness_doubles(x), precision = x->dtype == TD_F64 ? 0x1p-53 : 0x1p-24;
  for (int64_t r = 0; r < reference_row(x, axis, 0).row_count; r++) {
    row_places row = reference_row(x, axis, r);
    double mean = 0, variance = 0, count = (double)row.length;
    for (int64_t i = 0; centre && i < row.length; i++) mean += values[row.first + i * row.step] / count;
    for (int64_t i = 0; i < row.length; i++) variance += pow(values[row.first + i * row.step] - mean, 2) / count;
    for (int64_t i = 0, k = row.first; i < row.length; i++, k += row.step) {
      double gain = (weight ? AT(weight, i) : 1) / sqrt(variance + eps),
             wanted = (values[k] - mean) * gain + (bias ? AT(bias, i) : 0);
      double error = 16 * precision * fabs(gain) * (fabs(values[k]) + fabs(mean) + sqrt(variance));
      harness_expect(TEST_HERE, "out", out, k, wanted, error + 2 * harness_half_step(out->dtype, wanted));
    }
  }
}

static void layer_norm(td_dtype dtype, int64_t count, int64_t length) {
  td_array *x = UNIFORM(ARRAY(dtype, count, length), 99, 103), *out = LIKE(x, dtype);
  td_array *weight = NORMAL(ARRAY(dtype, length)), *bias = NORMAL(ARRAY(TD_F32, length));
  APPLY("layer_norm", BIND(x), BIND(weight), BIND(bias), BIND(out));
  expect_norm(x, -1, true, 1e-5, weight, bias, out);
}

MODE_TEST(norm, rows_of_768) { layer_norm(TD_F16, 9, 768); }
MODE_TEST(norm, rows_of_4097) { layer_norm(TD_BF16, 3, 4097); }
MODE_TEST(norm, rows_longer_than_a_tile) { layer_norm(TD_F32, 1, 70001); }

MODE_TEST(norm, rms_and_no_weights) {
  td_array *x = NORMAL(LAID_OUT(UNALIGNED, TD_F16, 2, 5, 100)), *weight = NORMAL(ARRAY(TD_F16, 100)),
           *out = LIKE(x, TD_F16);
  APPLY("rms_norm", BIND(x), BIND(weight), td_bind("eps", 0.25), BIND(out));
  expect_norm(x, -1, false, 0.25, weight, NULL, out);

  x = NORMAL(ARRAY(TD_F64, 130, 40)), out = LIKE(x, TD_F64);
  APPLY("layer_norm", BIND(x), td_bind("axis", 0), BIND(out));
  expect_norm(x, 0, true, 1e-5, NULL, NULL, out);
}

static td_array *reduced(const char *name, const td_array *x, int axis, int piece) {
  test_note("%s in pieces of %d", name, piece);
  td_array wanted;
  CHECK_OK(td_operator_output(td_operator_named(name), td_args(BIND(x), BIND(axis)), "out", &wanted, ERR));
  td_array *out = LIKE(&wanted, wanted.dtype);
  APPLY(name, BIND(x), BIND(axis), BIND(piece), BIND(out));
  return out;
}

static void reduce_floats(int piece) {
  td_array *x = VALUES(ARRAY(TD_F16, 4, 5), -3, -1, -7, -1, -7, 2, 5, NAN, 9, NAN, 2048, 1, 1, 1, 1, -INFINITY,
                       -INFINITY, -INFINITY, -INFINITY, -INFINITY);
  EXPECT_VALUES(reduced("sum", x, -1, piece), -19, NAN, 2052, -INFINITY);
  EXPECT_VALUES(reduced("mean", x, -1, piece), -3.80078125, NAN, 410.5, -INFINITY);
  EXPECT_VALUES(reduced("min", x, -1, piece), -7, NAN, 1, -INFINITY);
  EXPECT_VALUES(reduced("max", x, -1, piece), -1, NAN, 2048, -INFINITY);
  EXPECT_VALUES(reduced("argmin", x, -1, piece), 2, 2, 1, 0);
  EXPECT_VALUES(reduced("argmax", x, -1, piece), 1, 2, 0, 0);
}

MODE_TEST(row_reduce, floats) { reduce_floats(0); }
MODE_TEST(row_reduce, floats_in_pieces) { reduce_floats(2); }

MODE_TEST(row_reduce, integers_and_other_axes) {
  td_array *x = VALUES(ARRAY(TD_I8, 2, 3, 2), -100, 100, -90, 100, -128, 100, 1, 2, 3, 4, 5, -6),
           *sums = reduced("sum", x, 1, 0);
  CHECK_INT(sums->dtype, TD_I64);
  EXPECT_VALUES(sums, -318, 300, 9, 0);
  EXPECT_VALUES(reduced("max", x, 1, 2), -90, 100, 5, 4);
  EXPECT_VALUES(reduced("argmax", VALUES(ARRAY(TD_BOOL, 5), 0, 0, 0, 1, 1), 0, 2), 3);
  EXPECT_VALUES(reduced("sum", ARRAY(TD_F32, 2, 0), 1, 0), 0, 0);
}

TEST(row_reduce, errors) {
  td_array *x = ARRAY(TD_F32, 2, 0), *out = ARRAY(TD_F32, 2);
  CHECK_ERROR(td_apply(td_operator_named("max"), td_args(BIND(x), BIND(out)), ERR), TD_ERR_ARGUMENT,
              "no element to pick");
  CHECK_ERROR(td_rms_norm(x, out, x, ERR), TD_ERR_ARGUMENT, "\"weight\" has the shape [2], but must be [0]");
  CHECK_ERROR(td_layer_norm(out, out, ARRAY(TD_I32, 2), out, ERR), TD_ERR_ARGUMENT, "\"bias\" is i32");
}
