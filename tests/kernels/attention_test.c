/* The ready attention, and the example's. */
#include "examples/kernels/attention.h"
#include "tests/kernels/references.h"

static void attend(int64_t queries, int64_t keys, bool causal, bool exact) {
  test_note("%d queries, %d keys", (int)queries, (int)keys);
  int64_t heads = test_is_instrumented() ? 1 : 2;
  if (test_is_instrumented() && queries * keys > 10000) queries = 3;
  td_array *q = NORMAL(ARRAY(TD_F16, heads, queries, 128)), *out = LIKE(q, TD_F16);
  td_array *k = NORMAL(ARRAY(TD_F16, heads, keys, 128)), *v = NORMAL(LIKE(k, TD_F16));
  RUN(attention, BIND(q), BIND(k), BIND(v), BIND(out), BIND(causal), BIND(exact));
  EXPECT_ATTENTION(q, k, v, causal, out);
}

MODE_TEST(attention_example, full) {
  attend(150, 530, false, false);
  attend(1, 128, false, false);
}

MODE_TEST(attention_example, causal) {
  attend(384, 384, true, false);
  attend(70, 300, true, false);
}

MODE_TEST(attention_example, queries_that_see_no_key) {
  attend(200, 30, true, true);
  attend(5, 0, true, true);
}

static void attend_in_groups(td_dtype dtype, int64_t group, int64_t queries, int64_t keys, int64_t head, bool causal) {
  test_note("groups of %d, %d queries, %d keys, head size %d", (int)group, (int)queries, (int)keys, (int)head);
  int64_t batch = test_is_instrumented() ? 1 : 2;
  td_array *q = NORMAL(ARRAY(dtype, batch, batch * group, queries, head)), *out = LIKE(q, dtype);
  td_array *k = NORMAL(ARRAY(dtype, batch, batch, keys, head)), *v = NORMAL(LIKE(k, dtype));
  APPLY("attention", BIND(q), BIND(k), BIND(v), BIND(causal), BIND(out));
  EXPECT_ATTENTION(q, k, v, causal, out);
}

MODE_TEST(attention, head_size_64) {
  attend_in_groups(TD_F16, 2, 140, 270, 64, true);
  attend_in_groups(TD_F16, 1, 140, 30, 64, true);
}

MODE_TEST(attention, head_size_128_in_bf16) { attend_in_groups(TD_BF16, 1, 40, 150, 128, false); }
MODE_TEST(attention, an_odd_head_size_in_f32) { attend_in_groups(TD_F32, 1, 5, 70, 20, true); }

MODE_TEST(attention, decoding) {
  attend_in_groups(TD_F16, 4, 1, 700, 128, true);
  attend_in_groups(TD_F16, 1, 1, 1, 128, false);
}

MODE_TEST(attention, heads_inside_positions_and_a_scale) {
  td_array *q = NORMAL(VIEW(ARRAY(TD_F16, 9, 3, 64), 0, LIST(1, 3, 9, 64), LIST(1728, 64, 192, 1)));
  td_array *k = NORMAL(LIKE(q, TD_F16)), *v = NORMAL(LIKE(q, TD_F16)), *out = LIKE(q, TD_F16);
  APPLY("attention", BIND(q), BIND(k), BIND(v), BIND(out), td_bind("scale", 0.25), td_bind("exact", 1));
  for (int64_t n = 0; n < td_array_elements(q); n++) set_element(q, n, 2 * get_element(q, n));
  EXPECT_ATTENTION(q, k, v, false, out);
}

static td_array *sequence_of(const td_array *array, int64_t batch, int64_t rows) {
  return VIEW(array, batch * array->strides[0], LIST(array->shape[1], rows, array->shape[3]), 3, array->strides + 1);
}

