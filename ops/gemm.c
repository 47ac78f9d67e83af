/* out[.., M, N] = epilogue(a[.., M, K] b[.., N, K]^T * scale + bias): the ready GEMM, and its template. */
#include "ops/axes.h"

#include <inttypes.h>

#include "ops/gemm_blocks.h"
#include "ops/indices.h"

enum { A, B, BIAS, SCALE, GROUP_ENDS, FIRST_EXTRA, MAX_EXTRAS = 6 };
enum { TRANSPOSE_A, TRANSPOSE_B, FAST_ACCUM };

/* The kernel */

/* The plan makes a choice for either kind of call. */
static td_gemm_block chosen_block(td_builder *b) {
  static const char *const choices[] = {"block_shape", "invariant_shape"};
  bool is_invariant = td_is_invariant(b);
  td_has(b, choices[!is_invariant]);
  td_gemm_block block;
  if (!td_gemm_block_at(td_param(b, choices[is_invariant], 0), &block)) td_gemm_block_at(0, &block);
  if (is_invariant) block.parts = 1;
  return block;
}

/* The rows of a that one matrix of b multiplies. */
typedef struct group {
  td_val index, begin, end;
} group;

static td_val end_of_group(td_ref ends, td_val index) {
  return td_load(td_at(ends, index),
                 .mask = td_and(td_ge(index, 0), td_lt(index, td_extent(ends.builder, "group_ends", 0))),
                 .other = td_number(0));
}

/* How many groups end at or before a row, by a binary search that is unrolled so that index maps can use it. */
static td_val groups_before(td_builder *b, td_ref ends, td_val row) {
  td_val groups = td_extent(b, "group_ends", 0), count = td_number(0);
  int64_t stride = 1;
  while (stride < td_static(groups)) stride *= 2;
  for (; stride; stride /= 2) {
    td_val more = td_add(count, stride);
    count = td_select(td_and(td_le(more, groups), td_le(end_of_group(ends, td_sub(more, 1)), row)), more,
                      td_cast(count, TD_I64));
  }
  return count;
}

/* Adds a sequential axis over the groups that have rows in a block. */
static group visit_groups(td_builder *b, td_val first_row, int rows) {
  td_ref ends = td_input(b, "group_ends", TD_NO_DTYPE);
  td_val first = groups_before(b, ends, first_row), last = groups_before(b, ends, td_add(first_row, rows - 1));
  td_val index = td_add(first, td_sequential(b, td_sub(td_min(td_add(last, 1), td_extent(b, "group_ends", 0)), first)));
  return (group){index, end_of_group(ends, td_sub(index, 1)), end_of_group(ends, index)};
}

static td_val rows_in_group(td_builder *b, group g, td_val first_row, int rows) {
  td_val row = td_add(first_row, td_iota(b, td_dims(rows, 1), 0));
  return td_and(td_ge(row, g.begin), td_lt(row, g.end));
}

/* The window of a or b: its batch or group, the rows of the output's tile along `axis`, and one step of K. */
static td_ref factor(td_builder *b, const char *name, const td_tiling *out, td_val group_index, int axis, int depth,
                     td_val step) {
  int rank = td_operand_rank(b, name), lacking = out->block.count - rank;
  td_dims block = {.count = rank}, index = block, shape = td_operand_shape(b, name);
  shape.at[rank - 1] = td_extent(b, "a", td_operand_rank(b, "a") - 1);
  for (int d = 0; d < rank - 2; d++) {
    td_val batches = lacking < 0 ? td_extent(b, "group_ends", 0) : out->shape.at[lacking + d];
    td_require(b, td_or(td_eq(shape.at[d], batches), td_eq(shape.at[d], lacking < 0 ? batches : td_number(1))),
               "the batches or groups must agree");
    block.at[d] = TD_SQUEEZED;
    index.at[d] = lacking < 0 ? group_index : td_min(out->index.at[lacking + d], td_sub(td_extent(b, name, d), 1));
  }
  block.at[rank - 2] = out->block.at[axis], index.at[rank - 2] = out->index.at[axis];
  block.at[rank - 1] = td_number(depth), index.at[rank - 1] = step;
  return td_input(b, name, TD_NO_DTYPE, .shape = shape, .block = block, .index = index,
                  .move_inside = out->moves_inside ? td_axes(rank - 2) : 0);
}

