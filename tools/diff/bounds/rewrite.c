#include "tools/diff/bounds/rewrite.h"

#include "core/ir/scalar.h"

td_cursor td_cursor_before(td_ir *ir, td_node *node) { return (td_cursor){ir, node->region, node, node->loc}; }

td_cursor td_cursor_after(td_ir *ir, td_node *node) { return (td_cursor){ir, node->region, node->next, node->loc}; }

td_cursor td_cursor_in_grid(td_ir *ir) {
  td_node *grid = ir->top.last;
  td_cursor at = {ir, grid->body, grid->body->first, grid->loc};
  TD_EACH(node, grid->body)
    if (node->op == TD_OP_POINT) at.before = node->next;
  return at;
}

td_node **td_list_nodes(const td_ir *ir) {
  td_node **nodes = TD_NEW(ir->arena, td_node *, ir->node_count + 1), **next = nodes;
  TD_WALK(node, &ir->top) *next++ = node;
  return nodes;
}

td_node *td_put(td_cursor *at, td_op op, td_type type, int arg_count, td_node *const *args) {
  td_node *node = td_node_new(at->ir, op, type, arg_count, args);
  node->loc = at->loc;
  return td_insert(at->region, at->before, node);
}

td_node *td_put_bits(td_cursor *at, td_dtype dtype, td_bits bits) {
  td_node *node = td_put(at, TD_OP_CONST, td_scalar_type(dtype), 0, NULL);
  node->attrs.bits = bits;
  return node;
}

td_node *td_put_number(td_cursor *at, td_dtype dtype, double value) {
  return td_put_bits(at, dtype, td_bits_from_double(dtype, value));
}

td_node *td_put_index(td_cursor *at, int64_t value) { return td_put_bits(at, TD_I64, (td_bits)value); }

td_node *td_put_elementwise(td_cursor *at, td_op op, td_node *const *args) {
  int arity = td_ops[op].arity;
  td_type type = args[arity - 1]->type;
  for (int i = 0; i < arity; i++)
    if (args[i]->type.rank) type = td_with_dtype(args[i]->type, type.dtype);
  if (td_ops[op].result == TD_GIVES_BOOL) type.dtype = TD_BOOL;
  return td_put(at, op, type, arity, args);
}

td_node *td_put_cast(td_cursor *at, td_node *x, td_dtype dtype) {
  return x->type.dtype == dtype ? x : td_put(at, TD_OP_CAST, td_with_dtype(x->type, dtype), 1, &x);
}

td_node *td_put_like(td_cursor *at, const td_node *node, td_dtype dtype) {
  td_node *copy = td_put(at, node->op, td_with_dtype(node->type, dtype), node->arg_count, node->args);
  copy->attrs = node->attrs;
  copy->name = node->name;
  return copy;
}

td_node *td_put_point_number(td_cursor *at) {
  const td_node *grid = at->ir->top.last;
  td_node *number = td_put_index(at, 0);
  TD_EACH(node, grid->body)
    if (node->op == TD_OP_POINT)
      number = td_put_op(at, TD_OP_ADD, td_put_op(at, TD_OP_MUL, number, grid->args[node->attrs.axis]), node);
  return number;
}

static int add_operand(td_ir *ir, td_operand operand) {
  td_signature *signature = td_arena_copy(ir->arena, ir->signature, sizeof *signature);
  int index = signature->operand_count++;
  signature->operands = TD_NEW(ir->arena, td_operand, index + 1);
  for (int i = 0; i < index; i++) signature->operands[i] = ir->signature->operands[i];
  signature->operands[index] = operand;
  ir->signature = signature;
  return index;
}

static td_operand output_of(const char *name, td_dtype dtype, int rank) {
  return (td_operand){.name = name, .dtype = dtype, .rank = rank, .is_output = true, .is_partial = true, .alias = -1};
}

int td_add_output(td_ir *ir, const char *name, td_dtype dtype) { return add_operand(ir, output_of(name, dtype, 1)); }

td_node *td_twin_memory(td_ir *ir, td_node *memory, td_dtype dtype, td_node *array) {
  td_cursor at = td_cursor_after(ir, memory);
  td_node *twin = td_put_like(&at, memory, dtype);
  twin->attrs.transforms = NULL;
  twin->attrs.combine = TD_OP_NONE;
  if (memory->op == TD_OP_WINDOW) twin->args[0] = array;
  if (memory->op == TD_OP_ARRAY) {
    const td_operand *operand = &ir->signature->operands[memory->attrs.index];
    twin->attrs.index = add_operand(ir, output_of(operand->name, dtype, operand->rank));
  }
  return twin;
}

td_node *td_put_twin_access(td_cursor *at, const td_node *access, td_node *twin, td_node *value) {
  td_node *copy = td_put_like(at, access, twin->type.dtype);
  copy->args[TD_ACCESS_MEMORY] = twin;
  copy->args[TD_ACCESS_VALUE] = value;
  copy->args[TD_ACCESS_EXPECTED] = NULL;
  return copy;
}
