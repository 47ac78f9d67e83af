#include "codegen/analysis/dependence.h"

#include "codegen/rewrite.h"

typedef struct use {
  const td_node *state;
  bool writes;
} use;

enum { MOST_USES = 3 };

static int uses_of(const td_node *node, use *uses) {
  int count = 0;
  switch (node->op) {
  case TD_OP_GET: uses[count++] = (use){node->args[0], false}; break;
  case TD_OP_MMA:
    for (int i = 1; i < 3; i++)
      if (td_buffer_of(td_without_slot(node->args[i]))) uses[count++] = (use){td_without_slot(node->args[i]), false};
    /* fall through */
  case TD_OP_SET:
  case TD_OP_MERGE:
  case TD_OP_ACQUIRE:
  case TD_OP_AWAIT:
  case TD_OP_RELEASE: uses[count++] = (use){node->args[0], true}; break;
  case TD_OP_COPY_IN:
  case TD_OP_COPY_OUT:
    uses[count++] = (use){td_without_slot(node->args[TD_COPY_BUFFER]), node->op == TD_OP_COPY_IN};
    /* fall through */
  case TD_OP_READ:
  case TD_OP_WRITE:
  case TD_OP_UPDATE:
    uses[count++] = (use){td_memory_of(node), node->op != TD_OP_READ && node->op != TD_OP_COPY_IN};
    break;
  default: break;
  }
  return count;
}

bool td_touches(const td_compiler *c, td_node *root, const td_node *state, bool writes) {
  use uses[MOST_USES];
  TD_WITHIN(node, root)
    for (int i = uses_of(node, uses); i--;)
      if ((uses[i].writes || !writes) && td_may_overlap(c, uses[i].state, state)) return true;
  return false;
}

static bool must_precede(const td_compiler *c, td_node *earlier, td_node *later) {
  if (td_mentions(later, earlier)) return true;
  use uses[MOST_USES];
  TD_WITHIN(node, earlier) {
    if (node->op == TD_OP_LEAVE && node == earlier) return true;
    for (int i = uses_of(node, uses); i--;)
      if (td_touches(c, later, uses[i].state, !uses[i].writes)) return true;
  }
  return false;
}

td_backward_slice td_slice_of(td_compiler *c, td_node *node) {
  td_backward_slice slice = {0};
  TD_PUSH(c->arena, slice.nodes, slice.count) = node;
  return slice;
}

bool td_grow_slice(td_compiler *c, td_backward_slice *slice, td_node *earlier) {
  for (int i = slice->count; i--;) {
    if (!must_precede(c, earlier, slice->nodes[i])) continue;
    TD_PUSH(c->arena, slice->nodes, slice->count) = earlier;
    return true;
  }
  return false;
}

void td_move_slice(td_ir *ir, const td_backward_slice *slice, int count) {
  while (count--) td_move_here(ir, slice->nodes[count]);
}

bool td_move_copy_ahead(td_compiler *c, td_node *copy, td_node *user) {
  if (td_comes_before(copy, user)) return true;
  td_backward_slice slice = td_slice_of(c, copy);
  for (td_node *node = copy->prev; node != user->prev; node = node->prev)
    if (td_grow_slice(c, &slice, node) && (node == user || (node->op != TD_OP_SCRATCH && !td_is_stable(c, node))))
      return false;
  td_go_before(c->ir, user);
  td_move_slice(c->ir, &slice, slice.count);
  return true;
}

bool td_reads_sums(td_node *root) {
  TD_WITHIN(node, root)
    if (node->op == TD_OP_GET && node->args[0]->attrs.mma) return true;
  return false;
}

bool td_contains(td_node *root, td_op op) {
  TD_WITHIN(node, root)
    if (node->op == op) return true;
  return false;
}

bool *td_find_indices(td_compiler *c) {
  int count;
  td_node **nodes = td_nodes_in_order(c->ir, &count);
  bool *is_input = TD_NEW(c->arena, bool, c->ir->node_count);
  while (count--) {
    const td_node *node = nodes[count];
    bool is_load = (node->op == TD_OP_COPY_IN || node->op == TD_OP_READ) && td_memory_of(node)->op == TD_OP_ARRAY;
    if (!is_load && !is_input[node->id]) continue;
    if (node->region->owner) is_input[node->region->owner->id] = true;
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) is_input[node->args[i]->id] = true;
  }
  return is_input;
}