static td_val finish(td_builder *b, td_val product, const td_ref *inputs, const td_tiling *tiling) {
  const td_operator *op = td_user(b);
  td_dtype dtype = td_dtype_of(product);
  if (inputs[SCALE].builder) {
    if (dtype == TD_I32) dtype = TD_F32;
    product = td_mul(td_cast(product, dtype), td_cast(td_load(inputs[SCALE]), dtype));
  }
  if (inputs[BIAS].builder) product = td_add(product, td_cast(td_load(inputs[BIAS]), dtype));
  if (!op->desc.gemm.epilogue) return product;
  td_val extras[TD_MAX_INPUTS];
  for (int i = FIRST_EXTRA; i < op->info.input_count; i++) extras[i - FIRST_EXTRA] = td_load(inputs[i]);
  td_val inside = td_inside_array(b, tiling);
  td_trace_elementwise(b, true);
  td_val result = op->desc.gemm.epilogue(b, product, extras, op->desc.gemm.user);
  td_trace_elementwise(b, false);
  return op->desc.gemm.output_dtype ? result : td_template_result(b, result, td_operand_dtype(b, "out"), inside);
}

/* The batches of a and b broadcast, unless those of b are groups. */
static td_dims shape_of_product(td_builder *b, bool is_grouped) {
  td_dims lhs = td_operand_shape(b, "a"), rhs = td_operand_shape(b, "b");
  td_dims shape = is_grouped || lhs.count >= rhs.count ? lhs : rhs;
  if (lhs.count < 2 || rhs.count < 2) return TD_NO_DIMS;
  for (int d = 3; d <= lhs.count && d <= rhs.count; d++)
    shape.at[shape.count - d] =
        td_select(td_eq(lhs.at[lhs.count - d], 1), rhs.at[rhs.count - d], lhs.at[lhs.count - d]);
  shape.at[shape.count - 2] = lhs.at[lhs.count - 2];
  shape.at[shape.count - 1] = rhs.at[rhs.count - 2];
  return shape;
}

static void gemm(td_builder *b) {
  const td_operator *op = td_user(b);
  td_dtype dtype = td_operand_dtype(b, "a");
  bool is_grouped = td_has(b, "group_ends");
  td_dims shape = shape_of_product(b, is_grouped);
  int rows = shape.count - 2, columns = shape.count - 1;
  if (rows < 0) return;
  td_val m = shape.at[rows], n = shape.at[columns], k = td_extent(b, "a", td_operand_rank(b, "a") - 1);

  td_tiling tiling = {0};
  for (int d = 0; d < rows; d++) td_tile_axis(b, &tiling, shape.at[d], 0);
  bool tf32 = td_param(b, "tf32", 0) && dtype == TD_F32;
  bool fast_accum = td_param(b, "dot.fast_accum", 0);
  int size = td_dtype_size(dtype);
  if (size == 0) return;
  td_gemm_block block = chosen_block(b);
  int bm = td_param(b, "bm", block.rows), bn = td_param(b, "bn", block.columns);
  bool is_listed = bm == block.rows && bn == block.columns;
  int bk = td_param(b, "bk", (is_listed ? block.step_bytes : TD_GEMM_STEP_BYTES) / size);
  /* Tensor cores round, and sums of 8-bit floats are promoted, at distances from a step's start. */
  if (td_is_invariant(b)) bk = (int)td_divide_up(bk, TD_GEMM_STEP_BYTES / size) * (TD_GEMM_STEP_BYTES / size);
  td_tile_axis(b, &tiling, m, bm);
  td_tile_axis(b, &tiling, n, bn);
  td_val first_row = td_mul(tiling.index.at[rows], bm), steps = td_max(td_cdiv(k, bk), 1);
  bool may_split = !is_grouped && (int64_t)bm * bn <= TD_GEMM_LARGEST_SPLIT_BLOCK;
  group g = is_grouped ? visit_groups(b, first_row, bm) : (group){0};
  if (is_grouped) steps = td_select(td_lt(g.begin, g.end), steps, 0);
  td_val step = may_split ? td_reduction(b, steps) : td_sequential(b, steps);
  if (is_listed) {
    td_prefer(b, "split", block.parts);
    td_prefer(b, "stages", block.stages);
    td_prefer(b, "cluster", block.cluster);
  }
  td_prefer(b, "overlap", 1);
  /* A block that hangs over the edge is slower than computing some rows twice, but that would update them twice too,
     or take the block off its vectors. */
  const char *alias = td_alias_of(b, 0);
  tiling.moves_inside = !td_param(b, "ends_in_vector", 0) && !alias && !is_grouped;

  td_ref inputs[TD_MAX_INPUTS] = {0};
  inputs[A] = factor(b, "a", &tiling, g.index, rows, bk, step);
  inputs[B] = factor(b, "b", &tiling, g.index, columns, bk, step);
  for (int i = B + 1; i < op->info.input_count; i++)
    if (i != GROUP_ENDS && td_has(b, op->info.operands[i]))
      inputs[i] = td_broadcast_input(b, op->info.operands[i], &tiling);
  td_ref out =
      td_output(b, "out", TD_NO_DTYPE, .shape = shape, .block = tiling.block, .index = tiling.index,
                .move_inside = tiling.moves_inside ? td_axes(rows, columns) : 0, .alias = alias, .partial = is_grouped);
  td_ref acc = td_scratch(b, "acc", td_holds_floats(dtype) ? td_working_dtype(dtype) : TD_I32, .block = td_dims(bm, bn),
                          .combine = may_split ? "add" : NULL);

  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(inputs[A]), td_transpose(td_load(inputs[B])), .acc = td_load(acc), .tf32 = tf32,
                       .fast_accum = fast_accum));
  TD_WHEN(td_is_last(step)) {
    td_val mask = is_grouped ? rows_in_group(b, g, first_row, bm) : (td_val){0};
    td_store(out, td_cast(finish(b, td_load(acc), inputs, &tiling), td_dtype_of(out)), .mask = mask);
  }
}

