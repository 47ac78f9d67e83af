/* For compilers that are slow with barriers in branches: every thread goes through such a branch, and its effects take
   the condition instead. No op can trap, so computing what is not needed does no harm. */
#include "codegen/passes/passes.h"

static bool has_barrier(td_node *root) {
  TD_WITHIN(node, root)
    if (node->op == TD_OP_BARRIER) return true;
  return false;
}

static void lift_region(td_compiler *c, td_region *region, td_node *condition) {
  td_node *guard = NULL;
  while (region && region->first) {
    td_node *node = region->first;
    bool is_statement = td_ops[node->op].op_class == TD_EFFECT && (node->body || node->type.dtype == TD_NO_DTYPE);
    if (is_statement && !has_barrier(node)) {
      if (!guard) td_go_past(c, guard = td_open_if(c, condition));
      td_remove(node);
      td_insert(guard->body, NULL, node);
      continue;
    }
    guard = NULL;
    if (node->op == TD_OP_FETCH) node->args[1] = both(c, condition, node->args[1]);
    if (node->op == TD_OP_FOR) node->args[1] = choose(c, condition, node->args[1], node->args[0]);
    td_move_here(c, node);
    if (node->op != TD_OP_LOOP) continue;
    td_go_before(c, node->body->first);
    td_make_statement(c, TD_OP_LEAVE, TD_NODES(negation(c, condition)));
    td_go_past(c, node);
  }
}

static td_node *lift(td_compiler *c, td_node *node, void *state) {
  (void)state;
  if (node->op != TD_OP_IF || !has_barrier(node)) return node;
  lift_region(c, node->body, node->args[0]);
  lift_region(c, node->other, negation(c, node->args[0]));
  return NULL;
}

void td_lift_barriers(td_compiler *c) { td_rewrite(c, lift, NULL); }
