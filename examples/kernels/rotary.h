/* Rotary position embedding. Elements d and d + head / 2 of a head are a point in the plane, turned by its token's
   angle.

   x and out are [tokens, heads, head], of any float dtype. cos and sin are f32[tokens, head / 2]. */
#ifndef EXAMPLES_KERNELS_ROTARY_H
#define EXAMPLES_KERNELS_ROTARY_H

#include "tandem/kernel.h"

static inline void rotary(td_builder *b) {
  int bt = td_param(b, "bt", 1), bh = td_param(b, "bh", 16), half = (int)td_static(td_extent(b, "cos", 1));
  td_dtype dtype = td_operand_dtype(b, "x");
  td_val tokens = td_size(b, "tokens"), heads = td_size(b, "heads");
  td_val t = td_parallel(b, td_cdiv(tokens, bt));
  td_val h = td_parallel(b, td_cdiv(heads, bh));

  td_dims shape = td_dims(tokens, heads, 2 * half), block = td_dims(bt, bh, 2 * half);
  td_ref x = td_input(b, "x", dtype, .shape = shape, .block = block, .index = td_dims(t, h, 0));
  td_ref out = td_output(b, "out", dtype, .shape = shape, .block = block, .index = td_dims(t, h, 0));
  td_dims angles = td_dims(tokens, half), angle_block = td_dims(bt, half);
  td_ref cosines = td_input(b, "cos", TD_F32, .shape = angles, .block = angle_block, .index = td_dims(t, 0));
  td_ref sines = td_input(b, "sin", TD_F32, .shape = angles, .block = angle_block, .index = td_dims(t, 0));

  td_val c = td_expand(td_load(cosines), 1), s = td_expand(td_load(sines), 1);
  td_val re = td_cast(td_load(td_at(x, TD_ALL, TD_ALL, td_ds(0, half))), TD_F32);
  td_val im = td_cast(td_load(td_at(x, TD_ALL, TD_ALL, td_ds(half, half))), TD_F32);
  td_store(td_at(out, TD_ALL, TD_ALL, td_ds(0, half)), td_cast(td_sub(td_mul(re, c), td_mul(im, s)), dtype));
  td_store(td_at(out, TD_ALL, TD_ALL, td_ds(half, half)), td_cast(td_add(td_mul(im, c), td_mul(re, s)), dtype));
}

#endif
