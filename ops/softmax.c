/* exp(x - max(x)) / sum(exp(x - max(x))) along one axis. */
#include "ops/rows.h"

#include <math.h>

static td_val row_max(td_val x) { return td_reduce_max(x, .axes = td_axes(1), .keep_dims = true); }
static td_val row_sum(td_val x) { return td_sum(x, .axes = td_axes(1), .keep_dims = true); }

/* Two passes: the first keeps a running maximum, and rescales the sum whenever that grows. */
static void softmax_in_pieces(td_builder *b, const td_rows *rows, td_ref x, td_ref out, td_dtype working) {
  td_val lowest = td_number(-INFINITY);
  td_ref top = td_var(b, "top", td_full(b, working, td_dims(rows->count, 1), lowest));
  td_ref total = td_var(b, "total", td_full(b, working, td_dims(rows->count, 1), 0));
  TD_FOR(b, start, 0, rows->length, rows->piece) {
    td_val piece = td_cast(td_load_piece(rows, x, start, lowest), working);
    td_val new_top = td_max(td_load(top), row_max(piece));
    td_val shift = td_select(td_eq(new_top, lowest), 0, new_top);
    td_store(total, td_fma(td_load(total), td_exp(td_sub(td_load(top), shift)), row_sum(td_exp(td_sub(piece, shift)))));
    td_store(top, new_top);
  }
  td_val scale = td_div(1, td_load(total));
  TD_FOR(b, start, 0, rows->length, rows->piece) {
    td_val piece = td_cast(td_load_piece(rows, x, start, lowest), working);
    td_store_piece(rows, out, start, td_cast(td_mul(td_exp(td_sub(piece, td_load(top))), scale), td_dtype_of(out)));
  }
}

static void softmax(td_builder *b) {
  td_rows rows = td_tile_rows(b);
  td_dtype dtype = td_operand_dtype(b, "x"), working = td_working_dtype(dtype);
  td_dims shape = td_operand_shape(b, "x"), block = rows.tiling.block, index = rows.tiling.index;
  td_ref x = td_input(b, "x", dtype, .block = block, .index = index);
  td_ref out = td_output(b, "out", dtype, .shape = shape, .block = block, .index = index, .alias = td_alias_of(b, 0));
  if (rows.piece) {
    softmax_in_pieces(b, &rows, x, out, working);
    return;
  }
  td_val row = td_cast(td_load(x), working);
  td_val weights = td_exp(td_sub(row, row_max(row)));
  td_store(out, td_cast(td_mul(weights, td_div(1, row_sum(weights))), dtype));
}

static td_status infer(td_request *request) {
  int axis;
  request->outputs[0] = *request->arrays[0];
  return td_expect_float(request, 0) ? TD_ERR_ARGUMENT : td_row_axis(request, &axis);
}

td_operator td_softmax_operator = {
    .info = {"softmax", "x= [axis=-1] out=: exp(x) / sum(exp(x)) along an axis", 1, 2, {"x", "out"}},
    .settings = {TD_AXIS_SETTING},
    .infer = infer,
    .plan = td_rows_plan,
    .body = softmax,
};
