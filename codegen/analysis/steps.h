/* How a loop's loads move from one step to the next. */
#ifndef TD_CODEGEN_ANALYSIS_STEPS_H
#define TD_CODEGEN_ANALYSIS_STEPS_H

#include "codegen/memory.h"

static inline int td_side_along(const td_node *access, int dim) {
  return access->attrs.axes[dim] < 0 ? 1 : access->type.shape[access->attrs.axes[dim]];
}
/* The step of a FOR, if that is a small constant and the index is far from wrapping; else 0. */
int64_t td_fixed_step(td_compiler *c, const td_node *loop);
/* Of a dense load from an array that is only read: the one dimension along which each step's block follows on from the
   last one's. Else -1. */
int td_advancing_dim(const td_compiler *c, const td_node *read, const td_node *loop, int64_t step);

#endif
