/* Scans and reductions by the user's function. They are traced as ordinary ops on ever shorter tiles, so every mode
   combines in one order: neighbours, then neighbouring pairs, and so on. The scan is Brent and Kung's. */
#include <string.h>

#include "core/trace/builder.h"

typedef struct tiles {
  td_node *at[TD_MAX_TUPLE];
} tiles;

typedef struct combiner {
  td_builder *b;
  td_combine_fn *function;
  td_combine_options options;
  int count, axes[TD_MAX_TUPLE];
  int32_t length; /* before it is padded to a power of two */
} combiner;

static int32_t side_of(const combiner *c, const tiles *x) { return x->at[0]->type.shape[c->axes[0]]; }

/* The user's function enters the tracer anew, which moves the guard. */
static td_tuple call_user(const combiner *c, const tiles *earlier, const tiles *later) {
  td_builder *b = c->b;
  td_tuple x = {.count = c->count}, y = x;
  for (int n = 0; n < c->count; n++) x.at[n] = td_val_of(b, earlier->at[n]), y.at[n] = td_val_of(b, later->at[n]);
  const char *entry = b->entry;
  td_loc loc = b->loc;
  jmp_buf guard;
  memcpy(guard, b->guard, sizeof guard);
  td_tuple result = c->function(x, y, c->options.user);
  memcpy(b->guard, guard, sizeof guard);
  if (b->error.status) longjmp(b->guard, 1);
  b->entry = entry, b->loc = loc;
  return result;
}

static tiles combine(const combiner *c, const tiles *earlier, const tiles *later) {
  td_builder *b = c->b;
  td_tuple given = call_user(c, earlier, later);
  if (given.count != c->count) td_reject(b, "the function gives %d values for %d tiles", given.count, c->count);
  tiles result = {0};
  for (int n = 0; n < c->count; n++) {
    const td_type *type = &later->at[n]->type;
    td_node *x = td_node_of(b, given.at[n], type->dtype);
    if (x->type.dtype != type->dtype)
      td_reject(b, "the function gives %s for tile %d, which is %s; cast the one or the other",
                td_dtype_name(x->type.dtype), n, td_dtype_name(type->dtype));
    result.at[n] = td_spread(b, x, type);
  }
  return result;
}

/* Of each pair of neighbours, the earlier or the later. */
static tiles half(const combiner *c, const tiles *x, bool is_later) {
  tiles result = {0};
  for (int n = 0; n < c->count; n++)
    result.at[n] = td_slice_along(c->b, x->at[n], c->axes[n], is_later != c->options.reverse, side_of(c, x) / 2, 2);
  return result;
}

/* `yes` where `index test bound` holds of the index along the axis, and else `no`. */
static tiles by_index(const combiner *c, td_op test, int32_t bound, const tiles *yes, const tiles *no) {
  tiles result = {0};
  for (int n = 0; n < c->count; n++) {
    td_node *condition = td_index_is(c->b, &no->at[n]->type, c->axes[n], test, bound);
    result.at[n] = td_elementwise_op(c->b, TD_OP_SELECT, condition, yes->at[n], no->at[n]);
  }
  return result;
}

/* The inverse of `half`. A select between broadcasts, unlike a concatenation, suits any layout. */
static tiles interleave(const combiner *c, const tiles *earlier, const tiles *later) {
  td_builder *b = c->b;
  tiles result = {0};
  for (int n = 0; n < c->count; n++) {
    int axis = c->axes[n];
    td_type whole = later->at[n]->type, single = td_with_new_axis(b, whole, axis + 1, 1);
    td_type pairs = td_with_new_axis(b, whole, axis + 1, 2);
    whole.shape[axis] *= 2;
    td_node *is_earlier = td_index_is(b, &pairs, axis + 1, TD_OP_EQ, c->options.reverse);
    td_node *x = td_reshaped(b, earlier->at[n], &single), *y = td_reshaped(b, later->at[n], &single);
    result.at[n] = td_reshaped(b, td_elementwise_op(b, TD_OP_SELECT, is_earlier, x, y), &whole);
  }
  return result;
}

