/* Attention, forward: softmax(scale q k^T) v, with grouped heads and a cache that may be ragged or paged. Where few
   queries meet many keys, those are split into parts, and a second launch merges their results. */
#include "ops/scores.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { Q, K, V, LENGTHS, TABLE, MASK, QUERY_ENDS, KEY_ENDS, OUT, LSE };
enum { CAUSAL, PARTS };
typedef enum result { OUT_ALONE, WITH_LSE, IN_PARTS } result;

/* The kernel */

/* A tensor core's result gives each thread two neighbouring columns, and four warps of four lanes then hold 16 pairs.
 */
enum { PAIRS_ACROSS_THREADS = 16 };

static int usual_rows(const td_scores *s) { return s->dtype == TD_F32 || s->head_size > 128 ? 64 : 128; }

/* With small heads the softmax outweighs the dots, and a third warpgroup hides more of it. That pays unless its rows
   are wasted, at a causal diagonal or in a short sequence's last block. */
static int rows_of_many_queries(const td_scores *s, td_val queries) {
  enum { THREE_WARPGROUPS = 192, MANY = 2048 };
  bool may_pay = usual_rows(s) == 128 && s->head_size <= 64 && !s->causal;
  return may_pay && td_static(td_ge(queries, MANY)) ? THREE_WARPGROUPS : usual_rows(s);
}

static int queries_in_a_block(const td_scores *s) {
  td_val queries = s->q.shape.at[TD_POSITIONS];
  if (s->q.is_packed) queries = td_cdiv(queries, td_max(td_extent(s->builder, "query_ends", 0), 1));
  return td_param(s->builder, "bq",
                  td_static(td_le(queries, 16))   ? 16
                  : td_static(td_le(queries, 64)) ? 64
                                                  : rows_of_many_queries(s, queries));
}

/* A step stays within a page, unless it must take the same keys as in any other call. Then it gathers them. */
static int keys_in_a_step(const td_scores *s) {
  td_builder *b = s->builder;
  int rows = td_order_param(b, "bk", usual_rows(s));
  if (!td_has(b, "table") || td_is_invariant(b) || rows < 1) return rows;
  while (td_static(s->k.shape.at[TD_POSITIONS]) % rows) rows--;
  return rows;
}

/* The step's rows of k or v. */
static td_ref cache_block(const td_scores *s, const char *name) {
  td_builder *b = s->builder;
  const td_side *k = &s->k;
  if (!td_has(b, "table")) return td_side_input(s, k, name, TD_ATTENTION_RANK);
  td_val sequences = td_extent(b, s->q.is_packed ? "query_ends" : "q", 0), key = td_mul(k->block, k->rows);
  td_ref table = td_input(b, "table", TD_NO_DTYPE, .shape = td_dims(sequences, td_extent(b, "table", 1)));
  int64_t page_size = td_static(td_max(k->shape.at[TD_POSITIONS], 1));
  bool gathers = k->rows > 0 && page_size % k->rows;
  if (gathers) key = td_add(key, td_arange(b, k->rows));
  td_val page = td_load(td_at(table, s->sequence, td_floor_div(key, page_size)), .mask = td_lt(key, k->count),
                        .other = td_number(0));
  if (!gathers)
    return td_input(
        b, name, s->dtype, .shape = k->shape, .block = td_dims(TD_SQUEEZED, TD_SQUEEZED, k->rows, s->head_size),
        .index = td_dims(page, k->head, td_floor_div(td_mod(key, page_size), k->rows), 0), .fill = td_number(0));
  td_ref pages =
      td_input(b, name, s->dtype, .shape = k->shape, .block = td_dims(TD_WHOLE, TD_SQUEEZED, TD_WHOLE, s->head_size),
               .index = td_dims(0, k->head, 0, 0), .fill = td_number(0));
  return td_at(pages, page, td_mod(key, page_size), TD_ALL);
}

/* A part past the last block takes one step, which sees no key. */
static td_blocks share_of(td_blocks all, td_val part, td_val parts) {
  td_val each = td_cdiv(all.count, parts), before = td_mul(part, each);
  return (td_blocks){td_add(all.first, before), td_max(td_min(each, td_sub(all.count, before)), 1)};
}

static td_ref part_output(const td_scores *s, const char *name, int rank, td_val part) {
  td_builder *b = s->builder;
  td_dims shape = td_dims(td_extent(b, "out", 0));
  for (int d = 0; d < rank; d++) shape.at[shape.count++] = s->q.shape.at[d];
  td_dims block = td_dims(TD_SQUEEZED, TD_SQUEEZED, TD_SQUEEZED, s->q.rows, s->head_size);
  td_dims index = td_dims(part, s->q.batch, s->q.head, s->q.block, 0);
  block.count = index.count = shape.count;
  return td_output(b, name, TD_F32, .shape = shape, .block = block, .index = index);
}

