/* A fast path for elementwise kernels. Where a point only maps its input windows to its output windows, finding the
   operands costs half as much as the loops do. The next points along the last axis call the same loops at addresses
   that move evenly, so this records the calls of two points and extrapolates those of the rest. */
#ifndef TD_INTERP_FAST_FORWARD_H
#define TD_INTERP_FAST_FORWARD_H

#include "interp/worker.h"

/* Whether the steps of a point are of that kind. */
bool td_suits_fast_forward(td_arena *arena, const td_interp_plan *plan, const td_listing *listing);
/* Whether this run's listing, arrays and points allow it. */
bool td_allows_fast_forward(const td_grid_run *run);
/* After a point has run: runs any number of the next ones, short of `end`, and leaves worker->point at the last. */
void td_fast_forward(td_worker *worker, int64_t end);
/* While worker->recording is set: this call of a loop does the work of so many steps. */
void td_record_pass(td_worker *worker, int steps, td_loop *loop, char *out, const td_loop_operand *in, int in_count,
                    int64_t groups);

#endif
