/* Asynchronous copies at the edges of what is legal. */
#include <string.h>

#include "core/base/integer.h"
#include "tests/codegen/generated.h"
#include "tests/kernels/references.h"

enum { SIDE = 64, STEPS = 5, ON_CUDA = IN_INTERP | IN_CUDA | IN_PORTABLE };

/* The first step's columns start at a multiple of 16 bytes, and the others' only of 4. */
static void sliding_dot(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(SIDE, TD_WHOLE));
  td_val w = WHOLE_INPUT(b, "w");
  td_ref sum = td_var(b, "sum", td_full(b, TD_F32, td_dims(SIDE, SIDE), 0));
  TD_FOR(b, step, 0, STEPS)
    td_store(sum, td_dot(td_load(td_at(x, TD_ALL, td_ds(td_mul(step, 2), SIDE))), w, .acc = td_load(sum)));
  store_result(b, td_load(sum));
}

MODE_TEST_IN(copies, keep_their_width_when_they_run_ahead, ON_CUDA) {
  td_array *x = small_integers(ARRAY(TD_F16, SIDE, 2 * SIDE)), *w = small_integers(ARRAY(TD_F16, SIDE, SIDE));
  td_array *out = ARRAY(TD_F32, SIDE, SIDE);
  RUN(sliding_dot, BIND(x), BIND(w), BIND(out));
  double *wanted = test_alloc(sizeof(double[SIDE][SIDE]));
  for (int k = 0; k < SIDE * SIDE; k++)
    for (int n = 0; n < STEPS * SIDE; n++)
      wanted[k] += AT(x, k / SIDE, n / SIDE * 2 + n % SIDE) * AT(w, n % SIDE, k % SIDE);
  EXPECT_EACH(out, wanted[k]);

  /* Only the 4 vectors that each of 128 threads has of w may be wide. */
  const td_program *program = GENERATED(sliding_dot, td_args(BIND(x), BIND(w)), "sm_80", .warps = 4);
  CHECK_INT(occurrences(program->source, "async_copy<16>"), 4);
}

static void tf32_dot(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  store_result(b, td_dot(x, td_transpose(x), .tf32 = true));
}

TEST(copies, need_aligned_elements) {
  td_array x = td_array_of(NULL, TD_F32, SIDE, SIDE);
  CHECK_CONTAINS(GENERATED(tf32_dot, td_args(td_bind("x", &x)), "sm_80")->source, "cp.async");
  x.offset = 2;
  CHECK(!strstr(GENERATED(tf32_dot, td_args(td_bind("x", &x)), "sm_80")->source, "cp.async"));
}

/* The branch is known not to run only once the grid has become a loop. */
static void dot_at_no_point(td_builder *b) {
  td_val i = td_parallel(b, 1), x = WHOLE_INPUT(b, "x");
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(SIDE, SIDE));
  td_store(out, 1);
  TD_WHEN(td_ne(i, 0)) td_store(out, td_dot(x, x));
}

TEST(copies, go_with_the_dot_that_wanted_them) {
  td_array x = td_array_of(NULL, TD_F16, SIDE, SIDE);
  CHECK(!strstr(GENERATED(dot_at_no_point, td_args(td_bind("x", &x)), "sm_80")->source, "cp.async"));
  CHECK(!strstr(GENERATED(dot_at_no_point, td_args(td_bind("x", &x)), "sm_90a")->source, "cp.async"));
}

static void dot_and_row_sums(td_builder *b) {
  td_val step = td_sequential(b, STEPS);
  td_val x = td_load(td_input(b, "x", TD_F16, .block = td_dims(SIDE, 4 * SIDE), .index = td_dims(0, step)));
  td_dims shape = td_dims(STEPS * SIDE, SIDE), block = td_dims(SIDE, SIDE);
  td_store(td_output(b, "squares", TD_F32, .shape = shape, .block = block, .index = td_dims(step, 0)),
           td_dot(x, td_transpose(x)));
  td_store(td_output(b, "sums", TD_F32, .shape = td_dims(STEPS * SIDE), .block = td_dims(SIDE), .index = td_dims(step)),
           td_sum(td_cast(x, TD_F32), .axes = td_axes(1)));
}

TEST(copies, leave_the_order_of_a_sum_alone) {
  td_array x = td_array_of(NULL, TD_F16, SIDE, STEPS * 4 * SIDE);
  const td_order *aligned = &GENERATED(dot_and_row_sums, td_args(td_bind("x", &x)), "sm_90a")->order;
  x.offset = 2;
  const td_order *unaligned = &GENERATED(dot_and_row_sums, td_args(td_bind("x", &x)), "sm_90a")->order;
  CHECK_INT(aligned->op_count, 2);
  CHECK_INT(unaligned->op_count, 2);
  CHECK_INT(aligned->ops[1].digit_count, 8);
  CHECK_BYTES(aligned->ops[1].digits, unaligned->ops[1].digits, sizeof aligned->ops[1].digits);
}

enum { DOTS = 4, LARGE = 128 };

