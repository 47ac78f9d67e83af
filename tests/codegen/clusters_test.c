/* Blocks that work together: split reductions, shared loads, and the order of tasks. */
#include <string.h>

#include "examples/kernels/gemm.h"
#include "tests/codegen/generated.h"
#include "tests/kernels/references.h"

enum { SIDE = 64, ON_CUDA = IN_INTERP | IN_CUDA | IN_PORTABLE };

typedef enum ending { STORE, SUM_ROWS, OVERWRITE_ZEROS, MULTIPLY_AGAIN } ending;

static void split_gemm(td_builder *b) {
  int bm = td_param(b, "bm", SIDE), end = td_param(b, "ending", STORE);
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, bm)), j = td_parallel(b, td_cdiv(n, SIDE));
  td_val step = td_reduction(b, td_cdiv(k, SIDE));
  td_ref x = td_input(b, "x", TD_F16, .shape = td_dims(m, k), .block = td_dims(bm, SIDE), .index = td_dims(i, step),
                      .fill = td_number(0));
  td_ref w = td_input(b, "w", TD_F16, .shape = td_dims(n, k), .block = td_dims(SIDE, SIDE), .index = td_dims(j, step),
                      .fill = td_number(0));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(m, n), .block = td_dims(bm, SIDE), .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bm, SIDE), .combine = "add");

  TD_WHEN(td_is_first(step)) {
    td_store(acc, 1);
    if (end == OVERWRITE_ZEROS) td_store(out, 0);
  }
  td_store(acc, td_dot(td_load(x), td_transpose(td_load(w)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) {
    td_val sum = td_load(acc);
    if (end == SUM_ROWS) sum = td_add(sum, td_sum(sum, .axes = td_axes(0), .keep_dims = true));
    if (end == MULTIPLY_AGAIN) {
      td_val same = td_eq(td_iota(b, td_dims(SIDE, SIDE), 0), td_iota(b, td_dims(SIDE, SIDE), 1));
      sum = td_dot(td_cast(sum, TD_F16), td_cast(same, TD_F16));
    }
    td_store(out, sum);
  }
}

/* The rows fill their blocks, so that a sum over them sees no padding. */
static const td_program *check_split(int parts, int bm, int depth, ending end) {
  test_note("split=%d bm=%d k=%d ending=%d", parts, bm, depth, end);
  enum { COLUMNS = 72 };
  td_array *x = small_integers(ARRAY(TD_F16, 2 * bm, depth)), *w = small_integers(ARRAY(TD_F16, COLUMNS, depth));
  td_array *out = ARRAY(TD_F32, 2 * bm, COLUMNS);
  const td_arg *args = td_args(BIND(x), BIND(w), BIND(out), td_bind("bm", bm), td_bind("ending", (int)end));
  RUN_WITH(split_gemm, args, .split = parts);

  double *sums = reference_product(x, w, out).values, totals[2][COLUMNS] = {{0}};
  for (int k = 0; end == SUM_ROWS && k < 2 * bm * COLUMNS; k++) totals[k / COLUMNS / bm][k % COLUMNS] += sums[k] + 1;
  EXPECT_EACH(out, sums[k] + 1 + totals[k / COLUMNS / bm][k % COLUMNS]);
  const td_program *program = GENERATED(split_gemm, args, "sm_90a", .split = parts);
  CHECK_INT(program->cluster, parts);
  return program;
}

MODE_TEST_IN(split, into_any_number_of_parts, ON_CUDA) {
  for (int parts = 2; parts <= 8; parts *= 2)
    CHECK(remarks(check_split(parts, parts == 4 ? 16 : SIDE, 11 * SIDE - 8, STORE), TD_REMARK_SHARED_MERGE));
}

MODE_TEST_IN(split, into_more_parts_than_steps, ON_CUDA) {
  check_split(8, SIDE, SIDE, STORE);
  check_split(8, SIDE, 3 * SIDE, STORE);
}

MODE_TEST_IN(split, has_one_owner_if_warps_depend_on_each_other, ON_CUDA) {
  for (ending end = SUM_ROWS; end <= MULTIPLY_AGAIN; end++)
    CHECK(remarks(check_split(4, SIDE, 3 * SIDE, end), TD_REMARK_FIRST_BLOCK_MERGES));
}

static void column_maxima(td_builder *b) {
  td_val rows = td_size(b, "rows"), step = td_reduction(b, td_cdiv(rows, 8));
  td_ref x = td_input(b, "x", TD_I32, .shape = td_dims(rows, 100), .block = td_dims(8, 100), .index = td_dims(step, 0),
                      .fill = td_number(INT32_MIN));
  td_ref out = td_output(b, "out", TD_I32, .shape = td_dims(100));
  td_ref top = td_scratch(b, "top", TD_I32, .block = td_dims(100), .combine = "max");
  TD_WHEN(td_is_first(step)) td_store(top, INT32_MIN);
  td_store(top, td_max(td_load(top), td_reduce_max(td_load(x), .axes = td_axes(0))));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(top));
}

MODE_TEST_IN(split, starts_its_parts_from_the_identity, ON_CUDA) {
  td_array *x = harness_ramp(ARRAY(TD_I32, 37, 100), -5000, 1), *out = ARRAY(TD_I32, 100);
  RUN_WITH(column_maxima, td_args(BIND(x), BIND(out)), .split = 4);
  EXPECT_EACH(out, AT(x, 36, k));
  CHECK_INT(GENERATED(column_maxima, td_args(BIND(x)), "sm_90a", .split = 4)->cluster, 4);
}

static const td_program *check_gemm(int rows, int columns, int cluster, const char *passes_off) {
  test_note("%d x %d, cluster=%d, off=%s", rows, columns, cluster, passes_off);
  td_array *a = small_integers(ARRAY(TD_F16, rows, 200)), *b = small_integers(ARRAY(TD_F16, columns, 200));
  td_array *out = ARRAY(TD_F16, rows, columns);
  const td_arg *args = td_args(BIND(a), BIND(b), BIND(out), td_bind("bm", SIDE), td_bind("bn", SIDE));
  RUN_WITH(gemm_plain, args, .cluster = cluster, .stages = 2, .passes_off = passes_off);
  EXPECT_GEMM(a, b, out);
  return GENERATED(gemm_plain, args, "sm_90a", .cluster = cluster);
}

MODE_TEST_IN(cluster, with_an_odd_number_of_tiles, IN_INTERP | IN_CUDA) {
  for (int cluster = 2; cluster <= 4; cluster *= 2) {
    CHECK_INT(check_gemm(2 * SIDE + 1, 2 * SIDE + 8, cluster, NULL)->cluster, cluster);
    check_gemm(1, SIDE, cluster, NULL);
    check_gemm(4 * SIDE + 1, 8, cluster, "roles");
  }
}

MODE_TEST_IN(bands, end_in_a_narrow_one, ON_CUDA) {
  check_gemm(2 * SIDE + 1, 10 * SIDE + 8, 1, NULL);
  check_gemm(SIDE + 1, 8 * SIDE + 8, 2, NULL);
}
