/* What lets a reduction axis be cut into parts: between its first and last steps a kernel only accumulates. */
#include "core/ir/ref.h"
#include "core/ir/rules.h"

typedef struct checker {
  td_arena *arena;
  const td_ir *ir;
  const td_node *axis;
  int *uses;         /* by id */
  bool *accumulates; /* by id: a load whose value goes back to its ref, combined and otherwise unseen */
} checker;

static bool runs_at_every_step(const checker *c, const td_node *node) {
  for (const td_node *owner; (owner = node->region->owner); node = owner) {
    const td_node *condition = owner->op == TD_OP_IF && node->region == owner->body ? owner->args[0] : NULL;
    if (condition && (condition->op == TD_OP_FIRST || condition->op == TD_OP_LAST) && condition->args[0] == c->axis)
      return false;
  }
  return true;
}

static const td_node *accumulated_load(const checker *c, const td_node *store, const td_node *value, int depth) {
  td_op combine = td_stack_of(store->args[0]).root->attrs.combine;
  if (c->uses[value->id] != 1 || value->region != store->region || depth > TD_MAX_NESTING) return NULL;
  if (value->op == TD_OP_LOAD) return value->args[0] == store->args[0] && !value->args[1] ? value : NULL;
  if (value->op == TD_OP_DOT && combine == TD_OP_ADD) return accumulated_load(c, store, value->args[2], depth + 1);
  if (value->op == TD_OP_FMA && combine == TD_OP_ADD) return accumulated_load(c, store, value->args[2], depth + 1);
  if (value->op != combine) return NULL;
  const td_node *load = accumulated_load(c, store, value->args[0], depth + 1);
  return load ? load : accumulated_load(c, store, value->args[1], depth + 1);
}

static const char *access_fault(const checker *c, const td_node *access) {
  td_arena *arena = c->arena;
  const td_node *root = td_stack_of(access->args[0]).root;
  const char *name = root->name ? root->name : "scratch";
  if (root->op == TD_OP_BLOCK) {
    TD_RULE(!c->ir->signature->operands[root->attrs.index].is_output,
            "along a reduction axis, \"%s\" may be touched only under TD_WHEN(td_is_first(..)) or "
            "TD_WHEN(td_is_last(..)); accumulate in scratch, or use td_sequential",
            name);
    return NULL;
  }
  if (root->attrs.flags & TD_FLAG_LOCAL) return NULL;
  const td_node *load = access->op == TD_OP_STORE ? accumulated_load(c, access, access->args[1], 0) : NULL;
  if (load) c->accumulates[load->id] = true;
  TD_RULE(load || c->accumulates[access->id],
          "along a reduction axis, \"%s\" may only be accumulated, as in td_store(ref, td_%s(td_load(ref), x)), unless "
          "under td_is_first or td_is_last; or use td_sequential",
          name, td_ops[root->attrs.combine].name);
  return NULL;
}

td_violation td_reduction_fault(td_arena *arena, const td_ir *traced, const td_node *axis) {
  checker c = {arena, traced, axis, TD_NEW(arena, int, traced->node_count), TD_NEW(arena, bool, traced->node_count)};
  TD_WALK(node, &traced->top) {
    if (node->op == TD_OP_AXIS && node != axis && node->attrs.flags & TD_FLAG_GRID_AXIS)
      return (td_violation){node, "a reduction axis must be the only sequential one; use TD_FOR for the others"};
    if (node->op == TD_OP_SCRATCH && !(node->attrs.flags & TD_FLAG_LOCAL) && !node->attrs.combine)
      return (td_violation){node, "scratch that lives through a reduction axis must state how its parts merge, as in "
                                  ".combine = \"add\"; for a temporary, use td_var"};
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) c.uses[node->args[i]->id]++;
  }
  /* Stores come first, since they show which loads accumulate. */
  static const td_op accesses[] = {TD_OP_STORE, TD_OP_ATOMIC, TD_OP_LOAD};
  for (int i = 0; i < 3; i++) {
    TD_WALK(node, &traced->top) {
      const char *fault = node->op == accesses[i] && runs_at_every_step(&c, node) ? access_fault(&c, node) : NULL;
      if (fault) return (td_violation){node, fault};
    }
  }
  return (td_violation){0};
}
