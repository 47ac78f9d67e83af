/* A few blocks that load a little at each step cannot keep memory busy. So the loads of many steps become one box,
   which goes through a ring of buffers as a dot's operand does; the steps read their rows from there. The same goes for
   a loop that was unrolled, whose loads lie side by side. With `stages` given, any number of blocks do this. */
#include "codegen/analysis/dependence.h"
#include "codegen/analysis/steps.h"
#include "codegen/passes.h"

enum {
  FEW_BLOCKS = 528, /* each has room for stages of BATCH_BYTES; four times as many, for a quarter of that */
  BATCH_BYTES = 16 << 10,
  LARGEST_BOX = 32 << 10,
  LEAST_BATCH = 4,
  LEAST_NEIGHBOURS = 8,
  MOST_BATCH = 64,
  LEAST_STEPS = 16
};

static bool is_plain_load(const td_compiler *c, const td_node *node) {
  return node->op == TD_OP_READ && td_is_read_only(c, td_memory_of(node)) && td_is_dense(node) &&
         node->type.rank < TD_MAX_RANK;
}

/* Boxes */

/* `read`, grown to `length` along a dimension. It is in no region. */
static td_node *grown(td_ir *ir, const td_node *read, int dim, int64_t length) {
  td_node *box = td_node_copy(ir, read);
  if (read->attrs.axes[dim] < 0) {
    for (int axis = box->type.rank++; axis; axis--) box->type.shape[axis] = box->type.shape[axis - 1];
    for (int d = 0; d < td_access_rank(read); d++)
      box->attrs.axes[d] = (int8_t)(read->attrs.axes[d] + (d == dim || read->attrs.axes[d] >= 0));
    box->attrs.steps[dim] = 1;
  }
  box->type.shape[box->attrs.axes[dim]] = (int32_t)length;
  return box;
}

static bool can_be_copied(const td_compiler *c, const td_node *box) {
  int axis = td_fast_axis(c, box);
  return axis >= 0 && box->type.shape[axis] * td_dtype_size(box->type.dtype) >= TD_VECTOR_BYTES &&
         td_type_bytes(&box->type) <= td_smaller(LARGEST_BOX, c->allowance.scratch_bytes) &&
         !td_is_too_big(c, &box->type);
}

static td_node *load_into_buffer(td_compiler *c, td_node *box) {
  td_node *buffer = td_make_buffer(c, &box->type, td_panel_storage(&box->type, td_fast_axis(c, box), 0), false);
  buffer->attrs.buffer->is_batch = true;
  td_make_write(c->ir, buffer, &box->type, NULL, td_place(c->ir, box));
  return buffer;
}

static void read_from_buffer(td_compiler *c, td_node *read, int dim, td_node *buffer, td_node *offset) {
  int added = read->attrs.axes[dim] < 0;
  td_node *starts[TD_MAX_RANK] = {0};
  starts[added ? 0 : read->attrs.axes[dim]] = offset;
  td_node *row = td_make_read(c->ir, buffer, &read->type, starts);
  for (int d = 0; d < buffer->type.rank; d++) row->attrs.axes[d] = (int8_t)(d - added);
  td_remember(c->arena, &c->replacements, read, row);
}

/* The bytes that the loads of a batch may take; 0 for no batch, and then the host says whether there should be one. */
static int64_t budget_for(td_compiler *c, const td_node *loop, int64_t steps_within) {
  td_ir *ir = c->ir;
  if (c->config.stages) return BATCH_BYTES;
  if (c->facts->batch_kilobytes) return (int64_t)c->facts->batch_kilobytes << 10;
  td_go_before(ir, c->kernel);
  td_node *steps = i64(ir, steps_within), *points = td_count_points(c, INT32_MAX);
  for (; loop != c->grid; loop = loop->region->owner) {
    if (loop->op != TD_OP_FOR) continue;
    bool is_known = !loop->args[0]->region->owner && !loop->args[1]->region->owner && !loop->args[2]->region->owner;
    td_node *own = is_known ? td_make_binary(ir, TD_OP_CDIV, sub(ir, loop->args[1], loop->args[0]), loop->args[2])
                            : i64(ir, LEAST_STEPS);
    steps = with(ir, TD_OP_MIN, mul(ir, steps, with(ir, TD_OP_MIN, own, LEAST_STEPS)), LEAST_STEPS);
  }
  td_node *small =
      choose(ir, with(ir, TD_OP_LE, points, (int64_t)4 * FEW_BLOCKS), i64(ir, BATCH_BYTES / 4 >> 10), i64(ir, 0));
  td_node *kilobytes = choose(ir, with(ir, TD_OP_LE, points, FEW_BLOCKS), i64(ir, BATCH_BYTES >> 10), small);
  td_node **best = &c->kernel->args[TD_RESULT_BEST_BATCH];
  *best = choose(ir, with(ir, TD_OP_EQ, steps, LEAST_STEPS), kilobytes, *best ? *best : i64(ir, 0));
  return 0;
}

/* Loops */

/* Strip-mining: an outer loop takes the loop `steps` at a time. */
static void cut_into_batches(td_ir *ir, td_node *loop, int64_t span) {
  td_go_before(ir, loop);
  td_node *batch = td_open_for(ir, loop->args[0], loop->args[1], i64(ir, span));
  loop->args[0] = batch;
  loop->args[1] = td_make_binary(ir, TD_OP_MIN, with(ir, TD_OP_ADD, batch, span), loop->args[1]);
  td_move_here(ir, loop);
}

