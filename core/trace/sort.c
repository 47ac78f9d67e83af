/* Sorts, traced as Batcher's bitonic network. An element meets its partner through a reversed slice of a short axis.
   Each merge starts by comparing mirror images, so that all runs have one direction. */
#include <math.h>

#include "core/ir/scalar.h"
#include "core/trace/builder.h"

/* A NaN is sorted as an infinity, and this much is added to its place, or taken off, to rank it above a true one. */
enum { NAN_MARK = 1 << 28 };

/* Equal keys are ordered by their places. Those are NULL where only keys are wanted. */
typedef struct entries {
  td_node *keys, *places;
} entries;

typedef struct sorter {
  td_builder *b;
  int axis;
  bool is_descending;
  td_dtype dtype;  /* of the tile given */
  int32_t length;  /* before it is padded to a power of two */
  td_node *is_nan; /* NULL for integers */
} sorter;

static td_node *pick(td_builder *b, td_node *condition, td_node *yes, td_node *no) {
  return td_elementwise_op(b, TD_OP_SELECT, condition, yes, no);
}

static td_node *int32(td_builder *b, int32_t value) { return td_constant(b, TD_I32, td_bits_from_int(TD_I32, value)); }

static td_node *precedes(const sorter *s, entries x, entries y) {
  td_builder *b = s->b;
  td_node *by_key =
      s->is_descending ? td_binary_op(b, TD_OP_LT, y.keys, x.keys) : td_binary_op(b, TD_OP_LT, x.keys, y.keys);
  td_node *by_place = td_binary_op(b, TD_OP_LT, x.places, y.places);
  return td_binary_op(b, TD_OP_OR, by_key,
                      td_binary_op(b, TD_OP_AND, td_binary_op(b, TD_OP_EQ, x.keys, y.keys), by_place));
}

static td_node *first_key(const sorter *s, td_node *x, td_node *y) {
  return td_binary_op(s->b, s->is_descending ? TD_OP_MAX : TD_OP_MIN, x, y);
}

static td_node *last_key(const sorter *s, td_node *x, td_node *y) {
  return td_binary_op(s->b, s->is_descending ? TD_OP_MIN : TD_OP_MAX, x, y);
}

static entries pick_entries(td_builder *b, td_node *condition, entries yes, entries no) {
  return (entries){pick(b, condition, yes.keys, no.keys), pick(b, condition, yes.places, no.places)};
}

/* The axis cut in three: pairs of runs, the two runs of a pair, and the `gap` elements of a run. */
static td_type in_pairs(const sorter *s, td_type type, int32_t gap) {
  type.shape[s->axis] /= 2 * gap;
  return td_with_new_axis(s->b, td_with_new_axis(s->b, type, s->axis + 1, gap), s->axis + 1, 2);
}

static td_node *partners(const sorter *s, td_node *x, int32_t gap, bool mirrors) {
  if (!x) return NULL;
  td_type pairs = in_pairs(s, x->type, gap);
  return td_reshaped(s->b, td_flipped(s->b, td_reshaped(s->b, x, &pairs), (mirrors ? 3u : 1u) << (s->axis + 1)),
                     &x->type);
}

static entries exchange(const sorter *s, entries own, int32_t gap, bool mirrors) {
  td_builder *b = s->b;
  td_type pairs = in_pairs(s, own.keys->type, gap);
  td_node *is_first = td_reshaped(b, td_index_is(b, &pairs, s->axis + 1, TD_OP_EQ, 0), &own.keys->type);
  entries other = {partners(s, own.keys, gap, mirrors), partners(s, own.places, gap, mirrors)};
  if (!own.places) {
    td_node *first = first_key(s, own.keys, other.keys), *last = last_key(s, own.keys, other.keys);
    return (entries){pick(b, is_first, first, last), NULL};
  }
  return pick_entries(b, td_binary_op(b, TD_OP_EQ, precedes(s, other, own), is_first), other, own);
}

/* Sorts runs of `length` that rise and then fall. */
static entries finish_merge(const sorter *s, entries x, int32_t length) {
  for (int32_t gap = length / 2; gap; gap /= 2) x = exchange(s, x, gap, false);
  return x;
}

static entries sort_runs(const sorter *s, entries x, int32_t length) {
  for (int32_t gap = 1; gap < length; gap *= 2) x = finish_merge(s, exchange(s, x, gap, true), gap);
  return x;
}

/* The first half of the axis, or the second with each of its runs reversed. */
static td_node *half(const sorter *s, td_node *x, int32_t run, bool is_second) {
  td_type type = x->type;
  type.shape[s->axis] /= 2;
  x = td_slice_along(s->b, x, s->axis, is_second * type.shape[s->axis], type.shape[s->axis], 1);
  return is_second && run > 1 ? partners(s, x, run / 2, true) : x;
}

/* From sorted runs, half as many: of each two, the elements that come first. */
static entries keep_best(const sorter *s, entries x, int32_t run) {
  entries a = {half(s, x.keys, run, false), half(s, x.places, run, false)};
  entries b = {half(s, x.keys, run, true), half(s, x.places, run, true)};
  return finish_merge(s, pick_entries(s->b, precedes(s, a, b), a, b), run);
}

