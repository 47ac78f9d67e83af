/* out[M, N] = a[M, K] w[N, K]^T, where w is held in 4 bits and becomes f16 only on the chip.

   Each group of 128 weights along K has one scale, in f16[N, K / 128], and 64 bytes of `packed`, which is u8[N, K / 2].
   Byte j holds weight j in its low half and weight j + 64 in its high half. A weight is (its 4 bits - 8) * its scale.
 */
#ifndef EXAMPLES_KERNELS_GEMM_INT4_H
#define EXAMPLES_KERNELS_GEMM_INT4_H

#include "tandem/kernel.h"

enum { INT4_GROUP = 128, INT4_BYTES = INT4_GROUP / 2 };

/* 0x6400 is 1024 in f16, where the last place is worth 1: so an OR and a subtraction do the work of a conversion. */
static inline td_val int4_weights(td_val four_bits, td_val scales) {
  return td_mul(td_sub(td_bitcast(td_or(four_bits, 0x6400), TD_F16), 1024 + 8), scales);
}

static inline void gemm_int4(td_builder *b) {
  td_val m = td_extent(b, "a", 0), n = td_size(b, "n"), groups = td_size(b, "groups");
  int bm = td_param(b, "bm", td_static(td_le(m, 16)) ? 16 : 128), bn = td_param(b, "bn", bm > 16 ? 128 : 64);
  td_val i = td_parallel(b, td_cdiv(m, bm));
  td_val j = td_parallel(b, td_cdiv(n, bn));
  td_val group = td_reduction(b, td_max(groups, 1));
  if (bm == 16) td_prefer(b, "split", 4), td_prefer(b, "stages", 4); /* few blocks alone would not fill a GPU */

  td_ref a = td_input(b, "a", TD_F16, .shape = td_dims(m, td_mul(groups, INT4_GROUP)), .block = td_dims(bm, INT4_GROUP),
                      .index = td_dims(i, group));
  td_ref packed = td_input(b, "packed", TD_U8, .shape = td_dims(n, td_mul(groups, INT4_BYTES)),
                           .block = td_dims(bn, INT4_BYTES), .index = td_dims(j, group));
  td_ref scales =
      td_input(b, "scales", TD_F16, .shape = td_dims(n, groups), .block = td_dims(bn, 1), .index = td_dims(j, group));
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(m, n), .block = td_dims(bm, bn), .index = td_dims(i, j));

  /* It computes the transpose of its block, since tensor cores take only their left operand from registers. */
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bn, bm), .combine = "add");
  TD_WHEN(td_is_first(group)) td_store(acc, 0);
  td_val bytes = td_cast(td_load(packed), TD_U16), scale = td_load(scales);
  for (int half = 0; half < 2; half++) {
    td_val weights = int4_weights(half ? td_shr(bytes, 4) : td_and(bytes, 15), scale);
    td_val inputs = td_load(td_at(a, TD_ALL, td_ds(half * INT4_BYTES, INT4_BYTES)));
    td_store(acc, td_dot(weights, td_transpose(inputs), .acc = td_load(acc)));
  }
  TD_WHEN(td_is_last(group)) td_store(out, td_transpose(td_cast(td_load(acc), TD_F16)));
}

#endif
