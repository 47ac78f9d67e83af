/* Which neighbouring elements of a mask are sure to agree, so that a masked access can still move vectors. */
#include "codegen/memory.h"

enum { DEEPEST_MASK = 8 };

/* The operand that has the same elements along `*axis`, which becomes its own axis; NULL if there is none. */
static const td_node *same_along(const td_node *value, int *axis) {
  int8_t places[TD_MAX_RANK];
  if (value->op == TD_OP_BROADCAST) return value->args[0];
  if (value->op == TD_OP_PIECE) return value->attrs.starts[*axis] % TD_VECTOR_BYTES ? NULL : value->args[0];
  if (value->op != TD_OP_RESHAPE || !td_reshape_keeps_axes(&value->type, &value->args[0]->type, places)) return NULL;
  *axis = places[*axis];
  return value->args[0];
}

static bool is_constant_along(const td_node *value, int axis, int depth) {
  if (value->type.rank == 0 || value->type.shape[axis] == 1) return true;
  if (value->op == TD_OP_IOTA) return value->attrs.axis != axis;
  const td_node *inner = depth ? same_along(value, &axis) : NULL;
  if (inner) return is_constant_along(inner, axis, depth - 1);
  bool is_constant = depth && td_is_elementwise(value->op);
  for (int i = 0; is_constant && i < value->arg_count; i++)
    is_constant = is_constant_along(value->args[i], axis, depth - 1);
  return is_constant;
}

/* The longest runs, up to `limit`, in which `value` counts up by one from a multiple of their length. */
static int counting_run(td_compiler *c, const td_node *value, int axis, int limit, int depth) {
  if (!depth || is_constant_along(value, axis, depth) || td_range_of(c->ranges, value).may_wrap) return 1;
  if (value->op == TD_OP_IOTA) return limit;
  const td_node *inner = value->op == TD_OP_CAST ? value->args[0] : same_along(value, &axis);
  if (inner) return counting_run(c, inner, axis, limit, depth - 1);
  for (int i = 0; value->op == TD_OP_ADD && i < 2; i++)
    if (is_constant_along(value->args[i], axis, depth - 1))
      return counting_run(c, value->args[1 - i], axis, td_known_multiple(c->ranges, value->args[i], limit), depth - 1);
  return 1;
}

static int mask_run(td_compiler *c, const td_node *mask, int axis, int limit, int depth) {
  if (is_constant_along(mask, axis, depth)) return limit;
  if (!depth) return 1;
  const td_node *inner = mask->op == TD_OP_NOT ? mask->args[0] : same_along(mask, &axis);
  if (inner) return mask_run(c, inner, axis, limit, depth - 1);
  if (mask->op == TD_OP_AND || mask->op == TD_OP_OR)
    return mask_run(c, mask->args[1], axis, mask_run(c, mask->args[0], axis, limit, depth - 1), depth - 1);
  if (mask->op != TD_OP_LT && mask->op != TD_OP_LE) return 1;
  /* Both index < bound and bound <= index change only where the index reaches the bound. */
  const td_node *index = mask->args[mask->op == TD_OP_LE], *bound = mask->args[mask->op == TD_OP_LT];
  if (!td_dtype_in(index->type.dtype, TD_SIGNED) || !is_constant_along(bound, axis, depth - 1)) return 1;
  return counting_run(c, index, axis, td_known_multiple(c->ranges, bound, limit), depth - 1);
}

int td_mask_run(td_compiler *c, const td_node *mask, int axis, int limit) {
  return mask && limit > 1 ? mask_run(c, mask, axis, limit, DEEPEST_MASK) : limit;
}

bool td_is_constant_along(const td_node *value, int axis) { return is_constant_along(value, axis, DEEPEST_MASK); }
