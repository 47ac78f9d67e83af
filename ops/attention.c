/* Attention, forward: softmax(scale q k^T) v, with grouped heads and a cache that may be ragged or paged. */
#include "ops/operator.h"

#include <float.h>
#include <math.h>

enum { Q, K, V, LENGTHS, TABLE, OUT };
enum { CAUSAL };
enum { BATCH, HEADS, ROWS, HEAD, RANK };

/* The kernel */

/* Where one step's keys and values are. */
typedef struct cache_step {
  td_val step, keys;
  int side;
  td_dims block, index;
} cache_step;

/* A step never crosses the edge of a page. */
static int keys_in_a_step(td_builder *b, int most) {
  int side = td_param(b, "bk", most);
  if (!td_has(b, "table") || side < 1) return side;
  int64_t page = td_static(td_extent(b, "k", ROWS));
  while (page % side) side--;
  return side;
}

static td_val count_keys(td_builder *b, td_val batch, const td_ref *table) {
  td_val room = td_extent(b, "k", ROWS);
  if (table) room = td_mul(room, td_extent(b, "table", 1));
  if (!td_has(b, "lengths")) return room;
  return td_clamp(
      td_load(td_at(td_input(b, "lengths", TD_NO_DTYPE, .shape = td_dims(td_extent(b, "q", BATCH))), batch)), 0, room);
}

static td_dims index_of_step(td_builder *b, const cache_step *s, td_val batch, td_val head, const td_ref *table) {
  if (!table) return td_dims(batch, head, s->step, 0);
  td_val steps_in_a_page = td_max(td_floor_div(td_extent(b, "k", ROWS), s->side), 1);
  td_val page = td_load(td_at(*table, batch, td_floor_div(s->step, steps_in_a_page)), .mask = td_gt(s->keys, 0),
                        .other = td_number(0));
  return td_dims(page, head, td_mod(s->step, steps_in_a_page), 0);
}

/* What lies in a cache past its length may be NaN, which a weight of zero would not remove. */
static td_val load_values(td_builder *b, td_ref v, const cache_step *s) {
  if (!td_has(b, "lengths")) return td_load(v);
  td_val key = td_add(td_iota(b, td_dims(s->side, 1), 0), td_mul(s->step, s->side));
  return td_load(v, .mask = td_lt(key, s->keys));
}

static td_val power_of_two(td_builder *b, td_val x) {
  return td_param(b, "exact", td_operand_dtype(b, "q") == TD_F32) ? td_exp2(x) : td_exp2_approx(x);
}

static td_val base_two_scale(td_builder *b, int64_t head) {
  if (!td_has(b, "scale")) return td_number(M_LOG2E / sqrt((double)head));
  td_val scale = td_scalar(b, "scale", TD_F32);
  td_require(b, td_gt(scale, 0), "the scale must be above 0");
  return td_mul(scale, M_LOG2E);
}

static void attention(td_builder *b) {
  td_dtype dtype = td_operand_dtype(b, "q");
  td_dims shape = td_operand_shape(b, "q");
  td_val queries = shape.at[ROWS];
  int64_t head = td_static(td_max(shape.at[HEAD], 1));
  int most = dtype == TD_F32 || head > 128 ? 64 : 128;
  int bq = td_param(b, "bq", td_static(td_le(queries, 16)) ? 16 : td_static(td_le(queries, 64)) ? 64 : most);
  bool causal = td_param(b, "mask_later_keys", false);
  td_val scale = base_two_scale(b, head);

  /* The last queries see the most keys, so their blocks start first. */
  td_val batch = td_parallel(b, shape.at[BATCH]), h = td_parallel(b, shape.at[HEADS]), blocks = td_cdiv(queries, bq);
  td_val i = td_sub(td_sub(blocks, 1), td_parallel(b, blocks));
  td_ref pages, *table = NULL;
  if (td_has(b, "table"))
    pages = td_input(b, "table", TD_NO_DTYPE, .shape = td_dims(shape.at[BATCH], td_extent(b, "table", 1))),
    table = &pages;
  cache_step s = {.keys = count_keys(b, batch, table), .side = keys_in_a_step(b, most)};
  td_val first_limit = td_add(td_add(td_mul(i, bq), 1), td_sub(s.keys, queries));
  s.step = td_sequential(b, td_max(td_cdiv(causal ? td_min(td_add(first_limit, bq - 1), s.keys) : s.keys, s.side), 1));
  td_val group = td_cdiv(shape.at[HEADS], td_max(td_extent(b, "k", HEADS), 1));
  td_require(b, td_eq(td_mul(group, td_extent(b, "k", HEADS)), shape.at[HEADS]),
             "the heads of k must divide those of q");
  td_dims cache = td_operand_shape(b, "k");
  cache.at[HEAD] = shape.at[HEAD];
  if (!table) cache.at[BATCH] = shape.at[BATCH];
  s.block = td_dims(TD_SQUEEZED, TD_SQUEEZED, s.side, head);
  s.index = index_of_step(b, &s, batch, td_floor_div(h, group), table);

  td_dims block = td_dims(TD_SQUEEZED, TD_SQUEEZED, bq, head), index = td_dims(batch, h, i, 0);
  td_ref q = td_input(b, "q", dtype, .block = block, .index = index);
  td_ref k = td_input(b, "k", dtype, .shape = cache, .block = s.block, .index = s.index);
  td_ref v = td_input(b, "v", dtype, .shape = cache, .block = s.block, .index = s.index, .fill = td_number(0));
  td_ref out = td_output(b, "out", dtype, .shape = shape, .block = block, .index = index);
  td_ref top = td_scratch(b, "top", TD_F32, .block = td_dims(bq, 1));
  td_ref total = td_scratch(b, "total", TD_F32, .block = td_dims(bq, 1));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bq, head));

  /* A finite start keeps a row with no visible key clear of inf - inf. */
  TD_WHEN(td_is_first(s.step)) {
    td_store(top, -FLT_MAX);
    td_store(total, 0);
    td_store(acc, 0);
  }

  td_val key = td_add(td_iota(b, td_dims(1, s.side), 1), td_mul(s.step, s.side));
  td_val limit = causal ? td_add(td_iota(b, td_dims(bq, 1), 0), first_limit) : s.keys;
  td_val scores = td_select(td_lt(key, limit), td_dot(td_load(q), td_transpose(td_load(k))), -INFINITY);
  td_val new_top = td_max(td_load(top), td_mul(td_reduce_max(scores, .axes = td_axes(1), .keep_dims = true), scale));
  td_val weights = power_of_two(b, td_fma(scores, scale, td_neg(new_top)));
  td_val fade = power_of_two(b, td_sub(td_load(top), new_top));
  td_store(top, new_top);
  td_store(total, td_fma(td_load(total), fade, td_sum(weights, .axes = td_axes(1), .keep_dims = true)));
  td_store(acc, td_dot(td_cast(weights, dtype), load_values(b, v, &s), .acc = td_mul(td_load(acc), fade)));

  TD_WHEN(td_is_last(s.step)) {
    td_val sum = td_load(total);
    td_store(out, td_cast(td_mul(td_load(acc), td_select(td_eq(sum, 0), 0, td_div(1, sum))), dtype));
  }
}

