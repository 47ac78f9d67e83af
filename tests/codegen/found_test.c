/* Kernels that `tandem fuzz` once found to go wrong, shrunk. */
#include "tandem.h"
#include "tests/kernels/harness.h"
#include "tests/support/modes.h"

static void free_kernel(void *kernel) { td_kernel_free(kernel); }

static td_kernel *found(const char *name) {
  td_kernel *kernel;
  CHECK_OK(td_kernel_load(test_format("tests/codegen/found/%s.td", name), &kernel, ERR));
  test_defer(free_kernel, kernel);
  return kernel;
}

MODE_TEST_IN(found, branch_around_a_barrier, IN_INTERP | IN_DEVICES) {
  float values[12 * 2 * 8] = {0};
  td_array out = td_array_of(values, TD_F32, 12, 2, 8);
  CHECK_OK(td_call(found("branch_around_a_barrier"), td_args(td_bind("out", &out), td_bind("g0", 4)), ERR));
  for (int i = 0; i < 12 * 2 * 8; i++) CHECK_FLOAT(values[i], i % 8);
}

/* PoCL's compiler never finished this one while its loop was left in the middle. */
MODE_TEST_IN(found, leave_between_barriers, IN_INTERP | IN_DEVICES) {
  enum { ROWS = 16, PART = 12 * 3, POINTS = 3 };
  uint16_t x[ROWS * 3 * PART], sums[POINTS * ROWS * PART];
  for (int i = 0; i < ROWS * 3 * PART; i++) x[i] = (uint16_t)i;
  td_array in = td_array_of(x, TD_U16, ROWS, 36, 3), out = td_array_of(sums, TD_U16, POINTS, ROWS, 12, 3);
  const td_arg *args = td_args(td_bind("in0", &in), td_bind("out3", &out), td_bind("g0", POINTS), td_bind("g1", 3));
  CHECK_OK(td_call(found("leave_between_barriers"), args, ERR, .warps = 8, .passes_off = "promote"));
  for (int i = 0; i < POINTS * ROWS * PART; i++) CHECK_INT(sums[i], 3 * x[(i / PART % ROWS * 3 + 1) * PART + i % PART]);
}

/* PoCL's vectoriser stored eight of them as one byte, and read them back as eight. */
MODE_TEST_IN(found, bools_across_a_barrier, IN_OPENCL) {
  td_array *in0 = UNIFORM(ARRAY(TD_I32, 3, 17, 64), -9, 9), *in1 = NORMAL(ARRAY(TD_F32, 17, 64));
  td_array *in2 = UNIFORM(ARRAY(TD_BOOL, 17, 192), 0, 1), *out5 = CONSTANT(ARRAY(TD_BOOL, 46, 14), 0);
  td_array *out7 = ARRAY(TD_F32, 3, 17, 64), *out9 = CONSTANT(ARRAY(TD_BOOL, 9, 160), 0),
           *out11 = ARRAY(TD_I64, 51, 64);
  const td_arg *args = td_args(BIND(in0), BIND(in1), BIND(in2), BIND(out5), BIND(out7), BIND(out9), BIND(out11),
                               td_bind("g0", 3), td_bind("g1", 5));
  CHECK_OK(td_diff(found("bools_across_a_barrier"), args, ERR, .exact = true, .skip_cause = true,
                   .call = TD_OPTIONS(td_call_options, .on = test_device(), .warps = 2)));
}

/* The lanes of a warp leave the atomic's loop one by one, and the dot needs them all at once. */
static void dot_after_atomics(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), wide = td_cast(x, TD_F32);
  td_ref top = td_output(b, "top", TD_F16, .partial = true);
  td_atomic_max(td_at(top, td_mod(td_cast(wide, TD_I32), 2)), x);
  td_val y = td_load(td_input(b, "y", TD_F16, .fill = td_number(1)));
  WHOLE_OUTPUT(b, "product", td_dot(y, y));
}

MODE_TEST_IN(found, lanes_apart_at_a_barrier, IN_INTERP | IN_CUDA | IN_PORTABLE) {
  td_array *x = UNIFORM(ARRAY(TD_I32, 16, 16), 0, 40), *top = CONSTANT(ARRAY(TD_F16, 2), 0);
  td_array *halves = harness_values(LIKE(x, TD_F16), 256, harness_doubles(x)), *product = LIKE(x, TD_F32);
  RUN(dot_after_atomics, td_bind("x", halves), td_bind("y", halves), BIND(top), BIND(product));
  double wanted[256] = {0};
  for (int k = 0; k < 256 * 16; k++) wanted[k / 16] += AT(x, k / 256, k % 16) * AT(x, k % 16, k / 16 % 16);
  EXPECT_EACH(product, wanted[k]);
}

/* ptxas once moved the rounding of the sums above the wait for the last step's matrix instructions. */
MODE_TEST_IN(found, read_before_the_last_wait, IN_INTERP | IN_CUDA) {
  enum { M = 40, N = 384, K = 768, BF16_ONE = 0x3f80, F16_768 = 0x6200 };
  uint16_t *ones = test_alloc((size_t)N * K * sizeof *ones), *sums = test_alloc((size_t)M * N * sizeof *sums);
  for (int i = 0; i < N * K; i++) ones[i] = BF16_ONE;
  td_array a = td_array_of(ones, TD_BF16, M, K), b = td_array_of(ones, TD_BF16, N, K);
  td_array out = td_array_of(sums, TD_F16, M, N);
  const td_arg *args = td_args(td_bind("in0", &a), td_bind("in1", &b), td_bind("out2", &out), td_bind("g0", 5),
                               td_bind("g1", 3), td_bind("g2", 6));
  CHECK_OK(td_call(found("read_before_the_last_wait"), args, ERR, .warps = 8, .stages = 4, .watchdog = true));
  for (int i = 0; i < M * N; i++) CHECK_INT(sums[i], F16_768);
}
