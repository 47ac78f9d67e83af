/* Turns a scalar body into a kernel over operands that broadcast together.

   The plan merges axes, and the kernel tiles the last two that remain. Where the last is short or ends off a vector's
   edge, the plan flattens the dense operands instead, and the kernel gathers the others. */
#include "ops/pointwise.h"

#include "ops/axes.h"

enum { SECTOR_BYTES = 32, SQUARE_SIDE = 64 };

/* The size named here is the number of flattened elements in one step along that axis. */
static const char *const span_names[TD_MAX_RANK] = {"span0", "span1", "span2", "span3",
                                                    "span4", "span5", "span6", "span7"};

/* The kernel */

static td_val gather_flattened(td_builder *b, const char *name, td_val place) {
  td_index indices[TD_MAX_RANK];
  int rank = td_operand_rank(b, name);
  for (int d = 0; d < rank; d++) {
    td_val extent = td_extent(b, name, d), start = td_number(0);
    if (td_static(td_gt(extent, 1)))
      start = td_mod(d + 1 < rank ? td_floor_div(place, td_size(b, span_names[d])) : place, extent);
    indices[d] = (td_index){.start = start, .stride = 1};
  }
  return td_load(td_trace_view((td_loc){__FILE__, __LINE__}, td_input(b, name, TD_NO_DTYPE), indices, rank));
}

static td_val load_array(td_builder *b, const char *name, const td_tiling *tiling) {
  if (td_operand_rank(b, name) == tiling->block.count) return td_load(td_broadcast_input(b, name, tiling));
  td_val side = tiling->block.at[0];
  return gather_flattened(b, name, td_add(td_mul(tiling->index.at[0], side), td_arange(b, side)));
}

void td_pointwise_body(td_builder *b) {
  const td_operator *op = td_user(b);
  const td_pointwise_desc *desc = &op->desc.pointwise;
  const char *const *inputs = op->info.operands, *const *outputs = inputs + op->info.input_count;
  td_dtype common = (td_dtype)td_param(b, "common_dtype", TD_NO_DTYPE);
  unsigned numbers = (unsigned)td_param(b, "number_inputs", 0);

  td_dims shape = td_operand_shape(b, outputs[0]);
  td_tiling tiling = {0};
  for (int d = 0; d < shape.count - 2; d++) td_tile_axis(b, &tiling, shape.at[d], 0);
  if (shape.count > 1) td_tile_axis(b, &tiling, shape.at[shape.count - 2], td_param(b, "block_rows", 1));
  td_tile_axis(b, &tiling, td_extent(b, outputs[0], shape.count - 1), td_param(b, "block_columns", 2048));

  td_val values[TD_MAX_INPUTS], results[TD_MAX_OUTPUTS] = {0};
  for (int i = 0; i < op->info.input_count; i++) {
    if (numbers >> i & 1) {
      values[i] = td_scalar(b, inputs[i], td_working_dtype(common ? common : td_operand_dtype(b, inputs[0])));
      continue;
    }
    values[i] = load_array(b, inputs[i], &tiling);
    if (desc->unpromoted >> i & 1) continue;
    /* An integer of rank 0 takes the dtype of narrower arrays, which may not hold it. */
    if (!td_holds_floats(common)) values[i] = td_trace_convert(b, TD_HERE_, values[i], common, (td_val){0});
    values[i] = td_cast(td_cast(values[i], common), td_working_dtype(common));
  }

  td_val inside = td_inside_array(b, &tiling);
  td_trace_elementwise(b, true);
  desc->body(b, values, results, desc->user);
  td_trace_elementwise(b, false);

  for (int i = 0; i < op->info.operand_count - op->info.input_count; i++) {
    if (results[i].kind == TD_VAL_NONE) td_refuse(b, "the body did not set the output \"%s\"", outputs[i]);
    td_ref out = td_output(b, outputs[i], TD_NO_DTYPE, .shape = shape, .block = tiling.block, .index = tiling.index,
                           .alias = td_alias_of(b, i));
    td_val result = desc->output_dtypes[i] ? results[i] : td_template_result(b, results[i], td_dtype_of(out), inside);
    td_store(out, td_cast(result, td_dtype_of(out)));
  }
}

