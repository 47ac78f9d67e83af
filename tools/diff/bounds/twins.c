#include "tools/diff/bounds/twins.h"

void td_go_beside(td_ir *ir, td_node *node) {
  td_go_after(ir, node);
  ir->at.origin = NULL;
}

td_node *td_make_retyped(td_ir *ir, const td_node *node, td_dtype dtype) {
  td_node *copy = td_make(ir, node->op, td_with_dtype(node->type, dtype), node->arg_count, node->args);
  copy->attrs = node->attrs;
  copy->name = node->name;
  return copy;
}

int td_add_output(td_ir *ir, const char *name, td_dtype dtype, int rank) {
  td_signature *signature = td_arena_copy(ir->arena, ir->signature, sizeof *signature);
  int index = signature->operand_count++;
  signature->operands = TD_NEW(ir->arena, td_operand, index + 1);
  for (int i = 0; i < index; i++) signature->operands[i] = ir->signature->operands[i];
  signature->operands[index] =
      (td_operand){.name = name, .dtype = dtype, .rank = rank, .is_output = true, .is_partial = true, .alias = -1};
  ir->signature = signature;
  return index;
}

td_node *td_twin_memory(td_ir *ir, td_node *memory, td_dtype dtype, td_node *array) {
  td_go_beside(ir, memory);
  td_node *twin = td_make_retyped(ir, memory, dtype);
  twin->attrs.transforms = NULL;
  twin->attrs.combine = TD_OP_NONE;
  if (memory->op == TD_OP_WINDOW) twin->args[0] = array;
  if (memory->op == TD_OP_ARRAY) {
    const td_operand *operand = &ir->signature->operands[memory->attrs.index];
    twin->attrs.index = td_add_output(ir, operand->name, dtype, operand->rank);
  }
  return twin;
}

td_node *td_make_twin_access(td_ir *ir, const td_node *access, td_node *twin, td_node *value) {
  td_node *copy = td_make_retyped(ir, access, twin->type.dtype);
  copy->args[TD_ACCESS_MEMORY] = twin;
  copy->args[TD_ACCESS_VALUE] = value;
  copy->args[TD_ACCESS_EXPECTED] = NULL;
  return copy;
}
