/* Starts a dot that needs nothing from the step before one step early, just ahead of that step's last dot. The work on
   its sums, such as a softmax, then runs while the tensor core does the other. No sum changes its order. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

static td_node *first_mma(const td_node *loop) {
  td_node *node = loop->body->first;
  while (node && !td_is_async_mma(node)) node = node->next;
  return node;
}

/* The MMA that ends a step and adds to sums that outlive it; NULL if there is none. */
static td_node *closing_mma(const td_node *loop) {
  td_node *node = loop->body->last;
  while (node && node->op == TD_OP_RELEASE) node = node->prev;
  return node && td_is_async_mma(node) && node->args[0]->region != loop->body ? node : NULL;
}

/* Whether a node of the dot's slice may run for the next step ahead of `closing`. */
static bool can_start_early(td_compiler *c, td_node *node, const td_node *mma) {
  if (node->op == TD_OP_AWAIT) {
    const td_ring *ring = node->attrs.ring;
    return ring->has_producer && ring->last_use == mma;
  }
  if (node->op == TD_OP_VAR) return node == mma->args[0];
  return td_has_flag(node, TD_FLAG_PATCH) || td_is_stable(c, node);
}

static bool find_early_slice(td_compiler *c, td_node *mma, td_node *closing, td_backward_slice *slice) {
  *slice = td_slice_of(c, mma);
  for (td_node *node = mma->prev; node; node = node->prev)
    if (td_grow_slice(c, slice, node) && !can_start_early(c, node, mma)) return false;
  for (td_node *node = mma->next; node; node = node->next) {
    if (node->op == TD_OP_FOR || node->op == TD_OP_LOOP || (node != closing && td_contains(node, TD_OP_MMA)))
      return false;
    for (int i = 1; i < 3; i++)
      if (td_touches(c, node, td_without_slot(mma->args[i]), true)) return false;
  }
  return true;
}

static void issue_step(td_compiler *c, td_node *loop, const td_backward_slice *slice, td_node *index) {
  td_remat remat = {.ir = c->ir, .scope = loop};
  td_remember(c->arena, &remat.copies, loop, index);
  td_node *branch = td_open_if(c->ir, less(c->ir, index, loop->args[1]));
  for (int i = slice->count; i--;)
    if (slice->nodes[i]->op != TD_OP_VAR) td_remat_statement(&remat, slice->nodes[i]);
  if (index != loop->args[0]) branch->attrs.flags |= TD_FLAG_EARLY;
  td_go_past(c->ir, branch);
}

static void skew(td_compiler *c, td_node *loop) {
  td_ir *ir = c->ir;
  td_node *mma = first_mma(loop), *closing = closing_mma(loop);
  if (!mma || !closing || mma == closing || !td_has_flag(mma, TD_FLAG_OVERWRITE)) return;
  td_node *sums = mma->args[0], *operand = closing->args[1];
  int registers = td_sum_registers(sums) + (operand->layout ? td_sum_registers(operand) / 2 : 0);
  td_backward_slice slice;
  if (sums->region != loop->body || registers > td_spare_registers(c, loop->body) ||
      !find_early_slice(c, mma, closing, &slice))
    return;

  td_go_before(ir, loop);
  td_move_here(ir, sums);
  issue_step(c, loop, &slice, loop->args[0]);
  td_go_before(ir, closing);
  /* What the closing dot takes must be made before the sums that it comes from are overwritten. */
  td_make_statement(ir, TD_OP_MMA_READY, 2, closing->args)->attrs.mma = closing->attrs.mma;
  closing->attrs.flags |= TD_FLAG_CHAINED;
  ir->at.loc = mma->loc;
  /* Else this step's sums would be copied, to keep them for the last step, which issues nothing. */
  td_node *spent = td_make_statement(ir, TD_OP_MMA_READY, TD_NODES(sums, NULL));
  spent->attrs.mma = mma->attrs.mma, spent->attrs.flags = TD_FLAG_OVERWRITE;
  issue_step(c, loop, &slice, add(ir, loop, loop->args[2]));
  td_remark_on(c, TD_REMARK_SKEWED, NULL, "the dot starts a step early, so the work on its sums overlaps the next dot");
  for (int i = 0; i < slice.count; i++)
    if (td_ops[slice.nodes[i]->op].op_class == TD_EFFECT) td_remove(slice.nodes[i]);
}

void td_skew_loops(td_compiler *c) {
  int count;
  td_node **nodes = td_nodes_in_order(c->ir, &count);
  for (int i = 0; i < count; i++)
    if (td_is_counted_loop(nodes[i])) skew(c, nodes[i]);
}
