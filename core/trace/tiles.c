/* Making tiles and changing their shapes. */
#include <inttypes.h>

#include "core/trace/builder.h"

void td_need_count(td_builder *b, const char *what, int count, int most) {
  if (count < 0 || count > most) td_reject(b, "%d %s are given, but there can be at most %d", count, what, most);
}

void td_join_shapes(td_builder *b, td_type *shape, const td_type *other) {
  td_type joined = {.dtype = shape->dtype, .rank = (int)td_larger(shape->rank, other->rank)};
  for (int back = 1; back <= joined.rank; back++) {
    int32_t x = back <= shape->rank ? shape->shape[shape->rank - back] : 1;
    int32_t y = back <= other->rank ? other->shape[other->rank - back] : 1;
    if (x != y && x != 1 && y != 1)
      td_reject(b,
                "shapes %s and %s do not broadcast together: from the last axis back, sides must be equal or 1; "
                "td_expand and .keep_dims give sides of 1",
                td_shape_text(b->arena, shape), td_shape_text(b->arena, other));
    joined.shape[joined.rank - back] = x == 1 ? y : x;
  }
  *shape = joined;
}

td_node *td_reshaped(td_builder *b, td_node *x, const td_type *shape) {
  bool fits = td_type_elements(&x->type) == td_type_elements(shape);
  if (x->op == TD_OP_RESHAPE && fits) x = x->args[0];
  if (td_same_shape(&x->type, shape)) return x;
  td_op op = x->type.rank == 0 && fits ? TD_OP_BROADCAST : TD_OP_RESHAPE;
  return td_record(b, (td_node){.op = op, .type = td_with_dtype(*shape, x->type.dtype), TD_ARGS(x)});
}

td_node *td_spread(td_builder *b, td_node *x, const td_type *shape) {
  td_type aligned = {.rank = shape->rank};
  for (int axis = 0; axis < shape->rank; axis++) aligned.shape[axis] = 1;
  for (int axis = 0; axis < x->type.rank; axis++) {
    int to = axis + shape->rank - x->type.rank;
    int32_t side = x->type.shape[axis];
    if (side != 1 && (to < 0 || side != shape->shape[to]))
      td_reject(b, "cannot broadcast %s to %s", td_shape_text(b->arena, &x->type), td_shape_text(b->arena, shape));
    if (to >= 0) aligned.shape[to] = side;
  }
  if (x->op == TD_OP_BROADCAST && x->args[0]->type.rank == 0) x = x->args[0];
  if (x->type.rank) x = td_reshaped(b, x, &aligned);
  if (td_same_shape(&x->type, shape)) return x;
  return td_record(b, (td_node){.op = TD_OP_BROADCAST, .type = td_with_dtype(*shape, x->type.dtype), TD_ARGS(x)});
}

td_node *td_beside(td_builder *b, td_node *x, const td_type *shape) {
  return x && x->type.rank ? td_spread(b, x, shape) : x;
}

static td_node *tile_of(td_builder *b, td_val x) { return td_node_of(b, x, TD_NO_DTYPE); }

/* If `elements` is not 0, one side may be -1 and takes what is left of them. */
static td_type type_of(td_builder *b, const td_dims *dims, td_dtype dtype, int64_t elements) {
  td_need_count(b, "sides", dims->count, TD_MAX_RANK);
  td_type type = {.dtype = dtype, .rank = dims->count};
  int open_axis = -1;
  int64_t known = 1;
  for (int axis = 0; axis < type.rank; axis++) {
    td_val given = dims->at[axis];
    td_node *side = td_index_node(b, given.kind == TD_VAL_SIDE ? td_int_number(given.as.i) : given);
    int64_t value = 0;
    bool is_open = elements && open_axis < 0 && td_is_const_int(side, &value) && value == -1;
    if (is_open) open_axis = axis;
    type.shape[axis] = is_open ? 1 : td_pinned_side(b, side);
    if ((known *= type.shape[axis]) > TD_MAX_TILE) td_reject(b, "a tile has at most %d elements", TD_MAX_TILE);
  }
  if (open_axis >= 0 && elements % known)
    td_reject(b, "%" PRId64 " elements are no multiple of %" PRId64, elements, known);
  if (open_axis >= 0) type.shape[open_axis] = (int32_t)(elements / known);
  return type;
}

