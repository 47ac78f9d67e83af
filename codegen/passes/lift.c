/* For compilers that run a block's threads as loops between its barriers, as PoCL does.

   They are very slow with barriers in branches. So every thread goes through such a branch, and its effects take the
   condition instead. No op can trap, so computing what is not needed does no harm. */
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

/* PoCL 3.1 miscompiles two kinds of loop. With barriers, a branch at the loop's end follows thread 0 in every thread; a
   last barrier prevents that. With none, it adds its own if all threads take the same steps, and then loses carried
   values; so such a loop is made to look as if it depended on the thread. */
static void guard_loop(td_compiler *c, td_node *loop) {
  if (has_barrier(loop)) {
    td_go_into(c, loop->body);
    if (loop->body->last->op != TD_OP_BARRIER) td_make_statement(c, TD_OP_BARRIER, 0, NULL);
    return;
  }
  td_node *thread = td_make_id(c, TD_DO_THREAD);
  td_node *zero = td_make(c, TD_OP_SHR, thread->type, TD_NODES(thread, i32(c, TD_MAX_THREAD_BITS)));
  td_assume_range(c, zero, (td_range){.high = 1});
  if (loop->op == TD_OP_FOR) {
    loop->args[0] = add(c, loop->args[0], cast(c, zero, loop->type.dtype));
    return;
  }
  td_go_before(c, loop->body->first);
  td_make_statement(c, TD_OP_LEAVE, TD_NODES(with(c, TD_OP_NE, zero, 0)));
}

static td_node *lift(td_compiler *c, td_node *node, void *state) {
  (void)state;
  if (node->op == TD_OP_FOR || node->op == TD_OP_LOOP) guard_loop(c, node);
  if (node->op != TD_OP_IF || !has_barrier(node)) return node;
  lift_region(c, node->body, node->args[0]);
  lift_region(c, node->other, negation(c, node->args[0]));
  return NULL;
}

void td_lift_barriers(td_compiler *c) { td_rewrite(c, lift, NULL); }
