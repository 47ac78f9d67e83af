/* With `invariant`, a row has the bits that it has in a large batch: alone, in any slice of it, and however tuned. */
#include "tests/kernels/harness.h"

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
    harness_apply(TEST_HERE, op, args, (td_call_options[]){tuned()});
    expect_same(part, slice(out, 0, first, rows));
  }
  td_operator_free(op);
}

MODE_TEST_IN(invariance, gemm, IN_INTERP | IN_CUDA) {
  bool is_large = test_mode_is(IN_GPU);
  check_gemm(TD_F16, is_large ? 1100 : 70, is_large ? 2048 : 32, is_large ? 4096 : 1100);
}

MODE_TEST_IN(invariance, gemm_in_other_dtypes, IN_INTERP | IN_CUDA) {
  check_gemm(TD_E4M3, 70, 64, 1100);
  check_gemm(TD_F32, 70, 64, 1100);
}

/* Fewer warps than wgmma takes would round in mma.sync's way. */
MODE_TEST_IN(invariance, fp8_in_few_warps, IN_INTERP | IN_CUDA) {
  td_array *a = NORMAL(ARRAY(TD_E4M3, 16, 256)), *b = NORMAL(ARRAY(TD_E4M3, 64, 256));
  td_array *out = ARRAY(TD_BF16, 16, 64), *again = LIKE(out, TD_BF16);
  td_call_options few = invariant();
  few.warps = 2;
  APPLY_WITH(invariant(), "gemm", BIND(a), BIND(b), BIND(out));
  APPLY_WITH(few, "gemm", BIND(a), BIND(b), td_bind("out", again));
  expect_same(again, out);
}

