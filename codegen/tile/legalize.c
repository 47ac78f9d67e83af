/* Leaves only rearrangements that a layout can follow. A load takes in the op that rearranges it, and anything else
   goes through a buffer. */
#include "codegen/tile/slices.h"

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

static bool is_splat(const td_node *value) { return value->op == TD_OP_BROADCAST && value->args[0]->type.rank == 0; }

/* Every other element comes sooner out of the vectors that bring them all. */
static bool suits_a_load(const td_compiler *c, const td_node *slice) {
  return !td_is_reversal(slice) && (td_halved_axis(slice) < 0 || td_is_too_big(c, &slice->args[0]->type));
}

static td_node *left_to_layouts(td_node *node) {
  node->attrs.flags |= TD_FLAG_ANCHORS;
  return node;
}

static td_node *legalize_slice(td_compiler *c, td_node *slice) {
  td_node *from = slice->args[0], *loaded = from->op == TD_OP_CAST ? from->args[0] : from;
  if (is_splat(from)) return td_make_full(c->ir, from->args[0], &slice->type);
  if (is_plain_read(loaded) && suits_a_load(c, slice)) {
    td_type type = td_with_dtype(slice->type, loaded->type.dtype);
    td_node *read = reread(c->ir, loaded, &type);
    td_slice_access(c->ir, read, slice);
    td_go_before(c->ir, slice);
    return td_make_full(c->ir, cast(c->ir, read, slice->type.dtype), &slice->type);
  }
  return td_is_too_big(c, &from->type) ? td_slice_in_memory(c, slice) : left_to_layouts(slice);
}

static td_node *legalize_concat(td_compiler *c, td_node *concat) {
  int axis = concat->attrs.axis;
  if (td_is_too_big(c, &concat->type)) return td_concat_in_memory(c, concat);
  if (!is_splat(concat->args[1]) || is_splat(concat->args[0]) || concat->args[0]->op == TD_OP_CONCAT)
    return left_to_layouts(concat);
  return td_make_padded(c->ir, concat->args[0], axis, concat->type.shape[axis], concat->args[1]->args[0]);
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

bool td_merges_rows(const td_node *node) {
  if (node->op != TD_OP_RESHAPE || node->type.rank != 2 || node->args[0]->type.rank <= 2) return false;
  const td_type *from = &node->args[0]->type;
  return from->shape[from->rank - 1] == node->type.shape[1];
}

/* A dot's buffer takes such a load as it is, so this reshape waits until the dots have theirs. */
static bool may_feed_a_dot(const td_compiler *c, const td_node *reshape) {
  int8_t places[TD_MAX_RANK];
  const td_node *from = reshape->args[0];
  return c->dot_count && td_merges_rows(reshape) && from->op == TD_OP_READ && !td_is_too_big(c, &from->type) &&
         !td_reshape_keeps_axes(&from->type, &reshape->type, places);
}

static td_node *legalize_merged_rows(td_compiler *c, td_node *node, void *state) {
  (void)state;
  return node->op == TD_OP_RESHAPE && may_feed_a_dot(c, node) ? legalize_reshape(c, node) : node;
}

void td_legalize_reshapes(td_compiler *c) { td_rewrite(c, legalize_merged_rows, NULL); }

static td_node *legalize(td_compiler *c, td_node *node, void *state) {
  const int *uses = state;
  switch (node->op) {
  case TD_OP_SLICE: return legalize_slice(c, node);
  case TD_OP_CONCAT: return legalize_concat(c, node);
  case TD_OP_RESHAPE: return may_feed_a_dot(c, node) ? node : legalize_reshape(c, node);
  case TD_OP_TRANSPOSE: return td_make_transposed(c->ir, node->args[0], node->attrs.axes);
  /* Only one of the threads that hold an element updates it, and the others must hear what it saw. */
  case TD_OP_UPDATE:
    if (uses[node->id]) return through_buffer(c, td_make_like(c->ir, node));
    node->attrs.flags |= TD_FLAG_NO_RESULT;
    return node;
  default: return node;
  }
}

void td_legalize(td_compiler *c) { td_rewrite(c, legalize, td_count_uses(c->ir)); }
