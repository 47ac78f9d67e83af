/* The steps that make values from values. */
#include <stdlib.h>

#include "interp/fast_forward.h"

td_tile_view *td_own_tile(td_worker *worker, const td_step *step) {
  td_tile_view *tile = &worker->values[step->id].tile;
  char *buffer = worker->buffers + step->buffer;
  if (step->node->type.rank && tile->data != buffer) *tile = td_dense_tile(buffer, &step->node->type);
  return tile;
}

td_bits td_element_at(const td_worker *worker, const td_node *node, const int64_t *index) {
  const td_tile_view *tile = td_tile_of(worker, node);
  const char *at = tile->data;
  for (int axis = 0; axis < node->type.rank; axis++) at += index[axis] * tile->strides[axis];
  return td_load_bits(at, td_sizes[node->type.dtype]);
}

int64_t td_work_bytes(const td_node *node, const td_order *order) {
  if (node->op == TD_OP_DOT) return td_dot_work_bytes(node, td_order_of(order, node));
  return node->op == TD_OP_REDUCE ? td_reduce_work_bytes(node, td_order_of(order, node)) : 0;
}

static const td_step *step_number(td_worker *worker, const td_step *step) {
  const td_attrs *attrs = &step->node->attrs;
  td_bits *bits = &worker->values[step->id].bits;
  switch (step->node->op) {
  case TD_OP_CONST: *bits = attrs->bits; break;
  case TD_OP_SIZE: *bits = (td_bits)worker->run->binding->sizes[attrs->index]; break;
  case TD_OP_SCALAR: *bits = worker->run->binding->scalars[attrs->index]; break;
  default: break;
  }
  return step + 1;
}

static const td_step *step_scalar(td_worker *worker, const td_step *step) {
  td_value *values = worker->values;
  td_bits args[TD_MAX_ARITY] = {values[step->args[0]].bits, values[step->args[1]].bits, values[step->args[2]].bits};
  values[step->id].bits = step->mapping.function(args);
  return step + 1;
}

static const td_step *step_map(td_worker *worker, const td_step *step) {
  const td_value *values = worker->values;
  const td_tile_view *in[TD_MAX_ARITY] = {&values[step->args[0]].tile, &values[step->args[1]].tile,
                                          &values[step->args[2]].tile};
  const td_step *next;
  td_map(&step->mapping, &step->node->type, td_result_tile(worker, step, &next), in, worker->spare, &worker->upcoming);
  return next;
}

/* Returns false if an operand from `first` on has gaps. A repeated one is spread over a group only when it changes. */
static inline bool find_operands(td_worker *worker, const td_step *step, int first, td_loop_operand *operands) {
  for (int n = first; n < step->mapping.arity; n++, operands++) {
    const td_tile_view *tile = &worker->values[step->args[n]].tile;
    int size = td_sizes[step->mapping.operands[n]];
    *operands = (td_loop_operand){tile->data, (int64_t)TD_GROUP * size};
    if (tile->form == TD_DENSE) continue;
    if (tile->form == TD_STRIDED || step->groups[n] < 0) return false;
    char *group = worker->groups + step->groups[n];
    if (td_load_bits(group, size) != td_load_bits(tile->data, size)) td_fill(group, tile->data, size, TD_GROUP);
    *operands = (td_loop_operand){group, 0};
  }
  return true;
}

/* Most blocks lie inside their mask, and a select in place then has nothing to do. */
static bool keeps_all(const td_step *step, const td_tile_view *out, const td_loop_operand *operands) {
  return step->node->op == TD_OP_SELECT && out->data == operands[1].data && operands[0].advance &&
         !memchr(operands[0].data, 0, (size_t)step->group_count * TD_GROUP);
}

/* The usual case, with nothing between the step and its loop: whole groups, and no gaps. */
const td_step *td_step_map_groups(td_worker *worker, const td_step *step) {
  td_loop_operand operands[TD_MAX_ARITY];
  if (!find_operands(worker, step, 0, operands)) return step_map(worker, step);
  const td_step *next;
  const td_tile_view *out = td_result_tile(worker, step, &next);
  if (out->form != TD_DENSE) return step_map(worker, step);
  if (worker->recording)
    td_record_pass(worker, (int)(next - step), step->mapping.loop, out->data, operands, step->mapping.arity,
                   step->group_count);
  else if (keeps_all(step, out, operands)) return next;
  td_run_loop(step->mapping.loop, out->data, operands, step->group_count, &worker->upcoming);
  return next;
}

/* A comparison and the select after it in one pass, unless its result partly overlaps what is compared. */
const td_step *td_step_compare_and_select(td_worker *worker, const td_step *step) {
  const td_isa *isa = worker->run->plan->isa;
  const td_step *select = step + 1, *next;
  td_loop_operand operands[TD_MAX_LOOP_OPERANDS];
  const td_tile_view *out = td_result_tile(worker, select, &next);
  bool is_direct = out->form == TD_DENSE && find_operands(worker, step, 0, operands) &&
                   find_operands(worker, select, 1, operands + 2);
  for (int n = 0; is_direct && n < 2; n++) {
    int64_t apart = llabs((intptr_t)out->data - (intptr_t)operands[n].data);
    is_direct = !apart || apart >= step->group_count * operands[n].advance;
  }
  if (!is_direct) return td_step_map_groups(worker, step);
  td_loop *loop = step->node->op == TD_OP_LT ? isa->select_by_lt : isa->select_by_le;
  if (worker->recording)
    td_record_pass(worker, (int)(next - step), loop, out->data, operands, TD_MAX_LOOP_OPERANDS, step->group_count);
  td_run_loop(loop, out->data, operands, step->group_count, &worker->upcoming);
  return next;
}

