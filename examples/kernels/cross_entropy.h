/* Cross-entropy and its gradient in one kernel, with no array of probabilities between them.

   logits and out, the gradient, are [rows, classes] of any float dtype, targets i32[rows] and loss f32[rows]. A row
   whose target is negative is ignored: its loss and its gradient are zero. */
#ifndef EXAMPLES_KERNELS_CROSS_ENTROPY_H
#define EXAMPLES_KERNELS_CROSS_ENTROPY_H

#include "tandem/kernel.h"

#include <float.h>
#include <math.h>

static inline void cross_entropy(td_builder *b) {
  int piece = td_param(b, "piece", 8192);
  td_dtype dtype = td_operand_dtype(b, "logits");
  td_val rows = td_size(b, "rows"), classes = td_size(b, "classes"), row = td_parallel(b, rows);
  td_dims shape = td_dims(rows, classes), one_row = td_dims(TD_SQUEEZED, TD_WHOLE), one = td_dims(TD_SQUEEZED);
  td_ref logits = td_input(b, "logits", dtype, .shape = shape, .block = one_row, .index = td_dims(row, 0),
                           .fill = td_number(-INFINITY));
  td_ref out = td_output(b, "out", dtype, .shape = shape, .block = one_row, .index = td_dims(row, 0));
  td_ref loss = td_output(b, "loss", TD_F32, .shape = td_dims(rows), .block = one, .index = td_dims(row));
  td_val target = td_load(td_input(b, "targets", TD_I32, .shape = td_dims(rows), .block = one, .index = td_dims(row)));
  td_val counts = td_ge(target, 0);

  /* The first pass keeps a running maximum, and rescales the sum whenever that grows. */
  td_ref top = td_var(b, "top", -FLT_MAX), total = td_var(b, "total", 0.0);
  TD_FOR(b, start, 0, classes, piece) {
    td_val is_class = td_lt(td_add(start, td_arange(b, piece)), classes);
    td_val x = td_cast(td_load(td_at(logits, td_ds(start, piece)), .mask = is_class), TD_F32);
    td_val new_top = td_max(td_load(top), td_reduce_max(x)), fade = td_exp_approx(td_sub(td_load(top), new_top));
    td_store(total, td_fma(td_load(total), fade, td_sum(td_exp_approx(td_sub(x, new_top)))));
    td_store(top, new_top);
  }
  td_val log_total = td_log(td_load(total)), scale = td_select(counts, td_div(1, td_load(total)), 0);
  td_val chosen = td_cast(td_load(td_at(logits, target), .mask = counts), TD_F32);
  td_store(loss, td_select(counts, td_sub(log_total, td_sub(chosen, td_load(top))), 0));

  TD_FOR(b, start, 0, classes, piece) {
    td_val column = td_add(start, td_arange(b, piece)), is_class = td_lt(column, classes);
    td_val x = td_cast(td_load(td_at(logits, td_ds(start, piece)), .mask = is_class), TD_F32);
    td_val chance = td_mul(td_exp_approx(td_sub(x, td_load(top))), scale);
    td_val gradient = td_select(td_eq(column, target), td_sub(chance, 1), chance);
    td_store(td_at(out, td_ds(start, piece)), td_cast(gradient, dtype), .mask = is_class);
  }
}

#endif
