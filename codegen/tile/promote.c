/* Keeps scratch in registers where it fits and is only ever read and written whole. */
#include "codegen/passes.h"

static bool is_whole(td_compiler *c, const td_node *access, const td_node *scratch) {
  if (access->op == TD_OP_UPDATE || !td_same_shape(&access->type, &scratch->type)) return false;
  for (int d = 0; d < scratch->type.rank; d++) {
    td_node **dim = td_access_dim(access, d);
    int32_t side = scratch->type.shape[d];
    if (!is_number(dim[TD_DIM_START], 0) || td_range_of(c->ranges, dim[TD_DIM_LOW]).high > 0 ||
        td_range_of(c->ranges, dim[TD_DIM_HIGH]).low < side)
      return false;
    if (side > 1 && (access->attrs.axes[d] != d || access->attrs.steps[d] != 1)) return false;
  }
  return true;
}

static td_node *promote(td_compiler *c, td_node *node, void *state) {
  td_ir *ir = c->ir;
  const bool *stays = state;
  if (node->op == TD_OP_SCRATCH && !stays[node->id] && !td_is_too_big(c, &node->type)) {
    td_node *var = td_make_var(ir, node->type, node->name);
    var->attrs.combine = node->attrs.combine;
    return var;
  }
  if (!td_is_access(node) || td_memory_of(node)->op != TD_OP_VAR) return node;
  td_node *var = td_memory_of(node), *mask = node->args[TD_ACCESS_MASK], *value = node->args[TD_ACCESS_VALUE];
  if (node->op == TD_OP_READ)
    return td_make_full(ir, choose(ir, mask ? mask : truth(ir, true), td_make_get(ir, var), value), &node->type);
  td_make_set(ir, var, mask ? choose(ir, mask, value, td_make_get(ir, var)) : value);
  return NULL;
}

void td_promote(td_compiler *c) {
  bool *stays = TD_NEW(c->arena, bool, c->ir->node_count);
  TD_WALK(node, c->kernel->body)
    if (td_is_access(node) && td_memory_of(node)->op == TD_OP_SCRATCH && !is_whole(c, node, td_memory_of(node)))
      stays[td_memory_of(node)->id] = true;
  td_rewrite(c, promote, stays);
}
