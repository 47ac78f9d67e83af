/* GEMMs whose blocks of rows each meet one matrix: grouped, with rows that may be gathered and scattered, as in a
   mixture of experts; and of 8-bit floats with a scale for each SCALE_BLOCK of K. Neither splits K. */
#include "ops/indices.h"
#include "ops/segments.h"

#include <inttypes.h>
#include <math.h>

enum { A, B };
enum { SCALE_BLOCK = 128, STEP_BYTES = 128 };

/* The kernel */

/* One task's rows of the product. */
typedef struct row_block {
  td_builder *builder;
  td_val group;                /* absent if there are no groups */
  td_val index, offset, count; /* a window starts at offset + index * side */
  td_val rows;                 /* of the whole product */
  int side;
} row_block;

static row_block parallel_rows(td_builder *b, int side) {
  row_block r = {.builder = b,
                 .offset = td_number(0),
                 .rows = td_extent(b, td_has(b, "a_rows") ? "a_rows" : "a", 0),
                 .side = side};
  if (!td_has(b, "group_ends")) {
    r.index = td_parallel(b, td_cdiv(r.rows, side));
    return r;
  }
  td_segments groups = td_declare_segments(b, "group_ends", r.rows);
  td_segment group = td_segment_of_task(&groups, side, td_parallel(b, td_segment_tasks(&groups, side)), &r.index);
  r.group = group.index, r.offset = group.first, r.count = td_sub(group.rows, td_mul(r.index, side));
  return r;
}

static td_val in_group(const row_block *r) {
  return r->group.kind ? td_lt(td_iota(r->builder, td_dims(r->side, 1), 0), r->count) : (td_val){0};
}

/* Where the block's rows lie in an array, by the operand `indices`; absent if the call has none. */
static td_val listed_rows(const row_block *r, const char *indices) {
  if (!td_has(r->builder, indices)) return (td_val){0};
  return td_load(td_input(r->builder, indices, TD_NO_DTYPE, .shape = td_dims(r->rows), .block = td_dims(r->side),
                          .index = td_dims(r->index), .offset = td_dims(r->offset), .fill = td_number(0)));
}

/* Block number `index` of `columns`, in the task's rows of a matrix. */
static td_val load_rows(const row_block *r, const char *name, td_val listed, int columns, td_val index) {
  td_builder *b = r->builder;
  if (!listed.kind)
    return td_load(td_input(b, name, TD_NO_DTYPE, .block = td_dims(r->side, columns), .index = td_dims(r->index, index),
                            .offset = td_dims(r->offset, 0), .fill = td_number(0)));
  td_ref all = td_input(b, name, TD_NO_DTYPE, .block = td_dims(TD_WHOLE, columns), .index = td_dims(0, index),
                        .fill = td_number(0));
  return td_load(td_at(all, listed, TD_ALL), .mask = in_group(r));
}

/* A block of b or of its scales, in the task's group. */
static td_val load_weights(const row_block *r, const char *name, int rows, int columns, td_val i, td_val j) {
  bool is_grouped = r->group.kind;
  return td_load(td_input(r->builder, name, TD_NO_DTYPE,
                          .block = is_grouped ? td_dims(TD_SQUEEZED, rows, columns) : td_dims(rows, columns),
                          .index = is_grouped ? td_dims(r->group, i, j) : td_dims(i, j), .fill = td_number(0)));
}

static td_val load_scales(const row_block *r, td_val a_rows, int bn, td_val column, td_val step) {
  td_builder *b = r->builder;
  td_val of_a = load_rows(r, "a_scale", a_rows, 1, step);
  if (td_static(td_eq(td_extent(b, "b_scale", -2), td_extent(b, "b", -2))))
    return td_mul(of_a, td_transpose(load_weights(r, "b_scale", bn, 1, column, step)));
  if (bn < 1 || SCALE_BLOCK % bn)
    td_refuse(b, "bn is %d, but must divide the %d rows of b that share a scale", bn, SCALE_BLOCK);
  return td_mul(of_a, load_weights(r, "b_scale", 1, 1, td_floor_div(td_mul(column, bn), SCALE_BLOCK), step));
}

