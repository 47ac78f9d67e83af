/* Refs in the traced form. A ref's type is its logical shape, with a side of 0 where it spans a whole axis of its
   array.

   BLOCK    has three arguments for each dimension d of its array. axes[d] is the ref's axis there, or -1 if d is
            squeezed.
   SCRATCH  and BLOCK hold their fill in `bits`, under TD_FLAG_FILL_STATED, and the transforms that they state.
   VIEW     takes start[a] + steps[a] * i[axes[a]] along axis a of the ref under it, or start[a] alone where axes[a] is
            -1. With no start it takes all of that axis. A start that is a tile, of the view's shape, gathers. */
#ifndef TD_CORE_IR_REF_H
#define TD_CORE_IR_REF_H

#include "core/ir/storage.h"

typedef enum td_block_arg { TD_BLOCK_EXTENTS, TD_BLOCK_INDICES, TD_BLOCK_OFFSETS, TD_BLOCK_ARGS } td_block_arg;

static inline int td_block_rank(const td_node *block) { return block->arg_count / TD_BLOCK_ARGS; }
/* One for each dimension of the array. */
static inline td_node **td_block_args(const td_node *block, td_block_arg which) {
  return &block->args[(int)which * td_block_rank(block)];
}

/* Whether a fill says that what lies past the array's edge is undefined, as it is in Pallas. */
bool td_is_undefined_fill(const td_node *block);
/* Whether the kernel has said what lies there, so that the block may miss its array. */
static inline bool td_defines_fill(const td_node *block) {
  return block->attrs.flags & TD_FLAG_FILL_STATED && !td_is_undefined_fill(block);
}

static inline bool td_is_ref(const td_node *node) {
  return node->op == TD_OP_BLOCK || node->op == TD_OP_SCRATCH || node->op == TD_OP_VIEW;
}

typedef struct td_root_axis {
  int axis;       /* of the ref, or -1 where a view has dropped this one */
  int64_t step;   /* it stops growing past INT32_MAX */
  uint64_t start; /* the constant part of it */
} td_root_axis;

/* A ref's whole stack: the stated transforms of its root, and all its views folded into one. */
typedef struct td_ref_stack {
  const td_node *root; /* the BLOCK or the SCRATCH */
  int depth;           /* the number of views */
  bool gathers;
  td_root_axis along[TD_MAX_RANK]; /* each axis of the root */
} td_ref_stack;

td_ref_stack td_stack_of(const td_node *ref);

#endif