/* A buffer for each of these loads would overflow shared memory, but the dots can take turns in two. */
static void dots_in_a_row(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F16, .shape = td_dims(DOTS, LARGE, LARGE));
  td_ref w = td_input(b, "w", TD_F16, .shape = td_dims(DOTS, LARGE, LARGE));
  td_ref sum = td_var(b, "sum", td_full(b, TD_F32, td_dims(LARGE, LARGE), 0));
  for (int i = 0; i < DOTS; i++)
    td_store(sum, td_dot(td_load(td_at(x, i)), td_transpose(td_load(td_at(w, i))), .acc = td_load(sum)));
  store_result(b, td_load(sum));
}

MODE_TEST_IN(copies, are_not_bulk_where_that_would_spill_an_operand, IN_INTERP | IN_CUDA) {
  td_array *x = small_integers(ARRAY(TD_F16, DOTS, LARGE, LARGE)), *w = small_integers(LIKE(x, TD_F16));
  td_array *out = ARRAY(TD_F32, LARGE, LARGE);
  RUN_WITH(dots_in_a_row, td_args(BIND(x), BIND(w), BIND(out)), .warps = 8);
  const double *each = reference_product(x, w, LIKE(x, TD_F32)).values;
  double *wanted = test_alloc(sizeof(double[LARGE][LARGE]));
  for (int k = 0; k < DOTS * LARGE * LARGE; k++) wanted[k % (LARGE * LARGE)] += each[k];
  EXPECT_EACH(out, wanted[k]);

  const td_program *program = GENERATED(dots_in_a_row, td_args(BIND(x), BIND(w)), "sm_90a", .warps = 8);
  CHECK_INT(program->workspace_bytes, 0);
  CHECK_CONTAINS(program->source, "wgmma");
  CHECK(remarks(program, TD_REMARK_NO_ROOM_FOR_TMA));
}

/* The page's number comes out of a tile, whose load is known to be inside the table at every real step. */
static void paged_dot(td_builder *b) {
  td_ref pages = td_input(b, "pages", TD_I32, .shape = td_dims(STEPS)), x = td_input(b, "x", TD_F16);
  td_ref sum = td_var(b, "sum", td_full(b, TD_F32, td_dims(SIDE, SIDE), 0));
  TD_FOR(b, step, 0, STEPS) {
    td_val page = td_reshape(td_add(td_load(td_at(pages, td_ds(step, 1))), 1), TD_NO_DIMS);
    td_val block = td_load(td_at(x, page));
    td_store(sum, td_dot(block, block, .acc = td_load(sum)));
  }
  store_result(b, td_load(sum));
}

TEST(copies, that_run_ahead_test_the_bounds_of_their_indices) {
  td_array pages = td_array_of(NULL, TD_I32, STEPS), x = td_array_of(NULL, TD_F16, 9, SIDE, SIDE);
  const char *source = GENERATED(paged_dot, td_args(td_bind("pages", &pages), td_bind("x", &x)), "sm_80")->source;
  CHECK_CONTAINS(source, "? *(td_i32 *)(pages");
}

static void one_dot(td_builder *b) { store_result(b, td_dot(WHOLE_INPUT(b, "a"), td_transpose(WHOLE_INPUT(b, "w")))); }

MODE_TEST_IN(copies, feed_a_wide_dot_of_many_warps, IN_INTERP | IN_CUDA) {
  td_array *a = small_integers(ARRAY(TD_F16, 64, 16)), *w = small_integers(ARRAY(TD_F16, 248, 16));
  td_array *out = ARRAY(TD_F32, 64, 248);
  RUN_WITH(one_dot, td_args(BIND(a), BIND(w), BIND(out)), .warps = 32);
  EXPECT_GEMM(a, w, out);
  /* One instruction over all the columns would need twice the registers that a thread has. */
  CHECK(!strstr(GENERATED(one_dot, td_args(BIND(a), BIND(w)), "sm_90a", .warps = 32)->source, "m64n248"));
}

static void chained_dots(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F16), w = td_input(b, "w", TD_F16);
  td_val sum = td_full(b, TD_F32, td_dims(2 * SIDE, 2 * SIDE), 0);
  for (int i = 0; i < 4; i++) sum = td_dot(td_load(td_at(x, i)), td_load(td_at(w, i)), .acc = sum);
  store_result(b, sum);
}

TEST(copies, of_a_chain_of_dots_take_turns_in_shared_memory) {
  td_array x = td_array_of(NULL, TD_F16, 4, 2 * SIDE, 2 * SIDE);
  CHECK_INT(GENERATED(chained_dots, td_args(td_bind("x", &x), td_bind("w", &x)), "sm_90a")->workspace_bytes, 0);
}

static void add_product(td_builder *b) {
  td_val sums = td_dot(WHOLE_INPUT(b, "x"), td_transpose(WHOLE_INPUT(b, "w")));
  td_atomic_add(td_output(b, "out", TD_F32), sums);
}