static void gemm_by_rows(td_builder *b) {
  td_dtype dtype = td_operand_dtype(b, "a");
  bool has_scales = td_has(b, "a_scale");
  int bm = td_param(b, "bm", 128), bn = td_param(b, "bn", 128);
  int bk = has_scales ? SCALE_BLOCK : td_order_param(b, "bk", STEP_BYTES / td_dtype_size(dtype));
  td_val n = td_extent(b, "b", -2), k = td_extent(b, "a", 1);
  td_require(b, td_eq(td_extent(b, "b", -1), k), "a and b must have one K");
  row_block r = parallel_rows(b, bm);
  td_val column = td_parallel(b, td_cdiv(n, bn)), steps = td_max(td_cdiv(k, bk), 1);
  td_val step = td_sequential(b, r.group.kind ? td_select(td_gt(r.count, 0), steps, 0) : steps);
  td_prefer(b, "overlap", 1);

  td_val a_rows = listed_rows(&r, "a_rows"), out_rows = listed_rows(&r, "out_rows");
  td_val scale = td_has(b, "scale") ? load_rows(&r, "scale", out_rows, 1, td_number(0)) : (td_val){0};
  td_ref out = out_rows.kind ? td_output(b, "out", TD_NO_DTYPE, .shape = td_dims(r.rows, n),
                                         .block = td_dims(TD_WHOLE, bn), .index = td_dims(0, column), .partial = true)
                             : td_output(b, "out", TD_NO_DTYPE, .shape = td_dims(r.rows, n), .block = td_dims(bm, bn),
                                         .index = td_dims(r.index, column), .offset = td_dims(r.offset, 0),
                                         .partial = r.group.kind);
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bm, bn));

  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_val left = load_rows(&r, "a", a_rows, bk, step), right = td_transpose(load_weights(&r, "b", bn, bk, column, step));
  if (has_scales) td_store(acc, td_fma(td_dot(left, right), load_scales(&r, a_rows, bn, column, step), td_load(acc)));
  else td_store(acc, td_dot(left, right, .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) {
    td_val product = scale.kind ? td_mul(td_load(acc), td_cast(scale, TD_F32)) : td_load(acc);
    td_store(out_rows.kind ? td_at(out, out_rows, TD_ALL) : out, td_cast(product, td_dtype_of(out)),
             .mask = in_group(&r));
  }
}

/* The operators */

static td_status check_scales(td_request *request) {
  const td_array *a = request->arrays[A], *b = request->arrays[B];
  const td_array *of_a = td_operand_array(request, "a_scale"), *of_b = td_operand_array(request, "b_scale");
  if (!of_a && !of_b) return TD_OK;
  if (!of_a || !of_b || td_dtype_size(a->dtype) > 1)
    return td_reject_call(request, "block scales need both \"a_scale\" and \"b_scale\", and \"a\" in e4m3 or e5m2");
  td_array for_a = td_array_view(NULL, TD_F32, 2, a->shape), for_b = td_array_view(NULL, TD_F32, b->rank, b->shape);
  int rows = b->rank - 2;
  for_a.shape[1] = for_b.shape[rows + 1] = td_divide_up(a->shape[1], SCALE_BLOCK);
  if (of_b->rank != b->rank || of_b->shape[rows] != b->shape[rows])
    for_b.shape[rows] = td_divide_up(b->shape[rows], SCALE_BLOCK);
  return td_expect_like(request, "a_scale", of_a, &for_a) ? TD_ERR_ARGUMENT
                                                          : td_expect_like(request, "b_scale", of_b, &for_b);
}

