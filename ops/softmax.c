/* exp(x - max(x)) / sum(exp(x - max(x))) along one axis. */
#include "ops/rows.h"

#include <math.h>

/* The hardware's exponential is several times cheaper, and its error is far below a 16-bit result's rounding. */
static td_val exponential(const td_rows *rows, td_val x) {
  bool is_exact = td_param(rows->builder, "exact", td_dtype_size(td_dtype_of(rows->out)) > 2);
  return is_exact || rows->working != TD_F32 ? td_exp(x) : td_exp2_approx(td_mul(x, M_LOG2E));
}

/* Two passes: the first keeps a running maximum, and rescales the sum whenever that grows. */
static void softmax_in_pieces(const td_rows *rows) {
  td_ref top = td_row_var(rows, "top", rows->working, -INFINITY), total = td_row_var(rows, "total", rows->working, 0);
  TD_EACH_PIECE(start, rows) {
    td_val x = td_inside_row(rows, start, td_piece_of_x(rows, start), td_number(-INFINITY));
    td_val new_top = td_max(td_load(top), td_reduce_max(x, TD_ALONG_ROWS));
    td_val shift = td_select(td_eq(new_top, -INFINITY), 0, new_top),
           fade = exponential(rows, td_sub(td_load(top), shift));
    td_store(total, td_fma(td_load(total), fade, td_sum(exponential(rows, td_sub(x, shift)), TD_ALONG_ROWS)));
    td_store(top, new_top);
  }
  td_val shift = td_load(top), scale = td_div(1, td_load(total));
  TD_EACH_PIECE(start, rows)
    td_store_piece(rows, start, td_mul(exponential(rows, td_sub(td_piece_of_x(rows, start), shift)), scale));
}

static void softmax(td_builder *b) {
  td_rows rows = td_declare_rows(b, td_working_dtype(td_operand_dtype(b, "x")), false);
  if (rows.piece) {
    softmax_in_pieces(&rows);
    return;
  }
  td_val weights = exponential(&rows, td_sub(rows.tile, td_reduce_max(rows.tile, TD_ALONG_ROWS)));
  td_store_piece(&rows, td_number(0), td_mul(weights, td_div(1, td_sum(weights, TD_ALONG_ROWS))));
}

td_operator td_softmax_operator = {
    .info = {"softmax", "x= [axis=-1] [exact=1] out=: exp(x) / sum(exp(x)) along an axis", 1, 2, {"x", "out"}},
    .settings = {TD_AXIS_SETTING},
    .infer = td_infer_like_x,
    .plan = td_rows_plan,
    .body = softmax,
};
