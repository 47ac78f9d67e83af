/* Turns the parallel axes into one loop over tasks, which the blocks of a launch share out. */
#include "codegen/analysis/tma.h"
#include "codegen/schedule/schedule.h"

enum { RASTER_GROUP = 8 };

/* Whether the loops and branches around `node` may go another way at another value of `point`. */
static bool path_depends(td_compiler *c, const td_node *node, const td_node *point) {
  for (const td_node *owner = node->region->owner; owner != c->grid; owner = owner->region->owner)
    if (owner->op == TD_OP_LOOP || td_may_depend(c, owner, point)) return true;
  return false;
}

static bool can_multicast(td_compiler *c, const td_node *node, const td_node *point, int cluster) {
  if (node->op != TD_OP_COPY_IN || !td_has_flag(node, TD_FLAG_TMA)) return false;
  return td_can_share_copy(c, node, cluster) && !td_may_depend(c, node, point);
}

/* Where the extent is odd, both blocks of a cluster run the last point. That does no harm if the kernel never reads
   what it writes, and writes each element once. */
static bool can_repeat_a_point(td_compiler *c) {
  const td_node *stores[TD_MAX_OPERANDS] = {0};
  TD_WALK(node, c->grid->body) {
    if ((!td_is_access(node) && node->op != TD_OP_COPY_OUT) || td_memory_of(node)->op != TD_OP_ARRAY) continue;
    const td_node *array = td_memory_of(node);
    if (td_is_read_only(c, array)) continue;
    if (node->op == TD_OP_READ || node->op == TD_OP_UPDATE || node->attrs.combine ||
        array->attrs.index == TD_LOG_OPERAND)
      return false;
    if (td_loop_depth(c, node) || (stores[array->attrs.index] && stores[array->attrs.index] != node->origin))
      return false;
    stores[array->attrs.index] = node->origin;
  }
  return true;
}

/* The point along whose axis neighbours share the most bytes, or NULL. */
static td_node *choose_cluster_point(td_compiler *c, int cluster) {
  if (cluster < 2 || c->program->cluster || c->share || !td_target_has(c->target, TD_DO_TMA_MULTICAST) ||
      !can_repeat_a_point(c))
    return NULL;
  td_node *best = NULL;
  int64_t most = 0;
  TD_EACH(point, c->grid->body) {
    int64_t shared = 0;
    if (point->op != TD_OP_POINT) continue;
    TD_WALK(node, c->grid->body) {
      if (node->op == TD_OP_COPY_IN && path_depends(c, node, point)) shared = INT64_MIN;
      if (can_multicast(c, node, point, cluster)) shared += td_tma_bytes(c, node);
    }
    if (shared > most) best = point, most = shared;
  }
  return best;
}

/* Whether the innermost loop asks more of the second-level cache than it can give every multiprocessor at once. */
static bool is_bound_by_cache(td_compiler *c) {
  enum { BYTES_PER_CLOCK = 56 };
  int64_t bytes = 0, clocks = 0;
  TD_WALK(node, c->grid->body) {
    if (node->op == TD_OP_COPY_IN && td_loop_depth(c, node)) bytes += td_type_bytes(&node->type);
    if (node->op == TD_OP_MMA && td_loop_depth(c, node)) clocks += td_tensor_clocks(node);
  }
  return clocks && bytes > BYTES_PER_CLOCK * clocks;
}

/* Pairs pay where the GPU is full, and where an odd block, which is run twice, is a small part of the work. */
static void advise_cluster(td_compiler *c) {
  enum { FULL_GPU = 96, MANY_BLOCKS = 16 };
  td_ir *ir = c->ir;
  const td_node *point = is_bound_by_cache(c) ? choose_cluster_point(c, 2) : NULL;
  if (!point) return;
  td_go_before(ir, c->kernel);
  td_node *extent = c->grid->args[point->attrs.axis];
  td_node *pairs_well = td_make_binary(ir, TD_OP_OR, with(ir, TD_OP_EQ, with(ir, TD_OP_MOD, extent, 2), 0),
                                       less(ir, i64(ir, MANY_BLOCKS), extent));
  td_node *is_full = with(ir, TD_OP_EQ, td_count_points(c, FULL_GPU), FULL_GPU);
  c->kernel->args[TD_RESULT_BEST_CLUSTER] = choose(ir, both(ir, pairs_well, is_full), i64(ir, 2), i64(ir, 0));
}

