/* From nodes to polynomials. What is no sum or product becomes an unknown. */
#include "blockspec/symbolic.h"

#include "blockspec/lanes.h"

enum { MOST_UNKNOWNS = 4096, DEEPEST = 48, FUEL = 1000 };
#define LARGEST_STRIDE ((int64_t)1 << 44)

static bool is_loop(const td_node *node) { return node->op == TD_OP_FOR || node->op == TD_OP_WHILE; }

td_loops td_loop_bit(const td_node *loop) {
  if (loop->op == TD_OP_POINT) return (td_loops)1 << loop->attrs.axis;
  td_loops bit = (td_loops)1 << TD_MAX_RANK;
  while ((loop = loop->region->owner)) bit <<= is_loop(loop);
  return bit;
}

static bool may_change(const td_signature *signature, const td_node *memory) {
  return memory->op == TD_OP_SCRATCH || td_is_mutable(signature, memory->attrs.index);
}

td_prover *td_prover_new(td_arena *arena, const td_ir *bound, const td_binding *binding) {
  td_prover *p = TD_NEW(arena, td_prover, 1);
  *p = (td_prover){.arena = arena,
                   .ir = bound,
                   .binding = binding,
                   .grid = bound->top.last,
                   .values = TD_NEW(arena, td_poly *, bound->node_count),
                   .varies_with = TD_NEW(arena, td_loops, bound->node_count)};
  TD_PUSH(arena, p->unknowns, p->unknown_count) = NULL;
  TD_WALK(node, p->grid->body) {
    td_loops *loops = &p->varies_with[node->id];
    if (node->op == TD_OP_POINT || node->op == TD_OP_FOR) *loops = td_loop_bit(node);
    if (node->op == TD_OP_WHILE || (td_is_access(node) && may_change(bound->signature, td_access_memory(node))))
      *loops = TD_ALL_LOOPS;
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) *loops |= p->varies_with[node->args[i]->id];
  }
  return p;
}

td_loops td_poly_varies_with(const td_prover *p, td_poly value) {
  td_loops loops = value.overflowed ? TD_ALL_LOOPS | TD_LANES : 0;
  TD_EACH_UNKNOWN(u, value) loops |= p->unknowns[u]->varies_with;
  return loops;
}

static td_poly unknown(td_prover *p, td_unknown model) {
  for (int u = 1; u < p->unknown_count; u++) {
    const td_unknown *other = p->unknowns[u];
    if (other->kind == model.kind && other->node == model.node && other->tag == model.tag &&
        (model.node || (td_poly_equal(other->x, model.x) && td_poly_equal(other->y, model.y))))
      return td_poly_unknown(u);
  }
  if (p->unknown_count == MOST_UNKNOWNS) return TD_NO_POLY;
  model.varies_with |= td_poly_varies_with(p, model.x) | td_poly_varies_with(p, model.y);
  td_unknown *kept = td_arena_copy(p->arena, &model, sizeof model);
  TD_PUSH(p->arena, p->unknowns, p->unknown_count) = kept;
  return td_poly_unknown(p->unknown_count - 1);
}

static td_poly opaque(td_prover *p, const td_node *node, td_lane_map lanes) {
  return unknown(
      p, (td_unknown){TD_OPAQUE, node, lanes.all, .varies_with = p->varies_with[node->id] | (lanes.all ? TD_LANES : 0),
                      .is_natural = node->op == TD_OP_SIZE || td_dtype_in(node->type.dtype, TD_UNSIGNED | TD_BOOLEAN)});
}

static td_poly lane(td_prover *p, int axis, int64_t side) {
  if (side == 1) return td_poly_constant(0);
  return unknown(p, (td_unknown){TD_LANE, NULL, (uint64_t)axis, td_poly_constant(side - 1), td_poly_constant(1),
                                 TD_LANES, .is_natural = true});
}

static td_poly value_at(td_prover *p, const td_node *node, td_lane_map lanes);
static void add_condition(td_prover *p, td_inequalities *to, const td_node *node, bool truth, td_lane_map lanes);

static td_poly scalar_value(td_prover *p, const td_node *node) { return value_at(p, node, (td_lane_map){.all = 0}); }

