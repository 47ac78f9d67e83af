#include "ops/segments.h"

#include <inttypes.h>

td_segments td_declare_segments(td_builder *b, const char *ends, td_val rows) {
  return (td_segments){td_input(b, ends, TD_NO_DTYPE), td_extent(b, ends, 0), rows};
}

static td_val end_of(const td_segments *all, td_val index) {
  td_val exists = td_and(td_ge(index, 0), td_lt(index, all->count));
  return td_clamp(td_load(td_at(all->ends, index), .mask = exists, .other = td_number(0)), 0, all->rows);
}

td_segment td_segment_at(const td_segments *all, td_val index) {
  td_val first = end_of(all, td_sub(index, 1));
  return (td_segment){index, first, td_max(td_sub(end_of(all, index), first), 0)};
}

td_val td_segment_tasks(const td_segments *all, int side) {
  return td_select(td_gt(all->count, 0), td_add(td_floor_div(all->rows, side), all->count), 0);
}

/* One spare task for each segment makes this known without a running sum. */
static td_val first_task(const td_segments *all, int side, td_val index) {
  return td_add(td_floor_div(end_of(all, td_sub(index, 1)), side), index);
}

/* A binary search, unrolled so that index maps can use it. Counts share a trace up to the next power of four. */
td_segment td_segment_of_task(const td_segments *all, int side, td_val task, td_val *block) {
  td_val index = td_cast(0, TD_I64);
  int64_t most = 4;
  while (td_static(td_gt(all->count, most))) most *= 4;
  for (int64_t stride = most / 2; stride; stride /= 2) {
    td_val later = td_add(index, stride);
    index = td_select(td_and(td_lt(later, all->count), td_le(first_task(all, side, later), task)), later, index);
  }
  *block = td_max(td_sub(task, first_task(all, side, index)), 0);
  return td_segment_at(all, index);
}

td_status td_expect_indices(td_request *request, const char *name, int rank, int64_t count, const char *wanted) {
  const td_array *array = td_operand_array(request, name);
  if (!array) return TD_OK;
  bool has_kind = (array->dtype == TD_I32 || array->dtype == TD_I64) && array->rank == rank;
  if (!has_kind)
    return td_reject_call(request, "\"%s\" is %s%s, but must be i32 or i64 %s", name, td_dtype_name(array->dtype),
                          td_shape_in_words(array).text, wanted);
  if (count < 0 || array->shape[0] == count) return TD_OK;
  return td_reject_call(request, "\"%s\" is %s%s, but must be %s, and there are %" PRId64, name,
                        td_dtype_name(array->dtype), td_shape_in_words(array).text, wanted, count);
}