/* A row keeps several totals until its last step, so that each thread sums only the weights that it holds. */
static int totals_in_a_row(const td_scores *s) {
  return s->k.rows % (2 * PAIRS_ACROSS_THREADS) ? 1 : PAIRS_ACROSS_THREADS;
}

static td_val row_totals(const td_scores *s, td_val weights, int totals) {
  if (totals == 1) return td_sum(weights, .axes = td_axes(1), .keep_dims = true);
  td_val pairs = td_sum(td_reshape(weights, td_dims(s->q.rows, -1, totals, 2)), .axes = td_axes(3));
  return td_sum(pairs, .axes = td_axes(1));
}

static void attention(td_builder *b) {
  result kind = (result)((const td_operator *)td_user(b))->desc.variant;
  td_scores s = td_read_attention(b);
  s.q.rows = queries_in_a_block(&s), s.k.rows = keys_in_a_step(&s);
  td_parallel_queries(&s);
  td_blocks blocks = td_blocks_to_visit(&s);
  td_val part = {0};
  if (kind == IN_PARTS) {
    part = td_parallel(b, td_extent(b, "out", 0));
    /* Which keys a part has must not depend on the block of queries. */
    if (td_is_invariant(b)) blocks = (td_blocks){td_number(0), td_max(td_cdiv(s.k.count, s.k.rows), 1)};
    blocks = share_of(blocks, part, td_max(td_extent(b, "out", 0), 1));
  }
  td_val step = td_sequential(b, blocks.count);
  s.k.block = td_add(blocks.first, step);

  td_ref q = td_side_input(&s, &s.q, "q", TD_ATTENTION_RANK), k = cache_block(&s, "k"), v = cache_block(&s, "v"),
         lse = {0};
  td_ref out = kind == IN_PARTS ? part_output(&s, "out", TD_ATTENTION_RANK, part)
                                : td_side_output(&s, &s.q, "out", TD_ATTENTION_RANK);
  if (kind != OUT_ALONE)
    lse = kind == IN_PARTS ? part_output(&s, "lse", TD_HEAD_SIZE, part) : td_side_output(&s, &s.q, "lse", TD_HEAD_SIZE);
  int totals = totals_in_a_row(&s);
  td_ref top = td_scratch(b, "top", TD_F32, .block = td_dims(s.q.rows, 1));
  td_ref total = td_scratch(b, "total", TD_F32, .block = td_dims(s.q.rows, totals));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(s.q.rows, s.head_size));

  /* A finite start keeps a row with no visible key clear of inf - inf. */
  TD_WHEN(td_is_first(step)) {
    td_store(top, -FLT_MAX);
    td_store(total, 0);
    td_store(acc, 0);
  }

  /* A step in which a row sees no key leaves its bits alone, so it does not matter which rows share a block. */
  td_logits logits = td_logits_of(&s, td_dot(td_load(q), td_transpose(td_load(k))));
  logits.values = td_hide(&s, &logits, logits.values, -INFINITY);
  bool is_base_two = logits.scale.kind;
  td_val greatest = td_reduce_max(logits.values, .axes = td_axes(1), .keep_dims = true);
  td_val new_top = td_max(td_load(top), is_base_two ? td_mul(greatest, logits.scale) : greatest);
  td_val weights = td_weights_of(&s, &logits, new_top), fall = td_sub(td_load(top), new_top);
  td_val fade = td_power_of_two(&s, is_base_two ? fall : td_mul(fall, M_LOG2E));
  td_store(top, new_top);
  td_store(total, td_fma(td_load(total), fade, row_totals(&s, weights, totals)));
  td_store(acc, td_dot(td_cast(weights, s.dtype), td_side_load(&s.k, v), .acc = td_mul(td_load(acc), fade)));

  TD_WHEN(td_is_last(step)) {
    td_val sum = row_totals(&s, td_load(total), 1);
    td_side_store(&s.q, out, td_mul(td_load(acc), td_select(td_eq(sum, 0), 0, td_div(1, sum))));
    if (lse.builder)
      td_side_store(&s.q, lse, td_reshape(td_fma(td_load(top), is_base_two ? M_LN2 : 1, td_log(sum)), td_dims(-1)));
  }
}

