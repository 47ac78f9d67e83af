/* Moves what a loop does only in its first or its last step out around it, guarded for a loop of no steps. That leaves
   accumulators untouched inside, so that a wgmma can stay in flight from one step to the next. */
#include "codegen/passes.h"

/* The one index at which `branch` does anything, or NULL. */
static td_node *only_step(const td_node *loop, const td_node *branch) {
  if (!branch || branch->op != TD_OP_IF || (branch->other && branch->other->first)) return NULL;
  const td_node *test = branch->args[0];
  return test->op == TD_OP_EQ && test->args[0] == loop ? test->args[1] : NULL;
}

static bool overtakes_a_read(td_compiler *c, td_node *branch) {
  for (td_node *node = branch->prev; node; node = node->prev)
    if (node->op == TD_OP_READ && td_may_write(c, branch, td_memory_of(node))) return true;
  return false;
}

static bool move_out(td_compiler *c, td_node *loop, td_node *branch, td_node *index, td_node *before) {
  if (!td_can_remat_inputs(c, loop, branch)) return false;
  c->ir->at = (td_ir_cursor){loop->region, before, branch->loc, branch->origin};
  td_remat remat = {.ir = c->ir, .scope = loop};
  td_remember(c->arena, &remat.copies, loop, td_remat_value(&remat, index));
  td_node *guard = less(c->ir, loop->args[0], loop->args[1]);
  td_remat_statement(&remat, branch)->args[0] = guard;
  td_remove(branch);
  return true;
}

static bool peel_first(td_compiler *c, td_node *loop) {
  td_node *branch = loop->body->first;
  while (branch && td_ops[branch->op].op_class != TD_EFFECT) branch = branch->next;
  td_node *index = only_step(loop, branch);
  return index && index == loop->args[0] && !overtakes_a_read(c, branch) && move_out(c, loop, branch, index, loop);
}

static bool peel_last(td_compiler *c, td_node *loop) {
  td_node *branch = loop->body->last;
  while (branch && td_ops[branch->op].op_class != TD_EFFECT) branch = branch->prev;
  td_node *index = only_step(loop, branch);
  if (!index || !is_number(loop->args[2], 1)) return false;
  if (!td_has_flag(branch->args[0], TD_FLAG_LAST) && !td_is_one_less(index, loop->args[1])) return false;
  return move_out(c, loop, branch, index, loop->next);
}

static td_node *peel(td_compiler *c, td_node *node, void *state) {
  (void)state;
  while (node->op == TD_OP_FOR && (peel_first(c, node) || peel_last(c, node))) continue;
  return node;
}

void td_peel(td_compiler *c) { td_rewrite(c, peel, NULL); }
