/* Kernels that reach for the wrong element. */
#ifndef EXAMPLES_BUGS_ADDRESSES_H
#define EXAMPLES_BUGS_ADDRESSES_H

#include "tandem/kernel.h"

/* A copy whose index map counts elements, as a pointer would, where it should count blocks. */
static inline void offset_as_block_index(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 8));
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(8), .index = td_dims(td_mul(i, 8))); /* BUG */
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(8), .index = td_dims(i));
  td_store(out, td_load(x));
}

/* Differences of neighbours. The last element has none to its right, and the load is not masked. */
static inline void slice_off_by_one(td_builder *b) {
  td_val start = td_mul(td_parallel(b, td_cdiv(td_extent(b, "x", 0), 8)), 8);
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(TD_WHOLE));
  td_ref out = td_output(b, "out", TD_F32, .block = td_dims(TD_WHOLE));
  td_val right = td_load(td_at(x, td_ds(td_add(start, 1), 8))); /* BUG */
  td_store(td_at(out, td_ds(start, 8)), td_sub(right, td_load(td_at(x, td_ds(start, 8)))));
}

/* An embedding table is asked for token numbers that count from 1. */
static inline void gather_past_the_table(td_builder *b) {
  td_ref tokens = td_input(b, "tokens", TD_I32);
  td_ref table = td_input(b, "table", TD_F32);
  td_ref out = td_output(b, "out", TD_F32);
  td_store(out, td_load(td_at(table, td_add(td_load(tokens), 1)))); /* BUG */
}

/* Picks a slot of a ring from a sample's position in a stream, which 32 bits cannot hold. */
static inline void position_in_32_bits(td_builder *b) {
  td_ref frames = td_input(b, "frames", TD_I32);
  td_ref ring = td_input(b, "ring", TD_F32);
  td_ref out = td_output(b, "out", TD_F32);
  td_val position = td_mul(td_load(frames), 1 << 29); /* BUG */
  td_store(out, td_load(td_at(ring, td_mod(position, td_extent(b, "ring", 0)))));
}

#endif
