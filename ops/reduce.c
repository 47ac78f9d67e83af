/* Reductions along one axis, which the output lacks. */
#include "ops/rows.h"

#include <math.h>

typedef enum reduction { SUM, MEAN, MIN, MAX, ARGMIN, ARGMAX } reduction;

static td_dtype working_dtype(reduction kind, td_dtype dtype) {
  if (td_holds_floats(dtype) || kind > MEAN) return td_working_dtype(dtype);
  return dtype == TD_U64 ? TD_U64 : TD_I64;
}

static td_val total_of(const td_rows *rows) {
  td_ref total = td_row_var(rows, "total", rows->working, 0);
  TD_EACH_PIECE(start, rows) td_store(total, td_add(td_load(total), td_sum(td_piece_of_x(rows, start), TD_ALONG_ROWS)));
  return td_load(total);
}

static td_val extreme_of(const td_rows *rows, bool largest, bool wants_place) {
  /* A cast saturates, so this is the identity for integers too; but a bool is whether it is not zero. */
  double worst = !largest ? INFINITY : rows->working == TD_BOOL ? 0 : -INFINITY;
  td_val identity = td_cast(td_full(rows->builder, TD_F32, TD_NO_DIMS, worst), rows->working);
  td_ref best = td_row_var(rows, "best", rows->working, identity), place = {0};
  if (wants_place) place = td_row_var(rows, "place", TD_I64, 0);
  TD_EACH_PIECE(start, rows) {
    td_val x = td_inside_row(rows, start, td_piece_of_x(rows, start), identity), before = td_load(best);
    td_val after =
        largest ? td_max(before, td_reduce_max(x, TD_ALONG_ROWS)) : td_min(before, td_reduce_min(x, TD_ALONG_ROWS));
    td_store(best, after);
    if (!wants_place) continue;
    td_val here = td_add(start, largest ? td_argmax(x, TD_ALONG_ROWS) : td_argmin(x, TD_ALONG_ROWS));
    td_store(place, td_select(td_and(td_ne(after, before), td_eq(before, before)), here, td_load(place)));
  }
  return td_load(wants_place ? place : best);
}

static void reduce(td_builder *b) {
  reduction kind = (reduction)((const td_operator *)td_user(b))->desc.variant;
  td_rows rows = td_declare_rows(b, working_dtype(kind, td_operand_dtype(b, "x")), true);
  td_val result = kind <= MEAN ? total_of(&rows) : extreme_of(&rows, kind == MAX || kind == ARGMAX, kind >= ARGMIN);
  if (kind == MEAN) result = td_div(result, td_cast(rows.length, rows.working));
  td_store(rows.out, td_cast(result, td_dtype_of(rows.out)));
}

static td_status infer(td_request *request) {
  reduction kind = (reduction)request->op->desc.variant;
  td_array *out = &request->outputs[0];
  int axis;
  if (td_row_axis(request, &axis) || (kind == MEAN && td_expect_float(request, 0))) return TD_ERR_ARGUMENT;
  *out = *request->arrays[0];
  if (kind > MEAN && td_row_length(out, axis) == 0)
    return td_reject_call(request, "\"x\" is %s, which has no element to pick along \"axis\"",
                          td_shape_in_words(out).text);
  if (axis == TD_ALL_AXES) out->rank = 0;
  if (out->rank) td_move_axis(out, axis, out->rank - 1), out->rank--;
  if (kind >= ARGMIN) out->dtype = TD_I64;
  else if (!td_holds_floats(out->dtype)) out->dtype = working_dtype(kind, out->dtype);
  return TD_OK;
}

#define REDUCTION(name, kind, what)                                                     \
  td_operator td_##name##_operator = {                                                  \
      .info = {#name, "x= [axis=-1] out=: " what " along an axis", 1, 2, {"x", "out"}}, \
      .settings = {TD_AXIS_SETTING},                                                    \
      .infer = infer,                                                                   \
      .plan = td_rows_plan,                                                             \
      .body = reduce,                                                                   \
      .desc.variant = (kind),                                                           \
  }

REDUCTION(sum, SUM, "the sum");
REDUCTION(mean, MEAN, "the mean");
REDUCTION(min, MIN, "the least element");
REDUCTION(max, MAX, "the greatest element");
REDUCTION(argmin, ARGMIN, "the index of the first least element");
REDUCTION(argmax, ARGMAX, "the index of the first greatest element");
