#include "core/ir/rules.h"

#include <inttypes.h>
#include <string.h>

#include "core/ir/ref.h"
#include "core/ir/text/print.h"

#define TYPE(node) td_type_text(arena, &(node)->type)
#define SHAPE(node) td_shape_text(arena, &(node)->type)

static bool is_scalar(const td_node *node, td_dtype dtype) {
  return td_is_value(node) && node->type.dtype == dtype && node->type.rank == 0;
}

/* Whether `node` can stand beside a tile of the shape of `type`. */
static bool fits(const td_node *node, const td_type *type) {
  return td_is_value(node) && (node->type.rank == 0 || td_same_shape(&node->type, type));
}

static const char *dtypes_text(td_arena *arena, unsigned set) {
  switch (set) {
  case TD_FLOAT: return "floats";
  case TD_INTEGER: return "integers";
  case TD_NUMERIC: return "integers and floats";
  case TD_LOGICAL: return "integers and bools";
  default: break;
  }
  td_text text = {.arena = arena};
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype++)
    if (td_dtype_in(dtype, set)) td_append(&text, "%s%s", text.length ? ", " : "", td_dtype_name(dtype));
  return text.data;
}

const char *td_elementwise_fault(td_arena *arena, const td_node *node) {
  const td_op_info *info = &td_ops[node->op];
  TD_RULE(node->arg_count == info->arity, "takes %d operands, not %d", info->arity, node->arg_count);
  for (int i = 0; i < node->arg_count; i++)
    TD_RULE(fits(node->args[i], &node->type), "operand %d must be a value of shape %s or of rank 0", i, SHAPE(node));
  td_dtype operand = node->args[node->arg_count - 1]->type.dtype, result = node->type.dtype;
  for (int i = 0; i < node->arg_count; i++) {
    td_dtype wanted = node->op == TD_OP_SELECT && i == 0 ? TD_BOOL : operand;
    TD_RULE(node->args[i]->type.dtype == wanted, "operand %d is %s, but must be %s", i, TYPE(node->args[i]),
            td_dtype_name(wanted));
  }
  const char *advice = node->op == TD_OP_DIV ? "use td_floor_div or td_trunc_div, or cast first" : "cast it first";
  TD_RULE(td_dtype_in(operand, info->dtypes), "takes %s, not %s; %s", dtypes_text(arena, info->dtypes),
          td_dtype_name(operand), advice);
  td_dtype wanted = info->result == TD_GIVES_BOOL ? TD_BOOL : info->result == TD_GIVES_U32 ? TD_U32 : operand;
  TD_RULE(info->result == TD_GIVES_STATED ? result != TD_NO_DTYPE : result == wanted, "cannot give %s", TYPE(node));
  if (node->op == TD_OP_BITCAST)
    TD_RULE(result != TD_BOOL && td_dtype_size(result) == td_dtype_size(operand),
            "%s cannot be read as %s: both must be integers or floats of one size", td_dtype_name(operand),
            td_dtype_name(result));
  return NULL;
}

static const char *type_fault(td_arena *arena, const td_node *node) {
  bool is_statement = td_ops[node->op].op_class == TD_EFFECT && node->op != TD_OP_FOR && node->op != TD_OP_ATOMIC;
  TD_RULE(is_statement == (node->type.dtype == TD_NO_DTYPE), is_statement ? "gives no value" : "needs a result");
  int64_t elements = 1;
  for (int axis = 0; axis < node->type.rank; axis++) {
    int32_t side = node->type.shape[axis];
    TD_RULE(side > 0 || (side == 0 && (node->op == TD_OP_BLOCK || node->op == TD_OP_VIEW)),
            "each side of %s must be a constant of at least 1", SHAPE(node));
    elements *= side ? side : 1;
    TD_RULE(elements <= TD_MAX_TILE, "%s has more than %d elements; work through it in smaller blocks", SHAPE(node),
            TD_MAX_TILE);
  }
  return NULL;
}

static const char *values_fault(td_arena *arena, const td_node *node, int count) {
  TD_RULE(node->arg_count == count, "takes %d operands, not %d", count, node->arg_count);
  for (int i = 0; i < count; i++) TD_RULE(td_is_value(node->args[i]), "operand %d must be a value", i);
  return NULL;
}

static bool is_zero_from(const int32_t *values, int axis) {
  while (axis < TD_MAX_RANK && values[axis] == 0) axis++;
  return axis == TD_MAX_RANK;
}

