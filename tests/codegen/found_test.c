/* Kernels that `tandem fuzz` once found to go wrong, shrunk. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/integer.h"
#include "tandem.h"
#include "tests/codegen/generated.h"
#include "tests/support/cleanups.h"
#include "tests/support/modes.h"

static td_kernel *found(const char *name) {
  td_kernel *kernel;
  CHECK_OK(td_kernel_load(test_format("tests/codegen/found/%s.td", name), &kernel, ERR));
  test_defer(test_free_kernel, kernel);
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

static td_array *strided(td_dtype dtype, int rank, const int64_t *shape, int stride_count, const int64_t *strides) {
  return VIEW(UNIFORM(ARRAY(dtype, 5000), -1, 1), 0, rank, shape, stride_count, strides);
}

/* The lanes of a warp left an atomic's loop one by one, stayed apart past a barrier, and the dot then did nothing. */
MODE_TEST_IN(found, lanes_apart_at_a_barrier, IN_INTERP | IN_CUDA) {
  td_array *in0 = strided(TD_F64, LIST(3, 68, 1), LIST(68, 1, 1)),
           *out1 = strided(TD_F64, LIST(1, 41, 48), LIST(1968, 48, 1));
  td_array *in2 = strided(TD_F64, LIST(3, 91, 4, 1), LIST(728, 8, 2, 2)),
           *out3 = strided(TD_F32, LIST(3, 33, 8), LIST(396, 12, 1));
  td_array *out4 = strided(TD_F32, LIST(1, 91, 8), LIST(728, 8, 1)), *out5 = strided(TD_F16, LIST(64), LIST(2));
  td_array *out6 = strided(TD_BF16, LIST(1, 3, 33, 8), LIST(792, 264, 8, 1));
  td_array *out7 = strided(TD_BF16, LIST(3, 1, 99, 8), LIST(1584, 1584, 16, 1));
  td_array *in9 = VALUES(strided(TD_I8, LIST(5, 2), LIST(16, 1)), 1, 1, 0, 0, 1, -1, 0, -1, 0, 0);
  td_array *in10 = CONSTANT(ARRAY(TD_I8, 5, 1), 1), *out11 = ARRAY(TD_F32, 1, 2, 3, 1);
  td_array *out12 = strided(TD_I32, LIST(3, 33, 8), LIST(264, 1, 33));
  harness_run(TEST_HERE, found("lanes_apart_at_a_barrier"),
              td_args(BIND(in0), BIND(out1), BIND(in2), BIND(out3), BIND(out4), BIND(out5), BIND(out6), BIND(out7),
                      BIND(in9), BIND(in10), BIND(out11), BIND(out12), td_bind("g0", 3), td_bind("g1", 1),
                      td_bind("g2", 3)),
              NULL);
  EXPECT_NEAR(out11, tanh(k < 3 ? 2 : -1), 1e-3);
}