static td_status infer(td_request *request) {
  const td_array *a = request->arrays[A], *b = request->arrays[B];
  bool is_grouped = td_operand_array(request, "group_ends");
  if (!td_holds_floats(a->dtype) || a->dtype == TD_F64)
    return td_reject_call(request, "\"a\" is %s, but must be a float of 32 bits at most", td_dtype_name(a->dtype));
  if (td_expect_dtype_of(request, B, A)) return TD_ERR_ARGUMENT;
  if (a->rank != 2 || b->rank != 2 + is_grouped || a->shape[1] != b->shape[b->rank - 1])
    return td_reject_call(request, "\"a\" is %s and \"b\" is %s, but they must be [M, K] and [%sN, K]",
                          td_array_shape_text(a).text, td_array_shape_text(b).text, is_grouped ? "groups, " : "");
  if (td_expect_indices(request, "group_ends", 1, b->shape[0], "[groups]") ||
      td_expect_indices(request, "a_rows", 1, -1, "[rows]"))
    return TD_ERR_ARGUMENT;

  const td_array *listed = td_operand_array(request, "a_rows"), *scale = td_operand_array(request, "scale");
  int64_t rows = (listed ? listed : a)->shape[0];
  if (scale && (!td_holds_floats(scale->dtype) || scale->rank != 1 || scale->shape[0] != rows))
    return td_reject_call(request, "\"scale\" is %s%s, but must be floats [%" PRId64 "], one for each row of \"out\"",
                          td_dtype_name(scale->dtype), td_array_shape_text(scale).text, rows);
  request->outputs[0] =
      td_array_of(NULL, td_dtype_size(a->dtype) > 1 ? a->dtype : TD_BF16, rows, b->shape[b->rank - 2]);
  if (td_expect_indices(request, "out_rows", 1, rows, "[rows]") || check_scales(request) ||
      td_expect_ends(request, "group_ends", rows) || td_expect_rows(request, "a_rows", a->shape[0], false))
    return TD_ERR_ARGUMENT;
  return td_expect_rows(request, "out_rows", rows, true);
}

/* Picks the block whose waves take the fewest clocks of Hopper's tensor cores, or of its copies, for a step. */
static td_status plan(td_request *request) {
  static const struct {
    int rows, columns;
  } blocks[] = {{128, 256}, {128, 128}, {64, 128}, {64, 64}, {16, 128}, {16, 64}};
  const td_array *b = request->arrays[B], *out = &request->outputs[0];
  int64_t m = out->shape[0], groups = b->rank == 3 ? td_smaller(b->shape[0], m) : 1;
  /* Sums that are promoted take as many registers again. */
  int best = td_dtype_size(b->dtype) != 2;
  double least = INFINITY;
  for (int i = best; i < TD_COUNT(blocks); i++) {
    int rows = blocks[i].rows, columns = blocks[i].columns;
    /* Half a block is lost at the end of the average group. */
    int64_t row_blocks =
        groups > 1 ? (int64_t)fmax((double)groups, (double)m / rows + (double)groups / 2) : td_divide_up(m, rows);
    double clocks = (double)td_divide_up(row_blocks * td_divide_up(out->shape[1], columns), TD_MULTIPROCESSORS) *
                    fmax(rows * columns / 32.0, (rows + columns) * 2.5);
    if (clocks < least) least = clocks, best = i;
  }
  td_plan_number(request, "bm", blocks[best].rows);
  td_plan_number(request, "bn", blocks[best].columns);
  if (td_operand_array(request, "scale")) {
    td_array *column = td_plan_view(request, td_operand_index(request->op, "scale"));
    column->rank = 2, column->shape[1] = column->strides[1] = 1;
  }
  return TD_OK;
}

td_operator td_grouped_gemm_operator = {
    .info = {"grouped_gemm",
             "a= b= group_ends= [a_rows=] [out_rows=] [scale=] [a_scale=] [b_scale=] out=: "
             "out[out_rows] = a[a_rows] b[group]^T, times scale",
             8,
             9,
             {"a", "b", "group_ends", "a_rows", "out_rows", "scale", "a_scale", "b_scale", "out"}},
    .optional = 0x1f << 3,
    .infer = infer,
    .plan = plan,
    .body = gemm_by_rows,
};

td_operator td_scaled_gemm_operator = {
    .info = {"scaled_gemm",
             "a= b= a_scale= b_scale= out=: a[M, K] b[N, K]^T in 8-bit floats, with a scale for each 128 of K",
             4,
             5,
             {"a", "b", "a_scale", "b_scale", "out"}},
    .infer = infer,
    .plan = plan,
    .body = gemm_by_rows,
};
