/* For compilers that run a block's threads as loops between its barriers, as PoCL does.

   They are very slow with barriers in branches. So every thread goes through such a branch, and its effects take the
   condition instead. No op can trap, so computing what is not needed does no harm. */
#include "codegen/analysis/dependence.h"
#include "codegen/passes.h"

static bool has_barrier(td_node *root) { return td_contains(root, TD_OP_BARRIER); }

static void leave_at_end(td_compiler *c, td_node *loop, td_node *leave);

static void lift_region(td_compiler *c, td_region *region, td_node *condition) {
  td_ir *ir = c->ir;
  td_node *guard = NULL;
  while (region && region->first) {
    td_node *node = region->first;
    bool is_statement = td_ops[node->op].op_class == TD_EFFECT && (node->body || node->type.dtype == TD_NO_DTYPE);
    if (is_statement && !has_barrier(node)) {
      if (!guard) td_go_past(ir, guard = td_open_if(ir, condition));
      td_remove(node);
      td_insert(guard->body, NULL, node);
      continue;
    }
    guard = NULL;
    if (node->op == TD_OP_FETCH) node->args[1] = both(ir, condition, node->args[1]);
    if (node->op == TD_OP_FOR) node->args[1] = choose(ir, condition, node->args[1], node->args[0]);
    td_move_here(ir, node);
    if (node->op != TD_OP_LOOP) continue;
    td_go_before(ir, node->body->first);
    leave_at_end(c, node, td_make_statement(ir, TD_OP_LEAVE, TD_NODES(negation(ir, condition))));
    td_go_past(ir, node);
  }
}

/* PoCL 3.1 may hang or crash on a loop with barriers that is left anywhere but at its end. So what follows `leave` is
   lifted as a branch is, and the loop gets one way out, after a last barrier. */
static void leave_at_end(td_compiler *c, td_node *loop, td_node *leave) {
  td_ir *ir = c->ir;
  td_node *leaves = leave->args[0], *last = loop->body->last;
  bool has_own_end = last != leave && last->op == TD_OP_LEAVE;
  if (has_own_end) td_remove(last);
  td_go_before(ir, leave);
  td_node *stays = negation(ir, leaves), *rest = td_open_if(ir, stays);
  while (leave->next) td_move_here(ir, leave->next);
  td_remove(rest);
  td_remove(leave);
  td_go_into(ir, loop->body);
  lift_region(c, rest->body, stays);
  if (loop->body->last->op != TD_OP_BARRIER) td_make_statement(ir, TD_OP_BARRIER, 0, NULL);
  if (has_own_end) leaves = td_make_binary(ir, TD_OP_OR, leaves, last->args[0]);
  td_make_statement(ir, TD_OP_LEAVE, TD_NODES(leaves));
}

/* PoCL 3.1 miscompiles two kinds of loop. With barriers, a branch at the loop's end follows thread 0 in every thread; a
   last barrier prevents that. With none, it adds its own if all threads take the same steps, and then loses carried
   values; so such a loop is made to look as if it depended on the thread. */
static void guard_loop(td_compiler *c, td_node *loop) {
  td_ir *ir = c->ir;
  if (has_barrier(loop) && loop->op == TD_OP_LOOP) {
    td_node *leave = loop->body->first;
    while (leave->op != TD_OP_LEAVE) leave = leave->next;
    leave_at_end(c, loop, leave);
    return;
  }
  if (has_barrier(loop)) {
    td_go_into(ir, loop->body);
    if (loop->body->last->op != TD_OP_BARRIER) td_make_statement(ir, TD_OP_BARRIER, 0, NULL);
    return;
  }
  td_node *thread = td_make_id(c, TD_DO_THREAD);
  td_node *zero = td_make(ir, TD_OP_SHR, thread->type, TD_NODES(thread, i32(ir, TD_MAX_THREAD_BITS)));
  td_assume_range(c->ranges, zero, (td_range){.high = 1});
  if (loop->op == TD_OP_FOR) {
    loop->args[0] = add(ir, loop->args[0], cast(ir, zero, loop->type.dtype));
    return;
  }
  td_go_before(ir, loop->body->first);
  td_make_statement(ir, TD_OP_LEAVE, TD_NODES(with(ir, TD_OP_NE, zero, 0)));
}

static td_node *lift(td_compiler *c, td_node *node, void *state) {
  (void)state;
  if (td_is_loop(node)) guard_loop(c, node);
  if (node->op != TD_OP_IF || !has_barrier(node)) return node;
  lift_region(c, node->body, node->args[0]);
  lift_region(c, node->other, negation(c->ir, node->args[0]));
  return NULL;
}

void td_lift_barriers(td_compiler *c) {
  if (c->target->loops_over_threads) td_rewrite(c, lift, NULL);
}
