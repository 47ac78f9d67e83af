#include "codegen/rewrite.h"

#include "codegen/memory.h"

static void rewrite_region(td_compiler *c, td_region *region, td_rewriter *rewriter, void *state) {
  TD_EACH_SAFE(node, region) {
    if (node->op == TD_OP_CONST) continue;
    for (int i = 0; i < node->arg_count; i++)
      for (td_node *newer; node->args[i] && (newer = td_lookup(&c->replacements, node->args[i]));)
        node->args[i] = newer;
    if (node->body) rewrite_region(c, node->body, rewriter, state);
    if (node->other) rewrite_region(c, node->other, rewriter, state);
    td_go_before(c->ir, node);
    td_node *replacement = rewriter ? rewriter(c, node, state) : node;
    if (replacement == node) continue;
    td_remember(c->arena, &c->replacements, node, replacement);
    td_remove(node);
  }
}

void td_rewrite(td_compiler *c, td_rewriter *rewriter, void *state) { rewrite_region(c, &c->ir->top, rewriter, state); }

void td_apply_replacements(td_compiler *c) { td_rewrite(c, NULL, NULL); }

int *td_count_uses(td_ir *ir) {
  int *uses = TD_NEW(ir->arena, int, ir->node_count);
  TD_WALK(node, &ir->top)
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) uses[node->args[i]->id]++;
  return uses;
}

static bool is_empty(const td_region *region) { return !region || !region->first; }

static void sweep_region(td_region *region, int *uses) {
  for (td_node *node = region->last, *earlier; node; node = earlier) {
    earlier = node->prev;
    if (node->other) sweep_region(node->other, uses);
    if (node->body) sweep_region(node->body, uses);
    /* The loop over tasks stays, as the place that passes work around. */
    bool may_go = node->op == TD_OP_IF || (node->op == TD_OP_FOR && !td_has_flag(node, TD_FLAG_TASKS));
    bool is_hollow = may_go && is_empty(node->body) && is_empty(node->other);
    if (!is_hollow && (uses[node->id] || td_ops[node->op].op_class == TD_EFFECT)) continue;
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) uses[node->args[i]->id]--;
    td_remove(node);
  }
}

void td_sweep(td_ir *ir) { sweep_region(&ir->top, td_count_uses(ir)); }

void td_move_here(td_ir *ir, td_node *node) {
  if (ir->at.before == node) {
    ir->at.before = node->next;
    return;
  }
  td_remove(node);
  td_place(ir, node);
}

void td_splice_here(td_ir *ir, td_region *region) {
  while (!is_empty(region)) td_move_here(ir, region->first);
}

td_node *td_ancestor_in(const td_region *region, td_node *node) {
  while (node && node->region != region) node = node->region->owner;
  return node;
}

td_node *td_next_within(td_node *root, const td_node *node) {
  td_node *next = td_walk_next(root->region, node);
  return next && next->region != root->region ? next : NULL;
}

bool td_mentions(td_node *root, const td_node *value) {
  TD_WITHIN(node, root)
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i] == value) return true;
  return false;
}

bool td_comes_before(const td_node *node, const td_node *later) {
  while (node && node != later) node = node->next;
  return node != NULL;
}

td_node *td_loop_around(const td_node *node) {
  td_node *owner = node->region->owner;
  while (owner->op == TD_OP_IF) owner = owner->region->owner;
  return owner;
}

int td_loop_depth(const td_compiler *c, const td_node *node) {
  int depth = 0;
  for (const td_node *owner = node->region->owner; owner != c->grid; owner = owner->region->owner)
    depth += td_is_loop(owner);
  return depth;
}

/* What a value is made from, in the order that it is met. The list grows as it is read. */
typedef struct search {
  const td_node **met;
  int count;
} search;

/* Its address marks what it has met, so no two searches may share one. */
static search *search_new(td_compiler *c) { return TD_NEW(c->arena, search, 1); }

static void meet(td_compiler *c, search *s, const td_node *value) {
  if (!value || td_lookup(&c->searches, value) == s) return;
  td_remember(c->arena, &c->searches, value, s);
  TD_PUSH(c->arena, s->met, s->count) = value;
}