static const char *lists_fault(td_arena *arena, const td_node *node, int count) {
  for (int axis = count; axis < TD_MAX_RANK; axis++) TD_RULE(!node->attrs.axes[axis], "lists more than %d axes", count);
  TD_RULE(is_zero_from(node->attrs.starts, count) && is_zero_from(node->attrs.steps, count), "lists more than %d axes",
          count);
  return NULL;
}

static const char *slice_fault(td_arena *arena, const td_node *node, int axis) {
  int64_t start = node->attrs.starts[axis], step = node->attrs.steps[axis], side = node->args[0]->type.shape[axis];
  int64_t last = start + (node->type.shape[axis] - 1) * step;
  TD_RULE(step, "a stride must not be 0");
  TD_RULE(start >= 0 && start < side && last >= 0 && last < side,
          "elements %" PRId64 " to %" PRId64 " along axis %d lie outside %s", start, last, axis, SHAPE(node->args[0]));
  return NULL;
}

static const char *side_fault(td_arena *arena, const td_node *node, int axis) {
  const td_node *x = node->args[0];
  int64_t side = x->type.shape[axis];
  bool is_along = axis == node->attrs.axis;
  switch (node->op) {
  case TD_OP_SLICE: return slice_fault(arena, node, axis);
  case TD_OP_BROADCAST:
    TD_RULE(side == 1 || side == node->type.shape[axis], "cannot broadcast %s to %s", SHAPE(x), SHAPE(node));
    return NULL;
  case TD_OP_TRANSPOSE:
    TD_RULE(memchr(node->attrs.axes, axis, (size_t)x->type.rank), "must list each axis of %s once", SHAPE(x));
    if (node->attrs.axes[axis] >= 0 && node->attrs.axes[axis] < x->type.rank)
      side = x->type.shape[node->attrs.axes[axis]];
    break;
  case TD_OP_CONCAT:
    TD_RULE(is_along || node->args[1]->type.shape[axis] == side, "%s and %s may differ along axis %d alone", SHAPE(x),
            SHAPE(node->args[1]), node->attrs.axis);
    if (is_along) side += node->args[1]->type.shape[axis];
    break;
  case TD_OP_REDUCE: side = is_along ? 1 : side; break;
  default: break;
  }
  TD_RULE(node->type.shape[axis] == side, "of %s cannot give %s", SHAPE(x), SHAPE(node));
  return NULL;
}

static bool is_combining(td_op combine, td_dtype dtype) {
  bool is_arithmetic = combine == TD_OP_ADD || combine == TD_OP_MUL;
  return combine == TD_OP_MIN || combine == TD_OP_MAX || (is_arithmetic && dtype != TD_BOOL);
}

/* BROADCAST to SCAN: the ops that rearrange or fold a tile. */
static const char *tile_op_fault(td_arena *arena, const td_node *node) {
  const char *fault = values_fault(arena, node, node->op == TD_OP_CONCAT ? 2 : 1);
  if (fault || (fault = lists_fault(arena, node, node->type.rank))) return fault;
  const td_node *x = node->args[0], *y = node->args[node->arg_count - 1];
  TD_RULE(x->type.dtype == y->type.dtype && x->type.rank == y->type.rank, "%s and %s differ in dtype or rank", TYPE(x),
          TYPE(y));
  TD_RULE(x->type.dtype == node->type.dtype, "of %s cannot give %s", TYPE(x), TYPE(node));
  if (node->op == TD_OP_RESHAPE) {
    TD_RULE(td_type_elements(&x->type) == td_type_elements(&node->type),
            "%s has %" PRId64 " elements, but %s has %" PRId64, SHAPE(x), td_type_elements(&x->type), SHAPE(node),
            td_type_elements(&node->type));
    return NULL;
  }
  if (node->op == TD_OP_BROADCAST && x->type.rank == 0) return NULL;
  TD_RULE(x->type.rank == node->type.rank, "of %s cannot give %s", SHAPE(x), SHAPE(node));
  bool folds = node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN;
  if (folds || node->op == TD_OP_CONCAT)
    TD_RULE(node->attrs.axis >= 0 && node->attrs.axis < x->type.rank, "%s has no axis %d", SHAPE(x), node->attrs.axis);
  if (folds) {
    bool picks_a_float = td_picks(node->attrs.combine) && td_dtype_in(x->type.dtype, TD_FLOAT);
    TD_RULE(picks_a_float || is_combining(node->attrs.combine, x->type.dtype),
            "combines by add, mul, min or max; bools by min or max; floats by fmin or fmax too");
    TD_RULE(td_picks(node->attrs.combine) || !td_dtype_in(x->type.dtype, TD_DTYPE_RANGE(TD_E4M3, TD_BF16)),
            "sums and products of %s are taken in f32; cast it first", td_dtype_name(x->type.dtype));
  }
  for (int axis = 0; !fault && axis < x->type.rank; axis++) fault = side_fault(arena, node, axis);
  return fault;
}