/* With lanes that left the atomic's loop one by one, this never ended. */
MODE_TEST_IN(found, barrier_after_swaps, IN_DEVICES) {
  td_array *in0 = UNIFORM(ARRAY(TD_F32, 17, 48), -4, 4), *out1 = UNIFORM(ARRAY(TD_F32, 60, 3, 144), -4, 4);
  td_array *in3 = VIEW(UNIFORM(ARRAY(TD_F16, 44, 12), -4, 4), 11, LIST(44, 12), LIST(12, -1));
  td_array *out5 = LAID_OUT(INSET, TD_F32, 3, 17, 2), *in6 = strided(TD_U64, LIST(3, 48), LIST(0, 1));
  td_array *in8 = UNIFORM(ARRAY(TD_U64, 102, 7), 0, 40), *out10 = CONSTANT(LAID_OUT(UNALIGNED, TD_BOOL, 3, 34, 96), 0);
  td_array *out11 = CONSTANT(LAID_OUT(UNALIGNED, TD_BOOL, 3, 3, 9, 17), 0);
  const td_arg *args =
      td_args(BIND(in0), BIND(out1), BIND(in3), BIND(out5), BIND(in6), BIND(in8), BIND(out10), BIND(out11),
              td_bind("g0", 6), td_bind("g1", 3), td_bind("g2", 3), td_bind("scalar", 1.5));
  CHECK_OK(td_diff(found("barrier_after_swaps"), args, ERR, .exact = !test_mode_is(IN_SIM80), .skip_cause = true,
                   .call = TD_OPTIONS(td_call_options, .on = test_device(), .warps = 8)));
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

/* ptxas 13.0 dropped a negation when it fused two maxima. */
MODE_TEST(found, negated_maximum) {
  enum { ROWS = 64, COLUMNS = 12 };
  td_array *in0 = UNIFORM(ARRAY(TD_F32, ROWS, COLUMNS), -200, 200), *out1 = ARRAY(TD_I64, COLUMNS);
  harness_run(TEST_HERE, found("negated_maximum"), td_args(BIND(in0), BIND(out1)), NULL);
  int first_least[COLUMNS] = {0};
  for (int j = 0; j < COLUMNS; j++)
    for (int i = 0; i < ROWS; i++)
      if (ceil(trunc(AT(in0, i, j)) / 2) < ceil(trunc(AT(in0, first_least[j], j)) / 2)) first_least[j] = i;
  EXPECT_EACH(out1, first_least[k]);
}

/* The next step loaded the registers that a wgmma was still reading through a transpose. */
MODE_TEST_IN(found, transposed_operand_in_flight, IN_INTERP | IN_CUDA) {
  enum { ROWS = 60, COLUMNS = 55, DEPTH = 192, GATHERED = 128 };
  td_array *in0 = small_integers(ARRAY(TD_F16, ROWS, DEPTH)), *in1 = small_integers(ARRAY(TD_F16, GATHERED, DEPTH));
  td_array *in2 = UNIFORM(ARRAY(TD_I32, GATHERED), 0, GATHERED - 1), *out3 = ARRAY(TD_F32, ROWS, COLUMNS);
  harness_run(
      TEST_HERE, found("transposed_operand_in_flight"),
      td_args(BIND(in0), BIND(in1), BIND(in2), BIND(out3), td_bind("g0", 1), td_bind("g1", 1), td_bind("g2", 3)), NULL);
  double *wanted = test_alloc(sizeof(double[ROWS][COLUMNS]));
  for (int k = 0; k < ROWS * COLUMNS; k++)
    for (int d = 0; d < DEPTH; d++) wanted[k] += AT(in0, k / COLUMNS, d) * AT(in1, (int)AT(in2, k % COLUMNS), d);
  EXPECT_EACH(out3, wanted[k]);
}

/* Each step packed an operand from outside the loop into the registers that the last step's wgmma was reading. */
MODE_TEST_IN(found, operand_packed_in_flight, IN_INTERP | IN_CUDA) {
  enum { ROWS = 32, COLUMNS = 200, DEPTH = 64 };
  td_array *in0 = small_integers(ARRAY(TD_F16, DEPTH, COLUMNS)), *out1 = ARRAY(TD_F32, ROWS, COLUMNS);
  harness_run(TEST_HERE, found("operand_packed_in_flight"), td_args(BIND(in0), BIND(out1), td_bind("g0", 1)), NULL);
  double wanted[COLUMNS] = {0};
  for (int j = 0; j < COLUMNS; j++)
    for (int d = 0; d < DEPTH; d++) wanted[j] += 2 * d * AT(in0, d, j);
  EXPECT_EACH(out1, wanted[k % COLUMNS]);
}

/* ptxas copied the next step's prefetched operand into the registers that a wgmma was still reading. */
MODE_TEST_IN(found, prefetched_operand_in_flight, IN_INTERP | IN_CUDA) {
  enum { ROWS = 64, COLUMNS = 64, DEPTH = 512, GATHERED = 256 };
  td_array *in0 = small_integers(ARRAY(TD_F16, ROWS, DEPTH)), *in1 = small_integers(ARRAY(TD_F16, GATHERED * DEPTH));
  td_array *in2 = UNIFORM(ARRAY(TD_I32, COLUMNS), 0, GATHERED - 1), *out3 = ARRAY(TD_F16, ROWS, COLUMNS);
  const td_arg *args =
      td_args(BIND(in0), BIND(in1), BIND(in2), BIND(out3), td_bind("g0", 4), td_bind("g1", 1), td_bind("g2", 8));
  td_kernel *kernel = found("prefetched_operand_in_flight");
  harness_run(TEST_HERE, kernel, args, NULL);
  const double *left = harness_doubles(in0), *right = harness_doubles(in1);
  double *wanted = test_alloc(sizeof(double[ROWS][COLUMNS]));
  for (int64_t k = 0; k < (int64_t)ROWS * COLUMNS; k++) {
    const double *row = right + (int64_t)AT(in2, k % COLUMNS) * DEPTH;
    for (int d = 0; d < DEPTH; d++) wanted[k] += left[k / COLUMNS * DEPTH + d] * row[d];
  }
  EXPECT_EACH(out3, wanted[k]);
  char *text;
  CHECK_OK(td_emit(kernel, args, "lowered", &text, ERR));
  test_defer(free, text);
  CHECK(strstr(text, "wgmma") && !strstr(text, " late"));
}

/* In the branch for step 0, ptxas 13.0 took (step + 1) % 2 for 0. */
MODE_TEST_IN(found, inverted_index_in_a_branch, IN_INTERP | IN_CUDA) {
  td_array *in0 = CONSTANT(ARRAY(TD_E5M2, 1), 0), *in2 = CONSTANT(ARRAY(TD_E4M3, 1, 1, 1), 1);
  td_array *out4 = ARRAY(TD_E4M3, 1, 2, 1), *out5 = CONSTANT(ARRAY(TD_E5M2, 1, 2, 2, 1), 0);
  td_array *out6 = ARRAY(TD_E5M2, 1, 1, 1), *out7 = ARRAY(TD_E5M2, 1, 1, 3);
  const td_arg *args = td_args(BIND(in0), BIND(in2), BIND(out4), BIND(out5), BIND(out6), BIND(out7), td_bind("g0", 1),
                               td_bind("g1", 1), td_bind("g2", 1));
  td_kernel *kernel = found("inverted_index_in_a_branch");
  harness_run(TEST_HERE, kernel, args, NULL);
  EXPECT_EACH(out5, k == 1 ? 1.5 : 0);
  CHECK_CONTAINS(generated_program(kernel, args, "sm_90a", NULL)->source, "opaque_word(");
}

/* NVVM 13.0 put the store at column (4 + i) % 9 some 16 GB away. */
MODE_TEST_IN(found, remainder_in_an_address, IN_GPU | IN_SIM90) {
  td_array *in0 = UNIFORM(ARRAY(TD_U8, 8, 285), 0, 3), *in1 = VALUES(ARRAY(TD_I32, 3), 0, 1, 2);
  td_array *out2 = VIEW(CONSTANT(ARRAY(TD_F32, 133, 349), 0), 0, LIST(133, 347), LIST(349, 1));
  td_array *out3 = VIEW(CONSTANT(ARRAY(TD_U8, 3, 144, 128), 0), 0, LIST(3, 128, 144), LIST(18432, 1, 128));
  td_array *out4 = CONSTANT(LAID_OUT(UNALIGNED, TD_BF16, 3, 312, 46), 0);
  const td_arg *args = td_args(BIND(in0), BIND(in1), BIND(out2), BIND(out3), BIND(out4), td_bind("g0", 3),
                               td_bind("g1", 3), td_bind("scalar", 1.5));
  td_kernel *kernel = found("remainder_in_an_address");
  CHECK_CONTAINS(generated_program(kernel, args, "sm_90a", NULL)->source, "mov.b32 %0, %1;");
  CHECK_OK(td_diff(kernel, args, ERR, .exact = true, .skip_cause = true,
                   .call = TD_OPTIONS(td_call_options, .on = test_device(), .stages = 3)));
}

/* Each row spells the negation of an i16 in another way, and then needs its sign. */
static void negated_shorts(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), bits = td_bitcast(x, TD_U16), wide = td_cast(x, TD_I32);
  td_val negations[] = {td_neg(x),
                        td_abs(x),
                        td_sub(0, x),
                        td_mul(x, -1),
                        td_add(td_not(x), 1),
                        td_floor_div(x, -1),
                        td_cast(td_neg(bits), TD_I16),
                        td_cast(td_neg(wide), TD_I16),
                        td_cast(td_abs(wide), TD_I16)};
  td_ref out = td_output(b, "out", TD_I32, .block = td_dims(TD_WHOLE, TD_WHOLE));
  for (int i = 0; i < TD_COUNT(negations); i++)
    td_store(td_at(out, i), td_add(td_cast(td_min(negations[i], 0), TD_I32), td_cast(negations[i], TD_I32)));
}

