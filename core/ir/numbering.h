/* Building IR with constants folded and equal nodes shared. */
#ifndef TD_CORE_IR_NUMBERING_H
#define TD_CORE_IR_NUMBERING_H

#include "core/ir/ir.h"

/* Start with `td_numbering numbering = {.ir = ir}`. */
typedef struct td_numbering {
  td_ir *ir;
  td_node **slots;
  size_t capacity, count;
} td_numbering;

/* CONST, SIZE and SCALAR of rank 0. They stand at the head of the top region, and print where they are used. */
bool td_is_leaf(const td_node *node);
/* Whether this is an integer division whose divisor may be zero, which the checked mode reports where it stands. */
bool td_may_divide_by_zero(const td_node *node);

/* A node with the value of `model`, which must be well typed: a constant, one of its arguments, an equal node that is
   visible in `region`, or else a copy put ahead of `before`. Nodes must come in program order within each region. */
td_node *td_shared_node(td_numbering *numbering, td_region *region, td_node *before, const td_node *model);

#endif
