/* Strided views of flat refs. They exist only while tracing: an access to one is recorded as a gather under a mask, in
   which blockspec/ finds the box. */
#include "core/trace/builder.h"

/* A ref that stands in no region. */
static td_node *stand_in(td_builder *b, td_type type, td_strided_ref strided) {
  td_node *node = td_node_new(b->ir, TD_OP_VIEW, type, 0, NULL);
  node->loc = b->loc;
  td_traced_node traced = {node, b->entry, .strided = td_arena_copy(b->arena, &strided, sizeof strided)};
  TD_PUSH(b->arena, b->nodes, b->node_count) = traced;
  return node;
}

static td_node *scalar_index(td_builder *b, td_val x) {
  td_node *index = td_index_node(b, x);
  if (index->type.rank) td_reject(b, "each extent and stride, and the offset, must have rank 0");
  return index;
}

static td_node *strided_view(td_builder *b, td_node *flat, const td_dims *shape, const td_dims *strides,
                             td_val offset) {
  if (flat->type.rank != 1) td_reject(b, "it views a ref of rank 1, not of rank %d", flat->type.rank);
  td_need_count(b, "axes", shape->count, TD_MAX_RANK);
  if (shape->count != strides->count)
    td_reject(b, "the shape has %d axes but the strides have %d", shape->count, strides->count);
  td_strided_ref strided = {.under = flat, .offset = scalar_index(b, offset)};
  for (int axis = 0; axis < shape->count; axis++) {
    strided.shape[axis] = scalar_index(b, shape->at[axis]);
    strided.strides[axis] = scalar_index(b, strides->at[axis]);
  }
  return stand_in(b, (td_type){flat->type.dtype, shape->count, {0}}, strided);
}

td_ref td_trace_strided(td_loc loc, td_ref flat, td_dims shape, td_dims strides, td_val offset) {
  td_builder *b = flat.builder;
  TD_ENTER(b, loc, "strided", td_invalid_ref(b));
  return td_ref_of(b, strided_view(b, td_plain_ref_node(b, flat), &shape, &strides, offset));
}

static td_node *constant(td_builder *b, int64_t value) { return td_constant(b, TD_I64, (td_bits)value); }

static td_node *coordinates_along(td_builder *b, const td_node *view, int axis) {
  int to = view->attrs.axes[axis];
  if (to < 0) return view->args[1 + axis];
  td_node iota = {.op = TD_OP_IOTA, .type = {TD_I64, view->type.rank, {0}}, .attrs.axis = to};
  for (int n = 0; n < iota.type.rank; n++) iota.type.shape[n] = n == to ? view->type.shape[to] : 1;
  td_node *run = td_binary_op(b, TD_OP_MUL, td_record(b, iota), constant(b, view->attrs.steps[axis]));
  return td_binary_op(b, TD_OP_ADD, run, view->args[1 + axis]);
}

td_node *td_part_of_strided(td_builder *b, td_node *ref, const td_index *given, int count) {
  const td_strided_ref *whole = b->nodes[ref->id].strided;
  td_need_count(b, "indices", count, ref->type.rank);
  td_index indices[TD_MAX_RANK];
  for (int axis = 0; axis < ref->type.rank; axis++)
    indices[axis] = axis < count && given[axis].start.kind
                        ? given[axis]
                        : (td_index){td_int_number(0), td_val_of(b, whole->shape[axis]), 1};
  td_node *args[1 + TD_MAX_RANK], view = td_view_model(b, ref, indices, ref->type.rank, args);
  td_node *at = whole->offset, *inside = td_constant(b, TD_BOOL, 1);
  for (int axis = 0; axis < ref->type.rank; axis++) {
    td_node *along = coordinates_along(b, &view, axis);
    at = td_binary_op(b, TD_OP_ADD, at, td_binary_op(b, TD_OP_MUL, along, whole->strides[axis]));
    td_node *has_begun = td_binary_op(b, TD_OP_LE, constant(b, 0), along);
    inside = td_binary_op(b, TD_OP_AND, inside,
                          td_binary_op(b, TD_OP_AND, has_begun, td_binary_op(b, TD_OP_LT, along, whole->shape[axis])));
  }
  td_index index = {.start = td_val_of(b, td_spread(b, at, &view.type))};
  td_node *gather = td_record(b, td_view_model(b, whole->under, &index, 1, args));
  return stand_in(b, gather->type, (td_strided_ref){.under = gather, .inside = td_beside(b, inside, &gather->type)});
}
