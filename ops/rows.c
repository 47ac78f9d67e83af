#include "ops/rows.h"

#include <inttypes.h>

enum {
  BLOCK_ELEMENTS = 4096,
  LONGEST_TILE = 262144,
  LONGEST_TO_REDUCE = 16384,
  PIECE = 8192,
  STRIDED_ROWS = 32,
  STRIDED_PIECE = BLOCK_ELEMENTS / STRIDED_ROWS,
  LEAST_STRIDED_ROWS = 8,
  WARPS = 8,
  LONGEST_IN_A_WARP = 1024
};

td_status td_row_axis(td_request *request, int *axis) {
  int rank = request->arrays[0]->rank ? request->arrays[0]->rank : 1;
  int64_t given = request->settings[0];
  if (given != TD_ALL_AXES && (given < -rank || given >= rank))
    return td_reject_call(request, "\"axis\" is %" PRId64 ", but \"x\" has rank %d, so it must be from %d to %d", given,
                          request->arrays[0]->rank, -rank, rank - 1);
  *axis = (int)(given < 0 ? given + rank : given);
  return TD_OK;
}

int64_t td_row_length(const td_array *x, int axis) {
  return axis == TD_ALL_AXES || x->rank == 0 ? td_array_elements(x) : x->shape[axis];
}

td_status td_infer_like_x(td_request *request) {
  int axis;
  request->outputs[0] = *request->arrays[0];
  return td_expect_float(request, 0) ? TD_ERR_ARGUMENT : td_row_axis(request, &axis);
}

static void append_axis(td_array *view) {
  view->shape[view->rank] = view->strides[view->rank] = 1;
  view->rank++;
}

/* Makes x, and an out of its shape, one row in row-major order. False if their strides do not allow it. */
static bool merge_into_one_row(td_array *x, td_array *out) {
  td_array order = td_array_view(NULL, x->dtype, x->rank, x->shape), lone = *x;
  if (td_array_elements(x) == 0) x->rank = 1, x->shape[0] = 0, out->rank = out->rank != 0, out->shape[0] = 0;
  else td_merge_axes((td_array *[]){x, out->rank ? out : &lone, &order}, 3, x->rank);
  return x->rank == 1;
}

td_status td_rows_plan(td_request *request) {
  int axis;
  if (td_row_axis(request, &axis)) return TD_ERR_ARGUMENT;
  td_array *x = td_plan_view(request, 0), *out = td_plan_view(request, request->op->info.input_count);
  if (axis == TD_ALL_AXES && !merge_into_one_row(x, out)) {
    td_plan_aliases(request);
    td_plan_number(request, "scattered", 1);
    return TD_OK;
  }
  if (axis == TD_ALL_AXES) axis = 0;
  if (x->rank == 0) append_axis(x);
  td_move_axis(x, axis, x->rank - 1);
  if (out->rank < x->rank) append_axis(out);
  else td_move_axis(out, axis, out->rank - 1);
  td_merge_axes((td_array *[]){x, out}, 2, x->rank - 1);
  td_plan_aliases(request);

  /* Where neighbours in memory belong to different rows, a block needs many rows to use what it fetches. */
  int last = x->rank - 1;
  if (x->strides[last - 1] == 1 && x->shape[last - 1] >= STRIDED_ROWS && x->shape[last] > STRIDED_PIECE)
    td_plan_number(request, "piece", STRIDED_PIECE);
  return TD_OK;
}

static td_rows declare_scattered_row(td_builder *b, td_dtype working, bool reduces) {
  td_dims shape = td_operand_shape(b, "x");
  td_rows rows = {
      .builder = b, .working = working, .length = td_number(1), .is_scattered = true, .count = 1, .piece = PIECE};
  for (int d = 0; d < shape.count; d++) rows.length = td_mul(rows.length, shape.at[d]);
  td_has(b, "block_rows"); /* which lets the call give it, as for any other layout */
  int piece = td_order_param(b, "piece", 0);
  if (piece > 0) rows.piece = piece;
  /* A dense row of this length is one tile, whose sums only one piece can repeat. */
  if (td_is_invariant(b) && !reduces && td_static(td_le(rows.length, LONGEST_TILE)))
    while (td_static(td_gt(rows.length, rows.piece))) rows.piece *= 2;
  rows.x = td_input(b, "x", TD_NO_DTYPE);
  rows.out = td_output(b, "out", TD_NO_DTYPE, .shape = reduces ? TD_NO_DIMS : shape, .alias = td_alias_of(b, 0));
  return rows;
}

