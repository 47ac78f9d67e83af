/* The ready GEMM, its template, and the examples' GEMMs. */
#include "examples/kernels/gemm.h"
#include "ops/gemm_blocks.h"
#include "tests/kernels/references.h"
#include "tests/support/cleanups.h"

#include <stdlib.h>
#include <string.h>

static void multiply(td_dtype dtype, array_layout layout, int64_t m, int64_t n, int64_t k) {
  test_note("%s, layout %d, M = %d, N = %d, K = %d", td_dtype_name(dtype), layout, (int)m, (int)n, (int)k);
  td_array *a = NORMAL(LAID_OUT(layout, dtype, m, k)), *b = NORMAL(LAID_OUT(layout, dtype, n, k));
  td_array *out = LAID_OUT(layout, td_dtype_size(dtype) == 1 ? TD_BF16 : dtype, m, n);
  APPLY("gemm", BIND(a), BIND(b), BIND(out));
  EXPECT_GEMM(a, b, out);
}

MODE_TEST(gemm, any_number_of_rows) {
  multiply(TD_F16, DENSE, 0, 72, 136);
  multiply(TD_F16, DENSE, 1, 72, 136);
  multiply(TD_F16, DENSE, 17, 72, 136);
  multiply(TD_F16, DENSE, 64, 128, 64);
  multiply(TD_F16, DENSE, 969, 72, test_is_instrumented() ? 8 : 136);
}

MODE_TEST(gemm, few_rows_and_a_long_k) {
  multiply(TD_F16, DENSE, 5, 72, 1096);
  multiply(TD_F16, DENSE, 33, 72, 600);
}

MODE_TEST(gemm, odd_n_and_k) {
  multiply(TD_F16, DENSE, 70, 21, 37);
  multiply(TD_F16, DENSE, 3, 1, 1);
}

MODE_TEST(gemm, empty_k_gives_zeros) {
  td_array *a = ARRAY(TD_F16, 3, 0), *b = ARRAY(TD_F16, 4, 0), *out = CONSTANT(ARRAY(TD_F16, 3, 4), 7);
  APPLY("gemm", BIND(a), BIND(b), BIND(out));
  EXPECT_EACH(out, 0);
  multiply(TD_F16, DENSE, 5, 0, 8);
}

MODE_TEST(gemm, rows_that_end_inside_a_vector) { multiply(TD_F16, INSET, 70, 21, 75); }
MODE_TEST_IN(gemm, long_rows_that_end_inside_a_vector, IN_CUDA) { multiply(TD_F16, INSET, 130, 333, 75); }
MODE_TEST(gemm, unaligned) { multiply(TD_F16, UNALIGNED, 70, 72, 136); }
MODE_TEST(gemm, transposed_strides) { multiply(TD_F16, TRANSPOSED, 72, 80, 136); }
MODE_TEST(gemm, negative_strides) { multiply(TD_F16, REVERSED, 17, 24, 72); }
MODE_TEST(gemm, bf16) { multiply(TD_BF16, DENSE, 70, 72, 136); }
MODE_TEST(gemm, f32) { multiply(TD_F32, DENSE, 70, 72, 44); }
MODE_TEST(gemm, f64) { multiply(TD_F64, DENSE, 70, 9, 21); }
MODE_TEST(gemm, e4m3) { multiply(TD_E4M3, DENSE, 70, 72, 144); }

static void multiply_in_blocks(int bm, int bn) {
  bool small = test_is_instrumented();
  td_array *a = NORMAL(ARRAY(TD_F16, small ? 130 : 300, small ? 72 : 520));
  td_array *b = NORMAL(ARRAY(TD_F16, small ? 8 : 264, a->shape[1])), *out = ARRAY(TD_F16, a->shape[0], b->shape[0]);
  APPLY("gemm", BIND(a), BIND(b), BIND(out), BIND(bm), BIND(bn));
  EXPECT_GEMM(a, b, out);
}

MODE_TEST(gemm, blocks_128_by_64) { multiply_in_blocks(128, 64); }
MODE_TEST(gemm, blocks_128_by_128) { multiply_in_blocks(128, 128); }
MODE_TEST(gemm, blocks_128_by_256) { multiply_in_blocks(128, 256); }
MODE_TEST(gemm, blocks_192_by_256) { multiply_in_blocks(192, 256); }

