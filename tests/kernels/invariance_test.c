/* With `invariant`, a row has the bits that it has in a large batch: alone, in any slice of it, and however tuned. */
#include "tests/kernels/harness.h"

#define IN_EVERY_ORDER (IN_INTERP | IN_OPENCL | IN_GPU | IN_SIM90)
#define PICK(...) ((const int[]){__VA_ARGS__})[test_random_int(0, sizeof((int[]){__VA_ARGS__}) / sizeof(int) - 1)]

/* The simulator is slow, so the interpreter tries more of the orders that it would have. */
static int draws(void) {
  return test_mode_is(IN_GPU) ? 12 : test_mode_is(IN_INTERP) && !test_is_instrumented() ? 8 : 1;
}

static td_call_options invariant(void) {
  return (td_call_options){
      .size = sizeof(td_call_options), .like = test_mode_is(IN_INTERP) ? "sm_90a" : NULL, .invariant = true};
}

static td_call_options tuned(void) {
  td_call_options options = invariant();
  options.warps = PICK(0, 2, 4, 8), options.split = PICK(0, 1, 4);
  return options;
}

#define APPLY_WITH(options, name, ...) \
  harness_apply(TEST_HERE, td_operator_named(name), td_args(__VA_ARGS__), (td_call_options[]){options})

static td_array *slice(const td_array *array, int axis, int64_t first, int64_t count) {
  td_array *view = VIEW(array, first * array->strides[axis], array->rank, array->shape, array->rank, array->strides);
  view->shape[axis] = count;
  return view;
}

static void expect_same(const td_array *got, const td_array *wanted) {
  const double *values = harness_doubles(wanted);
  EXPECT_EACH(got, values[k]);
}

static void check_gemm(td_dtype dtype, int64_t m, int64_t n, int64_t depth) {
  td_array *a = NORMAL(ARRAY(dtype, m, depth)), *b = NORMAL(ARRAY(dtype, n, depth));
  td_operator *op;
  CHECK_OK(td_gemm_new(NULL, &op, ERR, .output_dtype = TD_F32));
  td_array *out = ARRAY(TD_F32, m, n);
  harness_apply(TEST_HERE, op, td_args(BIND(a), BIND(b), BIND(out)), (td_call_options[]){invariant()});
  for (int draw = 0; draw < draws(); draw++) {
    int64_t rows = draw ? test_random_int(1, m) : 1, first = test_random_int(0, m - rows);
    td_array *part = ARRAY(TD_F32, rows, n);
    td_arg args[] = {td_bind("a", slice(a, 0, first, rows)), BIND(b), td_bind("out", part), {0}, {0}, {0}};
    if (draw % 2) args[3] = td_bind("bm", PICK(16, 64, 96)), args[4] = td_bind("bk", PICK(24, 64, 128));
    test_note("%s, %d rows from %d", td_dtype_name(dtype), (int)rows, (int)first);
    harness_apply(TEST_HERE, op, args, (td_call_options[]){dtype == TD_E4M3 ? invariant() : tuned()});
    expect_same(part, slice(out, 0, first, rows));
  }
  td_operator_free(op);
}

MODE_TEST_IN(invariance, gemm, IN_EVERY_ORDER) {
  bool is_large = test_mode_is(IN_GPU);
  check_gemm(TD_F16, is_large ? 1100 : 70, is_large ? 2048 : 32, is_large ? 4096 : 1100);
}

MODE_TEST_IN(invariance, gemm_in_other_dtypes, IN_INTERP | IN_GPU) {
  check_gemm(TD_E4M3, 70, 64, 1100);
  check_gemm(TD_F32, 70, 64, 1100);
}

static void check_rows(const char *name, bool reduces, int64_t length) {
  enum { ROWS = 40 };
  int64_t count = length > 2000 ? 3 : ROWS;
  td_array *x = NORMAL(ARRAY(TD_F32, count, length)), *out = reduces ? ARRAY(TD_F32, count) : LIKE(x, TD_F32);
  APPLY_WITH(invariant(), name, BIND(x), BIND(out));
  for (int draw = 0; draw < draws(); draw++) {
    int64_t rows = draw % 2 ? count : test_random_int(1, count), first = test_random_int(0, count - rows);
    td_array *moved = LAID_OUT((array_layout)test_random_int(0, LAYOUT_COUNT - 1), TD_F32, rows, length);
    td_array *part = LIKE(slice(out, 0, first, rows), TD_F32);
    CHECK_OK(td_array_copy(moved, slice(x, 0, first, rows), ERR));
    test_note("%s of %d, %d rows from %d", name, (int)length, (int)rows, (int)first);
    APPLY_WITH(tuned(), name, td_bind("x", moved), td_bind("out", part), td_bind("block_rows", PICK(1, 2, 8, 32)),
               td_bind("piece", PICK(0, 256)));
    expect_same(part, slice(out, 0, first, rows));
  }
}

MODE_TEST_IN(invariance, norms, IN_EVERY_ORDER) {
  check_rows("layer_norm", false, 200);
  check_rows("rms_norm", false, 1536);
}

MODE_TEST_IN(invariance, softmax, IN_EVERY_ORDER) { check_rows("softmax", false, 777); }

MODE_TEST_IN(invariance, sums, IN_EVERY_ORDER) {
  check_rows("sum", true, 5000);
  check_rows("mean", true, 70001);
}

/* Too big for the registers of so few threads, the tile is summed in pieces. */
MODE_TEST_IN(invariance, a_sum_in_pieces, IN_EVERY_ORDER) {
  td_array *x = NORMAL(ARRAY(TD_F32, 2, 9001)), *out = ARRAY(TD_F32, 2), *again = ARRAY(TD_F32, 2);
  td_call_options few = invariant();
  few.warps = 1;
  APPLY_WITH(invariant(), "sum", BIND(x), BIND(out));
  APPLY_WITH(few, "sum", BIND(x), td_bind("out", again), td_bind("block_rows", 2));
  expect_same(again, out);
}

static void tell(td_builder *b) {
  td_store(td_output(b, "out", TD_I32, .shape = TD_NO_DIMS), td_param(b, "invariant", 0));
}

TEST(invariance, a_body_is_told) {
  int32_t told = -1;
  td_array out = td_array_view(&told, TD_I32, 0, NULL);
  for (int on = 0; on < 4; on++) {
    CHECK_OK(td_call(td_kernel_shared(tell, "tell", NULL), td_args(td_bind("out", &out)), ERR, .invariant = on % 2));
    CHECK_INT(told, on % 2);
  }
}
