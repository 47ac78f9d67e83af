/* The points of the grid that a run takes, and where each of them lies. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/integer.h"
#include "interp/worker.h"

td_coords td_grid_point(const td_worker *worker) {
  const td_interp_plan *plan = worker->run->plan;
  td_coords point = {plan->grid_rank, {0}};
  for (int axis = 0; axis < point.rank; axis++) point.at[axis] = td_int_of(worker, plan->axes[axis]->id);
  return point;
}

void td_locate_point(const td_grid_run *run, int64_t point, int64_t *indices) {
  const td_interp_plan *plan = run->plan;
  int64_t rest = run->chosen ? run->chosen[point] : point;
  for (int axis = plan->grid_rank - 1; axis >= 0; axis--) {
    const td_node *node = plan->axes[axis];
    if (node->op != TD_OP_POINT) {
      indices[axis] = 0;
    } else if (node->attrs.axis == 0) {
      indices[axis] = rest;
    } else {
      indices[axis] = rest % run->extents[node->attrs.axis];
      rest /= run->extents[node->attrs.axis];
    }
  }
}

static int compare_points(const void *a, const void *b) { return td_compare(*(const int64_t *)a, *(const int64_t *)b); }

static td_status list_points(const td_grid_run *run, int64_t *chosen, td_error *err) {
  const td_debug *debug = &run->debug;
  const char *kernel = run->plan->ir->signature->name;
  int rank = run->plan->grid->arg_count;
  if (debug->point_rank != rank || (rank && !debug->points))
    return td_fail_at(err, TD_ERR_ARGUMENT, (td_loc){0}, kernel,
                      "a chosen point needs %d %s, one for each parallel axis, but has %d", rank,
                      rank == 1 ? "index" : "indices", debug->points ? debug->point_rank : 0);
  for (int n = 0; n < debug->point_count; n++)
    for (int axis = 0; axis < rank; axis++) {
      int64_t index = debug->points[(int64_t)n * rank + axis];
      if (index < 0 || index >= run->extents[axis])
        return td_fail_at(err, TD_ERR_ARGUMENT, (td_loc){0}, kernel,
                          "a chosen point has index %" PRId64 " along parallel axis %d, whose extent is %" PRId64,
                          index, axis, run->extents[axis]);
      chosen[n] = chosen[n] * run->extents[axis] + index;
    }
  qsort(chosen, (size_t)debug->point_count, sizeof *chosen, compare_points);
  return TD_OK;
}

td_status td_choose_points(td_worker *first, td_arena *arena, td_error *err) {
  td_grid_run *run = first->run;
  const td_node *grid = run->plan->grid;
  bool overflows = false, has_no_points = false;
  int64_t points = 1;
  for (int axis = 0; axis < grid->arg_count; axis++) {
    run->extents[axis] = td_larger(0, td_int_of(first, grid->args[axis]->id));
    has_no_points |= !run->extents[axis];
    overflows |= __builtin_mul_overflow(points, run->extents[axis], &points);
  }
  if (!has_no_points && (overflows || points > INT64_MAX / 2))
    return td_fail_at(err, TD_ERR_ARGUMENT, grid->loc, run->plan->ir->signature->name, "the grid has over 2^62 points");
  run->point_count = points;

  int64_t count = run->debug.point_count > 0 ? run->debug.point_count : run->debug.sample;
  if (count <= 0 || (run->debug.point_count <= 0 && count >= points)) return TD_OK;
  int64_t *chosen = TD_NEW(arena, int64_t, count);
  if (run->debug.point_count > 0) {
    TD_TRY(list_points(run, chosen, err));
  } else {
    for (int64_t n = 1; n < count; n++) chosen[n] = (int64_t)(__extension__(__int128)(points - 1) * n / (count - 1));
  }
  run->chosen = chosen;
  run->point_count = 1;
  for (int64_t n = 1; n < count; n++)
    if (chosen[n] != chosen[n - 1]) chosen[run->point_count++] = chosen[n];
  return TD_OK;
}