static td_poly divided(td_prover *p, td_poly x, td_poly y, bool wants_remainder) {
  bool is_natural = td_proves_natural(p, x, NULL);
  if (is_natural && td_proves_below(p, x, y, NULL)) return wants_remainder ? x : td_poly_constant(0);
  if (td_poly_equal(y, td_poly_constant(1))) return wants_remainder ? td_poly_constant(0) : x;
  td_poly quotient = unknown(p, (td_unknown){TD_QUOTIENT, .x = x, .y = y, .is_natural = is_natural});
  if (!wants_remainder || quotient.overflowed) return quotient;
  return unknown(p, (td_unknown){TD_REMAINDER, NULL, quotient.terms[0].factors[0], x, y, .is_natural = true});
}

static td_poly extreme(td_prover *p, td_poly x, td_poly y, bool is_lesser) {
  if (td_proves_at_most(p, x, y, NULL)) return is_lesser ? x : y;
  if (td_proves_at_most(p, y, x, NULL)) return is_lesser ? y : x;
  return unknown(p, (td_unknown){is_lesser ? TD_LESSER : TD_GREATER, .x = x, .y = y});
}

static bool is_surely(td_prover *p, const td_node *condition, bool truth, td_lane_map lanes) {
  td_inequalities all = {0};
  add_condition(p, &all, condition, truth, lanes);
  return td_proves_all(p, &all, NULL);
}

/* A polynomial cannot hold every u64. */
static bool is_exact(const td_node *node) { return td_dtype_in(node->type.dtype, TD_LOGICAL & ~(1u << TD_U64)); }

/* This and the next give TD_NO_POLY for a value that is no polynomial. */

static td_poly arithmetic(td_prover *p, td_op op, td_poly x, td_poly y) {
  int64_t n = -1;
  bool is_shift = td_poly_is_constant(y, &n) && n >= 0 && n < 8 * (int64_t)sizeof n - 1;
  bool is_low_bits = td_poly_is_constant(y, &n) && n >= 0 && n < INT64_MAX && !(n & (n + 1));
  switch (op) {
  case TD_OP_CAST: return x;
  case TD_OP_NEG: return td_poly_times(x, -1);
  case TD_OP_ADD: return td_poly_add(x, y);
  case TD_OP_SUB: return td_poly_sub(x, y);
  case TD_OP_MUL: return td_poly_mul(x, y);
  case TD_OP_MIN:
  case TD_OP_MAX: return extreme(p, x, y, op == TD_OP_MIN);
  case TD_OP_SHL: return is_shift ? td_poly_times(x, (int64_t)1 << n) : TD_NO_POLY;
  case TD_OP_SHR: return is_shift ? divided(p, x, td_poly_constant((int64_t)1 << n), false) : TD_NO_POLY;
  case TD_OP_AND: return is_low_bits ? divided(p, x, td_poly_plus(y, 1), true) : TD_NO_POLY;
  case TD_OP_CDIV: x = td_poly_add(x, td_poly_plus(y, -1)); break;
  case TD_OP_TRUNC_DIV:
  case TD_OP_REM:
    if (!td_proves_natural(p, x, NULL)) return TD_NO_POLY;
    break;
  case TD_OP_FLOOR_DIV:
  case TD_OP_MOD: break;
  default: return TD_NO_POLY;
  }
  return td_proves_natural(p, td_poly_plus(y, -1), NULL) ? divided(p, x, y, op == TD_OP_MOD || op == TD_OP_REM)
                                                         : TD_NO_POLY;
}

/* Numbers far beyond any array are those of a hash, which is meant to wrap. */
static bool fits(const td_prover *p, td_poly value, td_dtype dtype) {
  for (int i = 0; i < value.count; i++)
    if (value.terms[i].coefficient > LARGEST_STRIDE || value.terms[i].coefficient < -LARGEST_STRIDE) return false;
  if (dtype == TD_I64) return true;
  bool is_signed = td_dtype_in(dtype, TD_SIGNED);
  int64_t end = (int64_t)1 << (8 * td_sizes[dtype] - is_signed);
  return td_proves_natural(p, td_poly_plus(value, is_signed ? end : 0), NULL) &&
         td_proves_below(p, value, td_poly_constant(end), NULL);
}

