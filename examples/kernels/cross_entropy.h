/* Cross-entropy and its gradient in one kernel, with no array of probabilities between them.

   logits and out, the gradient, are [rows, classes] of any float dtype, targets i32[rows] and loss f32[rows]. A row
   whose target is negative is ignored: its loss and its gradient are zero. */
#ifndef EXAMPLES_KERNELS_CROSS_ENTROPY_H
#define EXAMPLES_KERNELS_CROSS_ENTROPY_H

#include "tandem/kernel.h"

#include <float.h>
#include <math.h>

static inline void cross_entropy(td_builder *b) {
  td_dtype dtype = td_operand_dtype(b, "logits");
  td_val rows = td_size(b, "rows"), classes = td_extent(b, "logits", 1);
  int piece = td_param(b, "piece", 8192);
  td_val pieces = td_cdiv(classes, piece);

  /* The second pass over a row goes backwards, so that it starts with the pieces that are still in the cache. */
  td_val row = td_parallel(b, rows);
  td_val step = td_sequential(b, td_mul(pieces, 2)), is_summing = td_lt(step, pieces);
  td_val j = td_min(step, td_sub(td_sub(td_mul(pieces, 2), 1), step));

  td_dims shape = td_dims(rows, classes), block = td_dims(TD_SQUEEZED, piece), one = td_dims(TD_SQUEEZED);
  td_ref logits = td_input(b, "logits", dtype, .shape = shape, .block = block, .index = td_dims(row, j),
                           .fill = td_number(-INFINITY));
  td_ref targets = td_input(b, "targets", TD_I32, .shape = td_dims(rows), .block = one, .index = td_dims(row));
  td_ref out = td_output(b, "out", dtype, .shape = shape, .block = block, .index = td_dims(row, j));
  td_ref loss = td_output(b, "loss", TD_F32, .shape = td_dims(rows), .block = one, .index = td_dims(row));
  td_ref top = td_scratch(b, "top", TD_F32), total = td_scratch(b, "total", TD_F32);
  TD_WHEN(td_is_first(step)) {
    td_store(top, -FLT_MAX);
    td_store(total, 0);
    td_store(loss, 0, .mask = td_lt(td_load(targets), 0));
  }

  td_val x = td_cast(td_load(logits), TD_F32);
  TD_WHEN(is_summing) {
    /* The sum is rescaled whenever the running maximum grows. */
    td_val new_top = td_max(td_load(top), td_reduce_max(x)), fade = td_exp_approx(td_sub(td_load(top), new_top));
    td_store(total, td_fma(td_load(total), fade, td_sum(td_exp_approx(td_sub(x, new_top)))));
    td_store(top, new_top);
  } else {
    td_val target = td_load(targets), place = td_sub(target, td_mul(j, piece));
    td_val scale = td_select(td_ge(target, 0), td_div(1, td_load(total)), 0);
    td_val chance = td_mul(td_exp_approx(td_sub(x, td_load(top))), scale);
    td_store(out, td_cast(td_select(td_eq(td_arange(b, piece), place), td_sub(chance, 1), chance), dtype));
    TD_WHEN(td_and(td_ge(place, 0), td_lt(place, piece))) {
      td_val chosen = td_cast(td_load(td_at(logits, place)), TD_F32);
      td_store(loss, td_sub(td_log(td_load(total)), td_sub(chosen, td_load(top))));
    }
  }
}

#endif