/* 88 rows are swapped with the columns. 200 columns leave in panels that overlap, and are shared in fifties. */
MODE_TEST_IN(gemm, blocks_with_odd_sides, IN_INTERP | IN_CUDA | IN_PORTABLE) {
  static const int blocks[][3] = {{88, 128, 2}, {128, 200, 4}, {128, 96, 1}};
  td_array *a = NORMAL(ARRAY(TD_F16, test_is_instrumented() ? 8 : 600, 328)), *b = NORMAL(ARRAY(TD_F16, 408, 328));
  for (int i = 0; i < 3; i++) {
    td_array *out = ARRAY(TD_F16, a->shape[0], 408);
    const td_arg *args = td_args(BIND(a), BIND(b), BIND(out), td_bind("bm", blocks[i][0]), td_bind("bn", blocks[i][1]));
    harness_apply(TEST_HERE, td_operator_named("gemm"), args, TD_OPTIONS(td_call_options, .cluster = blocks[i][2]));
    EXPECT_GEMM(a, b, out);
  }
}

/* Which block a size gets depends on the estimate, so these name it. M, N and K all end inside a block. */
static void multiply_in_listed_blocks(td_dtype dtype, td_dtype result, int first, int stride) {
  bool small = test_is_instrumented();
  int m = small ? 9 : test_mode_is(IN_SIM90) ? 270 : test_mode_is(IN_SIM80) ? 70 : 530;
  int n = small ? 8 : test_mode_is(IN_SIM80) ? 72 : 280, depth = small ? 16 : test_mode_is(IN_SIM80) ? 144 : 656;
  td_array *a = UNIFORM(ARRAY(dtype, m, depth), -3, 3), *b = UNIFORM(ARRAY(dtype, n, depth), -3, 3);
  product p = reference_product(a, b, ARRAY(result, a->shape[0], b->shape[0]));
  td_gemm_block block;
  for (int block_shape = first; td_gemm_block_at(block_shape, &block); block_shape += stride) {
    test_note("block_shape=%d", block_shape);
    td_array *out = ARRAY(result, a->shape[0], b->shape[0]);
    const td_arg *args = td_args(BIND(a), BIND(b), BIND(out), BIND(block_shape));
    harness_apply(TEST_HERE, td_operator_named("gemm"), args, TD_OPTIONS(td_call_options, .watchdog = true));
    EXPECT_NEAR(out, p.values[k], p.errors[k] + (result == TD_I32 ? 0 : harness_half_step(result, p.values[k])));
  }
}

/* Between them these take nearly half of the blocks, and the large tests take all. */
MODE_TEST_IN(gemm, blocks_in_f16, IN_INTERP | IN_CUDA) { multiply_in_listed_blocks(TD_F16, TD_F16, 0, 9); }
MODE_TEST_IN(gemm, blocks_in_bf16, IN_INTERP | IN_CUDA) { multiply_in_listed_blocks(TD_BF16, TD_BF16, 3, 9); }
MODE_TEST_IN(gemm, blocks_in_i8, IN_INTERP | IN_CUDA) { multiply_in_listed_blocks(TD_I8, TD_I32, 4, 9); }
MODE_TEST_IN(gemm, blocks_in_e4m3, IN_INTERP | IN_CUDA) { multiply_in_listed_blocks(TD_E4M3, TD_BF16, 7, 9); }

LARGE_MODE_TEST_IN(gemm, every_block_in_f16, IN_INTERP | IN_CUDA) { multiply_in_listed_blocks(TD_F16, TD_F16, 0, 1); }
LARGE_MODE_TEST_IN(gemm, every_block_in_i8, IN_INTERP | IN_CUDA) { multiply_in_listed_blocks(TD_I8, TD_I32, 0, 1); }
LARGE_MODE_TEST_IN(gemm, every_block_in_e4m3, IN_INTERP | IN_CUDA) {
  multiply_in_listed_blocks(TD_E4M3, TD_BF16, 0, 1);
}

