#ifndef TD_CODEGEN_ANALYSIS_CONFLICTS_H
#define TD_CODEGEN_ANALYSIS_CONFLICTS_H

#include "codegen/memory.h"

/* Whether a load or a store has no mask, and the very elements of `write`. */
bool td_is_same_place(const td_node *access, const td_node *write);
/* Whether two accesses of one region are sure to have no element in common. */
bool td_miss_each_other(td_compiler *c, const td_node *a, const td_node *b);

/* The elements that a load or a store reaches, if that can be told; else NULL. Each thread moves its own, `width` at a
   time, unless that is 0. */
const struct td_touched *td_touched_by(td_compiler *c, const td_node *access, int width);
/* For touches of memories that overlap, of which one writes. What is computed within at most `steady_depth` loops has
   one value for both. */
bool td_need_barrier(const td_touch *a, const td_touch *b, int steady_depth);
/* That depth, for touches in different steps of a loop. */
int td_steady_depth(const td_node *loop);

#endif
