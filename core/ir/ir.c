#include "core/ir/ir.h"

#include <string.h>

#include "core/base/names.h"

int64_t td_type_elements(const td_type *type) {
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++) count *= type->shape[axis];
  return count;
}

int64_t td_type_bytes(const td_type *type) { return td_type_elements(type) * td_dtype_size(type->dtype); }

bool td_same_shape(const td_type *a, const td_type *b) {
  return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

int td_find_operand(const td_signature *signature, const char *name) {
  for (int n = 0; n < signature->operand_count; n++)
    if (td_same_name(signature->operands[n].name, name)) return n;
  return -1;
}

int td_find_symbol(const td_symbol *symbols, int count, const char *name) {
  for (int n = 0; n < count; n++)
    if (td_same_name(symbols[n].name, name)) return n;
  return -1;
}

td_ir *td_ir_new(td_arena *arena, const td_signature *signature) {
  td_ir *ir = TD_NEW(arena, td_ir, 1);
  ir->arena = arena;
  ir->signature = signature;
  ir->at.region = &ir->top;
  return ir;
}

td_node *td_node_new(td_ir *ir, td_op op, td_type type, int arg_count, td_node *const *args) {
  td_node *node = TD_NEW(ir->arena, td_node, 1);
  node->op = op;
  node->id = ir->node_count++;
  node->type = type;
  node->arg_count = arg_count;
  node->args = TD_NEW(ir->arena, td_node *, arg_count);
  for (int i = 0; args && i < arg_count; i++) node->args[i] = args[i];
  node->origin = node;
  return node;
}

td_node *td_node_copy(td_ir *ir, const td_node *node) {
  td_node *copy = td_node_new(ir, node->op, node->type, node->arg_count, node->args);
  copy->attrs = node->attrs;
  copy->name = node->name;
  copy->loc = node->loc;
  copy->origin = node->origin;
  copy->layout = node->layout;
  if (node->body) copy->body = td_region_new(ir, copy);
  if (node->other) copy->other = td_region_new(ir, copy);
  return copy;
}

td_region *td_region_new(td_ir *ir, td_node *owner) {
  td_region *region = TD_NEW(ir->arena, td_region, 1);
  region->owner = owner;
  return region;
}

td_node *td_insert(td_region *region, td_node *before, td_node *node) {
  node->region = region;
  node->next = before;
  node->prev = before ? before->prev : region->last;
  *(node->prev ? &node->prev->next : &region->first) = node;
  *(before ? &before->prev : &region->last) = node;
  return node;
}

void td_remove(td_node *node) {
  *(node->prev ? &node->prev->next : &node->region->first) = node->next;
  *(node->next ? &node->next->prev : &node->region->last) = node->prev;
  node->prev = node->next = NULL;
  node->region = NULL;
}

/* The first node in a region of `owner` that runs after `done`, or in any of them if `done` is NULL. */
static td_node *enter(const td_node *owner, const td_region *done) {
  const td_region *early = owner->op == TD_OP_WHILE ? owner->other : owner->body;
  const td_region *late = owner->op == TD_OP_WHILE ? owner->body : owner->other;
  if (!done && early && early->first) return early->first;
  return late && done != late ? late->first : NULL;
}

td_node *td_walk_next(const td_region *within, const td_node *node) {
  td_node *inner = enter(node, NULL);
  while (!inner && !node->next) {
    if (node->region == within) return NULL;
    inner = enter(node->region->owner, node->region);
    node = node->region->owner;
  }
  return inner ? inner : node->next;
}

bool td_is_inside(const td_node *node, const td_node *owner) {
  for (node = node->region->owner; node; node = node->region->owner)
    if (node == owner) return true;
  return false;
}

bool td_is_const_int(const td_node *node, int64_t *value) {
  if (!node || node->op != TD_OP_CONST || !td_dtype_in(node->type.dtype, TD_LOGICAL)) return false;
  if (value) *value = td_bits_to_int(node->type.dtype, node->attrs.bits);
  return true;
}

const td_node *td_unbroadcast(const td_node *node) {
  while (node && node->op == TD_OP_BROADCAST) node = node->args[0];
  return node;
}

bool td_is_zero(const td_node *value) {
  value = td_unbroadcast(value);
  return value->op == TD_OP_CONST && value->attrs.bits == 0;
}

bool td_is_reversal(const td_node *node) {
  for (int axis = 0; node->op == TD_OP_SLICE && axis < node->type.rank; axis++)
    if (node->attrs.steps[axis] < 0) return true;
  return false;
}
