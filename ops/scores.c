#include "ops/scores.h"

#include <math.h>

#include "ops/axes.h"
#include "ops/indices.h"

/* The grid */

td_scores td_read_attention(td_builder *b) {
  td_scores s = {.builder = b,
                 .dtype = td_operand_dtype(b, "q"),
                 .q = {.shape = td_operand_shape(b, "q"), .is_packed = td_has(b, "query_ends")},
                 .k = {.shape = td_operand_shape(b, "k"), .is_packed = td_has(b, "key_ends")},
                 .causal = td_param(b, "mask_later_keys", false),
                 .rows_are_heads = td_param(b, "rows_are_heads", false)};
  td_prefer(b, "overlap", 1);
  s.is_exact = td_param(b, "exact", s.dtype == TD_F32);
  s.head_size = td_static(td_max(s.q.shape.at[TD_HEAD_SIZE], 1));
  s.q.is_ragged = s.q.is_packed;
  s.k.is_ragged = s.k.is_packed || td_has(b, "lengths") || td_has(b, "table");
  s.k.shape.at[TD_HEAD_SIZE] = s.q.shape.at[TD_HEAD_SIZE];
  if (!td_has(b, "table") && !s.q.is_packed) s.k.shape.at[TD_BATCH] = s.q.shape.at[TD_BATCH];

  td_val heads = s.q.shape.at[TD_HEADS], cache_heads = s.k.shape.at[TD_HEADS];
  s.group = td_cdiv(heads, td_max(cache_heads, 1));
  td_require(b, td_eq(td_mul(s.group, cache_heads), heads), "the heads of k must divide those of q");
  s.scale = td_has(b, "scale") ? td_scalar(b, "scale", TD_F32) : td_number(1 / sqrt((double)s.head_size));
  td_require(b, td_gt(s.scale, 0), "the scale must be above 0");
  if (td_has(b, "window")) {
    td_val window = td_scalar(b, "window", TD_I64);
    td_require(b, td_gt(window, 0), "the window must be above 0");
    s.window = td_clamp(window, 1, (int64_t)1 << 40);
  }
  return s;
}

static void place_side(td_side *side, td_segment segment) {
  side->batch = td_number(0), side->first = segment.first, side->count = segment.rows;
}

static td_segments segments_of(const td_scores *s, const td_side *side) {
  return td_declare_segments(s->builder, side == &s->q ? "query_ends" : "key_ends", side->shape.at[TD_POSITIONS]);
}

static void find_side(const td_scores *s, td_side *side) {
  td_builder *b = s->builder;
  if (side->is_packed) {
    td_segments all = segments_of(s, side);
    place_side(side, td_segment_at(&all, s->sequence));
    return;
  }
  side->batch = s->sequence, side->first = td_number(0), side->count = side->shape.at[TD_POSITIONS];
  if (side == &s->q) return;
  if (td_has(b, "table")) side->count = td_mul(side->count, td_extent(b, "table", 1));
  if (!td_has(b, "lengths")) return;
  td_val sequences = td_extent(b, s->q.is_packed ? "query_ends" : "q", 0);
  td_ref lengths = td_input(b, "lengths", TD_NO_DTYPE, .shape = td_dims(sequences));
  side->count = td_clamp(td_load(td_at(lengths, s->sequence)), 0, side->count);
}

/* The last queries see the most keys, and the first keys the most queries, so those blocks start first. */
static td_val parallel_blocks(const td_scores *s, td_val count) {
  td_val index = td_parallel(s->builder, count);
  return s->is_transposed ? index : td_sub(td_sub(count, 1), index);
}

