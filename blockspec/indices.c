/* Integer tiles as polynomials in scalars, other tiles and an element's own indices, and back to nodes. */
#include "blockspec/boxing.h"
#include "core/base/integer.h"

enum { FUEL = 200, MOST_FACTORS = 128 };

static const td_range anything = {INT64_MIN, INT64_MAX, 0, false};

void td_begin_access(td_boxing *x, const td_type *shape) {
  if (!x->factors) x->factors = TD_NEW(x->ir->arena, td_factor, MOST_FACTORS);
  x->shape = *shape;
  x->fuel = FUEL;
  x->factor_count = 1 + shape->rank;
  for (int axis = 0; axis < shape->rank; axis++) x->factors[1 + axis] = (td_factor){.axes = 1u << axis};
}

/* A tile whose axes are out of the access's order would take a transpose to put back, and is not worth that. */
static td_poly factor(td_boxing *x, const td_node *node, td_lane_map lanes) {
  td_factor added = {(td_node *)node, lanes, 0};
  for (int axis = 0; axis < node->type.rank; axis++) {
    if (!lanes.along[axis]) continue;
    if (added.axes >> (lanes.along[axis] - 1)) return TD_NO_POLY;
    added.axes |= 1u << (lanes.along[axis] - 1);
  }
  for (int u = 1; u < x->factor_count; u++)
    if (x->factors[u].node == node && x->factors[u].lanes.all == lanes.all) return td_poly_unknown(u);
  if (x->factor_count == MOST_FACTORS || (node->type.rank && !added.axes)) return TD_NO_POLY;
  x->factors[x->factor_count] = added;
  return td_poly_unknown(x->factor_count++);
}

unsigned td_axes_varying(const td_boxing *x, td_poly value) {
  unsigned axes = value.overflowed ? ~0u : 0;
  TD_EACH_UNKNOWN(u, value) axes |= x->factors[u].axes;
  return axes;
}

static td_poly poly_of(td_boxing *x, const td_node *node, td_lane_map lanes);

/* A stride such as n + 1 stays in one piece. */
static td_poly multiplicand(td_boxing *x, const td_node *node, td_lane_map lanes) {
  td_poly value = poly_of(x, node, lanes);
  while (td_look_through(&node, &lanes)) continue;
  return value.count > 1 && td_is_on_host(node) ? factor(x, node, (td_lane_map){.all = 0}) : value;
}

static td_poly product(td_boxing *x, const td_node *node, td_lane_map lanes) {
  td_poly (*take)(td_boxing *, const td_node *, td_lane_map) = td_is_on_host(node) ? poly_of : multiplicand;
  td_poly a = take(x, node->args[0], lanes);
  return td_poly_mul(a, take(x, node->args[1], lanes));
}

bool td_find_run(td_boxing *x, const td_node *division, td_lane_map lanes, td_run *run) {
  td_poly dividend = poly_of(x, division->args[0], lanes), divisor = poly_of(x, division->args[1], lanes);
  unsigned axes = td_axes_varying(x, dividend);
  if (!td_is_power_of_two(axes) || td_axes_varying(x, divisor)) return false;
  td_poly first = td_poly_sub(dividend, td_poly_unknown(1 + __builtin_ctz(axes)));
  if (td_axes_varying(x, first)) return false;
  *run = (td_run){__builtin_ctz(axes), td_poly_node(x, first), td_poly_node(x, divisor)};
  return true;
}

bool td_run_stays_whole(td_boxing *x, const td_run *run, int length) {
  return td_keeps_to(x, run->first, (td_range){0, INT64_MAX, td_log2_up(length), false}) &&
         td_keeps_to(x, run->divisor, (td_range){1, INT64_MAX, td_log2_up(length), false});
}

/* A run of indices that starts at a multiple of its length does not wrap around a multiple of that length. */
static td_poly remainder_of(td_boxing *x, const td_node *node, td_lane_map lanes) {
  td_run run;
  if (!td_find_run(x, node, lanes, &run)) return TD_NO_POLY;
  int length = 1 << td_log2_up(x->shape.shape[run.axis]);
  if (!td_run_stays_whole(x, &run, length)) return TD_NO_POLY;
  /* Counted in runs, the start shows its alignment, which only this call's tests know of the divisor. */
  td_node *start = td_box_binary(x, TD_OP_MOD, run.first, run.divisor);
  td_node *runs = td_box_binary(x, TD_OP_FLOOR_DIV, start, i64(x->ir, length));
  return td_poly_add(td_poly_times(poly_of(x, runs, lanes), length), td_poly_unknown(1 + run.axis));
}

