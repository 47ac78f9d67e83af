#include "core/ir/canonical.h"

#include <stdlib.h>
#include <string.h>

#include "core/ir/numbering.h"

typedef struct place {
  td_region *region;
  td_node *before; /* the next effect in the region, or NULL */
  int next_arg;
  bool is_visited;
} place;

typedef struct sorter {
  place *places; /* by id */
  td_node **order, **path;
  int count;
} sorter;

static bool stays(const td_node *node) { return td_ops[node->op].op_class == TD_EFFECT && node->op != TD_OP_REQUIRE; }

/* In a chain of dots the sum so far comes first, so that each dot's operands are loaded just ahead of it. */
static td_node *nth_to_visit(const td_node *node, int n) {
  bool is_chained = node->op == TD_OP_DOT && node->args[2]->op == TD_OP_DOT;
  return node->args[is_chained ? (n + 2) % 3 : n];
}

/* Lists what `root` needs and then `root`, with a stack of its own because a chain of ops can be long. */
static void visit(sorter *s, td_node *root) {
  if (s->places[root->id].is_visited) return;
  int depth = 0;
  s->places[root->id].is_visited = true;
  s->path[depth++] = root;
  while (depth) {
    td_node *node = s->path[depth - 1];
    place *at = &s->places[node->id];
    if (at->next_arg == node->arg_count) {
      if (!stays(node)) s->order[s->count++] = node;
      depth--;
      continue;
    }
    td_node *arg = nth_to_visit(node, at->next_arg++);
    if (!arg || stays(arg) || s->places[arg->id].is_visited) continue;
    s->places[arg->id].is_visited = true;
    s->path[depth++] = arg;
  }
}

static void note_places(sorter *s, td_region *region) {
  td_node *before = NULL;
  for (td_node *node = region ? region->last : NULL; node; node = node->prev) {
    s->places[node->id] = (place){.region = region, .before = before};
    if (stays(node)) before = node;
    note_places(s, node->body);
    note_places(s, node->other);
  }
}

static void keep_only_effects(td_region *region) {
  if (!region) return;
  TD_EACH_SAFE(node, region) {
    keep_only_effects(node->body);
    keep_only_effects(node->other);
    if (!stays(node)) td_remove(node);
  }
}

static void reorder(td_ir *ir) {
  sorter s = {TD_NEW(ir->arena, place, ir->node_count), TD_NEW(ir->arena, td_node *, ir->node_count),
              TD_NEW(ir->arena, td_node *, ir->node_count), 0};
  note_places(&s, &ir->top);
  static const td_op declarations[] = {TD_OP_REQUIRE, TD_OP_AXIS, TD_OP_BLOCK};
  for (int i = 0; i < 3; i++)
    TD_EACH(node, &ir->top)
      if (node->op == declarations[i]) visit(&s, node);
  int prologue = s.count;
  TD_WALK(node, &ir->top)
    if (stays(node)) visit(&s, node);

  keep_only_effects(&ir->top);
  td_node *first_effect = ir->top.first;
  for (int i = 0; i < s.count; i++)
    if (td_is_leaf(s.order[i])) td_insert(&ir->top, first_effect, s.order[i]);
  for (int i = 0; i < s.count; i++) {
    const place *at = &s.places[s.order[i]->id];
    if (!td_is_leaf(s.order[i])) td_insert(at->region, i < prologue ? first_effect : at->before, s.order[i]);
  }
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const td_symbol *)a)->name, ((const td_symbol *)b)->name);
}

static void sort_symbols(td_ir *ir, td_op op, td_symbol *symbols, int count) {
  if (count == 0) return;
  const td_symbol *old = td_arena_copy(ir->arena, symbols, (size_t)count * sizeof *symbols);
  qsort(symbols, (size_t)count, sizeof *symbols, by_name);
  TD_EACH(node, &ir->top) {
    if (node->op != op) continue;
    const td_symbol *moved = bsearch(&old[node->attrs.index], symbols, (size_t)count, sizeof *symbols, by_name);
    node->attrs.index = (int32_t)(moved - symbols);
  }
}

void td_make_canonical(td_ir *traced, td_signature *signature) {
  reorder(traced);
  sort_symbols(traced, TD_OP_SIZE, signature->sizes, signature->size_count);
  sort_symbols(traced, TD_OP_SCALAR, signature->scalars, signature->scalar_count);
  int axis_count = 0;
  traced->node_count = 0;
  TD_WALK(node, &traced->top) {
    node->id = traced->node_count++;
    if (node->op == TD_OP_AXIS) node->attrs.axis = axis_count++;
  }
}
