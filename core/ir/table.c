#include "core/ir/table.h"

#include "core/base/integer.h"

void td_remember(td_arena *arena, td_table *table, const td_node *node, void *value) {
  if (node->id >= table->capacity) {
    int capacity = 2 * (int)td_larger(node->id, 64);
    void **at = TD_NEW(arena, void *, capacity);
    for (int i = 0; i < table->capacity; i++) at[i] = table->at[i];
    *table = (td_table){at, capacity};
  }
  table->at[node->id] = value;
}

typedef struct work_item {
  td_node *node;
  const struct work_item *waiting;
} work_item;

void td_work_back(td_arena *arena, td_node *node, td_visitor *visitor, void *state) {
  for (const work_item *top = &(work_item){node, NULL}; top;) {
    td_node *first = visitor(top->node, state);
    top = first ? td_arena_copy(arena, &(work_item){first, top}, sizeof *top) : top->waiting;
  }
}

td_node **td_nodes_in_order(td_ir *ir, int *count) {
  td_node **nodes = TD_NEW(ir->arena, td_node *, ir->node_count + 1);
  *count = 0;
  TD_WALK(node, &ir->top) nodes[(*count)++] = node;
  return nodes;
}