/* The operator */

static td_dtype result_dtype(const td_request *request) {
  td_dtype dtype = request->arrays[A]->dtype;
  if (request->op->desc.gemm.output_dtype) return request->op->desc.gemm.output_dtype;
  if (td_dtype_size(dtype) > 1) return dtype;
  return td_holds_floats(dtype) || request->arrays[SCALE] ? TD_BF16 : TD_I32;
}

static td_status check_groups(td_request *request) {
  const td_array *a = request->arrays[A], *b = request->arrays[B], *ends = request->arrays[GROUP_ENDS];
  if (a->rank == 2 && b->rank == 3 && ends->rank == 1 && ends->shape[0] == b->shape[0] &&
      (ends->dtype == TD_I32 || ends->dtype == TD_I64))
    return TD_OK;
  return td_reject_call(
      request,
      "\"a\" is %s, \"b\" is %s and \"group_ends\" is %s%s, but groups need [M, K], [G, N, K] and i32 or i64 [G]",
      td_array_shape_text(a).text, td_array_shape_text(b).text, td_dtype_name(ends->dtype),
      td_array_shape_text(ends).text);
}

static td_status infer(td_request *request) {
  const td_operator_info *info = &request->op->info;
  const td_array *a = request->arrays[A], *b = request->arrays[B];
  if (!td_holds_floats(a->dtype) && a->dtype != TD_I8 && a->dtype != TD_U8)
    return td_reject_call(request, "\"a\" is %s, but must be a float, i8 or u8", td_dtype_name(a->dtype));
  if (td_expect_dtype_of(request, B, A)) return TD_ERR_ARGUMENT;
  int64_t rows[2], depth[2];
  for (int i = A; i <= B; i++) {
    const td_array *matrix = request->arrays[i];
    if (matrix->rank < 2)
      return td_reject_call(request, "\"%s\" has rank %d, but must have rank 2, or more for a batch", info->operands[i],
                            matrix->rank);
    bool is_transposed = request->settings[TRANSPOSE_A + i];
    rows[i] = matrix->shape[matrix->rank - 2 + is_transposed];
    depth[i] = matrix->shape[matrix->rank - 1 - is_transposed];
  }
  if (depth[A] != depth[B])
    return td_reject_call(request, "\"a\" is %s with K = %" PRId64 ", but \"b\" is %s with K = %" PRId64 "%s",
                          td_array_shape_text(a).text, depth[A], td_array_shape_text(b).text, depth[B],
                          rows[B] == depth[A] && !request->settings[TRANSPOSE_B]
                              ? "; b is read as [N, K], so pass transpose_b=1 if it is [K, N]"
                              : "");

  td_array *out = &request->outputs[0];
  out->dtype = result_dtype(request), out->rank = 0;
  td_broadcast_shape(out, a, a->rank - 2);
  if (request->arrays[GROUP_ENDS] && (check_groups(request) || td_expect_ends(request, "group_ends", rows[A])))
    return TD_ERR_ARGUMENT;
  if (!request->arrays[GROUP_ENDS] && !td_broadcast_shape(out, b, b->rank - 2))
    return td_reject_call(request, "\"a\" is %s and \"b\" is %s, but their batch axes must broadcast",
                          td_array_shape_text(a).text, td_array_shape_text(b).text);
  out->shape[out->rank++] = rows[A];
  out->shape[out->rank++] = rows[B];

  for (int i = B + 1; i < info->input_count; i++) {
    const td_array *input = i == GROUP_ENDS ? NULL : request->arrays[i];
    if (input && !td_broadcasts_to(input, out))
      return td_reject_call(request, "\"%s\" has the shape %s, which does not broadcast to the output's %s",
                            info->operands[i], td_array_shape_text(input).text, td_array_shape_text(out).text);
  }
  return TD_OK;
}

