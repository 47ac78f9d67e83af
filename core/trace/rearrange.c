/* NumPy's ways to move a tile's elements, made of slices, concatenations, selects and gathers. */
#include "core/trace/builder.h"

static td_node *tile_of(td_builder *b, td_val x) {
  td_refuse_in_template(b);
  return td_node_of(b, x, TD_NO_DTYPE);
}

td_node *td_index_along(td_builder *b, const td_type *shape, int axis) {
  return td_record(b, (td_node){.op = TD_OP_IOTA, .type = td_with_dtype(*shape, TD_I32), .attrs.axis = axis});
}

td_node *td_index_is(td_builder *b, const td_type *shape, int axis, td_op test, int32_t bound) {
  return td_binary_op(b, test, td_index_along(b, shape, axis), td_constant(b, TD_I32, (td_bits)bound));
}

static td_node whole_slice(td_node **x) {
  td_node model = {.op = TD_OP_SLICE, .type = (*x)->type, .arg_count = 1, .args = x};
  for (int axis = 0; axis < model.type.rank; axis++) model.attrs.steps[axis] = 1;
  return model;
}

td_node *td_slice_along(td_builder *b, td_node *x, int axis, int32_t start, int32_t count, int32_t step) {
  if (count == x->type.shape[axis] && step == 1) return x;
  td_node model = whole_slice(&x);
  model.type.shape[axis] = count, model.attrs.starts[axis] = start, model.attrs.steps[axis] = step;
  return td_record(b, model);
}

td_node *td_flipped(td_builder *b, td_node *x, unsigned axes) {
  td_node model = whole_slice(&x);
  for (int axis = 0; axis < x->type.rank; axis++)
    if (axes >> axis & 1 && x->type.shape[axis] > 1)
      model.attrs.starts[axis] = x->type.shape[axis] - 1, model.attrs.steps[axis] = -1;
  return td_is_reversal(&model) ? td_record(b, model) : x;
}

td_node *td_padded_to_power_of_two(td_builder *b, td_node *x, int axis, td_node *fill, bool in_front) {
  td_type missing = x->type;
  missing.shape[axis] = (1 << td_log2_up(x->type.shape[axis])) - x->type.shape[axis];
  if (!missing.shape[axis]) return x;
  td_node *padding = td_spread(b, fill, &missing);
  return in_front ? td_concatenated(b, padding, x, axis) : td_concatenated(b, x, padding, axis);
}

td_val td_trace_flip(td_loc loc, td_val x, uint32_t axes) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "flip", td_invalid(b));
  td_node *tile = tile_of(b, x);
  return td_val_of(b, td_flipped(b, tile, td_axes_in(b, axes ? axes : TD_ALL_AXES & ~TD_AXIS_SET, tile->type.rank)));
}

/* Each element of the result has its own index in x, but along `axis`. */
static td_node *take(td_builder *b, td_node *x, td_node *indices, int axis) {
  td_type shape = x->type;
  shape.shape[axis] = 1;
  td_join_shapes(b, &shape, &indices->type);
  td_node *table =
      td_record(b, (td_node){.op = TD_OP_SCRATCH, .type = x->type, .name = "taken", .attrs.flags = TD_FLAG_LOCAL});
  td_record(b, (td_node){.op = TD_OP_STORE, TD_ARGS(table, x, NULL)});
  td_node *args[1 + TD_MAX_RANK] = {table};
  td_node view = {.op = TD_OP_VIEW, .type = shape, .arg_count = 1 + shape.rank, .args = args};
  for (int d = 0; d < shape.rank; d++) {
    bool is_indexed = d == axis || x->type.shape[d] != shape.shape[d];
    if (is_indexed) args[1 + d] = d == axis ? td_spread(b, indices, &shape) : td_constant(b, TD_I64, 0);
    view.attrs.axes[d] = (int8_t)(is_indexed ? -1 : d);
    view.attrs.steps[d] = 1;
  }
  td_node *ref = td_record(b, view);
  return td_record(b, (td_node){.op = TD_OP_LOAD, .type = shape, TD_ARGS(ref, NULL)});
}