static const char *transforms_fault(td_arena *arena, const td_node *node) {
  int refused;
  if (!node->attrs.transforms) return NULL;
  TD_RULE(td_type_elements(&node->type) > 0, "transforms need a block whose sides are constants, not %s", SHAPE(node));
  return td_stack_fault(arena, &node->type, node->attrs.transforms, &refused);
}

static const char *block_fault(td_arena *arena, const td_signature *signature, const td_node *block) {
  const td_operand *operand = &signature->operands[block->attrs.index];
  TD_RULE(block->arg_count == TD_BLOCK_ARGS * operand->rank && block->type.dtype == operand->dtype,
          "\"%s\" is %s of rank %d", operand->name, td_dtype_name(operand->dtype), operand->rank);
  for (int i = 0; i < block->arg_count; i++)
    TD_RULE(is_scalar(block->args[i], TD_I64), "the shape, index and offset of \"%s\" must be integers of rank 0",
            operand->name);
  int kept = 0;
  for (int d = 0; d < operand->rank; d++) {
    TD_RULE(block->attrs.halo[d] >= 0 && block->attrs.halo_end[d] >= 0, "a halo cannot be negative");
    if (block->attrs.axes[d] < 0 || kept >= TD_MAX_RANK || block->type.shape[kept++] > 0) continue;
    int64_t index = 1, offset = 1;
    td_is_const_int(td_block_args(block, TD_BLOCK_INDICES)[d], &index);
    td_is_const_int(td_block_args(block, TD_BLOCK_OFFSETS)[d], &offset);
    TD_RULE(!index && !offset && !block->attrs.halo[d],
            "\"%s\" is whole along axis %d, so its index, offset and halo there must be 0; give it a .block",
            operand->name, d);
  }
  TD_RULE(kept == block->type.rank, "\"%s\" has %d axes that are not squeezed, but its block is %s", operand->name,
          kept, SHAPE(block));
  return transforms_fault(arena, block);
}

static const char *view_axis_fault(td_arena *arena, const td_node *view, int axis) {
  const td_node *ref = view->args[0], *start = view->args[1 + axis];
  int to = view->attrs.axes[axis];
  int64_t side = ref->type.shape[axis], step = view->attrs.steps[axis], size = to < 0 ? 1 : view->type.shape[to], first;
  TD_RULE(step >= 1, "a stride must be at least 1, not %" PRId64, step);
  if (!start) {
    TD_RULE(to >= 0 && step == 1 && (size == side || side == 0), "axis %d has no start, so all of it must be kept",
            axis);
    return NULL;
  }
  TD_RULE(fits(start, &view->type) && start->type.dtype == TD_I64 && (to < 0 || start->type.rank == 0) && size > 0,
          "axis %d takes an i64 start and a constant size, or a tile of i64 of the shape %s", axis, SHAPE(view));
  if (!td_is_const_int(start, &first)) return NULL;
  TD_RULE(first >= 0, "index %" PRId64 " along axis %d is negative; indices do not count from the end", first, axis);
  TD_RULE(side == 0 || first < side - (size - 1) * step,
          "%" PRId64 " elements from %" PRId64 " on along axis %d do not fit in the ref's shape, %s", size, first, axis,
          SHAPE(ref));
  return NULL;
}

static const char *view_fault(td_arena *arena, const td_node *view) {
  const td_node *ref = view->arg_count ? view->args[0] : NULL;
  TD_RULE(ref && td_is_ref(ref) && view->arg_count == 1 + ref->type.rank && view->type.dtype == ref->type.dtype,
          "takes a ref of its own dtype, and a start for each of that ref's axes");
  td_ref_stack under = td_stack_of(ref);
  TD_RULE(!under.gathers, "a view that gathers can only be loaded or stored; put all the indices in one td_at");
  TD_RULE(under.depth < TD_MAX_NESTING, "views nest more than %d deep", TD_MAX_NESTING);
  const char *fault = lists_fault(arena, view, ref->type.rank);
  unsigned kept = 0;
  for (int axis = 0; !fault && axis < ref->type.rank; axis++) {
    int to = view->attrs.axes[axis];
    TD_RULE(to >= -1 && to < view->type.rank && (to < 0 || !(kept >> to & 1)), "must list each axis of %s once",
            SHAPE(view));
    if (to >= 0) kept |= 1u << to;
    fault = view_axis_fault(arena, view, axis);
  }
  if (fault) return fault;
  td_ref_stack stack = td_stack_of(view);
  TD_RULE(stack.gathers || kept == (1u << view->type.rank) - 1, "must list each axis of %s once", SHAPE(view));
  for (int axis = 0; axis < stack.root->type.rank; axis++)
    TD_RULE(stack.along[axis].step <= INT32_MAX, "the strides along one axis multiply to more than %d", INT32_MAX);
  return NULL;
}

