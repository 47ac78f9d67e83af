/* Moves what a loop does only in its first or its last step out around it, guarded for a loop of no steps. That leaves
   accumulators untouched inside, so that a wgmma can stay in flight from one step to the next. */
#include "codegen/passes.h"

/* The part of a conjunction that compares the loop's index with one value, or NULL. */
static td_node *step_test(const td_node *loop, td_node *test, int depth) {
  if (test->op == TD_OP_EQ && test->args[0] == loop) return test;
  if (test->op != TD_OP_AND || !depth) return NULL;
  td_node *found = step_test(loop, test->args[0], depth - 1);
  return found ? found : step_test(loop, test->args[1], depth - 1);
}

/* The test that confines `branch` to one step, or NULL. */
static td_node *only_step(const td_node *loop, const td_node *branch) {
  if (!branch || branch->op != TD_OP_IF || (branch->other && branch->other->first)) return NULL;
  return step_test(loop, branch->args[0], TD_MAX_RANK);
}

static bool overtakes_a_read(td_compiler *c, td_node *branch) {
  for (td_node *node = branch->prev; node; node = node->prev)
    if (node->op == TD_OP_READ && td_may_write(c, branch, td_memory_of(node))) return true;
  return false;
}

static bool move_out(td_compiler *c, td_node *loop, td_node *branch, td_node *test, td_node *before) {
  if (!td_can_remat_inputs(c, loop, branch)) return false;
  c->ir->at = (td_ir_cursor){loop->region, before, branch->loc, branch->origin};
  td_remat remat = {.ir = c->ir, .scope = loop};
  td_remember(c->arena, &remat.copies, loop, td_remat_value(&remat, test->args[1]));
  td_remember(c->arena, &remat.copies, test, truth(c->ir, true));
  td_node *guard = both(c->ir, less(c->ir, loop->args[0], loop->args[1]), td_remat_value(&remat, branch->args[0]));
  td_remat_statement(&remat, branch)->args[0] = guard;
  td_remove(branch);
  return true;
}

static bool peel_first(td_compiler *c, td_node *loop) {
  td_node *branch = loop->body->first;
  while (branch && td_ops[branch->op].op_class != TD_EFFECT) branch = branch->next;
  td_node *test = only_step(loop, branch);
  if (!test || test->args[1] != loop->args[0] || overtakes_a_read(c, branch)) return false;
  return move_out(c, loop, branch, test, loop);
}

static bool peel_last(td_compiler *c, td_node *loop) {
  td_node *branch = loop->body->last;
  while (branch && td_ops[branch->op].op_class != TD_EFFECT) branch = branch->prev;
  td_node *test = only_step(loop, branch);
  if (!test || !is_number(loop->args[2], 1)) return false;
  if (!td_has_flag(test, TD_FLAG_LAST) && !td_is_one_less(test->args[1], loop->args[1])) return false;
  return move_out(c, loop, branch, test, loop->next);
}

static td_node *peel(td_compiler *c, td_node *node, void *state) {
  (void)state;
  while (node->op == TD_OP_FOR && (peel_first(c, node) || peel_last(c, node))) continue;
  return node;
}

void td_peel(td_compiler *c) { td_rewrite(c, peel, NULL); }