/* These sides are no multiple of a panel, along either axis. */
MODE_TEST_IN(copies, add_each_element_of_a_sum_once, ON_CUDA) {
  static const int sides[][2] = {{64, 48}, {64, 40}, {80, 128}};
  for (int i = 0; i < TD_COUNT(sides); i++) {
    td_array *x = CONSTANT(ARRAY(TD_F16, sides[i][0], SIDE), 1), *w = CONSTANT(ARRAY(TD_F16, sides[i][1], SIDE), 1);
    td_array *out = CONSTANT(ARRAY(TD_F32, sides[i][0], sides[i][1]), 0);
    RUN(add_product, BIND(x), BIND(w), BIND(out));
    EXPECT_EACH(out, SIDE);
  }
}

static void doubled_by_plain(td_builder *b) {
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "x", 1), SIDE));
  td_ref x = td_input(b, "x", TD_F16, .block = td_dims(SIDE, SIDE), .index = td_dims(0, step));
  td_ref w = td_input(b, "w", TD_F16, .block = td_dims(SIDE, SIDE), .index = td_dims(step, 0));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(SIDE, SIDE));
  TD_WHEN(td_is_first(step)) td_store(out, 0);
  td_store(out, td_dot(td_mul(td_load(x), 2), td_load(w), .acc = td_load(out)));
}

/* The ring wraps, so TMA overwrites what threads have loaded. */
MODE_TEST_IN(copies, wait_for_the_loads_of_a_slot, IN_CUDA) {
  enum { DEPTH = 20 * SIDE };
  td_array *x = small_integers(ARRAY(TD_F16, SIDE, DEPTH)), *w = CONSTANT(ARRAY(TD_F16, DEPTH, SIDE), 1);
  td_array *out = ARRAY(TD_F32, SIDE, SIDE);
  RUN(doubled_by_plain, BIND(x), BIND(w), BIND(out));
  double wanted[SIDE] = {0};
  for (int n = 0; n < SIDE * DEPTH; n++) wanted[n / DEPTH] += 2 * get_element(x, n);
  EXPECT_EACH(out, wanted[k / SIDE]);
}

enum { BAND_ROWS = 256, BAND_DEPTH = 64, BAND_TASKS = 4 };

/* Stores x y^T twice, from two layouts: as it is, and transposed from y x^T less each column's least. */
static void stores_from_two_layouts(td_builder *b) {
  int columns = td_param(b, "columns", 0);
  td_val i = td_parallel(b, BAND_TASKS),
         right = td_load(td_input(b, "y", TD_F16, .block = td_dims(columns, BAND_DEPTH), .index = td_dims(0, 0)));
  td_val left = td_load(td_input(b, "x", TD_F16, .block = td_dims(BAND_ROWS, BAND_DEPTH), .index = td_dims(i, 0)));
  td_val turned = td_dot(right, td_transpose(left));
  td_val results[] = {td_dot(left, td_transpose(right)),
                      td_transpose(td_sub(turned, td_reduce_min(turned, .axes = td_axes(0), .keep_dims = true)))};
  for (int n = 0; n < 2; n++)
    td_store(td_output(b, n ? "zeros" : "sums", TD_F32, .shape = td_dims(BAND_TASKS * BAND_ROWS, columns),
                       .block = td_dims(BAND_ROWS, columns), .index = td_dims(i, 0)),
             results[n]);
}

/* With 16 columns the warps store bands of two heights, and with 64 the block stores the second result. */
MODE_TEST_IN(copies, stores_from_two_layouts, IN_INTERP | IN_CUDA) {
  for (int columns = 16; columns <= 64; columns *= 4) {
    td_array *x = CONSTANT(ARRAY(TD_F16, BAND_TASKS * BAND_ROWS, BAND_DEPTH), 1);
    td_array *y = CONSTANT(ARRAY(TD_F16, columns, BAND_DEPTH), 2);
    td_array *sums = ARRAY(TD_F32, BAND_TASKS * BAND_ROWS, columns), *zeros = LIKE(sums, TD_F32);
    RUN(stores_from_two_layouts, BIND(x), BIND(y), BIND(sums), BIND(zeros), BIND(columns));
    EXPECT_EACH(sums, 2 * BAND_DEPTH);
    EXPECT_EACH(zeros, 0);
  }
}

static void transposed_product(td_builder *b) {
  td_val sums = td_dot(WHOLE_INPUT(b, "x"), WHOLE_INPUT(b, "y"));
  store_result(b, td_transpose(td_cast(sums, TD_F16)));
}

/* It goes through shared memory by the stmatrix that transposes. */
MODE_TEST_IN(copies, store_a_product_transposed, IN_INTERP | IN_CUDA) {
  td_array *x = small_integers(ARRAY(TD_F16, SIDE, SIDE)), *y = small_integers(LIKE(x, TD_F16)), *out = LIKE(x, TD_F16);
  RUN(transposed_product, BIND(x), BIND(y), BIND(out));
  double *wanted = test_alloc(sizeof(double[SIDE][SIDE]));
  for (int k = 0; k < SIDE * SIDE; k++)
    for (int d = 0; d < SIDE; d++) wanted[k] += AT(x, k % SIDE, d) * AT(y, d, k / SIDE);
  EXPECT_EACH(out, wanted[k]);
}
