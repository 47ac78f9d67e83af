/* A GEMM in short steps takes several at once, and no more of k than its loop did. */
#include "tests/codegen/generated.h"

enum { SIDE = 64, K = 160 };

static void short_steps(td_builder *b) {
  int depth = (int)td_param(b, "depth", 32);
  td_ref x = td_input(b, "a", TD_F16), w = td_input(b, "w", TD_F16);
  td_ref sums = td_var(b, "sums", td_full(b, TD_F32, td_dims(SIDE, SIDE), 1));
  td_val end = td_size(b, "end");
  TD_FOR(b, k, td_mul(td_size(b, "first"), depth), end, depth) {
    td_val left = td_load(td_at(x, TD_ALL, td_ds(k, depth))), right = td_load(td_at(w, td_ds(k, depth), TD_ALL));
    td_val next = td_dot(left, right, .acc = td_load(sums));
    td_store(sums, td_param(b, "negates", 0) ? td_neg(next) : next);
  }
  store_result(b, td_load(sums));
}

static double expected(const td_array *a, const td_array *w, int from, int to, int64_t element) {
  double total = 1;
  for (int k = from; k < to; k++) total += AT(a, element / SIDE, k) * AT(w, k, element % SIDE);
  return total;
}

MODE_TEST_IN(deepen, ends_where_the_loop_did, IN_INTERP | IN_CUDA) {
  td_array *a = small_integers(ARRAY(TD_F16, SIDE, K)), *w = small_integers(ARRAY(TD_F16, K, SIDE));
  td_array *out = ARRAY(TD_F32, SIDE, SIDE);
  for (int depth = 16; depth <= 32; depth *= 2) {
    for (int end = 1; end <= K; end += 31) {
      int first = end % 2, from = first * depth, to = (end + depth - 1) / depth * depth;
      test_note("depth %d, end %d", depth, end);
      RUN_WITH(short_steps, td_args(BIND(a), BIND(w), BIND(out), BIND(depth), BIND(first), BIND(end)), .split = 1);
      EXPECT_EACH(out, expected(a, w, from, to, k));
    }
  }
}

static int deepened(int depth, int negates, const char *target) {
  td_array a = td_array_of(NULL, TD_F16, SIDE, K), w = td_array_of(NULL, TD_F16, K, SIDE);
  const td_arg *args =
      td_args(td_bind("a", &a), td_bind("w", &w), BIND(depth), BIND(negates), td_bind("first", 1), td_bind("end", K));
  return remarks(GENERATED(short_steps, args, target), TD_REMARK_DEEPENED);
}

TEST(deepen, takes_only_sums_of_short_rows_that_tma_moves) {
  CHECK(deepened(16, 0, "sm_90a") && deepened(32, 0, "sm_90a"));
  CHECK(!deepened(64, 0, "sm_90a") && !deepened(32, 1, "sm_90a") && !deepened(32, 0, "sm_80"));
}