static void parallel_side(td_scores *s, td_side *own, td_side *other) {
  if (!own->is_packed) s->sequence = td_parallel(s->builder, own->shape.at[TD_BATCH]);
  own->head = td_parallel(s->builder, own->shape.at[TD_HEADS]);
  if (own->is_packed) {
    td_segments all = segments_of(s, own);
    td_val task = parallel_blocks(s, td_segment_tasks(&all, own->rows));
    td_segment segment = td_segment_of_task(&all, own->rows, task, &own->block);
    s->sequence = segment.index;
    place_side(own, segment);
  } else {
    own->block = parallel_blocks(s, td_cdiv(own->shape.at[TD_POSITIONS], own->rows));
    find_side(s, own);
  }
  find_side(s, other);
}

void td_parallel_queries(td_scores *s) {
  parallel_side(s, &s->q, &s->k);
  s->k.head = td_floor_div(s->q.head, s->group);
}

void td_parallel_keys(td_scores *s) {
  s->is_transposed = true;
  parallel_side(s, &s->k, &s->q);
}

static td_val block_start(const td_side *side) { return td_mul(side->block, side->rows); }

/* The last query stands at the last key. */
static td_val position_of(const td_scores *s, td_val query) {
  return s->rows_are_heads ? td_sub(s->k.count, 1) : td_add(query, td_sub(s->k.count, s->q.count));
}

td_blocks td_blocks_to_visit(const td_scores *s) {
  const td_side *own = s->is_transposed ? &s->k : &s->q, *other = s->is_transposed ? &s->q : &s->k;
  /* The row of the other side that lies on the diagonal with the block's first, and how far the band reaches. */
  td_val start = block_start(own), begin = td_number(0), end = other->count;
  td_val diagonal = s->is_transposed ? td_add(start, td_sub(s->q.count, s->k.count)) : position_of(s, start);
  td_val before = s->causal && s->is_transposed ? td_number(1) : s->window;
  td_val after = s->causal && !s->is_transposed ? td_number(1) : s->window;
  if (before.kind) begin = td_max(td_sub(td_add(diagonal, 1), before), 0);
  if (after.kind) end = td_min(td_add(td_add(diagonal, own->rows - 1), after), end);

  td_val first = td_floor_div(begin, other->rows), count = td_max(td_sub(td_cdiv(end, other->rows), first), 1);
  return (td_blocks){first, own->is_packed ? td_select(td_lt(start, own->count), count, 0) : count};
}

/* Windows */

static td_spec spec_of(const td_scores *s, const td_side *side, int rank) {
  td_spec spec = {.size = sizeof spec,
                  .shape = side->shape,
                  .block = td_dims(TD_SQUEEZED, TD_SQUEEZED, side->rows, s->head_size),
                  .index = td_dims(side->batch, side->head, side->block, 0),
                  .offset = td_dims(0, 0, side->first, 0),
                  .fill = td_number(0)};
  spec.shape.count = spec.block.count = spec.index.count = spec.offset.count = rank;
  return spec;
}

td_ref td_side_input(const td_scores *s, const td_side *side, const char *name, int rank) {
  td_spec spec = spec_of(s, side, rank);
  return td_input(s->builder, name, rank == TD_ATTENTION_RANK ? s->dtype : TD_F32, .shape = spec.shape,
                  .block = spec.block, .index = spec.index, .offset = spec.offset, .fill = spec.fill);
}

td_ref td_side_output(const td_scores *s, const td_side *side, const char *name, int rank) {
  td_spec spec = spec_of(s, side, rank);
  return td_output(s->builder, name, rank == TD_ATTENTION_RANK ? s->dtype : TD_F32, .shape = spec.shape,
                   .block = spec.block, .index = spec.index, .offset = spec.offset, .partial = side->is_packed);
}

static td_val own_rows(const td_side *side, td_ref ref) {
  td_dims shape = td_rank_of(ref) == 1 ? td_dims(side->rows) : td_dims(side->rows, 1);
  return td_lt(td_add(td_iota(ref.builder, shape, 0), block_start(side)), side->count);
}

td_val td_side_load(const td_side *side, td_ref ref) {
  return td_load(ref, .mask = side->is_ragged ? own_rows(side, ref) : (td_val){0});
}