/* A clamp or a wrap that this call never reaches. */
static td_poly unclamped(td_boxing *x, const td_node *node, td_lane_map lanes) {
  td_node *const *args = node->args;
  if (node->op == TD_OP_SELECT) return td_is_surely(x, args[0], true) ? poly_of(x, args[1], lanes) : TD_NO_POLY;
  int run = td_axes_varying(x, poly_of(x, args[0], lanes)) ? 0 : 1;
  bool is_min = node->op == TD_OP_MIN;
  return td_is_surely(x, td_box_binary(x, TD_OP_LE, args[is_min ? run : !run], args[is_min ? !run : run]), true)
             ? poly_of(x, args[run], lanes)
             : TD_NO_POLY;
}

static td_poly arithmetic(td_boxing *x, const td_node *node, td_lane_map lanes) {
  td_node *const *args = node->args;
  int64_t shift;
  switch (node->op) {
  case TD_OP_IOTA: return lanes.along[node->attrs.axis] ? td_poly_unknown(lanes.along[node->attrs.axis]) : (td_poly){0};
  case TD_OP_CAST: return poly_of(x, args[0], lanes);
  case TD_OP_NEG: return td_poly_times(poly_of(x, args[0], lanes), -1);
  case TD_OP_MUL: return product(x, node, lanes);
  case TD_OP_SHL:
    if (!td_is_const_int(args[1], &shift) || shift < 0 || shift >= 8 * td_sizes[node->type.dtype] - 1)
      return TD_NO_POLY;
    return td_poly_times(poly_of(x, args[0], lanes), (int64_t)1 << shift);
  default: {
    td_poly a = poly_of(x, args[0], lanes), b = poly_of(x, args[1], lanes);
    return node->op == TD_OP_ADD ? td_poly_add(a, b) : td_poly_sub(a, b);
  }
  }
}

static bool is_index_dtype(td_dtype dtype) { return td_dtype_in(dtype, TD_INTEGER) && dtype != TD_U64; }

static td_poly taken_apart(td_boxing *x, const td_node *node, td_lane_map lanes) {
  switch (node->op) {
  case TD_OP_CONST: return td_poly_constant(td_bits_to_int(node->type.dtype, node->attrs.bits));
  case TD_OP_MOD:
  case TD_OP_REM: return lanes.all ? remainder_of(x, node, lanes) : TD_NO_POLY;
  case TD_OP_MIN:
  case TD_OP_MAX:
  case TD_OP_SELECT: return lanes.all ? unclamped(x, node, lanes) : TD_NO_POLY;
  case TD_OP_CAST:
    if (!is_index_dtype(node->args[0]->type.dtype)) return TD_NO_POLY;
    break;
  case TD_OP_IOTA:
  case TD_OP_NEG:
  case TD_OP_ADD:
  case TD_OP_SUB:
  case TD_OP_MUL:
  case TD_OP_SHL: break;
  default: return TD_NO_POLY;
  }
  return node->type.dtype == TD_I64 || td_keeps_to(x, node, anything) ? arithmetic(x, node, lanes) : TD_NO_POLY;
}

static td_poly poly_of(td_boxing *x, const td_node *node, td_lane_map lanes) {
  while (td_look_through(&node, &lanes)) continue;
  if (node->type.rank == 0) lanes.all = 0;
  if (!is_index_dtype(node->type.dtype)) return TD_NO_POLY;
  td_poly value = x->fuel-- > 0 ? taken_apart(x, node, lanes) : TD_NO_POLY;
  return value.overflowed ? factor(x, node, lanes) : value;
}

td_poly td_index_poly(td_boxing *x, const td_node *node, td_lane_map lanes) {
  x->fuel = FUEL;
  return poly_of(x, node, lanes);
}

/* A last sum in i32 that wraps upward gives a negative index, which misses the memory as the true sum does. */
static bool may_widen_sum(td_boxing *x, const td_node *sum, const td_node *high) {
  return sum->op == TD_OP_ADD && sum->type.dtype == TD_I32 && td_range_of(x->ir->ranges, sum).may_wrap &&
         (td_keeps_to(x, sum->args[1], TD_NATURAL) || td_keeps_to(x, sum->args[0], TD_NATURAL)) &&
         td_keeps_to(x, high, (td_range){INT64_MIN, INT32_MAX, 0, false});
}

