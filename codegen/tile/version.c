/* Where one test on scalars can show that a mask holds for a whole tile, the op gets a version without that mask. So
   blocks inside an array skip their bounds, and attention pays for its mask only on the diagonal. */
#include "codegen/passes.h"

enum { LEAST_TESTS_TO_SAVE = 8, DEEPEST_EXPRESSION = 12 };

/* i64 scalars that bound a tile's elements; both NULL if that is not known. */
typedef struct bounds {
  td_node *least, *most;
} bounds;

static bool only_rearranges(const td_node *node) {
  return node->op == TD_OP_BROADCAST || node->op == TD_OP_RESHAPE || node->op == TD_OP_TRANSPOSE;
}

static bounds bounds_of(td_compiler *c, td_node *value, int depth) {
  td_ir *ir = c->ir;
  const bounds unknown = {0};
  if (!td_dtype_in(value->type.dtype, TD_INTEGER) || value->type.dtype == TD_U64 || !depth) return unknown;
  if (value->type.rank == 0) return (bounds){cast(ir, value, TD_I64), cast(ir, value, TD_I64)};
  if (td_range_of(c->ranges, value).may_wrap) return unknown;
  if (value->op == TD_OP_IOTA) return (bounds){i64(ir, 0), i64(ir, value->type.shape[value->attrs.axis] - 1)};
  if (only_rearranges(value) || value->op == TD_OP_CAST) return bounds_of(c, value->args[0], depth - 1);
  if (value->op != TD_OP_ADD && value->op != TD_OP_SUB && value->op != TD_OP_MUL) return unknown;
  bounds a = bounds_of(c, value->args[0], depth - 1), b = bounds_of(c, value->args[1], depth - 1);
  if (!a.least || !b.least) return unknown;
  if (value->op == TD_OP_SUB) return (bounds){sub(ir, a.least, b.most), sub(ir, a.most, b.least)};
  if (value->op == TD_OP_MUL && (td_range_of(c->ranges, a.least).low < 0 || td_range_of(c->ranges, b.least).low < 0))
    return unknown;
  return (bounds){td_make_binary(ir, value->op, a.least, b.least), td_make_binary(ir, value->op, a.most, b.most)};
}

/* A scalar that holds only if every element of `mask` is `wanted`. It is false where nothing can be shown. */
static td_node *is_everywhere(td_compiler *c, td_node *mask, bool wanted, int depth) {
  td_ir *ir = c->ir;
  if (mask->type.rank == 0) return wanted ? mask : negation(ir, mask);
  if (!depth) return truth(ir, false);
  if (only_rearranges(mask) || mask->op == TD_OP_NOT)
    return is_everywhere(c, mask->args[0], wanted != (mask->op == TD_OP_NOT), depth - 1);
  if (mask->op == TD_OP_AND || mask->op == TD_OP_OR) {
    td_node *first = is_everywhere(c, mask->args[0], wanted, depth - 1);
    td_op joined = wanted == (mask->op == TD_OP_AND) ? TD_OP_AND : TD_OP_OR;
    return td_make_binary(ir, joined, first, is_everywhere(c, mask->args[1], wanted, depth - 1));
  }
  if (mask->op != TD_OP_LT && mask->op != TD_OP_LE) return truth(ir, false);
  bounds a = bounds_of(c, mask->args[0], depth - 1), b = bounds_of(c, mask->args[1], depth - 1);
  if (!a.least || !b.least) return truth(ir, false);
  return wanted ? td_make_binary(ir, mask->op, a.most, b.least)
                : negation(ir, td_make_binary(ir, mask->op, a.least, b.most));
}

static td_node *lies_in(td_ir *ir, td_node *coordinate, td_node **dim) {
  return both(ir, at_most(ir, dim[TD_DIM_LOW], coordinate), less(ir, coordinate, dim[TD_DIM_HIGH]));
}