/* ptxas 13.0 did not wrap the negation of the least i16. */
MODE_TEST(found, negated_shorts) {
  td_array *x = CONSTANT(ARRAY(TD_I16, 32), INT16_MIN), *out = ARRAY(TD_I32, 9, 32);
  RUN(negated_shorts, BIND(x), BIND(out));
  EXPECT_EACH(out, 2 * INT16_MIN);
  CHECK_CONTAINS(GENERATED(negated_shorts, td_args(BIND(x), BIND(out)), "sm_90a")->source, "opaque_word(");
}

static void short_fp8_dot(td_builder *b) {
  td_val x = td_cast(WHOLE_INPUT(b, "x"), TD_E4M3);
  store_result(b, td_dot(x, td_transpose(x)));
}

/* ptxas 13.0 widened the zeros that pad k to 2^-6, and every sum was 2^-10 too large. */
MODE_TEST_IN(found, padded_fp8_operands, IN_INTERP | IN_CUDA) {
  enum { SIDE = 16 };
  td_array *x = CONSTANT(ARRAY(TD_F32, SIDE, SIDE), 0.125), *out = LIKE(x, TD_F32);
  const td_arg *args = td_args(BIND(x), BIND(out));
  RUN_WITH(short_fp8_dot, args, .portable = true);
  EXPECT_EACH(out, 0.25);
  CHECK_CONTAINS(GENERATED(short_fp8_dot, args, "sm_100")->source, "opaque_word(0u)");
}

