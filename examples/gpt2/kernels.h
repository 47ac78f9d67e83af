/* The model's own kernels. Attention, layer norm, the GEMM and argmax are ready operators. */
#ifndef EXAMPLES_GPT2_KERNELS_H
#define EXAMPLES_GPT2_KERNELS_H

#include "tandem/kernel.h"

#include <math.h>

/* out[t] = words[tokens[t]] + places[t] */
static inline void embed(td_builder *b) {
  td_val t = td_parallel(b, td_extent(b, "tokens", 0));
  td_val token = td_load(td_at(td_input(b, "tokens", TD_I64), t));
  td_dims row = td_dims(TD_SQUEEZED, TD_WHOLE);
  td_ref word = td_input(b, "words", TD_NO_DTYPE, .block = row, .index = td_dims(token, 0));
  td_ref place = td_input(b, "places", TD_NO_DTYPE, .block = row, .index = td_dims(t, 0));
  td_store(td_output(b, "out", TD_NO_DTYPE, .block = row, .index = td_dims(t, 0)),
           td_add(td_load(word), td_load(place)));
}

static inline td_val gelu(td_builder *b, td_val z) {
  double slope = sqrt(2 / M_PI);
  td_val inner = td_mul(z, td_fma(td_mul(z, z), 0.044715 * slope, slope)), half = td_mul(z, 0.5);
  return td_fma(half, td_param(b, "exact", false) ? td_tanh(inner) : td_tanh_approx(inner), half);
}

/* The GEMM's epilogues. */
static inline td_val with_gelu(td_builder *b, td_val product, const td_val *inputs, const void *user) {
  (void)inputs, (void)user;
  return gelu(b, product);
}

static inline td_val with_residual(td_builder *b, td_val product, const td_val *inputs, const void *user) {
  (void)b, (void)user;
  return td_add(product, td_cast(inputs[0], TD_F32));
}

static inline td_val load_f32(td_ref ref) { return td_cast(td_load(ref), TD_F32); }

/* A linear layer for one token, which is bound by launches and not by arithmetic. So each block repeats the layer norm
   before it, if there is one. "a" is [1, K], "b" is [N, K], and "out" is [1, N]. */
static inline void linear_for_one_token(td_builder *b) {
  int rows = td_param(b, "rows", 4);
  td_val k = td_size(b, "k"), n = td_size(b, "n"), j = td_parallel(b, td_cdiv(n, rows));
  td_val weights = load_f32(
      td_input(b, "b", TD_NO_DTYPE, .shape = td_dims(n, k), .block = td_dims(rows, k), .index = td_dims(j, 0)));
  td_val x = load_f32(td_input(b, "a", TD_NO_DTYPE, .shape = td_dims(1, k)));
  if (td_has(b, "gain")) {
    x = td_sub(x, td_div(td_sum(x), td_cast(k, TD_F32)));
    x = td_mul(x, td_rsqrt(td_add(td_div(td_sum(td_mul(x, x)), td_cast(k, TD_F32)), 1e-5)));
    x = td_fma(x, load_f32(td_input(b, "gain", TD_NO_DTYPE)), load_f32(td_input(b, "shift", TD_NO_DTYPE)));
  }
  td_val y = td_sum(td_mul(weights, x), .axes = td_axes(1));
  if (td_has(b, "bias"))
    y = td_add(y, load_f32(td_input(b, "bias", TD_NO_DTYPE, .shape = td_dims(n), .block = td_dims(rows),
                                    .index = td_dims(j))));
  if (td_param(b, "gelu", false)) y = gelu(b, y);

  td_dims block = td_dims(TD_SQUEEZED, rows), index = td_dims(0, j);
  bool adds = td_has(b, "residual");
  if (adds) y = td_add(y, load_f32(td_input(b, "residual", TD_NO_DTYPE, .block = block, .index = index)));
  td_ref out = td_output(b, "out", TD_NO_DTYPE, .shape = td_dims(1, n), .block = block, .index = index,
                         .alias = adds ? "residual" : NULL);
  td_store(out, td_cast(y, td_dtype_of(out)));
}

#endif
