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

/* Whether this loads all of a buffer that is stored in row-major order. */
static bool loads_plain_buffer(const td_node *node) {
  if (node->op != TD_OP_READ || !td_buffer_of(td_memory_of(node)) || !td_has_flag(node, TD_FLAG_INSIDE)) return false;
  const td_node *memory = node->args[TD_ACCESS_MEMORY];
  const td_storage *storage = td_storage_in(memory);
  bool is_plain = td_is_dense(node) && td_same_shape(&node->type, &memory->type) && !storage->swizzle &&
                  storage->digit_count == node->type.rank;
  for (int d = 0; is_plain && d < node->type.rank; d++)
    is_plain = node->attrs.axes[d] == d && storage->digits[d].axis == d && storage->digits[d].divisor == 1;
  return is_plain;
}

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
  if (td_is_splat(from)) return td_make_full(c->ir, from->args[0], &slice->type);
  if (is_plain_read(loaded) && suits_a_load(c, slice)) {
    td_type type = td_with_dtype(slice->type, loaded->type.dtype);
    td_node *read = reread(c->ir, loaded, &type);
    td_slice_access(c->ir, read, slice);
    td_go_before(c->ir, slice);
    return td_make_full(c->ir, cast(c->ir, read, slice->type.dtype), &slice->type);
  }
  if (!td_is_too_big(c, &from->type)) return left_to_layouts(slice);
  if (!loads_plain_buffer(from)) return td_slice_in_memory(c, slice);
  td_go_after(c->ir, from);
  return td_slice_of_buffer(c->ir, from->args[TD_ACCESS_MEMORY], slice);
}

static td_node *legalize_concat(td_compiler *c, td_node *concat) {
  int axis = concat->attrs.axis;
  if (td_is_too_big(c, &concat->type)) return td_concat_in_memory(c, concat);
  if (!td_is_splat(concat->args[1]) || td_is_splat(concat->args[0]) || concat->args[0]->op == TD_OP_CONCAT)
    return left_to_layouts(concat);
  return td_make_padded(c->ir, concat->args[0], axis, concat->type.shape[axis], concat->args[1]->args[0]);
}

static bool reshapes_in_memory(const td_compiler *c, const td_node *reshape) {
  const td_type *from = &reshape->args[0]->type;
  int8_t places[TD_MAX_RANK];
  return !td_reshape_keeps_axes(from, &reshape->type, places) &&
         (!td_reshape_keeps_bits(from, &reshape->type) || td_is_too_big(c, from));
}

static td_node *legalize_reshape(td_compiler *c, td_node *reshape) {
  td_node *from = reshape->args[0];
  int8_t places[TD_MAX_RANK];
  if (td_reshape_keeps_axes(&from->type, &reshape->type, places) && is_plain_read(from))
    return reread_renamed(c->ir, from, &reshape->type, places);
  if (!reshapes_in_memory(c, reshape)) return reshape;
  td_remark_on(c, TD_REMARK_RESHAPE_IN_MEMORY, from, "the reshape goes through shared memory");
  if (!loads_plain_buffer(from)) from = through_buffer(c, from);
  td_go_after(c->ir, from);
  td_node *view = td_make_view(c->ir, td_memory_of(from), &reshape->type, td_storage_of(&reshape->type, NULL), 0);
  return td_make_read(c->ir, view, &reshape->type, NULL);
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

typedef struct legalizer {
  const int *uses;
  td_table reshapes; /* in memory, by the tile too big for registers that each takes */
} legalizer;

static td_node *legalize(td_compiler *c, td_node *node, void *state) {
  const legalizer *l = state;
  /* Its other uses load it too, or each step of a sort would compute all the steps before it again. */
  if (td_is_elementwise(node->op) && td_lookup(&l->reshapes, node)) return through_buffer(c, td_make_like(c->ir, node));
  switch (node->op) {
  case TD_OP_SLICE: return legalize_slice(c, node);
  case TD_OP_CONCAT: return legalize_concat(c, node);
  case TD_OP_RESHAPE: return may_feed_a_dot(c, node) ? node : legalize_reshape(c, node);
  case TD_OP_TRANSPOSE: return td_make_transposed(c->ir, node->args[0], node->attrs.axes);
  /* Only one of the threads that hold an element updates it, and the others must hear what it saw. */
  case TD_OP_UPDATE:
    if (l->uses[node->id]) return through_buffer(c, td_make_like(c->ir, node));
    node->attrs.flags |= TD_FLAG_NO_RESULT;
    return node;
  default: return node;
  }
}

void td_legalize(td_compiler *c) {
  legalizer l = {.uses = td_count_uses(c->ir)};
  TD_WALK(node, c->kernel->body)
    if (node->op == TD_OP_RESHAPE && td_is_too_big(c, &node->type) && reshapes_in_memory(c, node))
      td_remember(c->arena, &l.reshapes, node->args[0], node);
  td_rewrite(c, legalize, &l);
}