TEST(gemm, transposed_operands_come_in_wide_panels) {
  for (int side = 1024; side <= 8192; side += 512) {
    test_note("a side of %d", side);
    td_array a = td_array_of(NULL, TD_BF16, 2048, 4096), b = td_array_of(NULL, TD_BF16, side, 4096);
    td_array out = td_array_of(NULL, TD_BF16, 2048, side);
    a.strides[0] = b.strides[0] = 1, a.strides[1] = 2048, b.strides[1] = side;
    td_gemm_block block;
    CHECK(td_gemm_block_at(td_choose_gemm_block(&a, &b, &out, true, false), &block));
    CHECK(block.rows % 32 == 0 && block.columns % 32 == 0);
  }
}

/* More tiles than a GPU has multiprocessors, so that a persistent block takes several. */
MODE_TEST_IN(gemm, several_waves, IN_CUDA | IN_PORTABLE) {
  multiply(TD_F16, DENSE, test_mode_is(IN_SIM) ? 600 : 2400, test_mode_is(IN_SIM) ? 520 : 2040, 72);
}

LARGE_MODE_TEST(gemm, served_sizes) {
  multiply(TD_F16, DENSE, 1, 2048, 4096);
  multiply(TD_F16, DENSE, 17, 2048, 4096);
  multiply(TD_F16, DENSE, 969, 2048, 4096);
}

MODE_TEST(gemm, i8_is_exact) {
  td_array *a = UNIFORM(ARRAY(TD_I8, 70, 144), -128, 127), *b = UNIFORM(ARRAY(TD_I8, 40, 144), -128, 127);
  td_array *out = ARRAY(TD_I32, 70, 40);
  APPLY("gemm", BIND(a), BIND(b), BIND(out));
  EXPECT_GEMM(a, b, out);
}

MODE_TEST(gemm, tf32_only_on_request) {
  td_array *a = CONSTANT(ARRAY(TD_F32, 16, 16), 1 + 0x1p-12), *b = CONSTANT(ARRAY(TD_F32, 16, 16), 1);
  td_array *out = ARRAY(TD_F32, 16, 16);
  APPLY("gemm", BIND(a), BIND(b), BIND(out));
  EXPECT_EACH(out, 16.00390625);
  APPLY("gemm", BIND(a), BIND(b), BIND(out), td_bind("tf32", 1));
  EXPECT_EACH(out, 16);
}

TEST(gemm, tf32_leaves_other_dtypes_alone) {
  td_array *a = NORMAL(ARRAY(TD_F64, 5, 16)), *b = NORMAL(ARRAY(TD_F64, 3, 16)), *out = ARRAY(TD_F64, 5, 3);
  APPLY("gemm", BIND(a), BIND(b), BIND(out), td_bind("tf32", 1));
  EXPECT_GEMM(a, b, out);
}

MODE_TEST(gemm, transposed_operands) {
  td_array *a = NORMAL(ARRAY(TD_F16, 72, 80)), *b = NORMAL(ARRAY(TD_F16, 72, 24)), *out = ARRAY(TD_F16, 80, 24);
  APPLY("gemm", BIND(a), BIND(b), BIND(out), td_bind("transpose_a", 1), td_bind("transpose_b", 1));
  EXPECT_GEMM(reference_transposed(a), reference_transposed(b), out);
}

MODE_TEST(gemm, batches_broadcast) {
  td_array *a = NORMAL(ARRAY(TD_F16, 2, 1, 66, 24)), *b = NORMAL(ARRAY(TD_F16, 3, 8, 24));
  td_array *out = ARRAY(TD_F16, 2, 3, 66, 8);
  APPLY("gemm", BIND(a), BIND(b), BIND(out));
  EXPECT_GEMM(a, b, out);
}

MODE_TEST(gemm, scale_and_bias) {
  td_array *a = UNIFORM(ARRAY(TD_I8, 70, 32), -9, 9), *b = UNIFORM(ARRAY(TD_I8, 24, 32), -9, 9);
  td_array *scale = UNIFORM(ARRAY(TD_F32, 70, 1), 0.5, 1), *bias = NORMAL(ARRAY(TD_BF16, 24));
  td_array *out = ARRAY(TD_BF16, 70, 24);
  APPLY("gemm", BIND(a), BIND(b), BIND(scale), BIND(bias), BIND(out));
  product p = reference_product(a, b, out);
  EXPECT_EACH(out, harness_rounded(TD_BF16, (float)((float)(p.values[k] * AT(scale, k / 24, 0)) + AT(bias, k % 24))));
}

