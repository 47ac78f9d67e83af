/* Kernels that read what nothing wrote, or leave part of their output unwritten. */
#ifndef EXAMPLES_BUGS_UNWRITTEN_H
#define EXAMPLES_BUGS_UNWRITTEN_H

#include "tandem/kernel.h"

/* A matrix product whose accumulator is never set to zero. */
static inline void accumulator_not_cleared(td_builder *b) {
  td_val step = td_sequential(b, td_cdiv(td_extent(b, "a", 1), 16));
  td_ref lhs = td_input(b, "a", TD_F32, .block = td_dims(16, 16), .index = td_dims(0, step));
  td_ref rhs = td_input(b, "b", TD_F32, .block = td_dims(16, 16), .index = td_dims(step, 0));
  td_ref out = td_output(b, "out", TD_F32);
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(16, 16));
  td_store(acc, td_dot(td_load(lhs), td_load(rhs), .acc = td_load(acc))); /* BUG */
  TD_WHEN(td_is_last(step)) td_store(out, td_load(acc));
}

/* Column sums. Only the very first block of the output is cleared, not the first at each parallel point. */
static inline void cleared_on_the_wrong_axis(td_builder *b) {
  td_val j = td_parallel(b, td_cdiv(td_extent(b, "x", 1), 8)), row = td_sequential(b, td_extent(b, "x", 0));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(TD_SQUEEZED, 8), .index = td_dims(row, j));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(8), .index = td_dims(j));
  TD_WHEN(td_and(td_eq(j, 0), td_eq(row, 0))) td_store(out, 0);
  td_store(out, td_add(td_load(out), td_load(x))); /* BUG */
}

/* The grid is rounded down, so the last few elements have no block. */
static inline void grid_rounded_down(td_builder *b) {
  td_val i = td_parallel(b, td_floor_div(td_extent(b, "x", 0), 8));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(8), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(8), .index = td_dims(i)); /* BUG */
  td_store(out, td_mul(td_load(x), 2));
}

#endif
