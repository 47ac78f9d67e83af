/* Kernels whose result depends on which parallel point runs first. */
#ifndef EXAMPLES_BUGS_RACES_H
#define EXAMPLES_BUGS_RACES_H

#include "tandem/kernel.h"

/* A sum whose axis of blocks is declared parallel: every point stores its own part to the one cell. */
static inline void sum_over_a_parallel_axis(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 8));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(8), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32);
  td_store(out, td_sum(td_load(x))); /* BUG */
}

/* Smoothing in place: each point reads an element that its neighbour overwrites. */
static inline void stencil_in_place(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 8));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(9), .offset = td_dims(td_mul(i, 8)), .fill = td_number(0));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(8), .index = td_dims(i), .alias = "x");
  td_val sum = td_add(td_load(td_at(x, td_ds(0, 8))), td_load(td_at(x, td_ds(1, 8))));
  td_store(out, td_mul(sum, 0.5)); /* BUG */
}

/* A transpose that is right, until it is called with one array for both operands. */
static inline void transpose_onto_itself(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 4)), j = td_parallel(b, td_cdiv(td_extent(b, "x", 1), 4));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(4, 4), .index = td_dims(i, j));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(4, 4), .index = td_dims(j, i)); /* BUG */
  td_store(out, td_transpose(td_load(x)));
}

#endif
