/* Mask versioning: where one test on scalars can show that a mask holds for a whole tile, the op gets a version without
   that mask. So blocks inside an array skip their bounds, and attention pays for its mask only on the diagonal. */
#include "codegen/analysis/bounds.h"
#include "codegen/analysis/dependence.h"
#include "codegen/passes.h"

enum { LEAST_TESTS_TO_SAVE = 8 };
/* A device's compiler takes quadratic time over a long chain of branches. */
enum { MOST_BRANCHES = 96 };

typedef struct versioner {
  const bool *is_index;
  int branches;
} versioner;

/* A copy of `node` with its own copy of the mask at `args[at]`, which is then computed only where it is needed. */
static td_node *with_own_mask(td_compiler *c, const td_node *node, int at) {
  td_node *mask = node->args[at];
  if (mask && td_can_remat(c, c->grid, mask))
    mask = td_remat_value(&(td_remat){.ir = c->ir, .scope = c->grid, .keeps_scalars = true}, mask);
  td_node *copy = td_make_like(c->ir, node);
  copy->args[at] = mask;
  return copy;
}

static td_node *version_access(td_compiler *c, td_node *access, bool may_branch) {
  td_ir *ir = c->ir;
  td_node *unmasked = td_node_copy(ir, access);
  unmasked->attrs.flags |= TD_FLAG_INSIDE;
  unmasked->args[TD_ACCESS_MASK] = NULL;
  int width = td_mask_run(c, access->args[TD_ACCESS_MASK], td_fast_axis(c, access), td_vector_width(c, access));
  bool gains_width = td_vector_width(c, unmasked) > width, varies;
  td_node *inside = td_make_is_inside(c->ir, access, &varies);
  if (is_number(inside, true)) return td_place(ir, unmasked);
  if (!may_branch || is_number(inside, false) || !varies ||
      td_register_count(access) < (gains_width ? 2 : width * LEAST_TESTS_TO_SAVE))
    return access;

  td_node *result = access->op == TD_OP_READ ? td_make_var_for(c, access, access->name) : NULL,
          *branch = td_open_if(ir, inside);
  td_place(ir, unmasked);
  if (result) td_make_set(ir, result, unmasked);
  td_open_else(ir, branch);
  td_node *masked = with_own_mask(c, access, TD_ACCESS_MASK);
  if (result) td_make_set(ir, result, masked);
  td_go_past(ir, branch);
  return result ? td_make_get(ir, result) : NULL;
}

static bool is_uniform(const td_node *value) { return value->type.rank == 0 || td_is_splat(value); }

/* A select between a tile and a scalar is a mask, and the tile is the common case. */
static td_node *version_select(td_compiler *c, td_node *select) {
  td_ir *ir = c->ir;
  if (select->attrs.ends_row) return select;
  bool usual = is_uniform(select->args[2]);
  if (usual == is_uniform(select->args[1]) || is_uniform(select->args[0])) return select;
  if (td_register_count(select) < 2 * LEAST_TESTS_TO_SAVE) return select;
  td_node *is_usual = td_make_is_everywhere(c->ir, select->args[0], usual);
  if (is_usual->op == TD_OP_CONST) return select;
  td_node *result = td_make_var_for(c, select, select->name);
  td_make_set(ir, result, select->args[usual ? 1 : 2]);
  td_node *branch = td_open_if(ir, negation(ir, is_usual));
  td_make_set(ir, result, with_own_mask(c, select, 0));
  td_go_past(ir, branch);
  return td_make_get(ir, result);
}

static td_node *version(td_compiler *c, td_node *node, void *state) {
  versioner *v = state;
  if (node->type.rank == 0) return node;
  bool may_branch = v->branches < MOST_BRANCHES && (!c->dot_count || !v->is_index[node->id]);
  bool moves_tile = node->op == TD_OP_READ || node->op == TD_OP_WRITE;
  td_node *versioned = node;
  if (node->op == TD_OP_SELECT && may_branch) versioned = version_select(c, node);
  else if (moves_tile && !td_has_flag(node, TD_FLAG_INSIDE | TD_FLAG_ALIGNED))
    versioned = version_access(c, node, may_branch);
  v->branches += versioned != node && (!versioned || versioned->op == TD_OP_GET);
  return versioned;
}

void td_version(td_compiler *c) { td_rewrite(c, version, &(versioner){.is_index = td_find_indices(c)}); }
