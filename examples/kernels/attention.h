/* Attention, forward: out = softmax(q k^T / sqrt(head)) v, a block of keys at a time.

   q and out are f16[heads, queries, head], k and v f16[heads, keys, head]. With `causal`, the last query sees every key
   and each earlier one a key fewer. A query that sees none gives zeros. */
#ifndef EXAMPLES_KERNELS_ATTENTION_H
#define EXAMPLES_KERNELS_ATTENTION_H

#include "tandem/kernel.h"

#include <float.h>
#include <math.h>

static inline td_val attention_exp2(td_val x, bool exact) { return exact ? td_exp2(x) : td_exp2_approx(x); }

static inline void attention(td_builder *b) {
  bool causal = td_param(b, "causal", false), exact = td_param(b, "exact", false);
  int head = td_param(b, "head", 128), bk = td_param(b, "bk", 128);
  int bq = td_param(b, "bq", head <= 64 && !causal ? 192 : 128);
  double scale = 1 / (sqrt(head) * log(2));
  td_val heads = td_size(b, "heads"), queries = td_size(b, "queries"), keys = td_size(b, "keys");

  /* The last queries see the most keys, so their blocks start first. */
  td_val h = td_parallel(b, heads), blocks = td_cdiv(queries, bq);
  td_val i = td_sub(td_sub(blocks, 1), td_parallel(b, blocks));
  td_val first_limit = td_add(td_add(td_mul(i, bq), 1), td_sub(keys, queries));
  td_val keys_seen = causal ? td_min(td_add(first_limit, bq - 1), keys) : keys;
  td_val j = td_sequential(b, td_max(td_cdiv(keys_seen, bk), 1));

  td_dims q_shape = td_dims(heads, queries, head), q_block = td_dims(TD_SQUEEZED, bq, head);
  td_dims k_shape = td_dims(heads, keys, head), k_block = td_dims(TD_SQUEEZED, bk, head);
  td_ref q = td_input(b, "q", TD_F16, .shape = q_shape, .block = q_block, .index = td_dims(h, i, 0));
  td_ref k = td_input(b, "k", TD_F16, .shape = k_shape, .block = k_block, .index = td_dims(h, j, 0));
  td_ref v =
      td_input(b, "v", TD_F16, .shape = k_shape, .block = k_block, .index = td_dims(h, j, 0), .fill = td_number(0));
  td_ref out = td_output(b, "out", TD_F16, .shape = q_shape, .block = q_block, .index = td_dims(h, i, 0));
  td_ref top = td_scratch(b, "top", TD_F32, .block = td_dims(bq, 1));
  td_ref total = td_scratch(b, "total", TD_F32, .block = td_dims(bq, 1));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bq, head));

  /* A finite start keeps a row with no visible key clear of inf - inf. */
  TD_WHEN(td_is_first(j)) {
    td_store(top, -FLT_MAX);
    td_store(total, 0);
    td_store(acc, 0);
  }

  td_val key = td_add(td_iota(b, td_dims(1, bk), 1), td_mul(j, bk));
  td_val limit = causal ? td_add(td_iota(b, td_dims(bq, 1), 0), first_limit) : keys;
  td_val scores = td_select(td_lt(key, limit), td_dot(td_load(q), td_transpose(td_load(k))), -INFINITY);

  td_val new_top = td_max(td_load(top), td_mul(td_reduce_max(scores, .axes = td_axes(1), .keep_dims = true), scale));
  td_val weights = attention_exp2(td_fma(scores, scale, td_neg(new_top)), exact);
  td_val fade = attention_exp2(td_sub(td_load(top), new_top), exact);
  td_store(top, new_top);
  td_store(total, td_fma(td_load(total), fade, td_sum(weights, .axes = td_axes(1), .keep_dims = true)));
  td_store(acc, td_dot(td_cast(weights, TD_F16), td_load(v), .acc = td_mul(td_load(acc), fade)));

  TD_WHEN(td_is_last(j)) {
    td_val sum = td_load(total);
    td_store(out, td_cast(td_mul(td_load(acc), td_select(td_eq(sum, 0), 0, td_div(1, sum))), TD_F16));
  }
}

#endif