static td_node *take_along_axis(td_builder *b, td_node *x, td_node *indices, int axis) {
  axis = td_axis_in(b, axis, x->type.rank);
  if (indices->type.rank != x->type.rank)
    td_reject(b, "the tile is %s and the indices are %s, but they must have one rank",
              td_shape_text(b->arena, &x->type), td_shape_text(b->arena, &indices->type));
  td_node *is_negative = td_binary_op(b, TD_OP_LT, indices, td_constant(b, TD_I64, 0));
  td_node *from_end = td_binary_op(b, TD_OP_ADD, indices, td_constant(b, TD_I64, (td_bits)x->type.shape[axis]));
  return take(b, x, td_elementwise_op(b, TD_OP_SELECT, is_negative, from_end, indices), axis);
}

td_val td_trace_take_along_axis(td_loc loc, td_val x, td_val indices, int axis) {
  td_builder *b = td_either_builder(x.builder, indices.builder);
  TD_ENTER(b, loc, "take_along_axis", td_invalid(b));
  td_node *tile = tile_of(b, x);
  return td_val_of(b, take_along_axis(b, tile, td_index_node(b, indices), axis));
}

static td_node *roll(td_builder *b, td_node *x, td_node *shift, int axis) {
  axis = td_axis_in(b, axis, x->type.rank);
  if (shift->type.rank) td_reject(b, "the shift must have rank 0, not %s", td_shape_text(b->arena, &shift->type));
  int32_t side = x->type.shape[axis];
  td_node *length = td_constant(b, TD_I64, (td_bits)side);
  shift = td_binary_op(b, TD_OP_MOD, shift, length);
  if (shift->op != TD_OP_CONST) {
    td_node *index = td_convert(b, td_index_along(b, &x->type, axis), TD_I64);
    return take_along_axis(b, x, td_binary_op(b, TD_OP_SUB, index, shift), axis);
  }
  int32_t moved = (int32_t)shift->attrs.bits;
  if (!moved) return x;
  td_node *head = td_slice_along(b, x, axis, side - moved, moved, 1);
  return td_concatenated(b, head, td_slice_along(b, x, axis, 0, side - moved, 1), axis);
}

td_val td_trace_roll(td_loc loc, td_val x, td_val shift, int axis) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "roll", td_invalid(b));
  td_node *tile = tile_of(b, x);
  return td_val_of(b, roll(b, tile, td_index_node(b, shift), axis));
}

static td_tuple split(td_builder *b, td_node *x, int count, int axis) {
  axis = td_axis_in(b, axis, x->type.rank);
  td_need_count(b, "parts", count, TD_MAX_TUPLE);
  if (!count || x->type.shape[axis] % count)
    td_reject(b, "%d elements do not make %d equal parts", x->type.shape[axis], count);
  int32_t side = x->type.shape[axis] / count;
  td_tuple parts = {.count = count};
  for (int n = 0; n < count; n++) parts.at[n] = td_val_of(b, td_slice_along(b, x, axis, n * side, side, 1));
  return parts;
}

td_tuple td_trace_split(td_loc loc, td_val x, int count, int axis) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "split", td_invalid_tuple(b, count));
  return split(b, tile_of(b, x), count, axis);
}

static td_node *triangle(td_builder *b, td_node *x, td_node *diagonal, bool is_upper) {
  int rank = x->type.rank;
  if (rank < 2) td_reject(b, "needs two axes, but the shape is %s", td_shape_text(b->arena, &x->type));
  td_node *row = td_index_along(b, &x->type, rank - 2), *column = td_index_along(b, &x->type, rank - 1);
  td_node *own = td_convert(b, td_binary_op(b, TD_OP_SUB, column, row), TD_I64);
  td_node *stays = is_upper ? td_binary_op(b, TD_OP_LE, diagonal, own) : td_binary_op(b, TD_OP_LE, own, diagonal);
  return td_elementwise_op(b, TD_OP_SELECT, stays, x, td_constant(b, x->type.dtype, 0));
}

td_val td_trace_triangle(td_loc loc, td_val x, td_val diagonal, bool is_upper) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, is_upper ? "triu" : "tril", td_invalid(b));
  td_node *tile = tile_of(b, x);
  return td_val_of(b, triangle(b, tile, td_index_node(b, diagonal), is_upper));
}
