/* Reductions along one axis, which the output lacks. */
#include "ops/rows.h"

#include <math.h>

typedef enum reduction { SUM, MEAN, MIN, MAX, ARGMIN, ARGMAX } reduction;

static td_dtype working_dtype(reduction kind, td_dtype dtype) {
  if (td_holds_floats(dtype) || kind > MEAN) return td_working_dtype(dtype);
  return dtype == TD_U64 ? TD_U64 : TD_I64;
}

static bool seeks_largest(reduction kind) { return kind == MAX || kind == ARGMAX; }

static td_val identity_of(const td_rows *rows, reduction kind) {
  /* A cast saturates, so this is the identity for integers too; but a bool is whether it is not zero. */
  double worst = !seeks_largest(kind) ? INFINITY : rows->working == TD_BOOL ? 0 : -INFINITY;
  return td_cast(td_full(rows->builder, TD_F32, TD_NO_DIMS, kind <= MEAN ? 0 : worst), rows->working);
}

static td_val piece_at(const td_rows *rows, reduction kind, td_val start) {
  td_val x = td_piece_of_x(rows, start);
  return kind <= MEAN ? x : td_inside_row(rows, start, x, identity_of(rows, kind));
}

static td_val fold(reduction kind, td_val x) {
  if (kind <= MEAN) return td_sum(x, TD_ALONG_ROWS);
  return seeks_largest(kind) ? td_reduce_max(x, TD_ALONG_ROWS) : td_reduce_min(x, TD_ALONG_ROWS);
}

static td_val place_in(reduction kind, td_val x) {
  return kind == ARGMAX ? td_argmax(x, TD_ALONG_ROWS) : td_argmin(x, TD_ALONG_ROWS);
}

/* A u64 whose maximum is the first NaN, else the first best element: its rank above, and its index, negated, below. */
static td_val key_of(reduction kind, td_val best, td_val place) {
  td_dtype dtype = td_dtype_of(best);
  td_val rank = td_cast(best, TD_I64);
  if (dtype == TD_F32) {
    td_val magnitude = td_cast(td_bitcast(td_abs(best), TD_I32), TD_I64);
    rank = td_select(td_lt(best, 0), td_neg(magnitude), magnitude);
  }
  if (dtype != TD_U32) rank = td_sub(rank, INT32_MIN);
  if (kind == ARGMIN) rank = td_sub(UINT32_MAX, rank);
  if (dtype == TD_F32) rank = td_select(td_ne(best, best), UINT32_MAX, rank);
  return td_or(td_shl(td_cast(rank, TD_U64), 32), td_cast(td_sub(UINT32_MAX, place), TD_U64));
}

/* The first best element of the pieces from `begin` up to `end`, and its index. */
static td_tuple search_in_turn(const td_rows *rows, reduction kind, td_val begin, td_val end) {
  td_ref best = td_row_var(rows, "best", rows->working, identity_of(rows, kind));
  td_ref place = td_row_var(rows, "place", TD_I64, 0);
  TD_FOR(rows->builder, piece, begin, end) {
    td_val start = td_mul(piece, rows->piece);
    td_val x = piece_at(rows, kind, start), before = td_load(best), found = fold(kind, x);
    td_val after = kind == ARGMAX ? td_max(before, found) : td_min(before, found);
    td_val is_better = td_and(td_ne(after, before), td_eq(before, before));
    td_store(best, after);
    td_store(place, td_select(is_better, td_add(start, place_in(kind, x)), td_load(place)));
  }
  return td_tuple(td_load(best), td_load(place));
}

static td_val reduce_tile(const td_rows *rows, reduction kind) {
  if (kind >= ARGMIN) return place_in(kind, rows->tile);
  /* As in NumPy, a sum of negative zeros is positive. */
  return kind <= MEAN ? td_add(identity_of(rows, kind), fold(kind, rows->tile)) : fold(kind, rows->tile);
}

static void finish(const td_rows *rows, reduction kind, td_val result) {
  if (kind == MEAN) result = td_div(result, td_cast(rows->length, rows->working));
  td_store(rows->out, td_cast(result, td_dtype_of(rows->out)));
}

/* An invariant call is split as its kernel says, which must follow from the row's length alone. */
static void prefer_split_by_length(const td_rows *rows) {
  enum { LEAST_PART = 1 << 16, MOST_PARTS = 512, GROWTH = 8 };
  int parts = 1;
  while (parts < MOST_PARTS && td_static(td_ge(rows->length, (int64_t)parts * GROWTH * LEAST_PART))) parts *= GROWTH;
  td_prefer(rows->builder, "split", parts);
}

