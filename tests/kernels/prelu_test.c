/* The ready PReLU. */
#include "tests/kernels/references.h"
#include "tests/support/cleanups.h"

static void activate(td_array *x, td_array *weight, array_layout layout) {
  td_array *out = harness_array(x->dtype, layout, x->rank, x->shape);
  APPLY("prelu", td_bind("x", NORMAL(x)), td_bind("weight", NORMAL(weight)), BIND(out));
  EXPECT_PRELU(x, weight, out);
}

/* The cases of FlagGems' own test, which allows a tolerance. These results are exact. */
static void flaggems_cases(td_dtype dtype) {
  static const int64_t shapes[][4] = {{2, 3}, {128, 256}, {512, 512}, {4, 8, 16}, {2, 32, 16, 16}, {2, 128, 64, 64}};
  for (int i = 0; i < 6; i++) {
    test_note("shape %d", i);
    td_array *x = harness_array(dtype, DENSE, 2 + (shapes[i][2] > 0) + (shapes[i][3] > 0), shapes[i]);
    if (test_is_instrumented() && td_array_elements(x) > 20000) continue;
    activate(x, SCALAR(dtype), DENSE);
    activate(x, ARRAY(dtype, shapes[i][1]), DENSE);
  }
}

MODE_TEST(prelu, flaggems_f16) { flaggems_cases(TD_F16); }
MODE_TEST(prelu, flaggems_bf16) { flaggems_cases(TD_BF16); }
MODE_TEST(prelu, flaggems_f32) { flaggems_cases(TD_F32); }

MODE_TEST(prelu, small_planes) {
  activate(ARRAY(TD_F16, 5, 37, 7, 7), ARRAY(TD_F16, 37), DENSE);
  activate(ARRAY(TD_F16, 3, 16, 14, 14), ARRAY(TD_F16, 16), DENSE);
}

MODE_TEST(prelu, casts_the_weight) {
  activate(ARRAY(TD_F64, 3, 5, 12), ARRAY(TD_F16, 5), DENSE);
  activate(ARRAY(TD_BF16, 3, 5, 24), ARRAY(TD_F32, 1, 5, 1), DENSE);
}

MODE_TEST(prelu, any_strides) {
  for (array_layout layout = TRANSPOSED; layout < LAYOUT_COUNT; layout++) {
    test_note("layout %d", layout);
    activate(LAID_OUT(layout, TD_F16, 3, 5, 21), LAID_OUT(layout, TD_F16, 5), layout);
  }
  test_note("channels last, into a dense output");
  activate(VIEW(ARRAY(TD_F16, 2, 9, 8, 70), 0, LIST(2, 70, 9, 8), LIST(5040, 1, 560, 70)), ARRAY(TD_F16, 70), DENSE);
}

MODE_TEST(prelu, low_ranks_and_empty) {
  activate(ARRAY(TD_F32, 7), ARRAY(TD_F32, 7), DENSE);
  activate(ARRAY(TD_F32, 0, 3, 4), ARRAY(TD_F32, 3), DENSE);
  activate(ARRAY(TD_F32, 2, 0), ARRAY(TD_F32, 0), DENSE);
  td_array *x = CONSTANT(SCALAR(TD_F32), -3), *weight = CONSTANT(ARRAY(TD_F32, 1), 0.5), *out = SCALAR(TD_F32);
  APPLY("prelu", BIND(x), BIND(weight), BIND(out));
  EXPECT_VALUES(out, -1.5);
}

MODE_TEST(prelu, special_values_in_place) {
  td_array *x = VALUES(ARRAY(TD_F32, 6), -8, 4, NAN, INFINITY, -INFINITY, -0.0);
  APPLY("prelu", BIND(x), td_bind("weight", -0.5), td_bind("out", x));
  EXPECT_VALUES(x, 4, 4, NAN, INFINITY, INFINITY, 0);
  CHECK_FLOAT(get_element(x, 5), -0.0);
}

TEST(prelu, errors_give_both_sizes) {
  td_array *x = ARRAY(TD_F16, 2, 4, 5), *out = LIKE(x, TD_F16);
  CHECK_ERROR(td_prelu(x, ARRAY(TD_F16, 5), out, ERR), TD_ERR_ARGUMENT,
              "has 5 elements, but \"x\" [2, 4, 5] has 4 channels");
  CHECK_ERROR(td_prelu(SCALAR(TD_F16), ARRAY(TD_F16, 3), SCALAR(TD_F16), ERR), TD_ERR_ARGUMENT,
              "has 3 elements, but a 0-d \"x\" has 1 channel");
  CHECK_ERROR(td_prelu(x, ARRAY(TD_F16, 2, 2), out, ERR), TD_ERR_ARGUMENT, "along one axis");
  CHECK_ERROR(td_prelu(ARRAY(TD_I32, 4), ARRAY(TD_F16, 1), out, ERR), TD_ERR_ARGUMENT, "\"x\" is i32");
}

/* In place, so that it takes 6 GiB and not 12. */
LARGE_MODE_TEST_IN(prelu, past_two_billion_elements, IN_INTERP | IN_DEVICES) {
  const int64_t plane = 1 << 29, count = 6 * plane;
  if (test_mode_is(IN_OPENCL) && td_device_describe(test_device())->memory_bytes / 4 < 2 * count)
    SKIP("this device may not allocate 6 GiB at once");
  td_array *x = test_alloc(sizeof *x), *weight = VALUES(ARRAY(TD_F16, 3), 0.5, 0.25, 0.125);
  CHECK_OK(td_array_alloc(NULL, TD_F16, TD_SHAPE(2, 3, plane), x, ERR));
  test_defer(test_free_array, x);
  uint16_t *bits = x->data, minus_one = (uint16_t)narrow_from_double(narrow_format_of(TD_F16), -1);
  for (int64_t k = 0; k < count; k++) bits[k] = minus_one;
  CHECK_OK(td_prelu(x, weight, x, ERR));
  CHECK_FLOAT(get_element(x, INT64_C(1) << 31), -0.25);
  CHECK_FLOAT(get_element(x, count - 1), -0.125);
  for (int64_t k = 0; k < count; k += plane) {
    CHECK_FLOAT(get_element(x, k), -get_element(weight, k / plane % 3));
    CHECK(memcmp(bits + k, bits + k + 1, (size_t)(plane - 1) * sizeof *bits) == 0);
  }
}
