#include "core/base/integer.h"
#include "core/ir/numbering.h"
#include "core/ir/shorthand.h"

void td_go_before(td_ir *ir, td_node *node) { ir->at = (td_ir_cursor){node->region, node, node->loc, node->origin}; }

void td_go_after(td_ir *ir, td_node *node) {
  ir->at = (td_ir_cursor){node->region, node->next, node->loc, node->origin};
}

void td_go_into(td_ir *ir, td_region *region) {
  ir->at.region = region;
  ir->at.before = NULL;
}

void td_go_past(td_ir *ir, td_node *node) {
  ir->at.region = node->region;
  ir->at.before = node->next;
}

td_node *td_place(td_ir *ir, td_node *node) { return td_insert(ir->at.region, ir->at.before, node); }

static td_node *new_node(td_ir *ir, td_op op, td_type type, int count, td_node *const *args) {
  td_node *node = td_node_new(ir, op, type, count, args);
  node->loc = ir->at.loc;
  node->origin = ir->at.origin;
  return node;
}

td_node *td_make(td_ir *ir, td_op op, td_type type, int count, td_node *const *args) {
  return td_place(ir, new_node(ir, op, type, count, args));
}

td_node *td_make_statement(td_ir *ir, td_op op, int count, td_node *const *args) {
  return td_make(ir, op, td_scalar_type(TD_NO_DTYPE), count, args);
}

td_node *td_make_like(td_ir *ir, const td_node *node) { return td_place(ir, td_node_copy(ir, node)); }

td_node *td_make_shared(td_ir *ir, const td_node *model) {
  td_node *simpler = td_is_elementwise(model->op) ? td_fold(ir, model) : NULL;
  if (simpler && td_same_shape(&simpler->type, &model->type)) return simpler;
  td_ir_cursor at = ir->at;
  if (td_is_leaf(model)) at.region = &ir->top, at.before = ir->top.first;
  td_node **known = td_find_alike(ir->arena, &ir->shared, model);
  /* A constant that was swept comes back as the same node, since passes compare them by address. */
  if (*known && td_is_leaf(model) && !(*known)->region) return td_insert(at.region, at.before, *known);
  if (*known && td_is_visible(*known, at.region)) return *known;
  td_node *node = *known = td_insert(at.region, at.before, td_node_copy(ir, model));
  node->loc = at.loc;
  node->origin = at.origin ? at.origin : node;
  return node;
}

td_node *td_make_constant(td_ir *ir, td_dtype dtype, td_bits bits) {
  return td_make_shared(ir, &(td_node){.op = TD_OP_CONST, .type = td_scalar_type(dtype), .attrs.bits = bits});
}

td_node *td_make_map(td_ir *ir, td_op op, td_dtype dtype, int count, td_node *const *args) {
  td_type type = td_scalar_type(dtype);
  for (int i = 0; i < count; i++)
    if (args[i]->type.rank) type = td_with_dtype(args[i]->type, dtype);
  td_node *node = new_node(ir, op, type, count, args), *simpler = td_fold(ir, node);
  return simpler ? simpler : td_place(ir, node);
}

td_node *td_make_binary(td_ir *ir, td_op op, td_node *a, td_node *b) {
  return td_make_map(ir, op, td_ops[op].result == TD_GIVES_BOOL ? TD_BOOL : a->type.dtype, TD_NODES(a, b));
}

td_dtype td_unsigned_of(int bytes) { return (td_dtype)(TD_U8 + td_log2_up(bytes)); }

td_node *td_as_unsigned(td_ir *ir, td_node *value) {
  td_dtype dtype = value->type.dtype;
  return td_make_map(ir, dtype == TD_BOOL ? TD_OP_CAST : TD_OP_BITCAST, td_unsigned_of(td_dtype_size(dtype)), 1,
                     &value);
}

td_node *td_from_unsigned(td_ir *ir, td_node *bits, td_dtype dtype) {
  bits = cast(ir, bits, td_unsigned_of(td_dtype_size(dtype)));
  return td_make_map(ir, dtype == TD_BOOL ? TD_OP_CAST : TD_OP_BITCAST, dtype, 1, &bits);
}

td_node *td_make_position(td_ir *ir, const td_type *shape) {
  td_node *position = i64(ir, 0);
  for (int axis = 0; axis < shape->rank; axis++)
    position = add(ir, with(ir, TD_OP_MUL, position, shape->shape[axis]), td_make_iota(ir, TD_I64, shape, axis));
  return td_make_full(ir, position, shape);
}

td_node *td_make_full(td_ir *ir, td_node *value, const td_type *shape) {
  if (value->type.rank == shape->rank) return value;
  return td_make(ir, TD_OP_BROADCAST, td_with_dtype(*shape, value->type.dtype), 1, &value);
}

td_node *td_make_iota(td_ir *ir, td_dtype dtype, const td_type *shape, int axis) {
  td_node *iota = td_make(ir, TD_OP_IOTA, td_with_dtype(*shape, dtype), 0, NULL);
  iota->attrs.axis = axis;
  return iota;
}

td_node *td_make_padded(td_ir *ir, td_node *value, int axis, int32_t side, td_node *fill) {
  td_type type = value->type;
  if (type.shape[axis] == side) return value;
  type.shape[axis] = side;
  td_node *is_old = with(ir, TD_OP_LT, td_make_iota(ir, TD_I32, &type, axis), value->type.shape[axis]);
  return choose(ir, is_old, td_make(ir, TD_OP_PIECE, type, 1, &value), fill);
}

td_node *td_make_var(td_ir *ir, td_type type, const char *name) {
  td_node *var = td_make(ir, TD_OP_VAR, type, 0, NULL);
  var->name = name;
  return var;
}

td_node *td_make_get(td_ir *ir, td_node *var) {
  td_node *get = td_make(ir, TD_OP_GET, var->type, 1, &var);
  get->layout = var->layout;
  return get;
}

td_node *td_make_set(td_ir *ir, td_node *var, td_node *value) {
  return td_make_statement(ir, TD_OP_SET, TD_NODES(var, value));
}

td_node *td_open_node(td_ir *ir, td_op op, td_dtype dtype, int count, td_node *const *args) {
  td_node *node = td_make(ir, op, td_scalar_type(dtype), count, args);
  node->body = td_region_new(ir, node);
  td_go_into(ir, node->body);
  return node;
}

td_node *td_open_if(td_ir *ir, td_node *condition) { return td_open_node(ir, TD_OP_IF, TD_NO_DTYPE, 1, &condition); }

td_node *td_open_for(td_ir *ir, td_node *begin, td_node *end, td_node *step) {
  return td_open_node(ir, TD_OP_FOR, begin->type.dtype, TD_NODES(begin, end, step));
}

void td_open_else(td_ir *ir, td_node *branch) {
  branch->other = td_region_new(ir, branch);
  td_go_into(ir, branch->other);
}