static td_node *full(td_builder *b, td_dtype dtype, const td_dims *shape, td_val value) {
  td_need_dtype(b, dtype);
  td_type type = type_of(b, shape, dtype, 0);
  td_node *x = td_node_of(b, value, dtype);
  if (x->type.dtype != dtype)
    td_reject(b, "the value is %s, not %s; use td_cast", td_dtype_name(x->type.dtype), td_dtype_name(dtype));
  return td_spread(b, x, &type);
}

td_val td_trace_full(td_builder *b, td_loc loc, td_dtype dtype, td_dims shape, td_val value) {
  TD_ENTER(b, loc, "full", td_invalid(b));
  return td_val_of(b, full(b, dtype, &shape, value));
}

td_val td_trace_iota(td_builder *b, td_loc loc, td_dims shape, int axis) {
  TD_ENTER(b, loc, "iota", td_invalid(b));
  td_refuse_in_template(b);
  td_type type = type_of(b, &shape, TD_I64, 0);
  return td_val_of(
      b, td_record(b, (td_node){.op = TD_OP_IOTA, .type = type, .attrs.axis = td_axis_in(b, axis, type.rank)}));
}

td_val td_trace_broadcast(td_loc loc, td_val x, td_dims shape) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "broadcast", td_invalid(b));
  td_type type = type_of(b, &shape, TD_NO_DTYPE, 0);
  return td_val_of(b, td_spread(b, tile_of(b, x), &type));
}

td_val td_trace_reshape(td_loc loc, td_val x, td_dims shape) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "reshape", td_invalid(b));
  td_refuse_in_template(b);
  td_node *tile = tile_of(b, x);
  td_type type = type_of(b, &shape, TD_NO_DTYPE, td_type_elements(&tile->type));
  return td_val_of(b, td_reshaped(b, tile, &type));
}

td_type td_with_new_axis(td_builder *b, td_type type, int axis, int32_t side) {
  if (type.rank == TD_MAX_RANK)
    td_reject(b, "needs more than the %d axes that a tile can have; merge some by td_reshape", TD_MAX_RANK);
  for (int i = type.rank++; i > axis; i--) type.shape[i] = type.shape[i - 1];
  type.shape[axis] = side;
  return type;
}

static td_node *expand(td_builder *b, td_node *x, int axis) {
  td_type type = td_with_new_axis(b, x->type, td_axis_in(b, axis, x->type.rank + 1), 1);
  return td_reshaped(b, x, &type);
}

td_val td_trace_expand(td_loc loc, td_val x, int axis) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "expand", td_invalid(b));
  td_refuse_in_template(b);
  return td_val_of(b, expand(b, tile_of(b, x), axis));
}

void td_read_permutation(td_builder *b, const td_type *type, const int *axes, int count, int8_t *result) {
  unsigned seen = 0;
  for (int i = 0; count == type->rank && i < count; i++)
    seen |= 1u << (result[i] = (int8_t)td_axis_in(b, axes[i], count));
  if (count != type->rank || seen != (1u << count) - 1)
    td_reject(b, "must list each of the %d axes of %s once", type->rank, td_shape_text(b->arena, type));
}

td_node *td_permuted(td_builder *b, td_node *x, const int *axes, int count) {
  int rank = x->type.rank;
  td_node model = {.op = TD_OP_TRANSPOSE, .type = x->type, .arg_count = 1, .args = &x};
  int8_t *order = model.attrs.axes;
  if (count) td_read_permutation(b, &x->type, axes, count, order);
  else if (rank < 2)
    td_reject(b, "needs two axes, but the shape is %s; use td_expand", td_shape_text(b->arena, &x->type));
  for (int axis = 0; !count && axis < rank; axis++)
    order[axis] = (int8_t)(axis < rank - 2 ? axis : 2 * rank - 3 - axis);

  bool moves = false;
  for (int axis = 0; axis < rank; axis++) {
    model.type.shape[axis] = x->type.shape[order[axis]];
    if (x->op == TD_OP_TRANSPOSE) order[axis] = x->attrs.axes[order[axis]];
    moves |= order[axis] != axis;
  }
  if (x->op == TD_OP_TRANSPOSE) x = x->args[0];
  return moves ? td_record(b, model) : x;
}