/* Each task weighs one query's parts by their shares of its total. */
static void merge(td_builder *b) {
  td_dims shape = td_operand_shape(b, "parts"), rows = shape;
  int64_t head_size = td_static(td_max(td_extent(b, "parts", 1 + TD_HEAD_SIZE), 1)), room = 4;
  while (td_static(td_gt(shape.at[0], room))) room *= 2;
  td_val batch = td_parallel(b, shape.at[1]), head = td_parallel(b, shape.at[2]), query = td_parallel(b, shape.at[3]);
  td_prefer(b, "overlap", 1);
  rows.count--;
  td_ref parts =
      td_input(b, "parts", TD_NO_DTYPE, .block = td_dims(room, TD_SQUEEZED, TD_SQUEEZED, TD_SQUEEZED, head_size),
               .index = td_dims(0, batch, head, query, 0), .fill = td_number(0));
  td_ref lse = td_input(b, "lse", TD_F32, .shape = rows, .block = td_dims(room, TD_SQUEEZED, TD_SQUEEZED, 1),
                        .index = td_dims(0, batch, head, query), .fill = td_number(-INFINITY));
  td_ref out = td_output(b, "out", TD_NO_DTYPE, .shape = td_dims(shape.at[1], shape.at[2], shape.at[3], shape.at[4]),
                         .block = td_dims(TD_SQUEEZED, TD_SQUEEZED, TD_SQUEEZED, head_size),
                         .index = td_dims(batch, head, query, 0));

  td_val logs = td_load(lse), weights = td_exp(td_sub(logs, td_max(td_reduce_max(logs), -FLT_MAX))),
         total = td_sum(weights);
  td_val sum = td_sum(td_mul(td_cast(td_load(parts), TD_F32), weights), .axes = td_axes(0));
  td_store(out, td_cast(td_mul(sum, td_select(td_eq(total, 0), 0, td_div(1, total))), td_dtype_of(out)));
}

/* The operators */

enum { MOST_QUERIES_TO_SPLIT = 16, MOST_KEYS_UNSPLIT = 2048, LEAST_KEYS_IN_A_PART = 512, MOST_PARTS = 1024 };

static bool groups_heads(const td_request *request) {
  return request->arrays[Q]->shape[TD_POSITIONS] == 1 && request->arrays[K]->shape[TD_HEADS] &&
         !request->arrays[QUERY_ENDS];
}

static int64_t count_parts(const td_request *request) {
  const td_array *q = request->arrays[Q], *k = request->arrays[K], *table = request->arrays[TABLE];
  if (request->settings[PARTS]) return request->settings[PARTS];
  int64_t tasks = q->shape[TD_BATCH] * (groups_heads(request) ? k : q)->shape[TD_HEADS];
  int64_t keys = k->shape[TD_POSITIONS] * (table ? table->shape[1] : 1);
  if (request->arrays[QUERY_ENDS] || q->shape[TD_POSITIONS] > MOST_QUERIES_TO_SPLIT || keys <= MOST_KEYS_UNSPLIT ||
      tasks < 1 || tasks > TD_MULTIPROCESSORS)
    return 1;
  return td_smaller(TD_MULTIPROCESSORS / tasks, keys / LEAST_KEYS_IN_A_PART);
}

static td_array parts_like(const td_request *request, int rank) {
  const int64_t *q = request->arrays[Q]->shape;
  return td_array_view(NULL, TD_F32, 1 + rank, (const int64_t[]){count_parts(request), q[0], q[1], q[2], q[3]});
}

static td_status infer(td_request *request) {
  if (td_check_attention(request)) return TD_ERR_ARGUMENT;
  int64_t parts = request->settings[PARTS];
  bool in_parts = request->op->desc.variant == IN_PARTS;
  if (parts < in_parts || parts > MOST_PARTS)
    return td_reject_call(request, "\"parts\" is %" PRId64 ", but must be from 1 to %d", parts, MOST_PARTS);
  if (request->arrays[QUERY_ENDS] && (parts > 1 || in_parts))
    return td_reject_call(request, "the keys of packed sequences cannot be split into parts");
  const td_array *q = request->arrays[Q];
  request->outputs[0] = in_parts ? parts_like(request, TD_ATTENTION_RANK) : *q;
  request->outputs[1] =
      in_parts ? parts_like(request, TD_HEAD_SIZE) : td_array_view(NULL, TD_F32, TD_HEAD_SIZE, q->shape);
  return TD_OK;
}

static void heads_to_rows(td_array *view, int heads, int64_t group) {
  view->shape[heads + 1] = group, view->strides[heads + 1] = view->strides[heads];
  view->shape[heads] /= group, view->strides[heads] *= group;
}