/* Keys have 32 bits or more, and no NaN. Padding sorts last. */
static entries start(sorter *s, td_val value, int axis, bool has_places) {
  td_builder *b = s->b;
  td_refuse_in_template(b);
  td_node *x = td_node_of(b, value, TD_NO_DTYPE), *places = NULL;
  s->axis = td_axis_in(b, axis, x->type.rank);
  s->dtype = x->type.dtype;
  s->length = x->type.shape[s->axis];
  bool is_float = td_dtype_in(s->dtype, TD_FLOAT);
  if (td_dtype_size(s->dtype) < 4) x = td_convert(b, x, is_float ? TD_F32 : TD_I32);
  td_dtype dtype = x->type.dtype;
  td_node *last = td_constant(b, dtype, td_identity(s->is_descending ? TD_OP_MAX : TD_OP_MIN, dtype));
  x = td_padded_to_power_of_two(b, x, s->axis, last, false);
  if (has_places) places = td_index_along(b, &x->type, s->axis);
  if (!is_float) return (entries){x, places};

  s->is_nan = td_binary_op(b, TD_OP_NE, x, x);
  if (places) {
    places = td_binary_op(b, TD_OP_ADD, places,
                          pick(b, s->is_nan, int32(b, s->is_descending ? -NAN_MARK : NAN_MARK), int32(b, 0)));
    places = pick(b, td_index_is(b, &x->type, s->axis, TD_OP_LT, s->length), places, int32(b, INT32_MAX));
  }
  return (entries){pick(b, s->is_nan, td_constant(b, dtype, td_bits_from_double(dtype, INFINITY)), x), places};
}

static td_node *leading(const sorter *s, td_node *x, int32_t count) {
  return td_slice_along(s->b, x, s->axis, 0, count, 1);
}

static td_val values_of(const sorter *s, td_node *keys, td_node *was_nan) {
  td_dtype dtype = keys->type.dtype;
  if (was_nan) keys = pick(s->b, was_nan, td_constant(s->b, dtype, td_bits_from_double(dtype, NAN)), keys);
  return td_val_of(s->b, td_convert(s->b, keys, s->dtype));
}

static td_val indices_of(const sorter *s, td_node *places) {
  return td_val_of(s->b, td_convert(s->b, td_binary_op(s->b, TD_OP_AND, places, int32(s->b, NAN_MARK - 1)), TD_I64));
}

static td_val sort(sorter *s, td_val value, int axis) {
  td_builder *b = s->b;
  entries x = start(s, value, axis, false);
  td_node *keys = leading(s, sort_runs(s, x, x.keys->type.shape[s->axis]).keys, s->length);
  if (!s->is_nan) return values_of(s, keys, NULL);
  td_node *nans = td_fold_axes(b, TD_OP_REDUCE, TD_OP_ADD, s->is_nan, 1u << s->axis);
  td_node *rank = td_index_along(b, &keys->type, s->axis);
  if (!s->is_descending) rank = td_binary_op(b, TD_OP_SUB, int32(b, s->length - 1), rank);
  return values_of(s, keys, td_binary_op(b, TD_OP_LT, rank, nans));
}

static td_val argsort(sorter *s, td_val value, int axis) {
  entries x = start(s, value, axis, true);
  return indices_of(s, leading(s, sort_runs(s, x, x.keys->type.shape[s->axis]).places, s->length));
}

static td_tuple top_k(sorter *s, td_val value, int k, int axis) {
  td_builder *b = s->b;
  entries x = start(s, value, axis, true);
  if (k < 1 || k > s->length) td_reject(b, "k must be from 1 to the axis's %d elements, not %d", s->length, k);
  int32_t run = 1 << td_log2_up(k);
  x = sort_runs(s, x, run);
  while (x.keys->type.shape[s->axis] > run) x = keep_best(s, x, run);
  td_node *keys = leading(s, x.keys, k), *places = leading(s, x.places, k);
  td_val values = values_of(s, keys, s->is_nan ? td_binary_op(b, TD_OP_LT, places, int32(b, -NAN_MARK / 2)) : NULL);
  return (td_tuple){2, {values, indices_of(s, places)}};
}

td_val td_trace_sort(td_loc loc, td_val x, int axis, td_sort_order order) {
  TD_ENTER(x.builder, loc, "sort", td_invalid(x.builder));
  return sort(&(sorter){.b = x.builder, .is_descending = order == TD_DESCENDING}, x, axis);
}

td_val td_trace_argsort(td_loc loc, td_val x, int axis, td_sort_order order) {
  TD_ENTER(x.builder, loc, "argsort", td_invalid(x.builder));
  return argsort(&(sorter){.b = x.builder, .is_descending = order == TD_DESCENDING}, x, axis);
}

td_tuple td_trace_top_k(td_loc loc, td_val x, int k, int axis) {
  TD_ENTER(x.builder, loc, "top_k", td_invalid_tuple(x.builder, 2));
  return top_k(&(sorter){.b = x.builder, .is_descending = true}, x, k, axis);
}
