/* Leaves only ops that keep each element in its thread. A load takes in the op that rearranges it, and anything else
   goes through a buffer. */
#include "codegen/passes.h"

static bool is_plain_read(const td_node *node) {
  return node->op == TD_OP_READ && !td_is_gather(node) &&
         (!node->args[TD_ACCESS_MASK] || node->args[TD_ACCESS_MASK]->type.rank == 0);
}

/* Memory may change after the load, so the new one stands beside the old. */
static td_node *reread(td_ir *ir, td_node *read, const td_type *type) {
  td_go_after(ir, read);
  td_node *copy = td_make_like(ir, read);
  copy->type = *type;
  td_go_before(ir, copy);
  return copy;
}

static td_node *reread_renamed(td_ir *ir, td_node *read, const td_type *type, const int8_t *places) {
  td_node *copy = reread(ir, read, type);
  for (int d = 0; d < td_access_rank(read); d++)
    if (read->attrs.axes[d] >= 0) copy->attrs.axes[d] = places[read->attrs.axes[d]];
  return copy;
}

td_node *td_make_transposed(td_ir *ir, td_node *value, const int8_t *axes) {
  td_type type = value->type;
  int8_t places[TD_MAX_RANK];
  for (int axis = 0; axis < type.rank; axis++) {
    type.shape[axis] = value->type.shape[axes[axis]];
    places[axes[axis]] = (int8_t)axis;
  }
  td_ir_cursor saved = ir->at;
  td_go_after(ir, value);
  td_node *transposed =
      is_plain_read(value) ? reread_renamed(ir, value, &type, places) : td_make(ir, TD_OP_TRANSPOSE, type, 1, &value);
  for (int axis = 0; transposed->op == TD_OP_TRANSPOSE && axis < type.rank; axis++)
    transposed->attrs.axes[axis] = axes[axis];
  ir->at = saved;
  return transposed;
}

static td_node *through_buffer(td_compiler *c, td_node *value) {
  td_node *buffer = td_make_plain_buffer(c, &value->type);
  td_make_write(c->ir, buffer, &value->type, NULL, value);
  return td_make_read(c->ir, buffer, &value->type, NULL);
}

static td_node *legalize_slice(td_compiler *c, const td_node *slice) {
  td_node *from = slice->args[0];
  td_node *read = reread(c->ir, is_plain_read(from) ? from : through_buffer(c, from), &slice->type);
  for (int axis = 0; axis < slice->type.rank; axis++)
    td_advance_access(c->ir, read, axis, i64(c->ir, slice->attrs.starts[axis]));
  for (int d = 0; d < td_access_rank(read); d++) {
    int axis = read->attrs.axes[d];
    if (axis >= 0 && slice->type.shape[axis] > 1) read->attrs.steps[d] *= slice->attrs.steps[axis];
  }
  return read;
}

static td_node *legalize_concat(td_compiler *c, const td_node *concat) {
  td_node *buffer = td_make_plain_buffer(c, &concat->type), *starts[TD_MAX_RANK] = {0};
  td_make_write(c->ir, buffer, &concat->args[0]->type, starts, concat->args[0]);
  starts[concat->attrs.axis] = i64(c->ir, concat->args[0]->type.shape[concat->attrs.axis]);
  td_make_write(c->ir, buffer, &concat->args[1]->type, starts, concat->args[1]);
  return td_make_read(c->ir, buffer, &concat->type, NULL);
}

static td_node *legalize_reshape(td_compiler *c, td_node *reshape) {
  td_node *from = reshape->args[0];
  int8_t places[TD_MAX_RANK];
  if (td_reshape_keeps_axes(&from->type, &reshape->type, places))
    return is_plain_read(from) ? reread_renamed(c->ir, from, &reshape->type, places) : reshape;
  if (td_reshape_keeps_bits(&from->type, &reshape->type) && !td_is_too_big(c, &from->type)) return reshape;
  td_remark_on(c, TD_REMARK_RESHAPE_IN_MEMORY, from, "the reshape goes through shared memory");
  td_type flat = {from->type.dtype, 1, {(int32_t)td_type_elements(&from->type)}};
  td_node *buffer = td_make_plain_buffer(c, &flat);
  td_make_write(c->ir, buffer, &from->type, (td_node *[]){td_make_position(c->ir, &from->type)}, from);
  return td_make_read(c->ir, buffer, &reshape->type, (td_node *[]){td_make_position(c->ir, &reshape->type)});
}

static td_node *legalize(td_compiler *c, td_node *node, void *state) {
  const int *uses = state;
  switch (node->op) {
  case TD_OP_SLICE: return legalize_slice(c, node);
  case TD_OP_CONCAT: return legalize_concat(c, node);
  case TD_OP_RESHAPE: return legalize_reshape(c, node);
  case TD_OP_TRANSPOSE: return td_make_transposed(c->ir, node->args[0], node->attrs.axes);
  /* Only one of the threads that hold an element updates it, and the others must hear what it saw. */
  case TD_OP_UPDATE: return uses[node->id] ? through_buffer(c, td_make_like(c->ir, node)) : node;
  default: return node;
  }
}

void td_legalize(td_compiler *c) { td_rewrite(c, legalize, td_count_uses(c->ir)); }