td_val td_trace_permute(td_loc loc, td_val x, const int *axes, int count) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, count ? "permute" : "transpose", td_invalid(b));
  td_refuse_in_template(b);
  return td_val_of(b, td_permuted(b, tile_of(b, x), axes, count));
}

static int32_t step_of(td_builder *b, const td_index *index) {
  if (!index->stride || index->stride < -INT32_MAX || index->stride > INT32_MAX)
    td_reject(b, "a stride must be from 1 to %d, or the negative of that, not %" PRId64, INT32_MAX, index->stride);
  return (int32_t)index->stride;
}

static td_node *slice(td_builder *b, td_node *x, const td_index *indices, int count) {
  td_need_count(b, "indices", count, x->type.rank);
  td_node model = {.op = TD_OP_SLICE, .type = x->type, .arg_count = 1, .args = &x};
  td_type result = {0};
  bool takes_all = true;
  for (int axis = 0; axis < x->type.rank; axis++) {
    const td_index *index = axis < count && indices[axis].start.kind ? &indices[axis] : NULL;
    bool is_slice = index && index->size.kind;
    int64_t start = index ? td_pinned_value(b, td_index_node(b, index->start)) : 0;
    if (start < 0 || start >= x->type.shape[axis])
      td_reject(b, "index %" PRId64 " along axis %d lies outside %s", start, axis, td_shape_text(b->arena, &x->type));
    model.attrs.starts[axis] = (int32_t)start;
    model.attrs.steps[axis] = is_slice ? step_of(b, index) : 1;
    if (index) model.type.shape[axis] = is_slice ? td_pinned_side(b, td_index_node(b, index->size)) : 1;
    if (!index || is_slice) result.shape[result.rank++] = model.type.shape[axis];
    takes_all &= start == 0 && model.attrs.steps[axis] == 1 && model.type.shape[axis] == x->type.shape[axis];
  }
  return td_reshaped(b, takes_all ? x : td_record(b, model), &result);
}

td_val td_trace_slice(td_loc loc, td_val x, const td_index *indices, int count) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "slice", td_invalid(b));
  td_refuse_in_template(b);
  return td_val_of(b, slice(b, tile_of(b, x), indices, count));
}

td_node *td_concatenated(td_builder *b, td_node *x, td_node *y, int axis) {
  td_node model = {.op = TD_OP_CONCAT, .type = x->type, TD_ARGS(x, y), .attrs.axis = td_axis_in(b, axis, x->type.rank)};
  model.type.shape[model.attrs.axis] += y->type.shape[model.attrs.axis];
  return td_record(b, model);
}

td_val td_trace_concat(td_loc loc, td_val x, td_val y, int axis) {
  td_builder *b = td_either_builder(x.builder, y.builder);
  TD_ENTER(b, loc, "concat", td_invalid(b));
  td_refuse_in_template(b);
  return td_val_of(b, td_concatenated(b, tile_of(b, x), tile_of(b, y), axis));
}

/* A side of a tile, as the body may know it. */
static td_val side_of(td_builder *b, int32_t side) {
  return b->is_elementwise ? (td_val){.builder = b, .kind = TD_VAL_SIDE, .as.i = side} : td_int_number(side);
}

static td_dims shape_of(td_builder *b, const td_type *type) {
  td_dims shape = {.count = type->rank, .stated = true};
  for (int axis = 0; axis < type->rank; axis++) shape.at[axis] = side_of(b, type->shape[axis]);
  return shape;
}

td_dims td_trace_shape(td_val x) {
  if (!x.builder || x.kind == TD_VAL_SIDE) return (td_dims){.stated = true};
  TD_ENTER(x.builder, x.builder->loc, "shape_of", td_invalid_dims());
  return shape_of(x.builder, &tile_of(x.builder, x)->type);
}