static const td_step *step_iota(td_worker *worker, const td_step *step) {
  const td_type *type = &step->node->type;
  int axis = step->node->attrs.axis, size = td_sizes[type->dtype];
  td_tile_view *tile = &worker->values[step->id].tile;
  *tile = (td_tile_view){.data = worker->buffers + step->buffer};
  for (int64_t n = 0; n < type->shape[axis]; n++) td_store_bits(tile->data + n * size, (td_bits)n, size);
  tile->strides[axis] = size;
  td_settle(tile, type);
  return step + 1;
}

/* Gives `to` the strides of a reshape. Returns false if the elements would have to move. */
static bool reshape_strides(td_tile_view *to, const td_type *type, const td_tile_view *from, const td_type *from_type) {
  int old_axis = from_type->rank - 1;
  int64_t left = 1, stride = 0; /* what remains of a run of old axes that have no gaps between them */
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    for (; left % type->shape[axis]; old_axis--) {
      if (from_type->shape[old_axis] == 1) continue;
      if (left == 1) stride = from->strides[old_axis];
      else if (from->strides[old_axis] != stride * left) return false;
      left *= from_type->shape[old_axis];
    }
    to->strides[axis] = stride;
    stride *= type->shape[axis];
    left /= type->shape[axis];
  }
  return true;
}

td_tile_view td_view_of(const td_node *view, const td_tile_view *from) {
  const td_type *from_type = &view->args[0]->type;
  td_tile_view tile = {.data = from->data, .memory = from->memory};
  for (int axis = 0; axis < from_type->rank; axis++) {
    int64_t stride = from->strides[view->op == TD_OP_TRANSPOSE ? view->attrs.axes[axis] : axis];
    if (view->op == TD_OP_BROADCAST && from_type->shape[axis] == 1) stride = 0;
    if (view->op == TD_OP_SLICE) {
      tile.data += view->attrs.starts[axis] * stride;
      stride *= view->attrs.steps[axis];
    }
    tile.strides[axis] = stride;
  }
  return tile;
}

static const td_step *step_view(td_worker *worker, const td_step *step) {
  const td_node *node = step->node;
  const td_tile_view *from = &worker->values[step->args[0]].tile;
  td_value *value = &worker->values[step->id];
  if (!node->type.rank) {
    value->bits = td_load_bits(from->data, td_sizes[node->type.dtype]);
    return step + 1;
  }
  if (td_is_reversal(node)) {
    /* A copy, so that no other step meets a negative stride. */
    td_tile_view reversed = td_view_of(node, from);
    reversed.form = TD_STRIDED;
    td_elements(&node->type, &reversed, td_own_tile(worker, step)->data);
  } else if (node->op != TD_OP_RESHAPE) {
    value->tile = td_view_of(node, from);
  } else {
    value->tile = (td_tile_view){.data = from->data, .memory = from->memory};
    if (!reshape_strides(&value->tile, &node->type, from, &node->args[0]->type))
      td_elements(&node->args[0]->type, from, td_own_tile(worker, step)->data);
  }
  td_settle(&value->tile, &node->type);
  return step + 1;
}

static const td_step *step_concat(td_worker *worker, const td_step *step) {
  const td_node *head = step->node->args[0], *tail = step->node->args[1];
  int axis = step->node->attrs.axis;
  const td_tile_view *out = td_own_tile(worker, step);
  td_tile_view rest = td_tile_from(out, axis, head->type.shape[axis]);
  td_copy_tile(&head->type, out, td_tile_of(worker, head));
  td_copy_tile(&tail->type, &rest, td_tile_of(worker, tail));
  return step + 1;
}

td_step_fn *td_step_for(const td_node *node) {
  if (td_is_view(node->op)) return step_view;
  if (td_is_elementwise(node->op)) return node->type.rank ? step_map : step_scalar;
  switch (node->op) {
  case TD_OP_IOTA: return step_iota;
  case TD_OP_CONCAT: return step_concat;
  case TD_OP_REDUCE: return td_step_reduce;
  case TD_OP_SCAN: return td_step_scan;
  case TD_OP_DOT: return td_step_dot;
  case TD_OP_SCRATCH: return td_step_scratch;
  case TD_OP_IF: return td_step_if;
  case TD_OP_FOR: return td_step_for_loop;
  case TD_OP_WHILE: return td_step_while;
  case TD_OP_PRINT: return td_step_print;
  case TD_OP_ASSERT: return td_step_assert;
  case TD_OP_WINDOW: return td_step_window;
  case TD_OP_READ: return td_step_read;
  case TD_OP_WRITE: return td_step_write;
  case TD_OP_UPDATE: return td_step_update;
  default: return step_number;
  }
}
