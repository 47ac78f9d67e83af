/* Folds, eliminates common subexpressions, and hoists: out of loops, and onto the host. */
#include "codegen/analysis/dependence.h"
#include "codegen/passes.h"

typedef enum stage {
  TILES,   /* nothing has a layout yet */
  SCALARS, /* tiles have, and must stay as they are */
  THREAD   /* there are only scalars, and hoisting them would cost registers */
} stage;

typedef struct simplifier {
  stage stage;
  td_node_set seen;
} simplifier;

static bool needs(const td_node *node, const td_node *owner) {
  for (int i = 0; i < node->arg_count; i++)
    if (node->args[i] && (node->args[i] == owner || td_is_inside(node->args[i], owner))) return true;
  return false;
}

static bool runs_on_host(const td_node *node) {
  if (!td_is_elementwise(node->op))
    return node->op == TD_OP_SIZE || node->op == TD_OP_SCALAR || node->op == TD_OP_STRIDE || node->op == TD_OP_PHASE;
  td_scalar_op op = {node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype};
  return node->type.rank == 0 && td_scalar_ulps(op) == 0;
}

/* A load that stays put is worth its registers, and so is what is made of it. An index or a broadcast is not. */
static bool is_worth_keeping(const td_node *node) {
  if (node->op == TD_OP_READ) return true;
  for (int i = 0; node->op != TD_OP_BROADCAST && i < node->arg_count; i++)
    if (node->args[i]->type.rank) return true;
  return false;
}

static bool may_leave(const simplifier *s, const td_node *node, const td_node *owner) {
  if (s->stage == THREAD) return runs_on_host(node) && node->op == TD_OP_CAST && !node->args[0]->region->owner;
  if (owner->op == TD_OP_KERNEL) return runs_on_host(node);
  if (node->type.rank == 0 && node->op != TD_OP_READ) return true;
  return s->stage == TILES && owner->op == TD_OP_FOR && is_worth_keeping(node);
}

static void hoist(td_ir *ir, const simplifier *s, td_node *node) {
  for (td_node *owner; (owner = node->region->owner) && may_leave(s, node, owner) && !needs(node, owner);) {
    td_remove(node);
    td_insert(owner->region, owner, node);
  }
  td_go_before(ir, node);
}

/* An elementwise op takes a scalar as it is, and where it has nothing else it becomes a scalar itself. */
static td_node *fold_elementwise(td_ir *ir, const simplifier *s, td_node *node) {
  bool has_tile = false;
  for (int i = 0; i < node->arg_count; i++) {
    td_node *arg = node->args[i];
    if (s->stage == TILES && td_is_splat(arg)) node->args[i] = arg->args[0];
    has_tile |= node->args[i]->type.rank > 0;
  }
  td_node *simpler = node->type.rank && !has_tile
                         ? td_make_map(ir, node->op, node->type.dtype, node->arg_count, node->args)
                         : td_fold(ir, node);
  return simpler ? td_make_full(ir, simpler, &node->type) : node;
}

/* Scratch that a loop only reads is like a load that stays put: as a dot's operand, it is laid out once. */
static void hoist_get(td_compiler *c, td_node *get) {
  for (td_node *loop; (loop = get->region->owner)->op == TD_OP_FOR && !needs(get, loop);) {
    if (td_touches(c, loop, get->args[0], true)) return;
    td_remove(get);
    td_insert(loop->region, loop, get);
  }
}

static td_node *simplify(td_compiler *c, td_node *node, void *state) {
  simplifier *s = state;
  if (node->op == TD_OP_IF && node->args[0]->op == TD_OP_CONST) {
    td_splice_here(c->ir, node->args[0]->attrs.bits ? node->body : node->other);
    return NULL;
  }
  if (node->op == TD_OP_GET && s->stage == TILES && c->dot_count) hoist_get(c, node);
  if (!td_is_stable(c, node) || (s->stage != TILES && node->type.rank)) return node;
  td_node *simpler = td_is_elementwise(node->op) ? fold_elementwise(c->ir, s, node) : node;
  if (simpler != node) return simpler;
  hoist(c->ir, s, node);
  td_node **earlier = td_find_alike(c->arena, &s->seen, node);
  if (*earlier && td_is_visible(*earlier, node->region)) return *earlier;
  return *earlier = node;
}

void td_simplify(td_compiler *c) { td_rewrite(c, simplify, &(simplifier){.stage = TILES}); }

void td_simplify_scalars(td_compiler *c) { td_rewrite(c, simplify, &(simplifier){.stage = SCALARS}); }

void td_simplify_thread(td_compiler *c) { td_rewrite(c, simplify, &(simplifier){.stage = THREAD}); }