/* The plan */

typedef struct operands {
  td_array *views[TD_MAX_OP_OPERANDS]; /* the outputs last */
  int count, input_count;
  int narrowest, widest; /* element sizes */
} operands;

static bool is_dense(const td_array *view) {
  int64_t span = 1;
  for (int d = view->rank - 1; d >= 0; span *= view->shape[d--])
    if (view->strides[d] != span) return false;
  return true;
}

static int repeated_axes(const td_array *view) {
  int count = 0;
  for (int d = 0; d < view->rank; d++) count += view->strides[d] == 0;
  return count;
}

/* An axis other than the last along which some operand is contiguous and would be read a sector for each element. */
static int crossing_axis(const operands *all) {
  for (int i = 0; i < all->count; i++) {
    const td_array *view = all->views[i];
    int last = view->rank - 1;
    for (int d = 0; d < last; d++)
      if (view->strides[d] == 1 && view->strides[last] != 0 && view->strides[last] != 1) return d;
  }
  return -1;
}

/* Whether tiles of so many columns would cut through vectors or cache lines, and flattening is possible. */
static bool is_better_flat(const operands *all, int columns) {
  const td_array *out = all->views[all->count - 1];
  if (out->shape[out->rank - 1] % (TD_GPU_VECTOR_BYTES / all->narrowest) == 0 &&
      columns * all->narrowest >= TD_GPU_LINE_BYTES)
    return false;
  for (int i = 0; i < all->count; i++)
    if (!is_dense(all->views[i]) && !repeated_axes(all->views[i])) return false;
  return true;
}

static void flatten(td_request *request, const operands *all) {
  td_array space = *all->views[all->count - 1];
  unsigned gathered_axes = 0;
  for (int i = 0; i < all->count; i++) {
    td_array *view = all->views[i];
    if (is_dense(view) || repeated_axes(view) == view->rank) {
      view->strides[0] = view->strides[view->rank - 1];
      view->shape[0] = space.shape[0] * space.strides[0];
      view->rank = 1;
    }
    for (int d = 0; d < view->rank - 1; d++) gathered_axes |= (unsigned)(view->strides[d] != 0) << d;
  }
  for (int d = 0; d < space.rank; d++)
    if (gathered_axes >> d & 1) td_plan_number(request, span_names[d], space.strides[d]);
}

/* Sides are powers of two. */
static double padded_area(int64_t height, int64_t width, int rows, int columns) {
  return ((double)((height - 1) | (rows - 1)) + 1) * ((double)((width - 1) | (columns - 1)) + 1);
}

/* The widest block that wastes little more than the best. */
static int widest_fitting(int64_t height, int64_t width, int elements, int narrowest) {
  int chosen = elements;
  double least = padded_area(height, width, 1, elements);
  for (int columns = elements / 2; columns * narrowest >= SECTOR_BYTES; columns /= 2) {
    double area = padded_area(height, width, elements / columns, columns);
    if (area * 1.05 < least) least = area, chosen = columns;
  }
  return chosen;
}

static void choose_blocks(td_request *request, const operands *all) {
  const td_array *out = all->views[all->count - 1];
  int elements = all->widest <= 2 ? 4096 : 2048, columns = elements, crossing = crossing_axis(all);
  if (crossing >= 0) {
    int last_but_one = out->rank - 2;
    for (int i = 0; i < all->count; i++) td_move_axis(all->views[i], crossing, last_but_one);
    columns = SQUARE_SIDE;
  } else if (out->rank > 1) {
    columns = widest_fitting(out->shape[out->rank - 2], out->shape[out->rank - 1], elements, all->narrowest);
    if (is_better_flat(all, columns)) flatten(request, all), columns = elements;
  }
  td_plan_number(request, "block_columns", columns);
  if (out->rank > 1) td_plan_number(request, "block_rows", elements / columns);
}

