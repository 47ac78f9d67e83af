/* Side tables over an IR's nodes, and a walk over their arguments that needs no stack. */
#ifndef TD_CORE_IR_TABLE_H
#define TD_CORE_IR_TABLE_H

#include "core/ir/ir.h"

/* Maps the nodes of one IR to pointers. Zero is an empty table. */
typedef struct td_table {
  void **at;
  int capacity;
} td_table;

static inline void *td_lookup(const td_table *table, const td_node *node) {
  return node->id < table->capacity ? table->at[node->id] : NULL;
}
void td_remember(td_arena *arena, td_table *table, const td_node *node, void *value);

/* Every node, in program order, and then NULL. */
td_node **td_nodes_in_order(td_ir *ir, int *count);
/* Runs over the nodes that there are now, whatever the body adds, moves or removes. */
#define TD_WALK_SAFE(node, ir) \
  for (td_node **node##_at = td_nodes_in_order(ir, &(int){0}), *node; (node = *node##_at); node##_at++)

/* Does a node's work and returns NULL, or returns a node whose work must come first. */
typedef td_node *td_visitor(td_node *node, void *state);
/* Stands in for recursion over arguments, since a chain of ops can be far deeper than the stack. */
void td_work_back(td_arena *arena, td_node *node, td_visitor *visitor, void *state);

#endif