/* The operator */

static td_status check_index(td_request *request, int operand, int rank, const char *wanted) {
  const td_array *array = request->arrays[operand];
  if (!array) return TD_OK;
  if ((array->dtype == TD_I32 || array->dtype == TD_I64) && array->rank == rank &&
      array->shape[0] == request->arrays[Q]->shape[BATCH])
    return TD_OK;
  return td_reject_call(request, "\"%s\" is %s%s, but must be i32 or i64 %s, and \"q\" is %s",
                        request->op->info.operands[operand], td_dtype_name(array->dtype), td_shape_in_words(array).text,
                        wanted, td_shape_in_words(request->arrays[Q]).text);
}

static const char *mismatch(const td_array *q, const td_array *k, bool is_paged) {
  if (!is_paged && k->shape[BATCH] != q->shape[BATCH])
    return "their batches must be equal, unless a \"table\" is given";
  if (k->shape[HEAD] != q->shape[HEAD]) return "their head sizes must be equal";
  if (k->shape[HEADS] ? q->shape[HEADS] % k->shape[HEADS] : q->shape[HEADS])
    return "the heads of k must divide those of q";
  return NULL;
}

static td_status infer(td_request *request) {
  const td_array *q = request->arrays[Q], *k = request->arrays[K], *v = request->arrays[V];
  if (q->dtype != TD_F16 && q->dtype != TD_BF16 && q->dtype != TD_F32)
    return td_reject_call(request, "\"q\" is %s, but must be f16, bf16 or f32", td_dtype_name(q->dtype));
  for (int i = Q; i <= V; i++) {
    if (td_expect_dtype_of(request, i, Q)) return TD_ERR_ARGUMENT;
    if (request->arrays[i]->rank != RANK)
      return td_reject_call(request, "\"%s\" has rank %d, but must be [batch, heads, length, head size]",
                            request->op->info.operands[i], request->arrays[i]->rank);
  }
  const char *fault = mismatch(q, k, request->arrays[TABLE]);
  if (fault)
    return td_reject_call(request, "\"q\" is %s and \"k\" is %s, but %s", td_shape_in_words(q).text,
                          td_shape_in_words(k).text, fault);
  if (memcmp(k->shape, v->shape, RANK * sizeof k->shape[0]) != 0)
    return td_reject_call(request, "\"v\" is %s, but must have the shape of \"k\", which is %s",
                          td_shape_in_words(v).text, td_shape_in_words(k).text);
  request->outputs[0] = *q;
  return check_index(request, LENGTHS, 1, "[batch]") ? TD_ERR_ARGUMENT
                                                     : check_index(request, TABLE, 2, "[batch, pages]");
}

/* One query sees every key, causal or not. Then the heads of a group become the rows of one block, and share each load
   of the cache. */
static td_status plan(td_request *request) {
  const td_array *q = request->arrays[Q];
  int64_t cache_heads = request->arrays[K]->shape[HEADS];
  if (q->shape[ROWS] != 1 || cache_heads == 0) {
    td_plan_number(request, "mask_later_keys", request->settings[CAUSAL] != 0);
    return TD_OK;
  }
  int64_t group = q->shape[HEADS] / cache_heads;
  td_array *views[] = {td_plan_view(request, Q), td_plan_view(request, OUT)};
  for (int i = 0; i < 2; i++) {
    views[i]->shape[ROWS] = group, views[i]->strides[ROWS] = views[i]->strides[HEADS];
    views[i]->shape[HEADS] = cache_heads, views[i]->strides[HEADS] *= group;
  }
  return TD_OK;
}

td_operator td_attention_operator = {
    .info = {"attention",
             "q= k= v= [lengths=] [table=] [causal=1] [scale=] [exact=1] out=: softmax(scale q k^T) v",
             5,
             6,
             {"q", "k", "v", "lengths", "table", "out"}},
    .optional = 1 << LENGTHS | 1 << TABLE,
    .settings = {[CAUSAL] = {"causal", 0}},
    .infer = infer,
    .plan = plan,
    .body = attention,
};