/* What lies past each length, and in pages that no sequence has, is NaN. */
static void attend_to_a_cache(int64_t queries, int page) {
  enum { BATCH = 3, ROOM = 192, HEAD = 64 };
  td_array *lengths = VALUES(ARRAY(TD_I32, BATCH), 150, 0, 33), *q = NORMAL(ARRAY(TD_F16, BATCH, 4, queries, HEAD));
  td_array *k = ARRAY(TD_F16, BATCH, 2, ROOM, HEAD), *v = LIKE(k, TD_F16), *out = LIKE(q, TD_F16);
  for (int i = 0; i < BATCH; i++)
    NORMAL(sequence_of(k, i, (int)AT(lengths, i))), NORMAL(sequence_of(v, i, (int)AT(lengths, i)));

  if (!page) {
    APPLY("attention", BIND(q), BIND(k), BIND(v), BIND(lengths), td_bind("causal", 1), BIND(out));
  } else {
    int64_t each = ROOM / page, pages = BATCH * each + 1;
    td_array *table = CONSTANT(ARRAY(TD_I32, BATCH, each), -1),
             *paged[] = {ARRAY(TD_F16, pages, 2, page, HEAD), ARRAY(TD_F16, pages, 2, page, HEAD)};
    for (int64_t n = 0; n < BATCH * each; n++) {
      if ((double)(n % each * page) >= AT(lengths, n / each)) continue;
      int64_t place = (n * 7 + 3) % pages, start = n / each * k->strides[0] + n % each * page * HEAD;
      set_element(table, n, (double)place);
      for (int i = 0; i < 2; i++)
        CHECK_OK(td_array_copy(sequence_of(paged[i], place, page),
                               VIEW(i ? v : k, start, LIST(2, page, HEAD), 3, k->strides + 1), ERR));
    }
    APPLY("attention", BIND(q), td_bind("k", paged[0]), td_bind("v", paged[1]), BIND(lengths), BIND(table),
          td_bind("causal", 1), BIND(out));
  }
  for (int i = 0; i < BATCH; i++) {
    int keys = (int)AT(lengths, i);
    EXPECT_ATTENTION(sequence_of(q, i, queries), sequence_of(k, i, keys), sequence_of(v, i, keys), true,
                     sequence_of(out, i, queries));
  }
}

MODE_TEST(attention, a_cache_of_ragged_lengths) { attend_to_a_cache(3, 0); }
MODE_TEST(attention, a_cache_of_small_pages) { attend_to_a_cache(1, 16); }
MODE_TEST(attention, a_cache_of_large_pages) { attend_to_a_cache(2, 192); }

TEST(attention, errors) {
  td_array *q = ARRAY(TD_F16, 2, 4, 5, 8), *k = ARRAY(TD_F16, 2, 2, 7, 8), *v = k, *out = LIKE(q, TD_F16);
  td_operator *op = td_operator_named("attention");
  CHECK_ERROR(td_attention(q, ARRAY(TD_F16, 2, 3, 7, 8), v, false, out, ERR), TD_ERR_ARGUMENT,
              "the heads of k must divide");
  CHECK_ERROR(td_attention(q, ARRAY(TD_F16, 1, 2, 7, 8), v, false, out, ERR), TD_ERR_ARGUMENT, "batches must be equal");
  CHECK_ERROR(td_attention(q, k, q, false, out, ERR), TD_ERR_ARGUMENT,
              "\"v\" is [2, 4, 5, 8], but must have the shape of \"k\"");
  CHECK_ERROR(td_attention(q, k, ARRAY(TD_F16, 7, 8), false, out, ERR), TD_ERR_ARGUMENT, "\"v\" has rank 2");
  CHECK_ERROR(td_apply(op, td_args(BIND(q), BIND(k), BIND(v), BIND(out), td_bind("lengths", ARRAY(TD_I32, 3))), ERR),
              TD_ERR_ARGUMENT, "\"lengths\" is i32[3]");
  CHECK_ERROR(td_apply(op, td_args(BIND(q), BIND(k), BIND(v), BIND(out), td_bind("scale", -1)), ERR), TD_ERR_ARGUMENT,
              "the scale must be above 0");
}
