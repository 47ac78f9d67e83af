/* Turns block specs and the views on them into coordinates in their memory. */
#include "blockspec/lowering.h"
#include "core/ir/ref.h"

/* A ref along one dimension of its memory. */
typedef struct placed_dim {
  td_node *extent;     /* of the memory */
  td_node *start;      /* the coordinate of the ref's first element */
  td_node *low, *high; /* the range that each view so far confines it to; NULL while no index can have left one */
  int axis;            /* of the ref, or -1 */
  int32_t step;
  bool is_whole; /* it is all of the memory's extent */
} placed_dim;

typedef struct td_placed_ref {
  td_node *memory; /* the WINDOW or the SCRATCH */
  const td_node *root;
  int rank;
  placed_dim dims[TD_MAX_RANK];
} td_placed_ref;

static td_placed_ref *new_ref(td_lowering *l, const td_node *node, td_placed_ref ref) {
  return l->refs[node->id] = td_arena_copy(l->ir->arena, &ref, sizeof ref);
}

static td_node *plus(td_lowering *l, td_node *x, int64_t y) {
  return td_lower_binary(l, TD_OP_ADD, x, td_lower_int(l, y));
}
static td_node *times(td_lowering *l, td_node *x, int64_t y) {
  return td_lower_binary(l, TD_OP_MUL, x, td_lower_int(l, y));
}

/* A window that lies wholly past the end stays there, so that a wrong index is still seen to be one. */
static td_node *moved_inside(td_lowering *l, td_node *start, td_node *extent, int64_t side) {
  td_node *last = td_lower_binary(l, TD_OP_MAX, plus(l, extent, -side), td_lower_int(l, 0));
  td_node *args[] = {td_lower_binary(l, TD_OP_LT, start, extent), td_lower_binary(l, TD_OP_MIN, start, last), start};
  return td_lower_pure(l, (td_node){.op = TD_OP_SELECT, .type = start->type, .arg_count = 3, .args = args});
}

const td_node *td_unmoved_start(const td_node *window, int dim) {
  const td_node *start = window->args[1 + dim];
  return start->op == TD_OP_SELECT && start->origin->op == TD_OP_BLOCK ? start->args[2] : start;
}

static td_node *window_start(td_lowering *l, const td_node *block, int d, td_node *extent, int32_t side) {
  td_node *index = l->values[td_block_args(block, TD_BLOCK_INDICES)[d]->id];
  td_node *offset = l->values[td_block_args(block, TD_BLOCK_OFFSETS)[d]->id];
  td_node *start = plus(l, td_lower_binary(l, TD_OP_ADD, times(l, index, side), offset), -block->attrs.halo[d]);
  return side && block->attrs.move_inside >> d & 1 ? moved_inside(l, start, extent, side) : start;
}

static void lower_block(td_lowering *l, const td_node *block) {
  td_node *array = l->arrays[block->attrs.index], *args[1 + TD_MAX_RANK] = {array};
  td_placed_ref *ref = new_ref(l, block, (td_placed_ref){.root = block, .rank = td_block_rank(block)});
  td_node window = {.op = TD_OP_WINDOW,
                    .type = {block->type.dtype, ref->rank, {0}},
                    .arg_count = 1 + ref->rank,
                    .args = args,
                    .name = block->name};
  unsigned squeezed = 0;
  for (int d = 0; d < ref->rank; d++) {
    int axis = block->attrs.axes[d];
    int32_t side = window.type.shape[d] = axis < 0 ? 1 : block->type.shape[axis];
    int64_t offset = 1;
    td_is_const_int(td_block_args(block, TD_BLOCK_OFFSETS)[d], &offset);
    window.attrs.at_offset |= (uint32_t)(offset || block->attrs.halo[d]) << d;
    window.attrs.halo[d] = block->attrs.halo[d];
    window.attrs.halo_end[d] = block->attrs.halo_end[d];
    squeezed |= (unsigned)(axis < 0) << d;
    args[1 + d] = window_start(l, block, d, array->args[d], side);
    ref->dims[d] =
        (placed_dim){.extent = array->args[d], .start = args[1 + d], .axis = axis, .step = 1, .is_whole = !side};
  }
  if (block->attrs.transforms) {
    td_stack *stack = td_arena_copy(l->ir->arena, block->attrs.transforms, sizeof *stack);
    stack->squeezed = squeezed;
    window.attrs.transforms = stack;
  }
  window.attrs.move_inside = block->attrs.move_inside;
  ref->memory = td_lower_append(l, window);
}

static void lower_scratch(td_lowering *l, const td_node *scratch) {
  td_placed_ref *ref = new_ref(l, scratch, (td_placed_ref){.root = scratch, .rank = scratch->type.rank});
  td_node model = {.op = TD_OP_SCRATCH, .type = scratch->type, .name = scratch->name};
  model.attrs = (td_attrs){.transforms = scratch->attrs.transforms,
                           .combine = scratch->attrs.combine,
                           .flags = scratch->attrs.flags & TD_FLAG_LOCAL};
  ref->memory = td_lower_append(l, model);
  for (int d = 0; d < ref->rank; d++)
    ref->dims[d] = (placed_dim){.extent = td_lower_int(l, scratch->type.shape[d]),
                                .start = td_lower_int(l, 0),
                                .axis = d,
                                .step = 1,
                                .is_whole = true};
}

