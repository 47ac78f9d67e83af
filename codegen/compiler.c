#include "codegen/compiler.h"

#include <string.h>

#include "core/base/error.h"

void *td_lookup(const td_table *table, const td_node *node) {
  return node->id < table->capacity ? table->at[node->id] : NULL;
}

void td_remember(td_compiler *c, td_table *table, const td_node *node, void *value) {
  if (node->id >= table->capacity) {
    int capacity = 2 * (int)td_larger(node->id, 64);
    void **at = TD_NEW(c->arena, void *, capacity);
    for (int i = 0; i < table->capacity; i++) at[i] = table->at[i];
    *table = (td_table){at, capacity};
  }
  table->at[node->id] = value;
}

static size_t hash_node(const td_node *node) {
  uint64_t hash = node->attrs.bits + ((uint64_t)node->op << 40) + ((uint64_t)node->type.dtype << 52) +
                  ((uint64_t)(uint32_t)node->attrs.index << 20) + (uintptr_t)node->attrs.detail;
  for (int i = 0; i < node->arg_count; i++)
    hash = hash * 0x9e3779b97f4a7c15u + (uint64_t)(node->args[i] ? node->args[i]->id : -1);
  hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
  return (size_t)(hash >> 24);
}

static bool are_alike(const td_node *a, const td_node *b) {
  if (a->op != b->op || a->arg_count != b->arg_count || a->layout != b->layout) return false;
  for (int i = 0; i < a->arg_count; i++)
    if (a->args[i] != b->args[i]) return false;
  return a->type.dtype == b->type.dtype && td_same_shape(&a->type, &b->type) &&
         memcmp(&a->attrs, &b->attrs, sizeof a->attrs) == 0;
}

static td_node **probe(const td_node_set *set, const td_node *node) {
  size_t at = hash_node(node) & (set->capacity - 1);
  while (set->slots[at] && !are_alike(set->slots[at], node)) at = (at + 1) & (set->capacity - 1);
  return &set->slots[at];
}

td_node **td_find_alike(td_compiler *c, td_node_set *set, const td_node *node) {
  if (2 * set->count >= set->capacity) {
    td_node_set larger = {.capacity = set->capacity ? 4 * set->capacity : 256, .count = set->count};
    larger.slots = TD_NEW(c->arena, td_node *, larger.capacity);
    for (size_t i = 0; i < set->capacity; i++)
      if (set->slots[i]) *probe(&larger, set->slots[i]) = set->slots[i];
    *set = larger;
  }
  td_node **slot = probe(set, node);
  set->count += !*slot;
  return slot;
}

typedef struct errand {
  td_node *node;
  const struct errand *waiting;
} errand;

void td_work_back(td_compiler *c, td_node *node, td_worker *worker, void *state) {
  for (const errand *top = &(errand){node, NULL}; top;) {
    td_node *first = worker(c, top->node, state);
    top = first ? td_arena_copy(c->arena, &(errand){first, top}, sizeof *top) : top->waiting;
  }
}

const td_layout *td_intern_layout(td_compiler *c, td_layout layout) {
  for (int i = 0; i < c->layout_count; i++)
    if (memcmp(c->layouts[i], &layout, sizeof layout) == 0) return c->layouts[i];
  const td_layout *copy = td_arena_copy(c->arena, &layout, sizeof layout);
  return TD_PUSH(c->arena, c->layouts, c->layout_count) = copy;
}

td_op_order *td_reported_order(td_compiler *c, const td_node *node) {
  td_order *order = &c->program->order;
  for (int i = 0; i < order->op_count; i++)
    if (order->ops[i].op == node->origin) return &order->ops[i];
  TD_PUSH(c->arena, order->ops, order->op_count) = (td_op_order){.op = node->origin};
  return &order->ops[order->op_count - 1];
}

void td_remark_here(td_compiler *c, const char *advice, const char *format, ...) {
  td_text text = {.arena = c->arena};
  va_list args;
  va_start(args, format);
  td_append_list(&text, format, args);
  va_end(args);
  td_program *program = c->program;
  for (int i = 0; i < program->remark_count; i++)
    if (program->remarks[i].loc.line == c->at.loc.line && strcmp(program->remarks[i].text, text.data) == 0) return;
  TD_PUSH(c->arena, program->remarks, program->remark_count) = (td_remark){c->at.loc, text.data, advice};
}

_Noreturn void td_give_up(td_compiler *c, td_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_fail_at_list(c->err, status, c->at.loc, c->ir->signature->name, format, args);
  va_end(args);
  longjmp(*c->arena->guard, (int)status);
}