/* 1 if `value` grows with `point`, -1 if it shrinks, and 0 if neither is known. */
static int trend(td_compiler *c, const td_node *value, const td_node *point, int depth) {
  if (value == point) return 1;
  if (!depth || !td_is_elementwise(value->op) || value->op == TD_OP_MOD || value->op == TD_OP_SELECT) return 0;
  int first = trend(c, value->args[0], point, depth - 1);
  if (first || value->arg_count < 2) return value->op == TD_OP_NEG ? -first : first;
  return trend(c, value->args[1], point, depth - 1) * (value->op == TD_OP_SUB ? -1 : 1);
}

/* The last parallel axis along which tasks differ in length, or -1; and whether later ones along it are the longer. */
static int uneven_axis(td_compiler *c, bool *grows) {
  enum { DEEPEST_BOUND = 10 };
  int axis = -1;
  TD_EACH(point, c->grid->body) {
    if (point->op != TD_OP_POINT || point == c->share) continue;
    TD_WALK(node, c->grid->body) {
      if (node->op != TD_OP_COPY_IN || !path_depends(c, node, point)) continue;
      const td_node *loop = node->region->owner;
      axis = point->attrs.axis;
      *grows = loop->op == TD_OP_FOR &&
               trend(c, loop->args[1], point, DEEPEST_BOUND) > trend(c, loop->args[0], point, DEEPEST_BOUND);
    }
  }
  return axis;
}

static td_node *bounded(td_compiler *c, td_node *count) {
  return c->facts->has_large_size ? count : with(c->ir, TD_OP_MIN, count, TD_LARGE_SIZE);
}

/* Whether some copy serves a whole row of the last two axes, and another a whole column. */
static bool shares_loads_both_ways(td_compiler *c) {
  int shared_axes = 0;
  TD_EACH(point, c->grid->body) {
    bool is_shared = false;
    if (point->op != TD_OP_POINT || point->attrs.axis < c->grid->arg_count - 2) continue;
    TD_WALK(node, c->grid->body) is_shared |= node->op == TD_OP_COPY_IN && !td_may_depend(c, node, point);
    shared_axes += is_shared;
  }
  return shared_axes == 2 && !c->merged && !c->share && !c->facts->has_large_size;
}

/* The minimum changes nothing, but tells the index's range. */
static td_node *below(td_ir *ir, td_node *index, const td_node *extent) {
  return with(ir, TD_OP_MIN, index, td_range_of(ir->ranges, extent).high - 1);
}

/* Grouped rasterisation: walks down a few columns before the next few, so that the tasks that run together cover a
   squarish patch and find each other's loads in the cache. */
static void rasterize_in_groups(td_compiler *c, td_node *const *extents, td_node **indices) {
  td_ir *ir = c->ir;
  td_node *place = td_make_binary(ir, TD_OP_MOD, c->grid, bounded(c, mul(ir, extents[0], extents[1])));
  td_node *per_group = bounded(c, with(ir, TD_OP_MUL, extents[0], RASTER_GROUP));
  td_node *first = with(ir, TD_OP_MUL, td_make_binary(ir, TD_OP_FLOOR_DIV, place, per_group), RASTER_GROUP);
  td_node *within = td_make_binary(ir, TD_OP_MOD, place, per_group);
  td_node *width = with(ir, TD_OP_MAX, with(ir, TD_OP_MIN, sub(ir, extents[1], first), RASTER_GROUP), 1);
  indices[0] = below(ir, td_make_binary(ir, TD_OP_FLOOR_DIV, within, width), extents[0]);
  indices[1] = below(ir, add(ir, first, td_make_binary(ir, TD_OP_MOD, within, width)), extents[1]);
}

/* A few neighbours along the axis before, such as heads, go through the uneven axis together. The last tasks of a
   launch are then short ones, and what the neighbours share stays in the cache. */
static void take_longest_first(td_compiler *c, td_node *const *extents, td_node **indices) {
  td_node *swapped[2];
  rasterize_in_groups(c, (td_node *[]){extents[1], extents[0]}, swapped);
  indices[0] = swapped[1], indices[1] = swapped[0];
}

static void split_task(td_compiler *c, td_node *rest, td_node *const *extents, int rank, bool in_groups,
                       td_node **indices) {
  for (int axis = rank - 1; axis > 0; axis--) {
    indices[axis] = td_make_binary(c->ir, TD_OP_MOD, rest, extents[axis]);
    rest = td_make_binary(c->ir, TD_OP_FLOOR_DIV, rest, extents[axis]);
  }
  if (rank) indices[0] = below(c->ir, rest, extents[0]);
  if (in_groups) rasterize_in_groups(c, extents + rank - 2, indices + rank - 2);
}

