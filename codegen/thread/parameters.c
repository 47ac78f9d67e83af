/* Each scalar that the host computes for the kernel is a parameter, and a launch has room for only so many. If there
   are more, the kernel computes them all itself, from the sizes, the scalars and the strides. */
#include "codegen/passes.h"

enum { MOST_COMPUTED_PARAMETERS = 256 };

static int count_computed_parameters(td_compiler *c) {
  td_table seen = {0};
  int count = 0;
  TD_WALK(node, c->kernel->body) {
    for (int i = 0; i < node->arg_count; i++) {
      td_node *arg = node->args[i];
      if (!arg || arg->region->owner || !td_is_elementwise(arg->op) || td_lookup(&seen, arg)) continue;
      td_remember(c->arena, &seen, arg, arg);
      count++;
    }
  }
  return count;
}

void td_limit_parameters(td_compiler *c) {
  if (count_computed_parameters(c) <= MOST_COMPUTED_PARAMETERS) return;
  td_table copies = {0};
  td_go_before(c->ir, c->kernel->body->first);
  TD_EACH(node, &c->ir->top)
    if (td_is_elementwise(node->op)) td_remember(c->arena, &copies, node, td_make_like(c->ir, node));
  TD_WALK(node, c->kernel->body) {
    for (int i = 0; i < node->arg_count; i++) {
      td_node *copy = node->args[i] ? td_lookup(&copies, node->args[i]) : NULL;
      if (copy) node->args[i] = copy;
    }
  }
}