/* Whether the elements that a view picks along an axis surely lie in the ref under it. */
static bool stays_inside(const td_lowering *l, const td_node *view, int axis, const placed_dim *dim) {
  int64_t side = view->args[0]->type.shape[axis], to = view->attrs.axes[axis];
  if (!side) td_is_const_int(dim->extent, &side);
  td_range start = td_range_of(l->ranges, view->args[1 + axis]);
  int64_t span = to < 0 ? 0 : (int64_t)(view->type.shape[to] - 1) * view->attrs.steps[axis];
  return side > 0 && start.low >= 0 && start.high < side - span;
}

static void confine(td_lowering *l, placed_dim *dim, int64_t side) {
  td_node *high = dim->is_whole ? dim->extent : plus(l, dim->start, (side - 1) * dim->step + 1);
  dim->low = dim->low ? td_lower_binary(l, TD_OP_MAX, dim->low, dim->start) : dim->start;
  dim->high = dim->high ? td_lower_binary(l, TD_OP_MIN, dim->high, high) : high;
}

static void lower_view(td_lowering *l, const td_node *view) {
  td_placed_ref *ref = new_ref(l, view, *l->refs[view->args[0]->id]);
  for (placed_dim *dim = ref->dims; dim < ref->dims + ref->rank; dim++) {
    int axis = dim->axis;
    if (axis < 0) continue;
    dim->axis = view->attrs.axes[axis];
    const td_node *start = view->args[1 + axis];
    if (!start) continue;
    if (!stays_inside(l, view, axis, dim)) confine(l, dim, view->args[0]->type.shape[axis]);
    dim->start = td_lower_binary(l, TD_OP_ADD, dim->start, times(l, l->values[start->id], dim->step));
    dim->step *= view->attrs.steps[axis];
    dim->is_whole = false;
  }
}

static td_node *lowered_arg(const td_lowering *l, const td_node *node, int i) {
  return i < node->arg_count && node->args[i] ? l->values[node->args[i]->id] : NULL;
}

static td_node *lower_access(td_lowering *l, const td_node *node) {
  const td_placed_ref *ref = l->refs[node->args[0]->id];
  td_node *args[TD_ACCESS_DIMS + TD_MAX_RANK * TD_DIM_ARGS] = {[TD_ACCESS_MEMORY] = ref->memory};
  td_node access = {.type = node->args[0]->type,
                    .arg_count = TD_ACCESS_DIMS + ref->rank * TD_DIM_ARGS,
                    .args = args,
                    .name = node->name};
  if (node->op == TD_OP_LOAD) {
    td_node fill = {.op = TD_OP_CONST, .type = td_scalar_type(access.type.dtype), .attrs.bits = ref->root->attrs.bits};
    access.op = TD_OP_READ;
    access.attrs.flags = ref->root->attrs.flags & TD_FLAG_FILL_STATED;
    args[TD_ACCESS_VALUE] = td_lower_pure(l, fill);
    args[TD_ACCESS_MASK] = lowered_arg(l, node, 1);
  } else {
    access.op = node->op == TD_OP_STORE ? TD_OP_WRITE : TD_OP_UPDATE;
    access.attrs.combine = node->attrs.combine;
    args[TD_ACCESS_VALUE] = lowered_arg(l, node, 1);
    args[TD_ACCESS_MASK] = lowered_arg(l, node, 2);
    args[TD_ACCESS_EXPECTED] = lowered_arg(l, node, 3);
  }
  td_node *zero = td_lower_int(l, 0);
  for (int d = 0; d < ref->rank; d++) {
    const placed_dim *dim = &ref->dims[d];
    td_node **to = td_access_dim(&access, d);
    access.attrs.axes[d] = (int8_t)dim->axis;
    access.attrs.steps[d] = dim->step;
    to[TD_DIM_START] = dim->start;
    to[TD_DIM_LOW] = dim->low ? td_lower_binary(l, TD_OP_MAX, dim->low, zero) : zero;
    to[TD_DIM_HIGH] = dim->high ? td_lower_binary(l, TD_OP_MIN, dim->high, dim->extent) : dim->extent;
    to[TD_DIM_REF_LOW] = dim->low;
    to[TD_DIM_REF_HIGH] = dim->high;
  }
  return td_lower_append(l, access);
}

td_node *td_lower_memory_op(td_lowering *l, const td_node *node) {
  switch (node->op) {
  case TD_OP_BLOCK: lower_block(l, node); return NULL;
  case TD_OP_SCRATCH: lower_scratch(l, node); return NULL;
  case TD_OP_VIEW: lower_view(l, node); return NULL;
  case TD_OP_START: return l->refs[node->args[0]->id]->dims[node->attrs.axis].start;
  default: return lower_access(l, node);
  }
}
