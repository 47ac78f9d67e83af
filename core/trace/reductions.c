/* Reductions, scans and dots. The IR folds one axis at a time, by add, mul, min or max; the rest is made of those. */
#include <string.h>

#include "core/ir/rules.h"
#include "core/trace/builder.h"

typedef enum result { VALUE, POSITION, TRUTH } result;

typedef struct reduction {
  const char *name, *entry, *scan_entry;
  td_op combine;
  result result;
} reduction;

static const reduction reductions[] = {
    {"sum", "sum", "cumsum", TD_OP_ADD, VALUE},
    {"prod", "prod", "cumprod", TD_OP_MUL, VALUE},
    {"min", "reduce_min", "cummin", TD_OP_MIN, VALUE},
    {"max", "reduce_max", "cummax", TD_OP_MAX, VALUE},
    {"fmin", "trace_reduce", NULL, TD_OP_FMIN, VALUE},
    {"fmax", "trace_reduce", NULL, TD_OP_FMAX, VALUE},
    {"argmin", "argmin", NULL, TD_OP_MIN, POSITION},
    {"argmax", "argmax", NULL, TD_OP_MAX, POSITION},
    {"any", "any", NULL, TD_OP_MAX, TRUTH},
    {"all", "all", NULL, TD_OP_MIN, TRUTH},
};

static const reduction *reduction_named(td_builder *b, const char *name, bool scans) {
  for (const reduction *r = reductions; name && r < reductions + TD_COUNT(reductions); r++) {
    if (strcmp(name, r->name) != 0 || (scans && !r->scan_entry)) continue;
    b->entry = scans ? r->scan_entry : r->entry;
    td_refuse_in_template(b);
    return r;
  }
  td_reject(b, "there is none named \"%.40s\"", name ? name : "");
}

static td_dtype dtype_of_total(td_dtype dtype) {
  if (dtype == TD_BOOL) return TD_I32;
  return td_dtype_in(dtype, TD_INTEGER) && td_dtype_size(dtype) < 4 ? TD_I64 : dtype;
}

td_node *td_fold_axes(td_builder *b, td_op op, td_op combine, td_node *x, unsigned axes) {
  bool is_arithmetic = combine == TD_OP_ADD || combine == TD_OP_MUL;
  td_dtype dtype = is_arithmetic ? dtype_of_total(x->type.dtype) : x->type.dtype;
  x = td_convert(b, x, is_arithmetic && td_dtype_in(dtype, TD_FLOAT) && dtype != TD_F64 ? TD_F32 : dtype);
  for (int axis = x->type.rank - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1) || x->type.shape[axis] == 1) continue;
    td_node model = {.op = op, .type = x->type, TD_ARGS(x), .attrs = {.axis = axis, .combine = combine}};
    if (op == TD_OP_REDUCE) model.type.shape[axis] = 1;
    x = td_record(b, model);
  }
  return td_convert(b, x, dtype);
}

/* The least position that holds the best value. With a NaN about, that is the best, and nothing else equals it. */
static td_node *best_position(td_builder *b, td_op combine, td_node *x, unsigned axes) {
  td_node *is_best = td_binary_op(b, TD_OP_EQ, x, td_fold_axes(b, TD_OP_REDUCE, combine, x, axes));
  if (td_dtype_in(x->type.dtype, TD_FLOAT))
    is_best = td_binary_op(b, TD_OP_OR, is_best, td_elementwise_op(b, TD_OP_NE, x, x, NULL));
  td_node *position = td_constant(b, TD_I32, 0);
  td_bits count = 1;
  for (int axis = x->type.rank - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1)) continue;
    td_node *index = td_index_along(b, &x->type, axis);
    position = td_binary_op(b, TD_OP_ADD, position,
                            td_elementwise_op(b, TD_OP_MUL, index, td_constant(b, TD_I32, count), NULL));
    count *= (td_bits)x->type.shape[axis];
  }
  td_node *candidates = td_elementwise_op(b, TD_OP_SELECT, is_best, position, td_constant(b, TD_I32, count));
  return td_convert(b, td_fold_axes(b, TD_OP_REDUCE, TD_OP_MIN, candidates, axes), TD_I64);
}