static void batch_load(td_compiler *c, td_node *loop, int64_t step, td_node *read, int dim, td_node *box) {
  td_ir *ir = c->ir;
  td_go_before(ir, loop);
  ir->at.loc = read->loc;
  td_remat remat = td_step_at(ir, loop, loop->args[0]);
  for (int i = TD_ACCESS_DIMS; i < box->arg_count; i++) box->args[i] = td_remat_value(&remat, box->args[i]);
  td_node *buffer = load_into_buffer(c, box);
  td_go_before(ir, read);
  int side = td_side_along(read, dim), length = td_side_along(box, dim);
  td_node *taken = with(ir, TD_OP_FLOOR_DIV, sub(ir, loop, loop->args[0]), step);
  /* The mask changes nothing, but tells the row's range. */
  taken = with(ir, TD_OP_AND, taken, (1 << td_log2_up(length / side)) - 1);
  read_from_buffer(c, read, dim, buffer, with(ir, TD_OP_MUL, taken, side));
}

static void batch_loop(td_compiler *c, td_node *loop) {
  int64_t step = td_fixed_step(c, loop), begin, end, bytes = 0, all_steps = INT64_MAX;
  if (!step) return;
  if (td_is_const_int(loop->args[0], &begin) && td_is_const_int(loop->args[1], &end) && begin >= 0)
    all_steps = end > begin ? td_divide_up(end - begin, step) : 0;
  TD_EACH(read, loop->body)
    if (is_plain_load(c, read) && td_advancing_dim(c, read, loop, step) >= 0) bytes += td_type_bytes(&read->type);
  if (!bytes || all_steps < LEAST_BATCH || (!c->config.stages && bytes > BATCH_BYTES)) return;
  int64_t budget = budget_for(c, loop, 1), steps = 1;
  while (steps < MOST_BATCH && 2 * steps * bytes <= budget) steps *= 2;
  /* The parts of a split are many, and need help only with small loads. */
  int64_t least_steps = c->kernel->args[TD_RESULT_PARTS] ? LEAST_BATCH : 1;
  if (!c->config.stages && least_steps * bytes > budget) return;
  bool is_cut = all_steps <= steps;
  steps = td_smaller(steps, all_steps);
  TD_EACH_SAFE(read, loop->body) {
    int dim = is_plain_load(c, read) ? td_advancing_dim(c, read, loop, step) : -1;
    td_node *box = dim < 0 ? NULL : grown(c->ir, read, dim, steps * td_side_along(read, dim));
    if (!box || !can_be_copied(c, box)) continue;
    if (!is_cut) cut_into_batches(c->ir, loop, steps * step);
    is_cut = true;
    batch_load(c, loop, step, read, dim, box);
  }
}

/* Unrolled loops */

/* How many of its own sides `other` lies past `read` along a dimension, if it is the same otherwise; else 0. */
static int64_t places_apart(const td_node *read, const td_node *other, int dim) {
  if (other->op != TD_OP_READ || !td_same_shape(&other->type, &read->type) || !td_walks_alike(read, other)) return 0;
  int start = TD_ACCESS_DIMS + dim * TD_DIM_ARGS + TD_DIM_START, side = td_side_along(read, dim);
  for (int i = 0; i < read->arg_count; i++)
    if (i != start && read->args[i] != other->args[i]) return 0;
  td_offset_value from = td_as_sum(read->args[start]), to = td_as_sum(other->args[start]);
  return from.base == to.base && (to.fixed - from.fixed) % side == 0 ? (to.fixed - from.fixed) / side : 0;
}

static void batch_neighbours(td_compiler *c, const td_node *loop, td_node *first, int dim) {
  td_ir *ir = c->ir;
  td_node *around[2 * MOST_BATCH + 1] = {[MOST_BATCH] = first}, **reads = around + MOST_BATCH;
  for (td_node *next = first->next; next; next = next->next) {
    int64_t place = places_apart(first, next, dim);
    if (place > -MOST_BATCH && place < MOST_BATCH && !reads[place] && !td_lookup(&c->replacements, next))
      reads[place] = next;
  }
  int64_t low = 0, count = 1, side = td_side_along(first, dim), most = BATCH_BYTES / td_type_bytes(&first->type);
  while (count < most && reads[low - 1]) low--, count++;
  while (count < most && reads[low + count]) count++;
  td_node *box = count < LEAST_NEIGHBOURS ? NULL : grown(ir, first, dim, count * side);
  if (!box || !can_be_copied(c, box) || !budget_for(c, loop, count)) return;
  td_go_before(ir, first);
  td_offset_value start = td_as_sum(td_access_dim(reads[low], dim)[TD_DIM_START]);
  td_access_dim(box, dim)[TD_DIM_START] = td_make_sum(ir, start);
  td_node *buffer = load_into_buffer(c, box);
  for (int64_t i = 0; i < count; i++) {
    td_go_before(ir, reads[low + i]);
    read_from_buffer(c, reads[low + i], dim, buffer, i64(ir, i * side));
  }
}

static td_node *batch(td_compiler *c, td_node *loop, void *state) {
  (void)state;
  if (loop->op != TD_OP_FOR || td_has_flag(loop, TD_FLAG_INDEPENDENT)) return loop;
  batch_loop(c, loop);
  int searches = 0; /* each may pass over the whole body */
  TD_EACH_SAFE(read, loop->body)
    for (int d = 0; is_plain_load(c, read) && d < td_access_rank(read) && !td_lookup(&c->replacements, read); d++)
      if (searches++ < MOST_BATCH) batch_neighbours(c, loop, read, d);
  return loop;
}

void td_batch_loads(td_compiler *c) {
  if (c->dot_count || c->config.stages == 1 || !td_target_has(c->target, TD_DO_ASYNC_COPY)) return;
  td_rewrite(c, batch, NULL);
  td_apply_replacements(c);
}