static td_poly elementwise_value(td_prover *p, const td_node *node, td_lane_map lanes) {
  if (node->op == TD_OP_SELECT) {
    int arm = is_surely(p, node->args[0], true, lanes) ? 1 : is_surely(p, node->args[0], false, lanes) ? 2 : 0;
    return arm ? value_at(p, node->args[arm], lanes) : TD_NO_POLY;
  }
  td_poly args[TD_MAX_ARITY] = {0};
  td_bits bits[TD_MAX_ARITY] = {0};
  bool is_constant = true;
  for (int i = 0; i < node->arg_count; i++) {
    if (!is_exact(node->args[i]) || (args[i] = value_at(p, node->args[i], lanes)).overflowed) return TD_NO_POLY;
    int64_t number;
    is_constant &= td_poly_is_constant(args[i], &number);
    bits[i] = td_bits_from_int(node->args[i]->type.dtype, number);
  }
  td_dtype dtype = node->type.dtype;
  td_scalar_op op = {node->op, dtype, node->args[node->arg_count - 1]->type.dtype};
  if (is_constant) return td_poly_constant(td_bits_to_int(dtype, td_scalar_eval(op, bits)));
  td_poly value = dtype == TD_BOOL ? TD_NO_POLY : arithmetic(p, node->op, args[0], args[1]);
  return fits(p, value, dtype) ? value : TD_NO_POLY;
}

static td_poly step_of(td_prover *p, const td_node *loop) {
  td_poly one = td_poly_constant(1);
  return loop->op == TD_OP_FOR ? extreme(p, scalar_value(p, loop->args[2]), one, false) : one;
}

static td_poly begin_of(td_prover *p, const td_node *loop) {
  return loop->op == TD_OP_FOR ? scalar_value(p, loop->args[0]) : td_poly_constant(0);
}

static td_poly counter(td_prover *p, const td_node *loop) {
  td_poly end = scalar_value(p, loop->op == TD_OP_FOR ? loop->args[1] : p->grid->args[loop->attrs.axis]);
  td_poly span = td_poly_plus(td_poly_sub(end, begin_of(p, loop)), -1), step = step_of(p, loop);
  return unknown(p, (td_unknown){TD_COUNTER, loop, 0, span, step, td_loop_bit(loop), .is_natural = true});
}

static td_poly derived_value(td_prover *p, const td_node *node, td_lane_map lanes) {
  const td_binding *binding = p->binding;
  int axis = node->attrs.axis;
  switch (node->op) {
  case TD_OP_CONST: return td_poly_constant(td_bits_to_int(node->type.dtype, node->attrs.bits));
  case TD_OP_SIZE: return binding ? td_poly_constant(binding->sizes[node->attrs.index]) : TD_NO_POLY;
  case TD_OP_SCALAR:
    return binding ? td_poly_constant(td_bits_to_int(node->type.dtype, binding->scalars[node->attrs.index]))
                   : TD_NO_POLY;
  case TD_OP_IOTA: {
    td_poly index = lane(p, lanes.along[axis] - 1, node->type.shape[axis]);
    return fits(p, index, node->type.dtype) ? index : TD_NO_POLY;
  }
  case TD_OP_POINT:
  case TD_OP_FOR: return td_poly_add(begin_of(p, node), td_poly_mul(step_of(p, node), counter(p, node)));
  default: return td_is_elementwise(node->op) ? elementwise_value(p, node, lanes) : TD_NO_POLY;
  }
}

static td_poly value_at(td_prover *p, const td_node *node, td_lane_map lanes) {
  while (td_look_through(&node, &lanes)) continue;
  if (node->type.rank == 0) lanes.all = 0;
  if (p->values[node->id]) return *p->values[node->id];
  td_poly value = TD_NO_POLY;
  if (p->depth++ == 0) p->fuel = FUEL;
  if (is_exact(node) && p->depth < DEEPEST && p->fuel-- > 0) value = derived_value(p, node, lanes);
  p->depth--;
  if (value.overflowed) value = opaque(p, node, lanes);
  if (node->type.rank == 0) p->values[node->id] = td_arena_copy(p->arena, &value, sizeof value);
  return value;
}

td_poly td_symbolic_value(td_prover *p, const td_node *node) { return value_at(p, node, td_own_lanes(&node->type)); }

int td_counter_of(td_prover *p, const td_node *loop) { return counter(p, loop).terms[0].factors[0]; }