static const char *atomic_fault(td_arena *arena, const td_node *atomic) {
  td_op combine = atomic->attrs.combine;
  const td_node *expected = atomic->args[3];
  bool is_logic = combine == TD_OP_AND || combine == TD_OP_OR || combine == TD_OP_XOR;
  TD_RULE(is_logic || !combine || combine == TD_OP_ADD || combine == TD_OP_MIN || combine == TD_OP_MAX,
          "combines by add, min, max, and, or or xor");
  unsigned dtypes = TD_DTYPE_RANGE(TD_I32, TD_I64) | TD_DTYPE_RANGE(TD_U32, TD_U64);
  if (!is_logic) dtypes |= TD_DTYPE_RANGE(TD_F16, TD_F64);
  TD_RULE(td_dtype_in(atomic->type.dtype, dtypes), "takes a ref of %s; not of %s", dtypes_text(arena, dtypes),
          td_dtype_name(atomic->type.dtype));
  TD_RULE(!expected || (!combine && fits(expected, &atomic->type) && expected->type.dtype == atomic->type.dtype),
          "the expected value must be %s or of rank 0, and goes with no combine", TYPE(atomic));
  return NULL;
}

static const char *access_fault(td_arena *arena, const td_signature *signature, const td_node *node) {
  int count = node->op == TD_OP_LOAD ? 2 : node->op == TD_OP_STORE ? 3 : 4;
  TD_RULE(node->arg_count == count && node->args[0] && td_is_ref(node->args[0]), "takes a ref first");
  const td_node *ref = node->args[0], *mask = node->args[node->op == TD_OP_LOAD ? 1 : 2];
  TD_RULE(td_type_elements(&ref->type) > 0, "the ref is %s; take a view whose sides are constants", SHAPE(ref));
  TD_RULE(!mask || (fits(mask, &ref->type) && mask->type.dtype == TD_BOOL), "the mask must be bool, of shape %s",
          SHAPE(ref));
  TD_RULE(node->op == TD_OP_STORE || (node->type.dtype == ref->type.dtype && td_same_shape(&node->type, &ref->type)),
          "gives %s, not %s", TYPE(ref), TYPE(node));
  if (node->op == TD_OP_LOAD) return NULL;

  const td_node *root = td_stack_of(ref).root, *value = node->args[1];
  if (root->op == TD_OP_BLOCK)
    TD_RULE(signature->operands[root->attrs.index].is_output,
            "\"%s\" is an input; to change it in place, store to an output with .alias = \"%s\"",
            signature->operands[root->attrs.index].name, signature->operands[root->attrs.index].name);
  TD_RULE(fits(value, &ref->type), "the value must have shape %s or rank 0", SHAPE(ref));
  TD_RULE(value->type.dtype == ref->type.dtype,
          "the value is %s and the ref holds %s, but a store never converts; use td_cast",
          td_dtype_name(value->type.dtype), td_dtype_name(ref->type.dtype));
  return node->op == TD_OP_ATOMIC ? atomic_fault(arena, node) : NULL;
}

static const char *condition_fault(td_arena *arena, const td_node *node) {
  const char *fault = values_fault(arena, node, 1);
  if (fault) return fault;
  const td_node *condition = node->args[0];
  TD_RULE(condition->type.dtype == TD_BOOL, "the condition is %s, but must be bool; compare it with td_ne",
          TYPE(condition));
  TD_RULE(node->op == TD_OP_ASSERT || condition->type.rank == 0,
          "the condition is %s, but must have rank 0; use td_any or td_all, or td_select or a mask for each element",
          TYPE(condition));
  return NULL;
}