enum { STEADY_SIDE = 128, STEADY_STEPS = 3 };

/* The sum over blocks of y of (left y^T) y, where left is x, or a triangle of ones that no load gives. */
static void steady_operand(td_builder *b) {
  td_dims square = td_dims(STEADY_SIDE, STEADY_SIDE);
  td_ref y = td_input(b, "y", TD_F16, .block = td_dims(TD_WHOLE, STEADY_SIDE), .index = td_dims(0, 0));
  td_ref left = td_var(b, "left", WHOLE_INPUT(b, "x"));
  td_ref sums = td_var(b, "sums", td_full(b, TD_F32, square, 0));
  TD_FOR(b, step, 0, td_floor_div(td_extent(b, "y", 0), STEADY_SIDE)) {
    td_val block = td_load(td_at(y, td_ds(td_mul(step, STEADY_SIDE), STEADY_SIDE), TD_ALL));
    td_val triangle = td_cast(td_le(td_iota(b, square, 1), td_iota(b, square, 0)), TD_F16);
    td_val scores =
        td_cast(td_dot(td_param(b, "triangle", false) ? triangle : td_load(left), td_transpose(block)), TD_F16);
    td_store(sums, td_dot(scores, block, .acc = td_load(sums)));
  }
  store_result(b, td_load(sums));
}