/* Whether a transposed matrix's runs start on a vector, but end inside one. TMA could not load a last block that moved
   inside along them. */
static bool ends_in_vector(const td_array *matrix) {
  int rows = matrix->rank - 2, per_vector = TD_GPU_VECTOR_BYTES / td_dtype_size(matrix->dtype);
  return matrix->strides[rows] == 1 && matrix->strides[rows + 1] % per_vector == 0 && matrix->shape[rows] % per_vector;
}

static td_status plan(td_request *request) {
  for (int i = A; i <= B; i++) {
    int rank = request->arrays[i]->rank;
    if (request->settings[TRANSPOSE_A + i]) td_move_axis(td_plan_view(request, i), rank - 1, rank - 2);
  }
  const td_array *out = request->arrays[request->op->info.input_count];
  for (int i = A; i <= B; i++)
    if (td_same_start(out, request->arrays[i]) && td_array_elements(out) > 0 &&
        td_array_elements(request->arrays[i]) > 0)
      return td_reject_call(request, "\"out\" shares memory with \"%s\", and a product cannot be made in place",
                            request->op->info.operands[i]);
  td_plan_aliases(request);

  bool may_split = !request->arrays[GROUP_ENDS];
  bool is_fp8 = request->arrays[A]->dtype == TD_E4M3 || request->arrays[A]->dtype == TD_E5M2;
  bool promotes = is_fp8 && !request->settings[FAST_ACCUM];
  if (is_fp8 && !promotes) td_plan_number(request, "dot.fast_accum", 1);
  const td_array *a = request->arrays[A], *b = request->arrays[B];
  if (ends_in_vector(a) || ends_in_vector(b)) td_plan_number(request, "ends_in_vector", 1);
  td_plan_number(request, "block_shape", td_choose_gemm_block(a, b, out, may_split, promotes));
  td_plan_number(request, "invariant_shape", td_choose_gemm_block(a, b, out, false, promotes));
  return TD_OK;
}

td_operator td_gemm_operator = {
    .info = {"gemm",
             "a= b= [bias=] [scale=] [group_ends=] [transpose_a=1] [transpose_b=1] [tf32=1] [fast_accum=1] out=: "
             "a[M, K] b[N, K]^T * scale + bias",
             5,
             6,
             {"a", "b", "bias", "scale", "group_ends", "out"}},
    .optional = 1 << BIAS | 1 << SCALE | 1 << GROUP_ENDS,
    .settings =
        {[TRANSPOSE_A] = {"transpose_a", 0}, [TRANSPOSE_B] = {"transpose_b", 0}, [FAST_ACCUM] = {"fast_accum", 0}},
    .infer = infer,
    .plan = plan,
    .body = gemm,
};

td_status td_gemm_create(const td_gemm_desc *given, td_operator **op, td_error *err) {
  if (!op) return td_reject_for(err, __func__, "there is no place for the operator");
  *op = NULL;
  td_operator model = td_gemm_operator;
  td_gemm_desc *desc = &model.desc.gemm;
  if (td_read_desc(desc, sizeof *desc, given, __func__, err)) return TD_ERR_ARGUMENT;

  td_operator_info *info = &model.info;
  if (desc->name) info->name = desc->name;
  for (const char *const *name = desc->inputs; *name; name++) {
    if (name - desc->inputs == MAX_EXTRAS)
      return td_reject_for(err, __func__, "an epilogue takes %d inputs at most", MAX_EXTRAS);
    info->operands[info->input_count++] = *name;
  }
  info->operands[info->input_count] = "out";
  info->operand_count = info->input_count + 1;
  return td_operator_clone(&model, op, err);
}
