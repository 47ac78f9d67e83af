#include "ops/rows.h"

#include <inttypes.h>

enum { BLOCK_ELEMENTS = 4096, LONGEST_TILE = 65536, PIECE = 8192 };

td_status td_row_axis(td_request *request, int *axis) {
  int rank = request->arrays[0]->rank ? request->arrays[0]->rank : 1;
  int64_t given = request->settings[0];
  if (given < -rank || given >= rank)
    return td_reject_call(request, "\"axis\" is %" PRId64 ", but \"x\" has rank %d, so it must be from %d to %d", given,
                          request->arrays[0]->rank, -rank, rank - 1);
  *axis = (int)(given < 0 ? given + rank : given);
  return TD_OK;
}

static void append_axis(td_array *view) {
  view->shape[view->rank] = view->strides[view->rank] = 1;
  view->rank++;
}

td_status td_rows_plan(td_request *request) {
  int axis;
  if (td_row_axis(request, &axis)) return TD_ERR_ARGUMENT;
  td_array *x = td_plan_view(request, 0), *out = td_plan_view(request, request->op->info.input_count);
  if (x->rank == 0) append_axis(x);
  td_move_axis(x, axis, x->rank - 1);
  if (out->rank < x->rank) append_axis(out);
  else td_move_axis(out, axis, out->rank - 1);
  td_merge_axes((td_array *[]){x, out}, 2, x->rank - 1);
  td_plan_aliases(request);
  return TD_OK;
}

td_rows td_tile_rows(td_builder *b) {
  td_dims shape = td_operand_shape(b, "x");
  int last = shape.count > 1 ? shape.count - 1 : 1;
  td_rows rows = {.builder = b, .length = td_extent(b, "x", last), .piece = td_param(b, "piece", 0)};
  if (!rows.piece && td_static(td_or(td_gt(rows.length, LONGEST_TILE), td_eq(rows.length, 0)))) rows.piece = PIECE;
  int64_t width = rows.piece ? rows.piece : td_static(rows.length);
  int count = 1;
  while (width > 0 && 2 * count * width <= BLOCK_ELEMENTS) count *= 2;
  rows.count = td_param(b, "block_rows", count);

  for (int d = 0; d < last; d++) td_tile_axis(b, &rows.tiling, shape.at[d], d + 1 < last ? 0 : rows.count);
  rows.tiling.block.at[rows.tiling.block.count++] = TD_WHOLE;
  rows.tiling.index.at[rows.tiling.index.count++] = td_number(0);
  return rows;
}

td_val td_piece_mask(const td_rows *rows, td_val start) {
  return td_lt(td_add(start, td_arange(rows->builder, rows->piece)), rows->length);
}

static td_ref piece_of(const td_rows *rows, td_ref ref, td_val start) {
  td_index columns = td_ds(start, rows->piece);
  return td_rank_of(ref) == 1 ? td_at(ref, columns) : td_at(ref, TD_ALL, columns);
}

td_val td_load_piece(const td_rows *rows, td_ref ref, td_val start, td_val other) {
  return td_load(piece_of(rows, ref, start), .mask = td_piece_mask(rows, start), .other = other);
}

void td_store_piece(const td_rows *rows, td_ref ref, td_val start, td_val value) {
  td_store(piece_of(rows, ref, start), value, .mask = td_piece_mask(rows, start));
}