static td_status promote_inputs(td_request *request, td_dtype *common) {
  const td_pointwise_desc *desc = &request->op->desc.pointwise;
  if (td_common_dtype(request, desc->unpromoted, common)) return TD_ERR_ARGUMENT;
  if (desc->to_float && *common && !td_holds_floats(*common)) *common = TD_F32;
  return TD_OK;
}

td_status td_pointwise_plan(td_request *request) {
  const td_operator_info *info = &request->op->info;
  td_dtype common;
  if (promote_inputs(request, &common)) return TD_ERR_ARGUMENT;
  if (common) td_plan_number(request, "common_dtype", common);

  const td_array *result = &request->outputs[0];
  bool is_empty = td_array_elements(result) == 0;
  operands all = {.narrowest = 8};
  unsigned numbers = 0;
  for (int i = 0; i < info->operand_count; i++) {
    if (!request->arrays[i]) {
      numbers |= 1u << i;
      continue;
    }
    td_array *view = all.views[all.count++] = td_plan_view(request, i);
    all.input_count += i < info->input_count;
    if (is_empty) view->rank = 1, view->shape[0] = 0, view->strides[0] = 1;
    else td_broadcast_view(view, result);
    int size = td_dtype_size(view->dtype);
    if (repeated_axes(view)) continue;
    if (size < all.narrowest) all.narrowest = size;
    if (size > all.widest) all.widest = size;
  }
  if (numbers) td_plan_number(request, "number_inputs", numbers);

  td_merge_axes(all.views, all.count, all.views[0]->rank);
  choose_blocks(request, &all);
  for (int i = 0; i < all.input_count; i++)
    for (int d = 0; d < all.views[i]->rank; d++)
      if (all.views[i]->strides[d] == 0) all.views[i]->shape[d] = 1;
  td_plan_aliases(request);
  return TD_OK;
}

/* The template */

static td_status infer(td_request *request) {
  const td_operator_info *info = &request->op->info;
  td_array result = {0};
  td_dtype common;
  if (promote_inputs(request, &common)) return TD_ERR_ARGUMENT;
  for (int i = 0; i < info->input_count; i++) {
    const td_array *array = request->arrays[i];
    if (array && !td_broadcast_shape(&result, array, array->rank))
      return td_reject_call(request,
                            "\"%s\" has the shape %s, which does not broadcast with %s of the inputs before it",
                            info->operands[i], td_array_shape_text(array).text, td_array_shape_text(&result).text);
  }
  for (int i = 0; i < info->operand_count - info->input_count; i++) {
    td_dtype stated = request->op->desc.pointwise.output_dtypes[i];
    result.dtype = stated ? stated : common ? common : request->arrays[0]->dtype;
    request->outputs[i] = result;
  }
  return TD_OK;
}

td_status td_pointwise_create(const td_pointwise_desc *given, td_operator **op, td_error *err) {
  if (!op) return td_reject_for(err, __func__, "there is no place for the operator");
  *op = NULL;
  td_operator model = {.infer = infer, .plan = td_pointwise_plan, .body = td_pointwise_body};
  td_pointwise_desc *desc = &model.desc.pointwise;
  if (td_read_desc(desc, sizeof *desc, given, __func__, err)) return TD_ERR_ARGUMENT;
  if (!desc->body || !desc->inputs[0]) return td_reject_for(err, __func__, "it needs a body and the name of an input");

  td_operator_info *info = &model.info;
  info->name = desc->name ? desc->name : "pointwise";
  for (int i = 0; i < TD_MAX_INPUTS && desc->inputs[i]; i++) info->operands[info->operand_count++] = desc->inputs[i];
  info->input_count = info->operand_count;
  if (!desc->outputs[0]) desc->outputs[0] = "out";
  for (int i = 0; i < TD_MAX_OUTPUTS && desc->outputs[i]; i++) info->operands[info->operand_count++] = desc->outputs[i];
  model.numbers = ~desc->unpromoted & ((1u << info->input_count) - 1);
  return td_operator_clone(&model, op, err);
}
