#include "ops/segments.h"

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
static td_val first_task(int side, td_val index, td_val first_row) {
  return td_add(td_floor_div(first_row, side), index);
}

/* A binary search, unrolled so that index maps can use it. Counts share a trace up to the next power of four. Each end
   is held between those that led to it, so that segments do not overlap even if the ends are out of order. */
td_segment td_segment_of_task(const td_segments *all, int side, td_val task, td_val *block) {
  td_val index = td_cast(0, TD_I64), first = index, end = td_cast(end_of(all, td_sub(all->count, 1)), TD_I64);
  int64_t most = 4;
  while (td_static(td_gt(all->count, most))) most *= 4;
  for (int64_t stride = most / 2; stride; stride /= 2) {
    td_val later = td_add(index, stride), exists = td_lt(later, all->count);
    td_val middle = td_select(exists, td_clamp(end_of(all, td_sub(later, 1)), first, end), end);
    td_val is_later = td_and(exists, td_le(first_task(side, later, middle), task));
    index = td_select(is_later, later, index);
    first = td_select(is_later, middle, first), end = td_select(is_later, end, middle);
  }
  *block = td_max(td_sub(task, first_task(side, index, first)), 0);
  return (td_segment){index, first, td_max(td_sub(end, first), 0)};
}