/* ptxas 13.0 put the scores in the registers of the operand that the next step took again. */
MODE_TEST_IN(found, operand_of_every_step, IN_INTERP | IN_CUDA) {
  enum { SIDE = STEADY_SIDE, ROWS = STEADY_STEPS * SIDE };
  td_array *x = small_integers(ARRAY(TD_F16, SIDE, SIDE)), *y = small_integers(ARRAY(TD_F16, ROWS, SIDE));
  td_array *out = LIKE(x, TD_F32);
  for (int triangle = 0; triangle < 2; triangle++) {
    double *wanted = test_alloc(sizeof(double[SIDE][SIDE]));
    for (int i = 0; i < SIDE; i++)
      for (int row = 0; row < ROWS; row++) {
        double score = 0;
        for (int d = 0; d < SIDE; d++) score += (triangle ? d <= i : AT(x, i, d)) * AT(y, row, d);
        for (int d = 0; d < SIDE; d++) wanted[i * SIDE + d] += score * AT(y, row, d);
      }
    const td_arg *args = td_args(BIND(x), BIND(y), BIND(out), td_bind("triangle", triangle));
    RUN_WITH(steady_operand, args, .passes_off = "");
    EXPECT_EACH(out, wanted[k]);
    RUN_WITH(steady_operand, args, .passes_off = "simplify");
    EXPECT_EACH(out, wanted[k]);
    CHECK_CONTAINS(GENERATED(steady_operand, args, "sm_90a", .passes_off = triangle ? "simplify" : "")->source,
                   "never()");
  }
}

static void dot_into_a_later_var(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), product = td_dot(x, td_transpose(x));
  td_ref sum = td_var(b, "sum", product);
  TD_FOR(b, i, 0, td_extent(b, "x", 0)) td_store(sum, td_add(td_load(sum), 1));
  store_result(b, td_load(sum));
}

MODE_TEST(found, dot_into_a_later_var) {
  enum { SIDE = 16 };
  td_array *x = CONSTANT(ARRAY(TD_F32, SIDE, SIDE), 2), *out = LIKE(x, TD_F32);
  RUN(dot_into_a_later_var, BIND(x), BIND(out));
  EXPECT_EACH(out, 4 * SIDE + SIDE);
}

/* Stores a product but for the columns from `gap` to `gap` + 8. */
static void product_with_a_gap(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), product = td_dot(x, td_transpose(x));
  td_dims shape = td_shape_of(product);
  td_val column = td_iota(b, shape, 1);
  int gap = td_param(b, "gap", 0);
  td_store(td_output(b, "out", TD_F32, .shape = shape, .block = shape, .index = td_dims(0, 0), .partial = true),
           product, .mask = td_or(td_lt(column, gap), td_ge(column, gap + 8)));
}

/* The last panel of a staged store overlaps the one before, and got another part of the mask than its own. */
MODE_TEST_IN(found, mask_of_an_overlapping_panel, IN_INTERP | IN_CUDA | IN_PORTABLE) {
  enum { SIDE = 72, DEPTH = 16 };
  td_array *x = CONSTANT(ARRAY(TD_F16, SIDE, DEPTH), 1);
  for (int gap = 48; gap < 50; gap++) {
    td_array *out = CONSTANT(ARRAY(TD_F32, SIDE, SIDE), -1);
    RUN(product_with_a_gap, BIND(x), BIND(out), BIND(gap));
    EXPECT_EACH(out, k % SIDE >= gap && k % SIDE < gap + 8 ? -1 : DEPTH);
  }
}

static void nothing(td_builder *b) { td_sequential(b, td_static(td_size(b, "steps"))); }

TEST(found, empty_kernel_that_overlaps) {
  CHECK(GENERATED(nothing, td_args(td_bind("steps", 0)), "sm_90a", .overlap = TD_ON)->overlap);
}
