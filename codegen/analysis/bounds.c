#include "codegen/analysis/bounds.h"

enum { DEEPEST_EXPRESSION = 12 };

/* i64 scalars that bound a tile's elements; both NULL if that is not known. */
typedef struct bounds {
  td_node *least, *most;
} bounds;

static bool only_rearranges(const td_node *node) {
  return node->op == TD_OP_BROADCAST || node->op == TD_OP_RESHAPE || node->op == TD_OP_TRANSPOSE;
}

static bounds bounds_of(td_ir *ir, td_node *value, int depth) {
  const bounds unknown = {0};
  if (!td_dtype_in(value->type.dtype, TD_INTEGER) || value->type.dtype == TD_U64 || !depth) return unknown;
  if (value->type.rank == 0) return (bounds){cast(ir, value, TD_I64), cast(ir, value, TD_I64)};
  if (td_range_of(ir->ranges, value).may_wrap) return unknown;
  if (value->op == TD_OP_IOTA) return (bounds){i64(ir, 0), i64(ir, value->type.shape[value->attrs.axis] - 1)};
  if (only_rearranges(value) || value->op == TD_OP_CAST) return bounds_of(ir, value->args[0], depth - 1);
  if (value->op != TD_OP_ADD && value->op != TD_OP_SUB && value->op != TD_OP_MUL) return unknown;
  bounds a = bounds_of(ir, value->args[0], depth - 1), b = bounds_of(ir, value->args[1], depth - 1);
  if (!a.least || !b.least) return unknown;
  if (value->op == TD_OP_SUB) return (bounds){sub(ir, a.least, b.most), sub(ir, a.most, b.least)};
  if (value->op == TD_OP_MUL && (td_range_of(ir->ranges, a.least).low < 0 || td_range_of(ir->ranges, b.least).low < 0))
    return unknown;
  return (bounds){td_make_binary(ir, value->op, a.least, b.least), td_make_binary(ir, value->op, a.most, b.most)};
}

static td_node *is_everywhere(td_ir *ir, td_node *mask, bool wanted, int depth) {
  if (mask->type.rank == 0) return wanted ? mask : negation(ir, mask);
  if (!depth) return truth(ir, false);
  if (only_rearranges(mask) || mask->op == TD_OP_NOT)
    return is_everywhere(ir, mask->args[0], wanted != (mask->op == TD_OP_NOT), depth - 1);
  if (mask->op == TD_OP_AND || mask->op == TD_OP_OR) {
    td_node *first = is_everywhere(ir, mask->args[0], wanted, depth - 1);
    td_op joined = wanted == (mask->op == TD_OP_AND) ? TD_OP_AND : TD_OP_OR;
    return td_make_binary(ir, joined, first, is_everywhere(ir, mask->args[1], wanted, depth - 1));
  }
  if (mask->op != TD_OP_LT && mask->op != TD_OP_LE) return truth(ir, false);
  bounds a = bounds_of(ir, mask->args[0], depth - 1), b = bounds_of(ir, mask->args[1], depth - 1);
  if (!a.least || !b.least) return truth(ir, false);
  return wanted ? td_make_binary(ir, mask->op, a.most, b.least)
                : negation(ir, td_make_binary(ir, mask->op, a.least, b.most));
}

td_node *td_make_is_everywhere(td_ir *ir, td_node *mask, bool wanted) {
  return is_everywhere(ir, mask, wanted, DEEPEST_EXPRESSION);
}

static td_node *lies_in(td_ir *ir, td_node *coordinate, td_node **dim) {
  return both(ir, at_most(ir, dim[TD_DIM_LOW], coordinate), less(ir, coordinate, dim[TD_DIM_HIGH]));
}

td_node *td_make_is_inside(td_ir *ir, const td_node *access, bool *varies) {
  td_node *mask = access->args[TD_ACCESS_MASK];
  td_node *inside = mask ? is_everywhere(ir, mask, true, DEEPEST_EXPRESSION) : truth(ir, true);
  *varies = mask && mask->type.rank;
  for (int d = 0; d < td_access_rank(access); d++) {
    td_node **dim = td_access_dim(access, d);
    bounds ends = bounds_of(ir, dim[TD_DIM_START], DEEPEST_EXPRESSION);
    if (!ends.least) return truth(ir, false);
    int axis = access->attrs.axes[d];
    int64_t reach = axis < 0 ? 0 : (int64_t)access->attrs.steps[d] * (access->type.shape[axis] - 1);
    td_node *holds = both(ir, lies_in(ir, ends.least, dim), lies_in(ir, ends.most, dim));
    if (reach)
      holds = both(ir, holds, lies_in(ir, with(ir, TD_OP_ADD, reach > 0 ? ends.most : ends.least, reach), dim));
    *varies |= (reach || ends.least != ends.most) && !is_number(holds, true);
    inside = both(ir, inside, holds);
  }
  return inside;
}

bool td_is_always_inside(td_compiler *c, const td_node *access) {
  bool varies;
  return td_has_flag(access, TD_FLAG_INSIDE) || is_number(td_make_is_inside(c->ir, access, &varies), true);
}

td_node *td_make_in_bounds(td_ir *ir, const td_node *access) {
  td_node *holds = truth(ir, true);
  for (int d = 0; d < td_access_rank(access); d++) {
    td_node **dim = td_access_dim(access, d), *at = dim[TD_DIM_START];
    if (access->attrs.axes[d] >= 0) at = add(ir, at, td_make_iota(ir, TD_I64, &access->type, access->attrs.axes[d]));
    holds = both(ir, holds, lies_in(ir, at, dim));
  }
  return holds;
}