/* With one query, the heads of a group become the rows of one block, and share each load of the cache. */
static td_status plan(td_request *request) {
  bool groups = groups_heads(request) && request->arrays[Q]->shape[TD_HEADS];
  if (groups) request->settings[CAUSAL] = false;
  td_status status = td_plan_attention(request);
  if (status || !groups) return status;
  td_plan_number(request, "rows_are_heads", true);
  int64_t group = request->arrays[Q]->shape[TD_HEADS] / request->arrays[K]->shape[TD_HEADS];
  heads_to_rows(td_plan_view(request, Q), TD_HEADS, group);
  if (request->arrays[MASK] && request->arrays[MASK]->shape[TD_HEADS] > 1)
    heads_to_rows(td_plan_view(request, MASK), TD_HEADS, group);
  for (int i = OUT; i < request->op->info.operand_count; i++)
    heads_to_rows(td_plan_view(request, i), TD_HEADS + (request->op->desc.variant == IN_PARTS), group);
  return TD_OK;
}

static bool splits(const td_request *request, bool is_invariant) { return !is_invariant && count_parts(request) > 1; }

static td_status attend_in_parts(td_request *request, const td_call_options *options) {
  td_array between[] = {parts_like(request, TD_ATTENTION_RANK), parts_like(request, TD_HEAD_SIZE)};
  const td_launch_step steps[] = {
      {&td_attention_parts_operator,
       td_args(td_bind("out", &between[0]), td_bind("lse", &between[1]), td_bind("parts", between[0].shape[0])), true},
      {&td_attention_merge_operator, td_args(td_bind("parts", &between[0]), td_bind("lse", &between[1])), false},
      {0}};
  return td_apply_in_steps(request, steps, between, 2, options);
}

#define ARGUMENTS                                                                                             \
  "q= k= v= [lengths=] [table=] [mask=] [query_ends=] [key_ends=] [causal=1] [window=] [scale=] [soft_cap=] " \
  "[exact=1] "
#define OPERANDS \
  { "q", "k", "v", "lengths", "table", "mask", "query_ends", "key_ends", "out", "lse" }
#define FORWARD(kind) \
  .optional = (1 << OUT) - (1 << LENGTHS), .infer = infer, .plan = plan, .body = attention, .desc.variant = (kind)

td_operator td_attention_operator = {
    .info = {"attention", ARGUMENTS "[parts=] out=: softmax(scale q k^T) v", OUT, OUT + 1, OPERANDS},
    .settings = {[CAUSAL] = {"causal", 0}, [PARTS] = {"parts", 0}},
    .takes_steps = splits,
    .apply_steps = attend_in_parts,
    FORWARD(OUT_ALONE),
};

td_operator td_attention_with_lse_operator = {
    .info = {"attention_with_lse", ARGUMENTS "out= lse=: attention, and the log of each softmax's sum", OUT, LSE + 1,
             OPERANDS},
    .settings = {[CAUSAL] = {"causal", 0}},
    FORWARD(WITH_LSE),
};

td_operator td_attention_parts_operator = {
    .info = {"attention_parts", ARGUMENTS "parts= out= lse=: attention to each part of the keys", OUT, LSE + 1,
             OPERANDS},
    .settings = {[CAUSAL] = {"causal", 0}, [PARTS] = {"parts", 0}},
    FORWARD(IN_PARTS),
};

static td_status infer_merged(td_request *request) {
  const td_array *parts = request->arrays[0], *lse = request->arrays[1], *out = request->arrays[2];
  if (td_expect_float(request, 0) || (out && td_expect_float(request, 2))) return TD_ERR_ARGUMENT;
  if (parts->rank != 1 + TD_ATTENTION_RANK || parts->dtype == TD_F64)
    return td_reject_call(request,
                          "\"parts\" is %s%s, but must be f16, bf16 or f32 [parts, batch, heads, queries, head size]",
                          td_dtype_name(parts->dtype), td_array_shape_text(parts).text);
  request->outputs[0] = td_array_view(NULL, (out ? out : parts)->dtype, TD_ATTENTION_RANK, parts->shape + 1);
  td_array wanted = td_array_view(NULL, TD_F32, TD_ATTENTION_RANK, parts->shape);
  return td_expect_like(request, "lse", lse, &wanted);
}

td_operator td_attention_merge_operator = {
    .info = {"attention_merge",
             "parts= lse= out=: attention to all keys, from that to each part of them",
             2,
             3,
             {"parts", "lse", "out"}},
    .infer = infer_merged,
    .body = merge,
};