TEST(invariance, fp8_that_wgmma_cannot_take_is_refused) {
  td_array *a = NORMAL(ARRAY(TD_E4M3, 64, 4096)), *b = a, *out = ARRAY(TD_BF16, 64, 64);
  const td_arg *args = td_args(BIND(a), BIND(b), BIND(out), td_bind("bm", 64), td_bind("bn", 64), td_bind("bk", 4096));
  td_device *interp;
  CHECK_OK(td_device_open("interp", &interp, ERR));
  CHECK_ERROR(td_apply(td_operator_named("gemm"), args, ERR, .on = interp, .like = "sm_90a", .invariant = true),
              TD_ERR_UNSUPPORTED, "smaller blocks");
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

MODE_TEST_IN(invariance, norms, IN_INTERP | IN_CUDA | IN_OPENCL) {
  check_rows("layer_norm", false, 200);
  check_rows("rms_norm", false, 1536);
}

MODE_TEST_IN(invariance, softmax, IN_INTERP | IN_CUDA) { check_rows("softmax", false, 777); }

MODE_TEST_IN(invariance, sums, IN_INTERP | IN_CUDA) {
  check_rows("sum", true, 5000);
  check_rows("mean", true, 70001);
}

MODE_TEST_IN(invariance, all_axes_as_one_row, IN_INTERP | IN_CUDA) {
  enum { ROWS = 150, COLUMNS = 170 };
  td_array *x = NORMAL(ARRAY(TD_F32, ROWS, COLUMNS)), *out = LIKE(x, TD_F32), *again = LIKE(x, TD_F32);
  td_array *crossed = VIEW(ARRAY(TD_F32, COLUMNS, ROWS), 0, LIST(ROWS, COLUMNS), LIST(1, ROWS));
  td_arg axis = td_bind("axis", TD_ALL_AXES);
  for (int draw = 0; draw < draws(); draw++) {
    const char *name = draw % 2 ? "layer_norm" : "softmax";
    CHECK_OK(td_array_copy(crossed, NORMAL(x), ERR));
    APPLY_WITH(invariant(), name, BIND(x), BIND(out), axis);
    APPLY_WITH(invariant(), name, td_bind("x", crossed), td_bind("out", again), axis, td_bind("piece", 256));
    expect_same(again, out);
  }
}

/* Too big for the registers of so few threads, the tile is summed in pieces. */
MODE_TEST_IN(invariance, a_sum_in_pieces, IN_INTERP | IN_CUDA) {
  td_array *x = NORMAL(ARRAY(TD_F32, 2, 9001)), *out = ARRAY(TD_F32, 2), *again = ARRAY(TD_F32, 2);
  td_call_options few = invariant();
  few.warps = 1;
  APPLY_WITH(invariant(), "sum", BIND(x), BIND(out));
  APPLY_WITH(few, "sum", BIND(x), td_bind("out", again), td_bind("block_rows", 2));
  expect_same(again, out);
}

MODE_TEST_IN(invariance, grouped_gemm, IN_INTERP | IN_CUDA) {
  td_array *a = NORMAL(ARRAY(TD_BF16, 150, 200)), *b = NORMAL(ARRAY(TD_BF16, 2, 64, 200)),
           *out = ARRAY(TD_BF16, 150, 64);
  APPLY_WITH(invariant(), "grouped_gemm", BIND(a), BIND(b), td_bind("group_ends", VALUES(ARRAY(TD_I32, 2), 7, 150)),
             BIND(out));
  td_array *row = ARRAY(TD_BF16, 1, 64);
  APPLY_WITH(tuned(), "grouped_gemm", BIND(a), BIND(b), td_bind("group_ends", VALUES(ARRAY(TD_I32, 2), 0, 1)),
             td_bind("a_rows", VALUES(ARRAY(TD_I32, 1), 99)), td_bind("out", row));
  expect_same(row, slice(out, 0, 99, 1));
}

enum { BATCH, HEADS, POSITIONS };

/* One sequence's cache in pages, which lie in the reverse order. */
static td_array *in_pages(const td_array *cache, int64_t page) {
  int64_t length = cache->shape[POSITIONS], count = (length + page - 1) / page;
  td_array *pages = ARRAY(cache->dtype, count, cache->shape[HEADS], page, cache->shape[3]);
  for (int64_t n = 0; n < count; n++) {
    int64_t rows = n + 1 < count ? page : length - n * page;
    CHECK_OK(td_array_copy(slice(slice(pages, BATCH, count - 1 - n, 1), POSITIONS, 0, rows),
                           slice(cache, POSITIONS, n * page, rows), ERR));
  }
  return pages;
}

/* Against a batch of prompts: a step of decoding or a chunk, from a cache that is cut short, has a length, or is paged.
 */
static void check_attention(td_dtype dtype, int64_t length, int64_t head, td_arg feature) {
  td_array *q = NORMAL(ARRAY(dtype, 2, 2, length, head)), *out = LIKE(q, dtype);
  td_array *k = NORMAL(ARRAY(dtype, 2, 1, length, head)), *v = NORMAL(LIKE(k, dtype));
  td_arg causal = td_bind("causal", 1);
  APPLY_WITH(invariant(), "attention", BIND(q), BIND(k), BIND(v), BIND(out), causal, feature);
  for (int draw = 0; draw < 2 * draws(); draw++) {
    int64_t batch = test_random_int(0, 1), keys = test_random_int(length / 2, length);
    int64_t queries = draw % 2 ? test_random_int(2, keys) : 1, page = draw % 4 == 1 ? 0 : PICK(16, 48, 128);
    td_array *own_k = slice(k, BATCH, batch, 1), *own_v = slice(v, BATCH, batch, 1);
    td_array *own_q = slice(slice(q, BATCH, batch, 1), POSITIONS, keys - queries, queries), *part = LIKE(own_q, dtype);
    td_arg args[12] = {td_bind("q", own_q), td_bind("out", part), causal, feature, td_bind("bk", PICK(32, 128))},
           *next = args + 5;
    if (draw % 3 == 2) {
      own_k = slice(own_k, POSITIONS, 0, keys), own_v = slice(own_v, POSITIONS, 0, keys), page = 0;
    } else {
      *next++ = td_bind("lengths", CONSTANT(ARRAY(TD_I32, 1), (double)keys));
    }
    if (page) {
      own_k = in_pages(own_k, page), own_v = in_pages(own_v, page);
      int64_t pages = own_k->shape[0];
      *next++ = td_bind("table", harness_ramp(ARRAY(TD_I32, 1, pages), (double)pages - 1, -1));
    }
    if (draw % 5 == 3) *next++ = td_bind("query_ends", CONSTANT(ARRAY(TD_I32, 1), (double)queries));
    *next++ = td_bind("k", own_k), *next++ = td_bind("v", own_v);
    test_note("%d queries and %d keys, in pages of %d", (int)queries, (int)keys, (int)page);
    harness_apply(TEST_HERE, td_operator_named("attention"), args,
                  (td_call_options[]){draw < 4 ? invariant() : tuned()});
    expect_same(part, slice(slice(out, BATCH, batch, 1), POSITIONS, keys - queries, queries));
  }
}

MODE_TEST_IN(invariance, attention, IN_INTERP | IN_CUDA) {
  bool is_large = test_mode_is(IN_GPU);
  check_attention(TD_F16,
                  is_large                  ? 2500
                  : test_mode_is(IN_INTERP) ? 300
                                            : 150,
                  is_large ? 128 : 64, td_bind("scale", 0.2));
}

MODE_TEST_IN(invariance, attention_in_a_window, IN_INTERP | IN_CUDA) {
  check_attention(TD_BF16, 400, 64, td_bind("window", 90));
}
MODE_TEST_IN(invariance, attention_in_f32, IN_INTERP | IN_CUDA) {
  check_attention(TD_F32, 150, 32, td_bind("soft_cap", 5));
}

TEST(invariance, keys_are_not_split) {
  td_array *q = NORMAL(ARRAY(TD_F32, 1, 1, 1, 16)), *k = NORMAL(ARRAY(TD_F32, 1, 1, 5000, 16)),
           *v = NORMAL(LIKE(k, TD_F32));
  td_array *whole = LIKE(q, TD_F32), *out = LIKE(q, TD_F32);
  APPLY_WITH(invariant(), "attention", BIND(q), BIND(k), BIND(v), td_bind("out", whole), td_bind("invariant", 1));
  CHECK_OK(td_apply(td_operator_named("attention"), td_args(BIND(q), BIND(k), BIND(v), BIND(out), td_bind("parts", 4)),
                    ERR, .invariant = true));
  expect_same(out, whole);
}

static void column_sums(td_builder *b) { WHOLE_OUTPUT(b, "out", td_sum(WHOLE_INPUT(b, "x"), .axes = td_axes(0))); }

static float pairwise(const td_array *x, int64_t first, int64_t count, int64_t column) {
  if (first >= x->shape[0]) return 0;
  if (count == 1) return (float)AT(x, first, column);
  return pairwise(x, first, count / 2, column) + pairwise(x, first + count / 2, count / 2, column);
}

/* For one warp, even the pieces' results are too many for registers. */
MODE_TEST_IN(invariance, any_kernel_sums_pairwise, IN_INTERP | IN_CUDA) {
  td_array *x = NORMAL(ARRAY(TD_F32, 300, 600)), *out = ARRAY(TD_F32, 600);
  td_call_options options = invariant();
  for (options.warps = 1; options.warps <= 8; options.warps *= 8) {
    harness_run(TEST_HERE, td_kernel_of(column_sums), td_args(BIND(x), BIND(out)), &options);
    EXPECT_EACH(out, pairwise(x, 0, 512, k));
  }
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