static const char *text_fault(td_arena *arena, const td_node *node) {
  TD_RULE(node->attrs.text && strlen(node->attrs.text) <= TD_MAX_MESSAGE, "needs a text of at most %d bytes",
          TD_MAX_MESSAGE);
  if (node->op != TD_OP_PRINT) return condition_fault(arena, node);
  int places = 0;
  for (const char *at = node->attrs.text; (at = strstr(at, "{}")); at += 2) places++;
  TD_RULE(places == node->arg_count, "the text has %d of {}, but there are %d values", places, node->arg_count);
  TD_RULE(places <= TD_MAX_PRINTED, "takes at most %d values", TD_MAX_PRINTED);
  return values_fault(arena, node, places);
}

/* The ops that take `count` i64 scalars and give one. */
static const char *index_fault(td_arena *arena, const td_node *node, int count) {
  const char *fault = values_fault(arena, node, count);
  for (int i = 0; !fault && i < count; i++)
    TD_RULE(is_scalar(node->args[i], TD_I64), "takes integers of rank 0, not %s", TYPE(node->args[i]));
  int64_t step;
  if (!fault && node->op == TD_OP_FOR && td_is_const_int(node->args[2], &step))
    TD_RULE(step > 0, "the step must be positive, not %" PRId64, step);
  TD_RULE(is_scalar(node, TD_I64), "gives i64");
  TD_RULE(!(node->attrs.flags & TD_FLAG_REDUCTION) || node->attrs.flags & TD_FLAG_GRID_AXIS,
          "a reduction axis is sequential too");
  return fault;
}

static bool has_one(const td_node *node, td_op op) {
  return node->arg_count == 1 && node->args[0] && node->args[0]->op == op;
}

const char *td_node_fault(td_arena *arena, const td_signature *signature, const td_node *node) {
  const char *fault = type_fault(arena, node);
  if (fault) return fault;
  if (td_is_elementwise(node->op)) return td_elementwise_fault(arena, node);
  switch (node->op) {
  case TD_OP_CONST:
  case TD_OP_SIZE:
  case TD_OP_SCALAR: return NULL;
  case TD_OP_IOTA:
    TD_RULE(node->attrs.axis >= 0 && node->attrs.axis < node->type.rank, "%s has no axis %d", SHAPE(node),
            node->attrs.axis);
    TD_RULE(td_dtype_in(node->type.dtype, TD_INTEGER) && td_dtype_size(node->type.dtype) >= 4,
            "gives integers of 32 or 64 bits");
    return values_fault(arena, node, 0);
  case TD_OP_BROADCAST:
  case TD_OP_RESHAPE:
  case TD_OP_TRANSPOSE:
  case TD_OP_SLICE:
  case TD_OP_CONCAT:
  case TD_OP_REDUCE:
  case TD_OP_SCAN: return tile_op_fault(arena, node);
  case TD_OP_DOT: return (fault = values_fault(arena, node, 3)) ? fault : td_dot_fault(arena, node);
  case TD_OP_SCRATCH:
    TD_RULE(!node->attrs.combine || is_combining(node->attrs.combine, node->type.dtype),
            "combines by add, mul, min or max; bools by min or max");
    return (fault = values_fault(arena, node, 0)) ? fault : transforms_fault(arena, node);
  case TD_OP_IF:
  case TD_OP_WHILE: return condition_fault(arena, node);
  case TD_OP_FOR: return index_fault(arena, node, 3);
  case TD_OP_AXIS: return index_fault(arena, node, 1);
  case TD_OP_REQUIRE:
  case TD_OP_PRINT:
  case TD_OP_ASSERT: return text_fault(arena, node);
  case TD_OP_FIRST:
  case TD_OP_LAST:
    TD_RULE(has_one(node, TD_OP_AXIS) && is_scalar(node, TD_BOOL), "takes the index of a grid axis, and gives bool");
    return NULL;
  case TD_OP_START:
    TD_RULE(has_one(node, TD_OP_BLOCK) && is_scalar(node, TD_I64),
            "takes the ref of an input or an output, and gives i64");
    TD_RULE(node->attrs.axis >= 0 && node->attrs.axis < td_block_rank(node->args[0]), "the array has no axis %d",
            node->attrs.axis);
    return NULL;
  case TD_OP_BLOCK: return block_fault(arena, signature, node);
  case TD_OP_VIEW: return view_fault(arena, node);
  case TD_OP_LOAD:
  case TD_OP_STORE:
  case TD_OP_ATOMIC: return access_fault(arena, signature, node);
  default: return "is no op of the kernel language";
  }
}