/* The pieces are the steps of a reduction axis, so that a few long rows can fill a GPU. */
static void reduce_pieces(const td_rows *rows, reduction kind) {
  td_builder *b = rows->builder;
  bool has_key = kind >= ARGMIN;
  if (td_is_invariant(b)) prefer_split_by_length(rows);
  td_val step = td_reduction(b, td_max(td_cdiv(rows->length, rows->piece), 1)), start = td_mul(step, rows->piece);
  td_ref total = td_scratch(b, "total", has_key ? TD_U64 : rows->working, .block = td_dims(rows->count, 1),
                            .combine = kind <= MEAN  ? "add"
                                       : kind == MIN ? "min"
                                                     : "max");
  TD_WHEN(td_is_first(step)) td_store(total, has_key ? td_number(0) : identity_of(rows, kind));
  td_val x = piece_at(rows, kind, start), found = fold(kind, x), before = td_load(total);
  if (has_key) found = key_of(kind, found, td_add(start, place_in(kind, x)));
  td_store(total, kind <= MEAN ? td_add(before, found) : kind == MIN ? td_min(before, found) : td_max(before, found));
  TD_WHEN(td_is_last(step)) finish(rows, kind, has_key ? td_and(td_not(td_load(total)), UINT32_MAX) : td_load(total));
}

/* For elements or indices that no key has room for. Each step searches a stretch of the row, and keeps what it finds in
   a slot of its own, where merging the parts of a split cannot part an element from its index. */
static void search_stretches(const td_rows *rows, reduction kind) {
  enum { ALL_SLOTS = 2048, MOST_SLOTS = 512 };
  td_builder *b = rows->builder;
  int slots = (int)td_larger(td_smaller(ALL_SLOTS / rows->count, MOST_SLOTS), 1);
  if (td_is_invariant(b)) prefer_split_by_length(rows);
  td_val pieces = td_max(td_cdiv(rows->length, rows->piece), 1), steps = td_min(pieces, slots);
  td_val step = td_reduction(b, steps), first = td_floor_div(td_mul(step, pieces), steps);
  td_dims shape = td_dims(rows->count, slots);
  td_ref bests = td_scratch(b, "bests", rows->working, .block = shape, .combine = kind == ARGMAX ? "max" : "min");
  td_ref places = td_scratch(b, "places", TD_I64, .block = shape, .combine = "max");
  TD_WHEN(td_is_first(step)) {
    td_store(bests, identity_of(rows, kind));
    td_store(places, 0);
  }
  td_tuple found = search_in_turn(rows, kind, first, td_floor_div(td_mul(td_add(step, 1), pieces), steps));
  td_val slot = td_iota(b, shape, 1), is_own = td_eq(slot, step), before = td_load(bests);
  td_val own = td_select(is_own, found.at[0], identity_of(rows, kind));
  td_store(bests, kind == ARGMAX ? td_max(before, own) : td_min(before, own));
  td_store(places, td_max(td_load(places), td_select(is_own, found.at[1], 0)));
  TD_WHEN(td_is_last(step)) {
    td_val is_best = td_eq(slot, place_in(kind, td_load(bests)));
    finish(rows, kind, td_reduce_max(td_select(is_best, td_load(places), 0), TD_ALONG_ROWS));
  }
}

static void reduce(td_builder *b) {
  reduction kind = (reduction)((const td_operator *)td_user(b))->desc.variant;
  td_rows rows = td_declare_rows(b, working_dtype(kind, td_operand_dtype(b, "x")), true);
  if (!rows.piece) finish(&rows, kind, reduce_tile(&rows, kind));
  else if (kind >= ARGMIN && (td_dtype_size(rows.working) > 4 || td_static(td_gt(rows.length, UINT32_MAX))))
    search_stretches(&rows, kind);
  else reduce_pieces(&rows, kind);
}

static td_status infer(td_request *request) {
  reduction kind = (reduction)request->op->desc.variant;
  td_array *out = &request->outputs[0];
  int axis;
  if (td_row_axis(request, &axis) || (kind == MEAN && td_expect_float(request, 0))) return TD_ERR_ARGUMENT;
  *out = *request->arrays[0];
  if (kind > MEAN && td_row_length(out, axis) == 0)
    return td_reject_call(request, "\"x\" is %s, which has no element to pick along \"axis\"",
                          td_array_shape_text(out).text);
  if (axis == TD_ALL_AXES) out->rank = 0;
  if (out->rank) td_move_axis(out, axis, out->rank - 1), out->rank--;
  if (kind >= ARGMIN) out->dtype = TD_I64;
  else if (!td_holds_floats(out->dtype)) out->dtype = working_dtype(kind, out->dtype);
  return TD_OK;
}

#define REDUCTION(name, kind, what)                                                     \
  td_operator td_##name##_operator = {                                                  \
      .info = {#name, "x= [axis=-1] out=: " what " along an axis", 1, 2, {"x", "out"}}, \
      .settings = {TD_AXIS_SETTING},                                                    \
      .infer = infer,                                                                   \
      .plan = td_rows_plan,                                                             \
      .body = reduce,                                                                   \
      .desc.variant = (kind),                                                           \
  }

REDUCTION(sum, SUM, "the sum");
REDUCTION(mean, MEAN, "the mean");
REDUCTION(min, MIN, "the least element");
REDUCTION(max, MAX, "the greatest element");
REDUCTION(argmin, ARGMIN, "the index of the first least element");
REDUCTION(argmax, ARGMAX, "the index of the first greatest element");