td_rows td_declare_rows(td_builder *b, td_dtype working, bool reduces) {
  if (td_param(b, "scattered", 0)) return declare_scattered_row(b, working, reduces);
  td_dims shape = td_operand_shape(b, "x");
  int last = shape.count > 1 ? shape.count - 1 : 1;
  td_rows rows = {
      .builder = b, .working = working, .length = td_extent(b, "x", last), .piece = td_order_param(b, "piece", 0)};
  int longest = reduces ? LONGEST_TO_REDUCE : LONGEST_TILE;
  if (!rows.piece && td_static(td_or(td_gt(rows.length, longest), td_eq(rows.length, 0)))) rows.piece = PIECE;
  int64_t width = rows.piece ? rows.piece : td_static(rows.length);
  /* With a row for each warp, no sum has to cross warps. */
  int count = !rows.piece && width <= LONGEST_IN_A_WARP ? WARPS : 1;
  while (width > 0 && width * count <= BLOCK_ELEMENTS / 2) count *= 2;
  /* With more columns in a block, fewer threads exchange each column's result. */
  if (reduces && rows.piece == STRIDED_PIECE && td_static(td_ge(shape.at[last - 1], 2 * count))) count *= 2;
  /* A piece that may not be shorter still needs its neighbours. */
  if (td_is_invariant(b) && td_has(b, "piece") && count < LEAST_STRIDED_ROWS) count = LEAST_STRIDED_ROWS;
  rows.count = td_param(b, "block_rows", count);
  if (rows.count < 1 || rows.piece < 0) {
    td_require(b, false, "block_rows must be above 0, and piece cannot be negative");
    rows.count = 1, rows.piece = PIECE;
  }

  td_tiling *tiling = &rows.tiling;
  for (int d = 0; d < last; d++) td_tile_axis(b, tiling, shape.at[d], d + 1 < last ? 0 : rows.count);
  tiling->block.at[tiling->block.count++] = TD_WHOLE;
  tiling->index.at[tiling->index.count++] = td_number(0);
  rows.x = td_input(b, "x", TD_NO_DTYPE, .block = tiling->block, .index = tiling->index);
  if (reduces) shape.at[last] = td_number(1);
  rows.out = td_output(b, "out", TD_NO_DTYPE, .shape = shape, .block = tiling->block, .index = tiling->index,
                       .alias = td_alias_of(b, 0));
  if (!rows.piece) rows.tile = td_cast(td_load(rows.x), working);
  return rows;
}

td_val td_open_pieces(const td_rows *rows) {
  if (!rows->piece) return td_number(0);
  return td_trace_for(rows->builder, (td_loc){__FILE__, __LINE__}, "start", td_number(0), rows->length,
                      td_number(rows->piece));
}

td_val td_close_pieces(td_val start) {
  if (start.builder) td_trace_end(start);
  return (td_val){0};
}

static td_val piece_mask(const td_rows *rows, td_val start) {
  return td_lt(td_add(start, td_arange(rows->builder, rows->piece)), rows->length);
}

static td_ref scattered_piece(const td_rows *rows, td_ref ref, td_val start) {
  td_val place = td_expand(td_add(start, td_arange(rows->builder, rows->piece)), 0);
  td_dims shape = td_shape_of(ref);
  td_index indices[TD_MAX_RANK];
  for (int d = shape.count - 1; d >= 0; d--) {
    indices[d] = (td_index){.start = td_mod(place, shape.at[d]), .stride = 1};
    place = td_floor_div(place, shape.at[d]);
  }
  return td_trace_view(TD_HERE_, ref, indices, shape.count);
}

static td_ref piece_view(const td_rows *rows, td_ref ref, td_val start) {
  if (rows->is_scattered) return scattered_piece(rows, ref, start);
  td_index columns = td_ds(start, rows->piece);
  return td_rank_of(ref) == 1 ? td_at(ref, columns) : td_at(ref, TD_ALL, columns);
}

td_val td_piece_of(const td_rows *rows, td_ref ref, td_val start) {
  if (!rows->piece) return td_cast(td_load(ref), rows->working);
  return td_cast(td_load(piece_view(rows, ref, start), .mask = piece_mask(rows, start), .other = td_number(0)),
                 rows->working);
}

td_val td_piece_of_x(const td_rows *rows, td_val start) {
  return rows->piece ? td_piece_of(rows, rows->x, start) : rows->tile;
}

td_val td_inside_row(const td_rows *rows, td_val start, td_val value, td_val other) {
  return rows->piece ? td_select(piece_mask(rows, start), value, other) : value;
}

void td_store_piece(const td_rows *rows, td_val start, td_val value) {
  value = td_cast(value, td_dtype_of(rows->out));
  if (rows->piece) td_store(piece_view(rows, rows->out, start), value, .mask = piece_mask(rows, start));
  else td_store(rows->out, value);
}