static td_node *reduce(td_builder *b, const char *name, td_val value, const td_reduce_options *given) {
  const reduction *r = reduction_named(b, name, false);
  td_reduce_options options;
  td_read_op_options(b, &options, sizeof options, given);
  td_node *x = td_node_of(b, value, TD_NO_DTYPE);
  unsigned axes = td_axes_in(b, options.axes ? options.axes : TD_ALL_AXES, x->type.rank);
  if (r->result == TRUTH && x->type.dtype != TD_BOOL)
    x = td_binary_op(b, TD_OP_NE, x, td_constant(b, x->type.dtype, 0));
  x = r->result == POSITION ? best_position(b, r->combine, x, axes)
                            : td_fold_axes(b, TD_OP_REDUCE, r->combine, x, axes);
  td_type shape = {0};
  for (int axis = 0; axis < x->type.rank; axis++)
    if (options.keep_dims || !(axes >> axis & 1)) shape.shape[shape.rank++] = x->type.shape[axis];
  return td_reshaped(b, x, &shape);
}

td_val td_trace_reduce(td_loc loc, const char *op, td_val x, const td_reduce_options *options) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "trace_reduce", td_invalid(b));
  return td_val_of(b, reduce(b, op, x, options));
}

static td_node *scan(td_builder *b, const char *name, td_val value, int axis) {
  td_op combine = reduction_named(b, name, true)->combine;
  td_node *x = td_node_of(b, value, TD_NO_DTYPE);
  return td_fold_axes(b, TD_OP_SCAN, combine, x, 1u << td_axis_in(b, axis, x->type.rank));
}

td_val td_trace_scan(td_loc loc, const char *op, td_val x, int axis) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "trace_scan", td_invalid(b));
  return td_val_of(b, scan(b, op, x, axis));
}

static td_type batch_of(const td_node *x) {
  td_type batch = {.rank = x->type.rank - 2};
  memcpy(batch.shape, x->type.shape, (size_t)batch.rank * sizeof *batch.shape);
  return batch;
}

static td_type with_matrix(td_type batch, int32_t rows, int32_t columns) {
  batch.shape[batch.rank++] = rows;
  batch.shape[batch.rank++] = columns;
  return batch;
}

static int32_t rows_of(const td_node *x) { return x->type.shape[x->type.rank - 2]; }
static int32_t columns_of(const td_node *x) { return x->type.shape[x->type.rank - 1]; }

td_node *td_dot_of(td_builder *b, td_node *x, td_node *y, const td_dot_options *given) {
  td_refuse_in_template(b);
  td_dot_options options;
  td_read_op_options(b, &options, sizeof options, given);
  td_node model = {.op = TD_OP_DOT, TD_ARGS(x, y, x), .attrs.flags = options.tf32 ? TD_FLAG_TF32 : 0};
  if (options.fast_accum && td_dtype_in(x->type.dtype, TD_FLOAT) && td_dtype_size(x->type.dtype) == 1)
    model.attrs.flags |= TD_FLAG_FAST_ACCUM;
  td_dtype dtype = td_dot_dtype(x->type.dtype);
  if (x->type.rank < 2 || y->type.rank < 2 || !dtype) td_reject(b, "%s", td_dot_fault(b->arena, &model));

  td_type batch = batch_of(x), other = batch_of(y);
  td_join_shapes(b, &batch, &other);
  td_type x_shape = with_matrix(batch, rows_of(x), columns_of(x)),
          y_shape = with_matrix(batch, rows_of(y), columns_of(y));
  model.type = td_with_dtype(with_matrix(batch, rows_of(x), columns_of(y)), dtype);
  model.args[0] = td_spread(b, x, &x_shape);
  model.args[1] = td_spread(b, y, &y_shape);
  model.args[2] = options.acc.kind ? td_node_of(b, options.acc, dtype) : td_constant(b, dtype, 0);
  /* Where the operands do not fit, the result has no shape to speak of, and the rule says so better. */
  if (columns_of(x) == rows_of(y)) model.args[2] = td_spread(b, model.args[2], &model.type);
  return td_record(b, model);
}

td_val td_trace_dot(td_loc loc, td_val a, td_val b, const td_dot_options *options) {
  td_builder *builder = td_either_builder(a.builder, b.builder);
  TD_ENTER(builder, loc, "dot", td_invalid(builder));
  return td_val_of(
      builder, td_dot_of(builder, td_node_of(builder, a, TD_NO_DTYPE), td_node_of(builder, b, TD_NO_DTYPE), options));
}