MODE_TEST(gemm, groups_of_any_size) {
  td_array *a = NORMAL(ARRAY(TD_BF16, 200, 72)), *b = NORMAL(ARRAY(TD_BF16, 7, 24, 72)), *out = ARRAY(TD_BF16, 200, 24);
  td_array *group_ends = VALUES(ARRAY(TD_I32, 7), 0, 3, 3, 10, 64, 170, 190);
  APPLY("gemm", BIND(a), BIND(b), BIND(group_ends), BIND(out));
  int64_t begin = 0;
  for (int64_t g = 0, end; g < 7; g++, begin = end) {
    end = (int64_t)AT(group_ends, g);
    EXPECT_GEMM(VIEW(a, begin * 72, LIST(end - begin, 72), LIST(72, 1)),
                VIEW(b, g * 24 * 72, LIST(24, 72), LIST(72, 1)),
                VIEW(out, begin * 24, LIST(end - begin, 24), LIST(24, 1)));
  }
  const td_array *rest = VIEW(out, begin * 24, LIST(10, 24), LIST(24, 1));
  EXPECT_EACH(rest, NAN);
}

static td_val leaky_residual(td_builder *b, td_val z, const td_val *inputs, const void *user) {
  (void)b;
  return td_add(td_max(z, td_mul(z, *(const double *)user)), inputs[0]);
}

MODE_TEST(gemm, epilogue_updates_a_residual_in_place) {
  static const double slope = 0.25;
  td_operator *op;
  CHECK_OK(td_gemm_new(leaky_residual, &op, ERR, .inputs = {"residual"}, .output_dtype = TD_F32, .user = &slope));
  test_defer(test_free_operator, op);
  td_array *a = NORMAL(ARRAY(TD_F16, 70, 72)), *b = NORMAL(ARRAY(TD_F16, 24, 72)), *out = NORMAL(ARRAY(TD_F32, 70, 24));
  const double *before = harness_doubles(out);
  harness_apply(TEST_HERE, op, td_args(BIND(a), BIND(b), td_bind("residual", out), BIND(out)), NULL);
  product p = reference_product(a, b, out);
  EXPECT_NEAR(out, fmax(p.values[k], p.values[k] * slope) + before[k], p.errors[k] + 4e-6);
}

MODE_TEST(gemm, allocates_its_output_for_host_arrays) {
  td_array *a = NORMAL(ARRAY(TD_F16, 17, 136)), *b = NORMAL(ARRAY(TD_F16, 72, 136)), made;
  CHECK_OK(td_apply(td_operator_named("gemm"), td_args(BIND(a), BIND(b), td_bind_new("out", &made)), ERR));
  td_array *out = ARRAY(TD_F16, 17, 72);
  td_status status = td_array_copy(out, &made, ERR);
  td_array_free(&made);
  CHECK_INT(status, TD_OK);
  EXPECT_GEMM(a, b, out);
  CHECK_OK(td_gemm(a, b, CONSTANT(out, NAN), ERR));
  EXPECT_GEMM(a, b, out);
}

TEST(gemm, a_few_programs_serve_every_m) {
  /* Fewer than there are block shapes, since some suit only other N and K. */
  enum { PROGRAMS = 14 };
  char *sources[PROGRAMS] = {0};
  for (int64_t m = 1; m < 100000; m += m < 3 ? 1 : m / 2) {
    test_note("M = %d", (int)m);
    td_array a = td_array_of(NULL, TD_F16, m, 4096), b = td_array_of(NULL, TD_F16, 2048, 4096);
    td_plan plan;
    char *source;
    CHECK_OK(td_operator_plan(td_operator_named("gemm"), td_args(td_bind("a", &a), td_bind("b", &b)), &plan, ERR));
    CHECK_OK(td_emit(plan.kernel, plan.args, "sm_90a", &source, ERR));
    test_defer(free, source);
    int i = 0;
    while (i < PROGRAMS && sources[i] && strcmp(sources[i], source) != 0) i++;
    CHECK_MSG(i < PROGRAMS, "this is one program more");
    sources[i] = source;
  }
  CHECK(sources[5]);
}