static void add(td_prover *p, td_inequalities *to, td_poly value) { TD_PUSH(p->arena, to->items, to->count) = value; }

/* Two integers differ in a known direction only if one is known to be the least. */
static bool add_comparison(td_prover *p, td_inequalities *to, const td_node *node, bool truth, td_lane_map lanes) {
  td_op op = node->op;
  if ((op != TD_OP_LT && op != TD_OP_LE && op != TD_OP_EQ && op != TD_OP_NE) || !is_exact(node->args[0])) return false;
  td_poly up = td_poly_sub(value_at(p, node->args[1], lanes), value_at(p, node->args[0], lanes));
  td_poly down = td_poly_times(up, -1);
  if (op == TD_OP_LT || op == TD_OP_LE) add(p, to, td_poly_plus(truth ? up : down, -((op == TD_OP_LT) == truth)));
  else if ((op == TD_OP_EQ) == truth) add(p, to, up), add(p, to, down);
  else if (td_proves_natural(p, up, NULL)) add(p, to, td_poly_plus(up, -1));
  else if (td_proves_natural(p, down, NULL)) add(p, to, td_poly_plus(down, -1));
  else return false;
  return true;
}

static void add_condition(td_prover *p, td_inequalities *to, const td_node *node, bool truth, td_lane_map lanes) {
  while (td_look_through(&node, &lanes)) continue;
  if (p->depth++ == 0) p->fuel = FUEL;
  bool is_compound = node->op == TD_OP_NOT || node->op == (truth ? TD_OP_AND : TD_OP_OR);
  if (is_compound && p->depth < DEEPEST && p->fuel-- > 0) {
    for (int i = 0; i < node->arg_count; i++)
      add_condition(p, to, node->args[i], truth != (node->op == TD_OP_NOT), lanes);
  } else if (!add_comparison(p, to, node, truth, lanes)) {
    td_poly value = value_at(p, node, lanes);
    add(p, to, truth ? td_poly_plus(value, -1) : td_poly_times(value, -1));
  }
  p->depth--;
}

void td_add_condition(td_prover *p, td_inequalities *to, const td_node *condition, bool truth) {
  add_condition(p, to, condition, truth, td_own_lanes(&condition->type));
}

void td_add_bounds(td_prover *p, td_inequalities *to, td_poly coordinate, td_poly low, td_poly high) {
  add(p, to, td_poly_sub(coordinate, low));
  add(p, to, td_poly_plus(td_poly_sub(high, coordinate), -1));
}

td_symbolic_element td_element_of(td_prover *p, const td_node *access) {
  td_symbolic_element e = {.access = access, .rank = td_access_rank(access)};
  e.coordinates = TD_NEW(p->arena, td_poly, e.rank);
  for (const td_region *region = access->region; region->owner; region = region->owner->region)
    if (region->owner->op == TD_OP_IF)
      td_add_condition(p, &e.known, region->owner->args[0], region == region->owner->body);
  if (access->args[TD_ACCESS_MASK]) td_add_condition(p, &e.known, access->args[TD_ACCESS_MASK], true);
  int condition_count = e.known.count;
  for (int d = 0; d < e.rank; d++) {
    td_node *const *dim = td_access_dim(access, d);
    int axis = access->attrs.axes[d];
    td_poly *at = &e.coordinates[d];
    *at = td_symbolic_value(p, dim[TD_DIM_START]);
    if (axis >= 0)
      *at = td_poly_add(*at, td_poly_times(lane(p, axis, access->type.shape[axis]), access->attrs.steps[d]));
    td_add_bounds(p, &e.known, *at, td_poly_constant(0), td_extent_of(p, td_access_memory(access), d));
    if (dim[TD_DIM_REF_LOW])
      td_add_bounds(p, &e.known, *at, td_symbolic_value(p, dim[TD_DIM_REF_LOW]),
                    td_symbolic_value(p, dim[TD_DIM_REF_HIGH]));
  }
  e.conditions = (td_inequalities){e.known.items, condition_count};
  return e;
}

td_poly td_extent_of(td_prover *p, const td_node *memory, int dim) {
  return memory->op == TD_OP_SCRATCH ? td_poly_constant(memory->type.shape[dim]) : scalar_value(p, memory->args[dim]);
}