static td_node *replace_point(td_compiler *c, td_node *node, void *indices) {
  (void)c;
  return node->op == TD_OP_POINT ? ((td_node **)indices)[node->attrs.axis] : node;
}

void td_distribute(td_compiler *c) {
  td_ir *ir = c->ir;
  td_node *grid = c->grid, *extents[TD_MAX_RANK], *indices[TD_MAX_RANK + 1];
  td_go_before(ir, grid);
  bool shares_rows = c->program->cluster && !c->merged;
  if (!shares_rows &&
      (c->config.cluster > TD_MAX_CLUSTER || (c->config.cluster && !td_is_power_of_two(c->config.cluster))))
    td_give_up(c, TD_ERR_UNSUPPORTED, "cluster is %d, but it must be 1, 2, 4 or 8", c->config.cluster);
  int wanted = c->config.cluster ? c->config.cluster : c->facts->best_cluster;
  if (!wanted) advise_cluster(c);
  const td_node *cluster_point = choose_cluster_point(c, wanted);
  int cluster_axis = cluster_point ? cluster_point->attrs.axis : -1, cluster = cluster_point ? wanted : 1;
  TD_WALK(node, grid->body)
    if (cluster_point && can_multicast(c, node, cluster_point, cluster)) node->attrs.flags |= TD_FLAG_MULTICAST;
  if (!shares_rows) c->program->config.cluster = cluster;
  c->program->cluster = (int)td_larger(c->program->cluster, cluster);
  bool grows = false;
  int uneven = uneven_axis(c, &grows);
  c->has_uneven_tasks = uneven >= 0;
  bool in_groups = shares_loads_both_ways(c);

  td_go_before(ir, c->kernel);
  td_node *tasks = i64(ir, 1);
  for (int axis = 0; axis < grid->arg_count; axis++) {
    td_node *extent = with(ir, TD_OP_CDIV, bounded(c, grid->args[axis]), axis == cluster_axis ? cluster : 1);
    tasks = bounded(c, mul(ir, tasks, extent));
    extents[axis] = with(ir, TD_OP_MAX, extent, 1);
  }
  td_node *points = with(ir, TD_OP_MAX, tasks, 1), *shares = c->kernel->args[TD_RESULT_TASKS];
  if (c->share) tasks = mul(ir, tasks, shares);
  /* Sizes call for parts only where the points are few. */
  if (c->share && !c->config.split) tasks = bounded(c, tasks);
  c->kernel->args[TD_RESULT_TASKS] = tasks;

  td_go_before(ir, grid);
  td_node *block = cast(ir, td_make_id(c, TD_DO_BLOCK), TD_I64),
          *blocks = cast(ir, td_make_id(c, TD_DO_BLOCK_COUNT), TD_I64);
  td_node *first = with(ir, TD_OP_FLOOR_DIV, block, c->program->cluster);
  c->grid = td_open_for(ir, first, tasks, with(ir, TD_OP_FLOOR_DIV, blocks, c->program->cluster));
  c->grid->attrs.flags = TD_FLAG_TASKS;
  c->grid->name = "task";
  if (c->share) indices[grid->arg_count] = below(ir, td_make_binary(ir, TD_OP_FLOOR_DIV, c->grid, points), shares);
  td_node *point = c->share ? td_make_binary(ir, TD_OP_MOD, c->grid, points) : c->grid;
  split_task(c, point, extents, grid->arg_count, in_groups, indices);
  if (uneven > 0 && uneven == grid->arg_count - 1 && !in_groups && !c->facts->has_large_size)
    take_longest_first(c, extents + uneven - 1, indices + uneven - 1);
  if (grows)
    indices[uneven] = below(
        ir, with(ir, TD_OP_MAX, sub(ir, with(ir, TD_OP_SUB, extents[uneven], 1), indices[uneven]), 0), extents[uneven]);
  if (cluster_point) {
    td_node *own = add(ir, with(ir, TD_OP_MUL, indices[cluster_axis], cluster), with(ir, TD_OP_MOD, block, cluster));
    td_node *last = with(ir, TD_OP_SUB, with(ir, TD_OP_MAX, grid->args[cluster_axis], 1), 1);
    indices[cluster_axis] = td_make_binary(ir, TD_OP_MIN, own, last);
  }
  td_splice_here(ir, grid->body);
  td_remove(grid);
  td_rewrite(c, replace_point, indices);
}