void td_side_store(const td_side *side, td_ref ref, td_val value) {
  td_store(ref, td_cast(value, td_dtype_of(ref)), .mask = side->is_packed ? own_rows(side, ref) : (td_val){0});
}

/* Scores */

static td_val places(const td_scores *s, const td_side *side) {
  int axis = (side == &s->k) != s->is_transposed;
  return td_add(td_iota(s->builder, axis ? td_dims(1, side->rows) : td_dims(side->rows, 1), axis), block_start(side));
}

static td_val is_visible(const td_scores *s) {
  td_val key = places(s, &s->k), position = position_of(s, places(s, &s->q));
  td_val visible = td_lt(key, s->causal ? td_add(position, 1) : s->k.count);
  if (!s->window.kind) return visible;
  if (!s->causal) visible = td_and(visible, td_lt(key, td_add(position, s->window)));
  return td_and(visible, td_gt(key, td_sub(position, s->window)));
}

static bool shares_mask(const td_scores *s, int axis) {
  return td_static(td_eq(td_extent(s->builder, "mask", axis), 1));
}

static td_val load_mask(const td_scores *s) {
  td_builder *b = s->builder;
  td_dims block = td_dims(TD_SQUEEZED, TD_SQUEEZED, s->q.rows, s->k.rows);
  td_dims index = td_dims(s->sequence, s->q.head, s->q.block, s->k.block);
  for (int d = 0; d < TD_ATTENTION_RANK; d++) {
    if (d < TD_POSITIONS) index.at[d] = td_min(index.at[d], td_sub(td_extent(b, "mask", d), 1));
    else if (shares_mask(s, d)) block.at[d] = td_number(1), index.at[d] = td_number(0);
  }
  td_val mask = td_load(td_input(b, "mask", TD_NO_DTYPE, .block = block, .index = index, .fill = td_number(0)));
  return s->is_transposed ? td_transpose(mask) : mask;
}

td_logits td_logits_of(const td_scores *s, td_val products) {
  td_builder *b = s->builder;
  td_val scale = s->scale, mask = td_has(b, "mask") ? load_mask(s) : (td_val){0};
  td_logits logits = {.values = products};
  if (td_has(b, "soft_cap")) {
    td_val cap = td_scalar(b, "soft_cap", TD_F32);
    td_require(b, td_and(td_gt(cap, 0), td_is_finite(cap)), "the soft cap must be finite and above 0");
    td_val x = td_mul(products, td_div(scale, cap));
    logits.values = s->is_exact ? td_tanh(x) : td_tanh_approx(x);
    logits.slope = td_fma(td_neg(logits.values), logits.values, 1);
    scale = cap;
  }
  /* A bias may be the least float, which would overflow in base 2. */
  bool has_bias = mask.kind && td_dtype_of(mask) != TD_BOOL;
  if (has_bias) logits.values = td_fma(logits.values, scale, td_cast(mask, TD_F32));
  else logits.scale = td_mul(scale, M_LOG2E);
  if (!has_bias) logits.mask = mask;
  return logits;
}

td_val td_hide(const td_scores *s, const td_logits *logits, td_val tile, double instead) {
  if (logits->mask.kind) tile = td_select(logits->mask, tile, instead);
  /* Queries past the last share a broadcast bias and have no lse to offset it, so their weights may overflow. */
  bool has_bias = !logits->scale.kind;
  if (s->is_transposed && has_bias && shares_mask(s, TD_POSITIONS))
    tile = td_select(td_lt(places(s, &s->q), s->q.count), tile, instead);
  return td_select(is_visible(s), tile, instead);
}

td_val td_power_of_two(const td_scores *s, td_val x) { return s->is_exact ? td_exp2(x) : td_exp2_approx(x); }

td_val td_weights_of(const td_scores *s, const td_logits *logits, td_val shift) {
  return td_power_of_two(s, logits->scale.kind ? td_fma(logits->values, logits->scale, td_neg(shift))
                                               : td_mul(td_sub(logits->values, shift), M_LOG2E));
}