bool td_may_depend(td_compiler *c, const td_node *node, const td_node *source) {
  search *s = search_new(c);
  meet(c, s, node);
  for (int next = 0; next < s->count; next++) {
    const td_node *value = s->met[next];
    if (value == source || value->op == TD_OP_GET || value->op == TD_OP_OWNS) return true;
    if (value->op == TD_OP_READ && !td_is_read_only(c, td_memory_of(value))) return true;
    for (int i = 0; i < value->arg_count; i++) meet(c, s, value->args[i]);
  }
  return false;
}

static bool can_remat(td_compiler *c, search *s, const td_node *scope) {
  for (int next = 0; next < s->count; next++) {
    const td_node *value = s->met[next];
    if (value->op == TD_OP_FOR || !td_is_inside(value, scope)) continue;
    if (!td_is_stable(c, value)) return false;
    for (int i = 0; i < value->arg_count; i++) meet(c, s, value->args[i]);
  }
  return true;
}

bool td_can_remat(td_compiler *c, const td_node *scope, const td_node *value) {
  search *s = search_new(c);
  meet(c, s, value);
  return can_remat(c, s, scope);
}

bool td_can_remat_inputs(td_compiler *c, const td_node *scope, td_node *statement) {
  search *s = search_new(c);
  TD_WITHIN(node, statement)
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i] && !td_is_inside(node->args[i], statement)) meet(c, s, node->args[i]);
  return can_remat(c, s, scope);
}

td_remat td_step_at(td_ir *ir, const td_node *loop, td_node *index) {
  td_remat remat = {.ir = ir, .scope = loop};
  td_remember(ir->arena, &remat.copies, loop, index);
  return remat;
}

static bool lacks_copy(const td_remat *remat, const td_node *value) {
  return value && !td_lookup(&remat->copies, value) && td_is_inside(value, remat->scope) &&
         !(remat->keeps_scalars && value->type.rank == 0);
}

/* The ranges of the steps that the loop does take may have folded the array's own bounds away. */
static void keep_within_array(td_ir *ir, td_node *read) {
  read->attrs.flags &= ~(uint32_t)TD_FLAG_INSIDE;
  for (int d = 0; d < td_access_rank(read); d++) {
    td_node **dim = td_access_dim(read, d);
    dim[TD_DIM_LOW] = with(ir, TD_OP_MAX, dim[TD_DIM_LOW], 0);
    dim[TD_DIM_HIGH] = td_make_binary(ir, TD_OP_MIN, dim[TD_DIM_HIGH], td_memory_of(read)->args[d]);
  }
}

static td_node *remat_node(td_remat *remat, const td_node *node) {
  td_node *copy = td_node_copy(remat->ir, node);
  for (int i = 0; i < node->arg_count; i++) copy->args[i] = td_remat_value(remat, node->args[i]);
  if (remat->overruns && copy->op == TD_OP_READ) keep_within_array(remat->ir, copy);
  td_remember(remat->ir->arena, &remat->copies, node, copy);
  return td_place(remat->ir, copy);
}

static td_node *remat_after_arguments(td_node *node, void *state) {
  td_remat *remat = state;
  for (int i = 0; i < node->arg_count; i++)
    if (lacks_copy(remat, node->args[i])) return node->args[i];
  remat_node(remat, node);
  return NULL;
}

td_node *td_remat_value(td_remat *remat, td_node *value) {
  if (lacks_copy(remat, value)) td_work_back(remat->ir->arena, value, remat_after_arguments, remat);
  td_node *copy = value ? td_lookup(&remat->copies, value) : NULL;
  return copy ? copy : value;
}

static td_node *remat_whole(td_remat *remat, const td_node *node) {
  td_node *copy = remat_node(remat, node);
  const td_region *from[] = {node->body, node->other};
  td_region *to[] = {copy->body, copy->other};
  for (int i = 0; i < 2; i++) {
    if (!from[i]) continue;
    td_go_into(remat->ir, to[i]);
    TD_EACH(inner, from[i]) remat_whole(remat, inner);
    td_go_past(remat->ir, copy);
  }
  return copy;
}

td_node *td_remat_statement(td_remat *remat, td_node *statement) {
  /* Inputs go first, so that none is made in one region and then wanted in another. */
  TD_WITHIN(node, statement)
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i] && node->args[i] != statement && !td_is_inside(node->args[i], statement))
        td_remat_value(remat, node->args[i]);
  return remat_whole(remat, statement);
}
