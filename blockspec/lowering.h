/* What the two halves of td_bind_blocks share: grid.c places nodes, and windows.c turns refs into coordinates. */
#ifndef TD_BLOCKSPEC_LOWERING_H
#define TD_BLOCKSPEC_LOWERING_H

#include "blockspec/blockspec.h"
#include "core/ir/range.h"
#include "core/ir/shorthand.h"

typedef struct td_lowering {
  td_ir *ir;
  td_node *grid;
  td_region *region;           /* where the next node goes */
  const td_node *traced;       /* the node that is being lowered */
  td_node **values;            /* by traced id */
  struct td_placed_ref **refs; /* by traced id */
  td_ranges *ranges;           /* of the traced form */
  td_node *arrays[TD_MAX_OPERANDS];
} td_lowering;

/* Adds `model` as it is. */
td_node *td_lower_append(td_lowering *l, td_node model);
/* Adds it through td_make_hoisted. */
td_node *td_lower_pure(td_lowering *l, td_node model);
td_node *td_lower_int(td_lowering *l, int64_t value);
/* An op on two i64, either of which may be a tile. */
td_node *td_lower_binary(td_lowering *l, td_op op, td_node *x, td_node *y);

/* A BLOCK, SCRATCH, VIEW, START, LOAD, STORE or ATOMIC. Gives its value, if it has one. */
td_node *td_lower_memory_op(td_lowering *l, const td_node *node);

#endif
