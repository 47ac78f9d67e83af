#include "ops/axes.h"

#include <string.h>

static void insert_axes(td_array *array, int count) {
  size_t bytes = (size_t)array->rank * sizeof array->shape[0];
  memmove(array->shape + count, array->shape, bytes);
  memmove(array->strides + count, array->strides, bytes);
  for (int d = 0; d < count; d++) array->shape[d] = 1, array->strides[d] = 0;
  array->rank += count;
}

bool td_broadcast_shape(td_array *result, const td_array *array, int rank) {
  for (int d = 1; d <= rank && d <= result->rank; d++) {
    int64_t have = result->shape[result->rank - d], extent = array->shape[rank - d];
    if (have != extent && have != 1 && extent != 1) return false;
  }
  if (result->rank < rank) insert_axes(result, rank - result->rank);
  for (int d = 1; d <= rank; d++)
    if (array->shape[rank - d] != 1) result->shape[result->rank - d] = array->shape[rank - d];
  return true;
}

bool td_broadcasts_to(const td_array *array, const td_array *result) {
  td_array grown = *result;
  return td_broadcast_shape(&grown, array, array->rank) && td_same_extents(&grown, result);
}

void td_broadcast_view(td_array *view, const td_array *result) {
  if (view->rank < result->rank) insert_axes(view, result->rank - view->rank);
  for (int d = 0; d < view->rank; d++)
    if (view->shape[d] != result->shape[d]) view->shape[d] = result->shape[d], view->strides[d] = 0;
}

void td_move_axis(td_array *view, int from, int to) {
  int64_t extent = view->shape[from], stride = view->strides[from];
  int step = from < to ? 1 : -1;
  for (int d = from; d != to; d += step)
    view->shape[d] = view->shape[d + step], view->strides[d] = view->strides[d + step];
  view->shape[to] = extent, view->strides[to] = stride;
}

static uint64_t magnitude(int64_t x) { return x < 0 ? -(uint64_t)x : (uint64_t)x; }

static bool is_one_run(td_array *const *views, int count, int outer, int inner) {
  for (int i = 0; i < count; i++) {
    int64_t span;
    if (__builtin_mul_overflow(views[i]->strides[inner], views[i]->shape[inner], &span)) return false;
    if (views[i]->strides[outer] != span) return false;
  }
  return true;
}

void td_merge_axes(td_array *const *views, int count, int rank) {
  const td_array *leader = views[count - 1];
  for (int d = 1; d < rank; d++) {
    int to = d;
    while (to > 0 && magnitude(leader->strides[to - 1]) < magnitude(leader->strides[d])) to--;
    for (int i = 0; i < count && to != d; i++) td_move_axis(views[i], d, to);
  }

  int kept = 0, old_rank = leader->rank;
  for (int d = 0; d < old_rank; d++) {
    if (d < rank && leader->shape[d] == 1) continue;
    bool merges = d < rank && kept > 0 && is_one_run(views, count, kept - 1, d);
    if (!merges) kept++;
    for (int i = 0; i < count; i++) {
      views[i]->shape[kept - 1] = views[i]->shape[d] * (merges ? views[i]->shape[kept - 1] : 1);
      views[i]->strides[kept - 1] = views[i]->strides[d];
    }
  }

  bool none_left = kept == old_rank - rank && kept < TD_MAX_RANK;
  for (int i = 0; i < count; i++) {
    views[i]->rank = kept;
    if (none_left) insert_axes(views[i], 1);
  }
}

void td_tile_axis(td_builder *b, td_tiling *tiling, td_val extent, int side) {
  tiling->shape.at[tiling->shape.count++] = extent;
  tiling->block.at[tiling->block.count++] = side ? td_number(side) : TD_SQUEEZED;
  tiling->index.at[tiling->index.count++] = td_parallel(b, side ? td_cdiv(extent, side) : extent);
}

td_ref td_broadcast_input(td_builder *b, const char *name, const td_tiling *tiling) {
  int rank = td_operand_rank(b, name), lacking = tiling->block.count - rank;
  td_dims block = {.count = rank, .stated = true}, index = block, shape = block;
  uint32_t move_inside = 0;
  for (int d = 0; d < rank && lacking >= 0; d++) {
    block.at[d] = tiling->block.at[lacking + d];
    index.at[d] = tiling->index.at[lacking + d];
    shape.at[d] = tiling->shape.at[lacking + d];
    if (td_static(td_eq(td_extent(b, name, d), 1))) {
      if (block.at[d].kind != TD_VAL_SQUEEZED) block.at[d] = td_number(1);
      index.at[d] = td_number(0), shape.at[d] = td_number(1);
    } else if (tiling->moves_inside && d >= rank - 2) {
      move_inside |= td_axes(d);
    }
  }
  return td_input(b, name, TD_NO_DTYPE, .shape = shape, .block = block, .index = index, .move_inside = move_inside);
}

td_val td_inside_array(td_builder *b, const td_tiling *tiling) {
  td_val inside = td_full(b, TD_BOOL, TD_NO_DIMS, true);
  for (int d = 0; d < tiling->block.count; d++) {
    td_val side = tiling->block.at[d];
    if (side.kind == TD_VAL_SQUEEZED) continue;
    td_val place = td_add(td_mul(tiling->index.at[d], side), td_arange(b, side));
    inside = td_and(td_expand(inside, -1), td_lt(place, tiling->shape.at[d]));
  }
  return inside;
}

td_val td_template_result(td_builder *b, td_val result, td_dtype dtype, td_val inside) {
  if (td_holds_floats(dtype)) return result;
  td_trace_elementwise(b, true);
  result = td_trace_convert(b, (td_loc){0}, result, dtype, inside);
  td_trace_elementwise(b, false);
  return result;
}