/* Gives the scan of x. `before` is the same one step behind; its first element means nothing. */
static tiles scan(const combiner *c, const tiles *x, tiles *before) {
  if (side_of(c, x) == 1) return *before = *x;
  tiles earlier = half(c, x, false), later = half(c, x, true), pairs = combine(c, &earlier, &later), before_pairs;
  tiles through_pairs = scan(c, &pairs, &before_pairs), through_earlier = earlier;
  if (side_of(c, &pairs) > 1) {
    tiles continued = combine(c, &before_pairs, &earlier);
    through_earlier = by_index(c, TD_OP_EQ, c->options.reverse ? side_of(c, &pairs) - 1 : 0, &earlier, &continued);
  }
  *before = interleave(c, &before_pairs, &through_earlier);
  return interleave(c, &through_earlier, &through_pairs);
}

/* Gives the tiles, with padding after their last elements. */
static tiles start(combiner *c, const td_tuple *elements, int axis, const td_combine_options *given) {
  td_builder *b = c->b;
  td_refuse_in_template(b);
  td_read_op_options(b, &c->options, sizeof c->options, given);
  if (!c->function) td_reject(b, "needs a function");
  c->count = elements->count;
  if (c->count < 1 || c->count > TD_MAX_TUPLE) td_reject(b, "takes 1 to %d tiles, not %d", TD_MAX_TUPLE, c->count);
  tiles x = {0};
  for (int n = 0; n < c->count; n++) {
    td_node *tile = td_node_of(b, elements->at[n], TD_NO_DTYPE);
    c->axes[n] = td_axis_in(b, axis, tile->type.rank);
    int32_t side = tile->type.shape[c->axes[n]];
    if (n && side != c->length)
      td_reject(b, "along the axis, tile 0 has %d elements and tile %d has %d", c->length, n, side);
    c->length = side;
    x.at[n] = td_padded_to_power_of_two(b, tile, c->axes[n], td_constant(b, tile->type.dtype, 0), c->options.reverse);
  }
  return x;
}

static td_tuple scan_all(combiner *c, const td_tuple *elements, int axis, const td_combine_options *given) {
  tiles x = start(c, elements, axis, given), before;
  if (c->options.keep_dims) td_reject(c->b, ".keep_dims is for td_reduce");
  x = scan(c, &x, &before);
  int32_t first = c->options.reverse ? side_of(c, &x) - c->length : 0;
  td_tuple result = {.count = c->count};
  for (int n = 0; n < c->count; n++)
    result.at[n] = td_val_of(c->b, td_slice_along(c->b, x.at[n], c->axes[n], first, c->length, 1));
  return result;
}

static td_tuple reduce_all(combiner *c, const td_tuple *elements, int axis, const td_combine_options *given) {
  tiles x = start(c, elements, axis, given);
  if (c->options.reverse) td_reject(c->b, ".reverse is for td_associative_scan");
  for (int32_t length = c->length; length > 1; length -= length / 2) {
    tiles earlier = half(c, &x, false), later = half(c, &x, true);
    x = combine(c, &earlier, &later);
    if (length % 2) x = by_index(c, TD_OP_EQ, length / 2, &earlier, &x);
  }
  td_tuple result = {.count = c->count};
  for (int n = 0; n < c->count; n++) {
    td_type shape = {0};
    for (int d = 0; d < x.at[n]->type.rank; d++)
      if (c->options.keep_dims || d != c->axes[n]) shape.shape[shape.rank++] = x.at[n]->type.shape[d];
    result.at[n] = td_val_of(c->b, td_reshaped(c->b, x.at[n], &shape));
  }
  return result;
}

td_tuple td_trace_associative_scan(td_loc loc, td_combine_fn *function, td_tuple elements, int axis,
                                   const td_combine_options *options) {
  td_builder *b = elements.at[0].builder;
  TD_ENTER(b, loc, "associative_scan", td_invalid_tuple(b, elements.count));
  return scan_all(&(combiner){.b = b, .function = function}, &elements, axis, options);
}

td_tuple td_trace_reduce_with(td_loc loc, td_combine_fn *function, td_tuple elements, int axis,
                              const td_combine_options *options) {
  td_builder *b = elements.at[0].builder;
  TD_ENTER(b, loc, "reduce", td_invalid_tuple(b, elements.count));
  return reduce_all(&(combiner){.b = b, .function = function}, &elements, axis, options);
}