td_poly td_coordinate_poly(td_boxing *x, const td_node *access, int dim) {
  td_node *const *args = td_access_dim(access, dim);
  const td_node *start = args[TD_DIM_START];
  td_lane_map lanes = td_own_lanes(&start->type);
  td_poly value = td_index_poly(x, start, lanes);
  const td_factor *alone = &x->factors[value.count == 1 && value.terms[0].coefficient == 1 ? *value.terms->factors : 0];
  int axis = access->attrs.axes[dim];
  if (axis >= 0 && access->type.shape[axis] > 1)
    return td_poly_add(value, td_poly_times(td_poly_unknown(1 + axis), access->attrs.steps[dim]));
  bool is_one_tile = !value.overflowed && alone->node && alone->axes && !value.terms->factors[1];
  if (!is_one_tile || !args[TD_DIM_HIGH] || !may_widen_sum(x, alone->node, args[TD_DIM_HIGH])) return value;
  td_poly first = td_index_poly(x, alone->node->args[0], alone->lanes);
  return td_poly_add(first, td_index_poly(x, alone->node->args[1], alone->lanes));
}

/* The access's shape, with a side of 1 along the other axes. */
static td_type sides_along(const td_boxing *x, unsigned axes) {
  td_type type = td_with_dtype(x->shape, TD_I64);
  for (int axis = 0; axis < type.rank; axis++)
    if (!(axes >> axis & 1)) type.shape[axis] = 1;
  return type;
}

static td_node *factor_node(td_boxing *x, const td_factor *f, const td_type *shape) {
  if (!f->node) return td_make_iota(x->ir, TD_I64, shape, __builtin_ctz(f->axes));
  td_node *value = td_box_cast(x, f->node, TD_I64);
  if (!f->axes) return value;
  td_type placed = sides_along(x, f->axes);
  if (!td_same_shape(&placed, &value->type)) value = td_box_op(x, TD_OP_RESHAPE, placed, 1, &value);
  return td_box_broadcast(x, value, shape);
}

static bool is_host_term(const td_boxing *x, td_poly term) {
  bool is_on_host = true;
  TD_EACH_UNKNOWN(u, term) is_on_host &= x->factors[u].node && td_is_on_host(x->factors[u].node);
  return is_on_host;
}

/* The host's terms come first, then the other scalars, so that each partial sum is made as far out as it can be. */
td_node *td_poly_node(td_boxing *x, td_poly value) {
  td_type shape = sides_along(x, td_axes_varying(x, value));
  td_node *sum = i64(x->ir, 0);
  for (int level = 0; level < 3; level++)
    for (const td_monomial *term = value.terms; term < value.terms + value.count; term++) {
      td_poly alone = {.count = 1, .terms = {*term}};
      if (level != (td_axes_varying(x, alone) ? 2 : !is_host_term(x, alone))) continue;
      td_node *part = i64(x->ir, term->coefficient);
      TD_EACH_UNKNOWN(u, alone) part = td_box_binary(x, TD_OP_MUL, factor_node(x, &x->factors[u], &shape), part);
      sum = td_box_binary(x, TD_OP_ADD, part, sum);
    }
  return sum->type.rank ? td_box_broadcast(x, sum, &x->shape) : sum;
}

static unsigned axes_stepped(const td_node *access) {
  unsigned axes = 0;
  for (int d = 0; d < td_access_rank(access); d++) axes |= access->attrs.axes[d] < 0 ? 0 : 1u << access->attrs.axes[d];
  return axes;
}

/* Of two axes with constant strides, the one with the shorter stride makes the rows. */
void td_set_coordinate(td_boxing *x, td_node *access, int dim, td_poly coordinate) {
  td_poly start = coordinate;
  int chosen = -1;
  int64_t least = INT32_MAX, step;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    td_poly rest;
    if (axes_stepped(access) >> axis & 1 || !td_poly_is_constant(td_poly_factor(coordinate, 1 + axis, &rest), &step))
      continue;
    if (step > 0 && step <= least && !(td_axes_varying(x, rest) >> axis & 1)) chosen = axis, least = step, start = rest;
  }
  td_node **to = &td_access_dim(access, dim)[TD_DIM_START];
  if (*to && chosen < 0 && td_axes_varying(x, start)) return;
  *to = td_poly_node(x, start);
  access->attrs.axes[dim] = (int8_t)chosen;
  access->attrs.steps[dim] = chosen < 0 ? 1 : (int32_t)least;
}

bool td_spans_its_tile(const td_node *access) {
  bool spans = true;
  for (int axis = 0; axis < access->type.rank; axis++)
    spans &= access->type.shape[axis] == 1 || axes_stepped(access) >> axis & 1;
  for (int d = 0; d < td_access_rank(access); d++) spans |= td_access_dim(access, d)[TD_DIM_START]->type.rank > 0;
  return spans;
}
