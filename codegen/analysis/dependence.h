/* Which nodes of a region must keep their order: by their arguments, and by the vars and memory that they touch. */
#ifndef TD_CODEGEN_ANALYSIS_DEPENDENCE_H
#define TD_CODEGEN_ANALYSIS_DEPENDENCE_H

#include "codegen/memory.h"

/* Whether `root` or a node in its regions touches a var, a buffer or an array; with `writes`, only if it writes. */
bool td_touches(const td_compiler *c, td_node *root, const td_node *state, bool writes);

/* A node and those ahead of it in its region that it depends on, the last first. */
typedef struct td_backward_slice {
  td_node **nodes;
  int count;
} td_backward_slice;

td_backward_slice td_slice_of(td_compiler *c, td_node *node);
/* Call it for each earlier node in turn, going backward. Returns whether that one joins the slice. */
bool td_grow_slice(td_compiler *c, td_backward_slice *slice, td_node *earlier);
/* Moves the first `count` of a slice's nodes to the cursor. */
void td_move_slice(td_ir *ir, const td_backward_slice *slice, int count);
/* Whether a copy stands ahead of `user`, or could be moved there with its buffer and stable values alone. */
bool td_move_copy_ahead(td_compiler *c, td_node *copy, td_node *user);

/* An asynchronous MMA, such as wgmma. */
static inline bool td_is_async_mma(const td_node *node) {
  return node->op == TD_OP_MMA && node->attrs.mma->form.unit->reads_shared;
}
/* Whether `root` or a node in its regions reads a tensor core's sums, and so must wait for them. */
bool td_reads_sums(td_node *root);
bool td_contains(td_node *root, td_op op);
static inline bool td_is_counted_loop(const td_node *node) {
  return node->op == TD_OP_FOR && !td_has_flag(node, TD_FLAG_TASKS);
}
/* By id, what the addresses and masks of loads are made from, and the loops and branches around those loads. A producer
   must be able to compute these by itself. */
bool *td_find_indices(td_compiler *c);

#endif