/* Sets `*varies` if the tile's elements would each need a test of their own. */
static td_node *is_inside(td_compiler *c, const td_node *access, bool *varies) {
  td_ir *ir = c->ir;
  td_node *mask = access->args[TD_ACCESS_MASK];
  td_node *inside = mask ? is_everywhere(c, mask, true, DEEPEST_EXPRESSION) : truth(ir, true);
  *varies = mask && mask->type.rank;
  for (int d = 0; d < td_access_rank(access); d++) {
    td_node **dim = td_access_dim(access, d);
    bounds ends = bounds_of(c, dim[TD_DIM_START], DEEPEST_EXPRESSION);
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
  return td_has_flag(access, TD_FLAG_INSIDE) || is_number(is_inside(c, access, &varies), true);
}

static int register_count(const td_node *node) { return td_registers_of(&node->type, node->layout).count; }

static td_node *make_result(td_ir *ir, const td_node *node) {
  td_node *var = td_make_var(ir, node->type, node->name);
  var->layout = node->layout;
  return var;
}

/* A copy of `node` with its own copy of the mask at `args[at]`, which is then computed only where it is needed. */
static td_node *with_own_mask(td_compiler *c, const td_node *node, int at) {
  td_node *mask = node->args[at];
  if (mask && td_can_replay(c, c->grid, mask))
    mask = td_replay_value(&(td_replay){.ir = c->ir, .scope = c->grid, .keeps_scalars = true}, mask);
  td_node *copy = td_make_like(c->ir, node);
  copy->args[at] = mask;
  return copy;
}

static td_node *version_access(td_compiler *c, td_node *access) {
  td_ir *ir = c->ir;
  td_node *unmasked = td_node_copy(ir, access);
  unmasked->attrs.flags |= TD_FLAG_INSIDE;
  unmasked->args[TD_ACCESS_MASK] = NULL;
  int width = td_mask_run(c, access->args[TD_ACCESS_MASK], td_fast_axis(c, access), td_vector_width(c, access));
  bool gains_width = td_vector_width(c, unmasked) > width, varies;
  td_node *inside = is_inside(c, access, &varies);
  if (is_number(inside, true)) return td_place(ir, unmasked);
  if (is_number(inside, false) || !varies || register_count(access) < (gains_width ? 2 : width * LEAST_TESTS_TO_SAVE))
    return access;

  td_node *result = access->op == TD_OP_READ ? make_result(ir, access) : NULL, *branch = td_open_if(ir, inside);
  td_place(ir, unmasked);
  if (result) td_make_set(ir, result, unmasked);
  td_open_else(ir, branch);
  td_node *masked = with_own_mask(c, access, TD_ACCESS_MASK);
  if (result) td_make_set(ir, result, masked);
  td_go_past(ir, branch);
  return result ? td_make_get(ir, result) : NULL;
}

static bool is_uniform(const td_node *value) {
  return value->type.rank == 0 || (value->op == TD_OP_BROADCAST && value->args[0]->type.rank == 0);
}

/* A select between a tile and a scalar is a mask, and the tile is the common case. */
static td_node *version_select(td_compiler *c, td_node *select) {
  td_ir *ir = c->ir;
  bool usual = is_uniform(select->args[2]);
  if (usual == is_uniform(select->args[1]) || is_uniform(select->args[0])) return select;
  if (register_count(select) < 2 * LEAST_TESTS_TO_SAVE) return select;
  td_node *is_usual = is_everywhere(c, select->args[0], usual, DEEPEST_EXPRESSION);
  if (is_usual->op == TD_OP_CONST) return select;
  td_node *result = make_result(ir, select);
  td_make_set(ir, result, select->args[usual ? 1 : 2]);
  td_node *branch = td_open_if(ir, negation(ir, is_usual));
  td_make_set(ir, result, with_own_mask(c, select, 0));
  td_go_past(ir, branch);
  return td_make_get(ir, result);
}

static td_node *version(td_compiler *c, td_node *node, void *state) {
  (void)state;
  if (node->type.rank == 0) return node;
  if (node->op == TD_OP_SELECT) return version_select(c, node);
  bool moves_tile = node->op == TD_OP_READ || node->op == TD_OP_WRITE;
  return moves_tile && !td_has_flag(node, TD_FLAG_INSIDE | TD_FLAG_ALIGNED) ? version_access(c, node) : node;
}

void td_version(td_compiler *c) { td_rewrite(c, version, NULL); }
