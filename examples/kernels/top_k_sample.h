/* Draws a token from the softmax of each row's k greatest logits, reading the row once.

   The row is folded into columns. Its k greatest lie in the k columns with the greatest maxima, so only those are
   looked at again. The winner has the greatest logit / temperature + noise, which for Gumbel noise is a fair draw.

   logits is [rows, tokens], of any float dtype, noise is f32[rows, k], and out is i32[rows]. */
#ifndef EXAMPLES_KERNELS_TOP_K_SAMPLE_H
#define EXAMPLES_KERNELS_TOP_K_SAMPLE_H

#include <math.h>

#include "tandem/kernel.h"

static inline void top_k_sample(td_builder *b) {
  int columns = td_param(b, "columns", 2048), lines = td_param(b, "lines", 16);
  int k = (int)td_static(td_extent(b, "noise", 1)), tokens = (int)td_static(td_extent(b, "logits", 1));
  td_val rows = td_size(b, "rows");
  td_val i = td_parallel(b, rows);
  td_prefer(b, "warps", 16);
  td_ref logits = td_input(b, "logits", TD_NO_DTYPE, .shape = td_dims(rows, tokens),
                           .block = td_dims(TD_SQUEEZED, TD_WHOLE), .index = td_dims(i, 0));
  td_ref noise =
      td_input(b, "noise", TD_F32, .shape = td_dims(rows, k), .block = td_dims(TD_SQUEEZED, k), .index = td_dims(i, 0));
  td_ref out = td_output(b, "out", TD_I32, .shape = td_dims(rows), .block = td_dims(TD_SQUEEZED), .index = td_dims(i));

  td_ref maxima = td_var(b, "maxima", td_full(b, TD_F32, td_dims(columns), -INFINITY));
  TD_FOR(b, start, 0, tokens, lines * columns)
    for (int line = 0; line < lines; line++) {
      td_val first = td_add(start, line * columns), is_token = td_lt(td_add(first, td_arange(b, columns)), tokens);
      td_val piece = td_cast(td_load(td_at(logits, td_ds(first, columns)), .mask = is_token), TD_F32);
      td_store(maxima, td_max(td_load(maxima), td_select(is_token, piece, -INFINITY)));
    }

  td_val best_columns = td_top_k(td_load(maxima), k, 0).at[1];
  td_val line_starts = td_mul(td_arange(b, (tokens + columns - 1) / columns), columns);
  td_val places = td_add(td_expand(line_starts, 1), best_columns), is_token = td_lt(places, tokens);
  td_val candidates = td_select(is_token, td_cast(td_load(td_at(logits, places), .mask = is_token), TD_F32), -INFINITY);
  td_tuple best = td_top_k(td_reshape(candidates, td_dims(-1)), k, 0);

  td_val temperature = td_has(b, "temperature") ? td_scalar(b, "temperature", TD_F32) : td_number(1);
  td_val winner = td_argmax(td_add(td_div(best.at[0], temperature), td_load(noise)), .keep_dims = true);
  td_val candidate = td_take_along_axis(best.at[1], winner, 0);
  td_val column = td_take_along_axis(best_columns, td_mod(candidate, k), 0);
  td_store(out, td_cast(td_slice(td_add(td_mul(td_floor_div(candidate, k), columns), column), 0), TD_I32));
}

#endif
