/* Layer norm and RMS norm along one axis. The variance is taken about the mean, so a large mean costs no precision. */
#include "ops/rows.h"

#include <inttypes.h>

enum { X, WEIGHT, BIAS };
enum { RMS_NORM, LAYER_NORM };

static td_val centred(const td_rows *rows, td_val start, td_val mean) {
  td_val x = td_piece_of_x(rows, start);
  return mean.kind ? td_inside_row(rows, start, td_sub(x, mean), td_number(0)) : x;
}

static void norm(td_builder *b) {
  const td_operator *op = td_user(b);
  td_rows rows = td_declare_rows(b, td_working_dtype(td_operand_dtype(b, "x")), false);
  td_ref weight = {0}, bias = {0};
  if (td_has(b, "weight")) weight = td_input(b, "weight", TD_NO_DTYPE, .shape = td_dims(rows.length));
  if (td_has(b, "bias")) bias = td_input(b, "bias", TD_NO_DTYPE, .shape = td_dims(rows.length));
  td_val eps = td_has(b, "eps") ? td_scalar(b, "eps", rows.working) : td_number(1e-5);
  td_val count = td_cast(rows.length, rows.working), mean = {0};

  if (op->desc.variant == LAYER_NORM) {
    td_ref total = td_row_var(&rows, "total", rows.working, 0);
    TD_EACH_PIECE(start, &rows)
      td_store(total, td_add(td_load(total), td_sum(td_piece_of_x(&rows, start), TD_ALONG_ROWS)));
    mean = td_div(td_load(total), count);
  }
  td_ref squares = td_row_var(&rows, "squares", rows.working, 0);
  TD_EACH_PIECE(start, &rows) {
    td_val x = centred(&rows, start, mean);
    td_store(squares, td_add(td_load(squares), td_sum(td_mul(x, x), TD_ALONG_ROWS)));
  }
  td_val scale = td_rsqrt(td_fma(td_load(squares), td_div(1, count), eps));
  TD_EACH_PIECE(start, &rows) {
    /* In this order the weight is done with before the bias is needed. */
    td_val y = centred(&rows, start, mean);
    if (weight.builder) y = td_mul(y, td_piece_of(&rows, weight, start));
    td_store_piece(&rows, start, bias.builder ? td_fma(y, scale, td_piece_of(&rows, bias, start)) : td_mul(y, scale));
  }
}

static td_status infer(td_request *request) {
  int axis;
  if (td_infer_like_x(request) || td_row_axis(request, &axis)) return TD_ERR_ARGUMENT;
  int64_t length = td_row_length(request->arrays[X], axis);
  for (int i = WEIGHT; i < request->op->info.input_count; i++) {
    const td_array *array = request->arrays[i];
    if (array && td_expect_float(request, i)) return TD_ERR_ARGUMENT;
    if (array && (array->rank != 1 || array->shape[0] != length))
      return td_reject_call(request, "\"%s\" has the shape %s, but must be [%" PRId64 "], as long as a row of \"x\"",
                            request->op->info.operands[i], td_array_shape_text(array).text, length);
  }
  return TD_OK;
}

td_operator td_layer_norm_operator = {
    .info = {"layer_norm",
             "x= [weight=] [bias=] [eps=1e-5] [axis=-1] out=: (x - mean) / sqrt(variance + eps) * weight + bias",
             3,
             4,
             {"x", "weight", "bias", "out"}},
    .optional = 1 << WEIGHT | 1 << BIAS,
    .settings = {TD_AXIS_SETTING},
    .infer = infer,
    .plan = td_rows_plan,
    .body = norm,
    .desc.variant = LAYER_NORM,
};

td_operator td_rms_norm_operator = {
    .info = {"rms_norm",
             "x= [weight=] [eps=1e-5] [axis=-1] out=: x / sqrt(mean(x * x) + eps) * weight",
             2,
             3,
             {"x", "weight", "out"}},
    .optional = 1 << WEIGHT,
    .settings = {TD_AXIS_SETTING},
    .infer = infer,
    .plan = td_rows_plan,
    .body = norm,
    .desc.variant = RMS_NORM,
};
