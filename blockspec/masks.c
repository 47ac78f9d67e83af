/* Turns the comparisons in a mask into bounds on an access's coordinates. */
#include <stdlib.h>

#include "blockspec/boxing.h"

enum { LONGEST_MASK = 64, LARGEST_SCALE = 1 << 16 };

typedef struct bounding {
  td_boxing *x;
  td_node *access;
  td_poly coordinates[TD_MAX_RANK];
  int fuel;
} bounding;

/* That `run` is below or above `limit`, which is the same for all elements. */
typedef struct comparison {
  td_node *run, *limit;
  td_lane_map lanes;
  bool is_upper, is_strict;
} comparison;

/* Where two arrays' sizes are equal in every call that makes sense, the bound is the extent. */
static bool is_past_extent(td_boxing *x, td_node *bound, td_node *high) {
  bool may_be_extent = x->follows_call ? td_is_on_host(bound) : x->shape.rank > 1 && bound->op == TD_OP_SIZE;
  return may_be_extent && high->op == TD_OP_SIZE && td_is_surely(x, td_box_binary(x, TD_OP_LE, high, bound), true);
}

static void narrow(td_boxing *x, td_node **old, td_poly bound, bool is_upper) {
  if (*old && td_poly_equal(td_index_poly(x, *old, (td_lane_map){.all = 0}), bound)) return;
  td_node *added = td_poly_node(x, bound);
  if (*old && is_upper && is_past_extent(x, added, *old)) return;
  *old = *old ? td_box_binary(x, is_upper ? TD_OP_MIN : TD_OP_MAX, *old, added) : added;
}

/* The factor by which a dimension's coordinate outruns `run`, or 0 if that is no whole number. */
static int64_t scale_of(const td_node *access, int dim, td_poly run) {
  int axis = access->attrs.axes[dim];
  int64_t step = access->attrs.steps[dim], slope;
  td_poly rest;
  if (axis < 0 || access->type.shape[axis] == 1) return 1;
  if (!td_poly_is_constant(td_poly_factor(run, 1 + axis, &rest), &slope) || !slope || step % slope) return 0;
  return llabs(step / slope) <= LARGEST_SCALE ? step / slope : 0;
}

/* Clamping changes no comparison with a modest value. */
static td_poly modest_limit(td_boxing *x, const comparison *c, td_poly limit) {
  if (td_keeps_to(x, c->limit, TD_MODEST)) return limit;
  td_node *clamped = td_box_binary(x, TD_OP_MIN, td_poly_node(x, limit), i64(x->ir, 2 * TD_MODEST_LIMIT));
  return td_index_poly(x, td_box_binary(x, TD_OP_MAX, clamped, i64(x->ir, -2 * TD_MODEST_LIMIT)), c->lanes);
}

/* A bound that moves with the block costs TMA a patch in shared memory, so it is worth a test that it cuts nothing. */
static bool is_idle(td_boxing *x, td_poly coordinate, td_poly bound, bool is_upper) {
  if (!x->follows_call || td_is_on_host(td_poly_node(x, bound))) return false;
  td_poly room = is_upper ? td_poly_plus(td_poly_sub(bound, coordinate), -1) : td_poly_sub(coordinate, bound);
  return td_is_natural_in_call(x, room) && td_keeps_to(x, td_poly_node(x, coordinate), TD_MODEST) &&
         td_keeps_to(x, td_poly_node(x, bound), TD_MODEST);
}

/* If a coordinate is scale * run + shift, a limit on the run is one on that coordinate. */
static bool bound_dimension(bounding *b, const comparison *c) {
  td_boxing *x = b->x;
  td_poly limit = td_index_poly(x, c->limit, c->lanes);
  if (td_axes_varying(x, limit)) return false;
  td_poly run = td_index_poly(x, c->run, c->lanes);
  for (int d = 0; d < td_access_rank(b->access); d++) {
    int64_t scale = scale_of(b->access, d, run);
    td_poly shift = td_poly_sub(b->coordinates[d], td_poly_times(run, scale));
    bool is_same = scale == 1 && !shift.overflowed && !shift.count;
    if (!is_same && (!scale || td_axes_varying(x, shift) || !td_axes_varying(x, run))) continue;
    bool is_upper = c->is_upper == (scale > 0), is_one_more = is_upper != c->is_strict;
    if (!is_same || is_one_more) {
      if (!td_keeps_to(x, c->run, TD_MODEST)) return false;
      limit = modest_limit(x, c, limit);
    }
    td_poly bound = td_poly_plus(td_poly_add(td_poly_times(limit, scale), shift), is_one_more);
    if (bound.overflowed) return false;
    if (is_idle(x, b->coordinates[d], bound, is_upper)) return true;
    narrow(x, &td_access_dim(b->access, d)[is_upper ? TD_DIM_HIGH : TD_DIM_LOW], bound, is_upper);
    return true;
  }
  return false;
}

static bool becomes_bound(bounding *b, const td_node *test, td_lane_map lanes) {
  bool is_negated = test->op == TD_OP_NOT;
  if (is_negated) test = test->args[0];
  while (td_look_through(&test, &lanes)) continue;
  if (test->op != TD_OP_LT && test->op != TD_OP_LE) return false;
  bool is_strict = (test->op == TD_OP_LT) != is_negated;
  return bound_dimension(b, &(comparison){test->args[0], test->args[1], lanes, !is_negated, is_strict}) ||
         bound_dimension(b, &(comparison){test->args[1], test->args[0], lanes, is_negated, is_strict});
}

/* What is left of a mask: a node of its shape or of rank 0, or NULL. */
static td_node *leftover(bounding *b, td_node *mask, td_lane_map lanes) {
  if (td_range_of(b->x->ir->ranges, mask).low == 1) return NULL;
  if (b->fuel-- <= 0) return mask;
  const td_node *moved = mask;
  if (td_look_through(&moved, &lanes)) {
    td_node *rest = leftover(b, mask->args[0], lanes);
    if (!rest || !rest->type.rank) return rest;
    if (rest == moved) return mask;
    td_node *copy = td_make_like(b->x->ir, mask);
    copy->args[0] = rest;
    return copy;
  }
  if (mask->op != TD_OP_AND) return becomes_bound(b, mask, lanes) ? NULL : mask;
  td_node *first = leftover(b, mask->args[0], lanes), *second = leftover(b, mask->args[1], lanes);
  if (!first || !second) return first ? first : second;
  return first == mask->args[0] && second == mask->args[1] ? mask : td_box_binary(b->x, TD_OP_AND, first, second);
}

void td_bound_by_mask(td_boxing *x, td_node *access) {
  td_node **mask = &access->args[TD_ACCESS_MASK];
  if (!*mask) return;
  bounding b = {.x = x, .access = access, .fuel = LONGEST_MASK};
  for (int d = 0; d < td_access_rank(access); d++) b.coordinates[d] = td_coordinate_poly(x, access, d);
  *mask = leftover(&b, *mask, td_own_lanes(&(*mask)->type));
}