static char *source_for_one_column(int64_t m, int64_t stride) {
  td_array a = td_array_of(NULL, TD_F16, m, 4096), b = td_array_of(NULL, TD_F16, 1, 4096);
  b.strides[0] = stride;
  td_plan plan;
  char *source;
  CHECK_OK(td_operator_plan(td_operator_named("gemm"), td_args(td_bind("a", &a), td_bind("b", &b)), &plan, ERR));
  CHECK_OK(td_emit(plan.kernel, plan.args, "sm_90a", &source, ERR));
  test_defer(free, source);
  return source;
}

TEST(gemm, the_stride_of_a_lone_row_changes_nothing) {
  for (int64_t m = 10; m < 100000; m *= 3) CHECK(!strcmp(source_for_one_column(m, 4096), source_for_one_column(m, 1)));
}

TEST(gemm, errors_name_the_operand) {
  td_array *a = ARRAY(TD_F16, 3, 8), *b = ARRAY(TD_F16, 4, 8), *out = ARRAY(TD_F16, 3, 4);
  CHECK_ERROR(td_gemm(a, ARRAY(TD_F32, 4, 8), out, ERR), TD_ERR_ARGUMENT,
              "\"b\" is f32, but must have the dtype of \"a\"");
  CHECK_ERROR(td_gemm(ARRAY(TD_I32, 3, 8), b, out, ERR), TD_ERR_ARGUMENT, "\"a\" is i32");
  CHECK_ERROR(td_gemm(ARRAY(TD_F16, 8), b, out, ERR), TD_ERR_ARGUMENT, "\"a\" has rank 1");
  CHECK_ERROR(td_gemm(a, ARRAY(TD_F16, 8, 4), out, ERR), TD_ERR_ARGUMENT,
              "\"b\" is [8, 4] with K = 4; b is read as [N, K], so pass transpose_b=1");
  CHECK_ERROR(td_gemm(a, b, ARRAY(TD_F16, 4, 3), ERR), TD_ERR_ARGUMENT,
              "\"out\" has the shape [4, 3], but these inputs give [3, 4]");
  CHECK_ERROR(td_gemm(a, b, ARRAY(TD_F32, 3, 4), ERR), TD_ERR_ARGUMENT, "\"out\" is f32, but these inputs give f16");
  CHECK_ERROR(td_gemm(ARRAY(TD_F16, 2, 3, 8), ARRAY(TD_F16, 5, 4, 8), out, ERR), TD_ERR_ARGUMENT,
              "batch axes must broadcast");
  CHECK_ERROR(td_gemm(a, b, VIEW(a, 0, LIST(3, 4), LIST(4, 1)), ERR), TD_ERR_ARGUMENT, "shares memory with \"a\"");
  CHECK_ERROR(td_apply(td_operator_named("gemm"), td_args(BIND(a), BIND(b), td_bind("bias", a), BIND(out)), ERR),
              TD_ERR_ARGUMENT, "\"bias\" has the shape [3, 8], which does not broadcast to the output's [3, 4]");
}

MODE_TEST(gemm_example, bias_and_activation) {
  td_array *a = NORMAL(ARRAY(TD_F16, 130, 72)), *b = NORMAL(ARRAY(TD_F16, test_is_instrumented() ? 8 : 264, 72));
  td_array *bias = NORMAL(ARRAY(TD_F16, b->shape[0])), *out = ARRAY(TD_F16, 130, b->shape[0]);
  RUN(gemm_bias_relu, BIND(a), BIND(b), BIND(bias), BIND(out));
  product p = reference_product(a, b, out);
  for (int64_t k = 0; k < td_array_elements(out); k++)
    p.values[k] = fmax(p.values[k] + harness_broadcast_at(bias, out, k), 0);
  EXPECT_NEAR(out, p.values[k], p.errors[k] + harness_half_step(TD_F16, p.values[k]));
}

MODE_TEST(gemm_example, b_as_k_by_n) {
  td_array *a = NORMAL(ARRAY(TD_F16, 130, 136)), *b = NORMAL(ARRAY(TD_F16, 136, test_is_instrumented() ? 8 : 264));
  td_array *out = ARRAY(TD_F16, 130, b->shape[1]);
  RUN(gemm_kn, BIND(a), BIND(b), BIND(out));
  EXPECT_GEMM(a, reference_transposed(b), out);
}
