#include "codegen/build.h"

void td_go_before(td_compiler *c, td_node *node) { c->at = (td_cursor){node->region, node, node->loc, node->origin}; }

void td_go_after(td_compiler *c, td_node *node) {
  c->at = (td_cursor){node->region, node->next, node->loc, node->origin};
}

void td_go_into(td_compiler *c, td_region *region) {
  c->at.region = region;
  c->at.before = NULL;
}

void td_go_past(td_compiler *c, td_node *node) {
  c->at.region = node->region;
  c->at.before = node->next;
}

td_node *td_place(td_compiler *c, td_node *node) { return td_insert(c->at.region, c->at.before, node); }

static td_node *new_node(td_compiler *c, td_op op, td_type type, int count, td_node *const *args) {
  td_node *node = td_node_new(c->ir, op, type, count, args);
  node->loc = c->at.loc;
  node->origin = c->at.origin;
  return node;
}

td_node *td_make(td_compiler *c, td_op op, td_type type, int count, td_node *const *args) {
  return td_place(c, new_node(c, op, type, count, args));
}

td_node *td_make_statement(td_compiler *c, td_op op, int count, td_node *const *args) {
  return td_make(c, op, td_scalar_type(TD_NO_DTYPE), count, args);
}

td_node *td_make_like(td_compiler *c, const td_node *node) { return td_place(c, td_node_copy(c->ir, node)); }

td_node *td_make_constant(td_compiler *c, td_dtype dtype, td_bits bits) {
  td_node wanted = {.op = TD_OP_CONST, .type = td_scalar_type(dtype), .attrs.bits = bits};
  td_node **known = td_find_alike(c, &c->constants, &wanted);
  if (!*known) *known = td_node_copy(c->ir, &wanted);
  if (!(*known)->region) td_insert(&c->ir->top, c->ir->top.first, *known);
  return *known;
}

td_node *td_make_map(td_compiler *c, td_op op, td_dtype dtype, int count, td_node *const *args) {
  td_type type = td_scalar_type(dtype);
  for (int i = 0; i < count; i++)
    if (args[i]->type.rank) type = td_with_dtype(args[i]->type, dtype);
  td_node *node = new_node(c, op, type, count, args), *simpler = td_fold(c, node);
  return simpler ? simpler : td_place(c, node);
}

td_node *td_make_binary(td_compiler *c, td_op op, td_node *a, td_node *b) {
  return td_make_map(c, op, td_ops[op].result == TD_GIVES_BOOL ? TD_BOOL : a->type.dtype, TD_NODES(a, b));
}

td_node *td_as_unsigned(td_compiler *c, td_node *value) {
  td_dtype dtype = value->type.dtype;
  return td_make_map(c, dtype == TD_BOOL ? TD_OP_CAST : TD_OP_BITCAST, td_unsigned_of(td_dtype_size(dtype)), 1, &value);
}

td_node *td_from_unsigned(td_compiler *c, td_node *bits, td_dtype dtype) {
  bits = cast(c, bits, td_unsigned_of(td_dtype_size(dtype)));
  return td_make_map(c, dtype == TD_BOOL ? TD_OP_CAST : TD_OP_BITCAST, dtype, 1, &bits);
}

td_node *td_make_position(td_compiler *c, const td_type *shape) {
  td_node *position = i64(c, 0);
  for (int axis = 0; axis < shape->rank; axis++)
    position = add(c, with(c, TD_OP_MUL, position, shape->shape[axis]), td_make_iota(c, TD_I64, shape, axis));
  return td_make_full(c, position, shape);
}

td_node *td_make_full(td_compiler *c, td_node *value, const td_type *shape) {
  if (value->type.rank == shape->rank) return value;
  return td_make(c, TD_OP_BROADCAST, td_with_dtype(*shape, value->type.dtype), 1, &value);
}

td_node *td_make_iota(td_compiler *c, td_dtype dtype, const td_type *shape, int axis) {
  td_node *iota = td_make(c, TD_OP_IOTA, td_with_dtype(*shape, dtype), 0, NULL);
  iota->attrs.axis = axis;
  return iota;
}

td_node *td_make_padded(td_compiler *c, td_node *value, int axis, int32_t side, td_node *fill) {
  td_type type = value->type;
  if (type.shape[axis] == side) return value;
  type.shape[axis] = side;
  td_node *is_old = with(c, TD_OP_LT, td_make_iota(c, TD_I32, &type, axis), value->type.shape[axis]);
  return choose(c, is_old, td_make(c, TD_OP_PIECE, type, 1, &value), fill);
}

td_node *td_make_var(td_compiler *c, td_type type, const char *name) {
  td_node *var = td_make(c, TD_OP_VAR, type, 0, NULL);
  var->name = name;
  return var;
}

td_node *td_make_get(td_compiler *c, td_node *var) {
  td_node *get = td_make(c, TD_OP_GET, var->type, 1, &var);
  get->layout = var->layout;
  return get;
}

td_node *td_make_set(td_compiler *c, td_node *var, td_node *value) {
  return td_make_statement(c, TD_OP_SET, TD_NODES(var, value));
}

td_node *td_make_instruction(td_compiler *c, td_instruction instruction, int count, td_node *const *args) {
  td_node *node = td_make_statement(c, TD_OP_INSTRUCTION, count, args);
  node->attrs.index = (int32_t)instruction;
  return node;
}

td_node *td_make_id(td_compiler *c, td_instruction instruction) {
  static const char *const names[TD_INSTRUCTION_COUNT] = {
      [TD_DO_THREAD] = "thread", [TD_DO_WARP] = "warp", [TD_DO_BLOCK] = "block", [TD_DO_BLOCK_COUNT] = "blocks"};
  td_node **id = &c->ids[instruction];
  if (*id && (*id)->region == c->kernel->body) return *id;
  *id = td_node_new(c->ir, TD_OP_ID, td_scalar_type(TD_I32), 0, NULL);
  (*id)->name = names[instruction];
  (*id)->attrs.index = (int32_t)instruction;
  (*id)->attrs.starts[0] = instruction == TD_DO_BLOCK_COUNT;
  /* No launch has more blocks than tasks. */
  int32_t blocks = c->facts->has_large_size ? INT32_MAX : (int32_t)TD_LARGE_SIZE - 1;
  bool of_thread = instruction == TD_DO_THREAD || instruction == TD_DO_WARP;
  (*id)->attrs.starts[1] = of_thread ? c->target->max_threads - 1 : blocks;
  return td_insert(c->kernel->body, c->kernel->body->first, *id);
}

td_node *td_open_node(td_compiler *c, td_op op, td_dtype dtype, int count, td_node *const *args) {
  td_node *node = td_make(c, op, td_scalar_type(dtype), count, args);
  node->body = td_region_new(c->ir, node);
  td_go_into(c, node->body);
  return node;
}

td_node *td_open_if(td_compiler *c, td_node *condition) {
  return td_open_node(c, TD_OP_IF, TD_NO_DTYPE, 1, &condition);
}

td_node *td_open_leader(td_compiler *c) { return td_open_if(c, with(c, TD_OP_EQ, td_make_id(c, TD_DO_THREAD), 0)); }

td_node *td_open_for(td_compiler *c, td_node *begin, td_node *end, td_node *step) {
  return td_open_node(c, TD_OP_FOR, begin->type.dtype, TD_NODES(begin, end, step));
}

void td_open_else(td_compiler *c, td_node *branch) {
  branch->other = td_region_new(c->ir, branch);
  td_go_into(c, branch->other);
}
