/* Drops the values that no effect needs, and the variables that only feed themselves. A binding can then keep a number
   in two precisions, and the kernel holds the one that was used. */
#include "core/trace/builder.h"

static bool sets_variable(const td_node *node) {
  if (node->op != TD_OP_STORE) return false;
  const td_node *ref = node->args[0];
  return ref->op == TD_OP_SCRATCH && ref->attrs.flags & TD_FLAG_LOCAL;
}

static bool is_needed(const td_node *node, const bool *is_used) {
  if (sets_variable(node)) return is_used[node->args[0]->id];
  td_op_class op_class = td_ops[node->op].op_class;
  return is_used[node->id] || op_class == TD_EFFECT || op_class == TD_DECLARATION;
}

void td_drop_unused(td_builder *b) {
  bool *is_used = TD_NEW(b->arena, bool, b->node_count), *is_kept = TD_NEW(b->arena, bool, b->node_count);
  bool *is_in_kernel = TD_NEW(b->arena, bool, b->node_count);
  TD_WALK(node, &b->ir->top) is_in_kernel[node->id] = true;
  for (bool grew = true; grew;) {
    grew = false;
    for (int id = b->node_count - 1; id >= 0; id--) {
      const td_node *node = b->nodes[id].node;
      if (!is_in_kernel[id] || is_kept[id] || !is_needed(node, is_used)) continue;
      is_kept[id] = grew = true;
      for (int i = 0; i < node->arg_count; i++)
        if (node->args[i]) is_used[node->args[i]->id] = true;
    }
  }
  for (int id = 0; id < b->node_count; id++)
    if (is_in_kernel[id] && !is_kept[id]) td_remove(b->nodes[id].node);
}
