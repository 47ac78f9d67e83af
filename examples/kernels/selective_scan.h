/* Mamba's selective scan. Each channel has a few states, which at each step decay and take in its input:

     step = softplus(delta),  h = exp(-step * exp(a_log)) * h + step * x * b,  out = the sum over states of c * h

   x, delta and out are [batch, channels, time] and b and c are [batch, time, states], of one float dtype. a_log is
   f32[channels, states]. */
#ifndef EXAMPLES_KERNELS_SELECTIVE_SCAN_H
#define EXAMPLES_KERNELS_SELECTIVE_SCAN_H

#include "tandem/kernel.h"

/* A step is the map h -> gain * h + push, and two in a row are another. */
static inline td_tuple compose_steps(td_tuple first, td_tuple second, const void *user) {
  (void)user;
  return td_tuple(td_mul(first.at[0], second.at[0]), td_fma(second.at[0], first.at[1], second.at[1]));
}

static inline td_val softplus(td_val x) {
  return td_select(td_gt(x, 20), x, td_log_approx(td_add(td_exp_approx(x), 1)));
}

static inline void selective_scan(td_builder *b) {
  int bc = td_param(b, "bc", 32), bt = td_param(b, "bt", 16), states = (int)td_static(td_extent(b, "a_log", 1));
  td_dtype dtype = td_operand_dtype(b, "x");
  td_val batch = td_size(b, "batch"), channels = td_size(b, "channels"), time = td_size(b, "time");
  td_prefer(b, "warps", 4);
  td_val n = td_parallel(b, batch);
  td_val d = td_parallel(b, td_cdiv(channels, bc));
  td_val t = td_sequential(b, td_cdiv(time, bt));

  td_dims shape = td_dims(batch, channels, time), block = td_dims(TD_SQUEEZED, bc, bt), index = td_dims(n, d, t);
  td_ref x = td_input(b, "x", dtype, .shape = shape, .block = block, .index = index);
  td_ref delta = td_input(b, "delta", dtype, .shape = shape, .block = block, .index = index);
  td_ref out = td_output(b, "out", dtype, .shape = shape, .block = block, .index = index);
  shape = td_dims(batch, time, states), block = td_dims(TD_SQUEEZED, bt, states), index = td_dims(n, t, 0);
  td_ref into = td_input(b, "b", dtype, .shape = shape, .block = block, .index = index);
  td_ref out_of = td_input(b, "c", dtype, .shape = shape, .block = block, .index = index);
  td_ref a_log = td_input(b, "a_log", TD_F32, .shape = td_dims(channels, states), .block = td_dims(bc, states),
                          .index = td_dims(d, 0));
  td_ref carry = td_scratch(b, "carry", TD_F32, .block = td_dims(bc, 1, states));
  TD_WHEN(td_is_first(t)) td_store(carry, 0);

  /* Tiles are [channels, steps, states]. The first step of each takes in the state so far. */
  td_val rate = td_expand(td_mul(td_exp(td_load(a_log)), -1.4426950408889634), 1);
  td_val step = softplus(td_cast(td_load(delta), TD_F32));
  td_val gain = td_exp2_approx(td_mul(td_expand(step, 2), rate));
  td_val push = td_mul(td_expand(td_mul(step, td_cast(td_load(x), TD_F32)), 2), td_cast(td_load(into), TD_F32));
  push = td_select(td_eq(td_iota(b, td_shape_of(push), 1), 0), td_fma(gain, td_load(carry), push), push);
  td_val h = td_associative_scan(compose_steps, td_tuple(gain, push), 1).at[1];
  td_store(carry, td_slice(h, TD_ALL, td_ds(bt - 1, 1)));
  td_store(out, td_cast(td_sum(td_mul(h, td_cast(td_load(out_of), TD_F32)), .axes = td_axes(2)), dtype));
}

#endif
