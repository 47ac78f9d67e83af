/* Waits for each asynchronous MMA as late as possible: when something needs its sums or its operands, which may be in
   the next step of its loop. A slot that it reads is released only then.

   The tensor core finishes MMAs in order, so those in flight are a queue, and a wait says how many may remain. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

enum { MOST_IN_FLIGHT = 4, DEEPEST_ALIAS = 6, MOST_OPS_TO_FOLLOW = 64 };

typedef struct flight {
  td_node *mma;
  td_node **releases;
  int release_count;
  bool is_carried;     /* from the step before */
  bool crossed_branch; /* so its wait stands in another basic block */
} flight;

typedef struct queue {
  td_compiler *c;
  td_node *loop;   /* whose body this is, if MMAs may stay in flight from step to step */
  bool is_dry_run; /* which only finds out those that do */
  flight at[2 * MOST_IN_FLIGHT];
  int count;
} queue;

static void place_waits(td_compiler *c, td_region *region);

static bool is_in_flight(const queue *q, int from, const td_node *sums) {
  for (int i = from; i < q->count; i++)
    if (q->at[i].mma->args[0] == sums) return true;
  return false;
}

/* It names the sums that become ready, and the buffers that only barriers protect. */
static void make_wait(const queue *q, int done) {
  td_node *args[3 * 2 * MOST_IN_FLIGHT];
  int count = 0;
  bool drains = false;
  for (int i = 0; i < done; i++) {
    td_node *mma = q->at[i].mma;
    if (!is_in_flight(q, i + 1, mma->args[0])) args[count++] = mma->args[0], drains |= q->at[i].crossed_branch;
    for (int side = 1; side < 3; side++) {
      td_node *buffer = td_without_slot(mma->args[side]);
      if (td_buffer_of(buffer) && !buffer->attrs.buffer->is_permanent) args[count++] = buffer;
    }
  }
  td_node *wait = td_make_statement(q->c->ir, TD_OP_MMA_WAIT, count, args);
  wait->attrs.in_flight = q->count - done;
  wait->attrs.flags = (drains ? TD_FLAG_DRAINS : 0) | (q->at[0].is_carried ? TD_FLAG_LATE : 0);
  if (wait->next) wait->attrs.flags |= wait->next->attrs.flags & TD_FLAG_MIDWAY;
}

/* Those of the step before are made only if there was one. */
static void make_releases(td_ir *ir, const flight *f, td_node *loop) {
  bool is_late = f->is_carried && f->release_count, is_in_loop = is_late && ir->at.region == loop->body;
  td_node *branch = is_late ? td_open_if(ir, less(ir, loop->args[0], is_in_loop ? loop : loop->args[1])) : NULL;
  for (int i = 0; i < f->release_count; i++) {
    td_node *release = td_make_like(ir, f->releases[i]);
    if (!branch) continue;
    release->attrs.flags = TD_FLAG_LATE;
    /* This step may have taken its own slot by now. */
    for (const td_node *node = branch; is_in_loop && node; node = node->prev)
      release->attrs.held += node->op == TD_OP_AWAIT && node->attrs.ring == release->attrs.ring;
  }
  if (branch) td_go_past(ir, branch);
}

/* Waits at the cursor for the oldest `done`. */
static void retire(queue *q, int done) {
  if (!done) return;
  td_ir *ir = q->c->ir;
  bool has_releases = false;
  if (!q->is_dry_run) make_wait(q, done);
  for (int i = 0; i < done; i++) {
    has_releases |= q->at[i].release_count > 0;
    if (!q->is_dry_run) make_releases(ir, &q->at[i], q->loop);
  }
  q->count -= done;
  for (int i = 0; i < q->count; i++) q->at[i] = q->at[i + done], q->at[i].crossed_branch |= has_releases;
}

static bool reads_registers(const td_node *mma) { return !td_buffer_of(td_without_slot(mma->args[1])); }

/* Whether its first operand is made in registers anew for it. */
static bool reads_fresh_registers(const td_node *mma) {
  return reads_registers(mma) && mma->args[1]->region == mma->region;
}

/* An op that keeps the elements' width may come to no instruction, as a transpose does, and then shares its registers
   with its argument. */
static bool may_share_registers(const td_node *node, int arg) {
  const td_node *source = node->args[arg];
  return !td_is_access(node) && source && source->type.rank &&
         td_dtype_size(source->type.dtype) == td_dtype_size(node->type.dtype);
}

/* Whether `node` may write the registers of `operand`. */
static bool may_write(td_node *node, const td_node *operand, int depth) {
  if (node == operand) return true;
  if (!depth) return node->type.rank > 0;
  if (operand->op == TD_OP_GET) return td_mentions(node, operand->args[0]);
  for (int i = 0; i < operand->arg_count; i++)
    if (may_share_registers(operand, i) && may_write(node, operand->args[i], depth - 1)) return true;
  return false;
}

/* Whether `operand` may be in the registers of a var that `loop` carries round. ptxas copies those as the loop goes
   round, ahead of any wait. */
static bool may_go_round(const td_node *loop, const td_node *operand, int depth) {
  if (!td_is_inside(operand, loop)) return false;
  if (!depth) return true;
  if (operand->op == TD_OP_GET) return !td_is_inside(operand->args[0], loop);
  for (int i = 0; i < operand->arg_count; i++)
    if (may_share_registers(operand, i) && may_go_round(loop, operand->args[i], depth - 1)) return true;
  return false;
}

static bool conflicts(const td_compiler *c, const flight *f, td_node *node) {
  const td_node *mma = f->mma;
  bool chains = td_is_async_mma(node) && node->args[0] == mma->args[0] && !td_has_flag(node, TD_FLAG_OVERWRITE);
  /* ptxas serialises every wgmma if one's registers are computed while another that reads registers is in flight. */
  if (node->op == TD_OP_MMA && reads_fresh_registers(node) && reads_fresh_registers(mma)) return true;
  bool can_be_rewritten = f->is_carried || mma->args[1]->op == TD_OP_GET;
  if (can_be_rewritten && reads_fresh_registers(mma) && may_write(node, mma->args[1], DEEPEST_ALIAS)) return true;
  if (!chains && td_mentions(node, mma->args[0])) return true;
  return td_touches(c, node, td_without_slot(mma->args[1]), true) ||
         td_touches(c, node, td_without_slot(mma->args[2]), true);
}

/* Nothing stays in flight into a loop, or into a branch that has MMAs or waits of its own. */
static bool needs_empty_queue(td_node *node) {
  if (node->op == TD_OP_LEAVE || td_is_loop(node)) return true;
  return node->op == TD_OP_IF && (td_contains(node, TD_OP_MMA) || td_contains(node, TD_OP_AWAIT));
}

/* Once this step has an MMA of its own to keep the tensor core busy, those of the last may as well free their slots. */
static int carried_to_spare(const queue *q) {
  int carried = 0;
  while (carried < q->count && q->at[carried].is_carried) carried++;
  return carried < q->count ? carried : 0;
}

static int needed_by(const queue *q, td_node *node) {
  /* Where shared memory is short, a buffer must die before the next is filled. */
  bool needs_room = !q->c->allowance.has_tma_loads && node->op != TD_OP_MMA;
  if (needs_room || needs_empty_queue(node)) return q->count;
  int done = q->count;
  while (done && !conflicts(q->c, &q->at[done - 1], node)) done--;
  bool takes_time = node->op == TD_OP_MMA || node->op == TD_OP_AWAIT || node->body;
  if (td_is_async_mma(node)) done = (int)td_larger(done, q->count + 1 - MOST_IN_FLIGHT);
  return done || takes_time ? (int)td_larger(done, carried_to_spare(q)) : 0;
}

static void cross_branch(queue *q) {
  for (int i = 0; i < q->count; i++) q->at[i].crossed_branch = true;
}

static void defer_release(queue *q, td_node *release) {
  for (int i = q->count; i--;) {
    flight *f = &q->at[i];
    if (f->is_carried || !td_reads_ring(f->mma, release->attrs.ring)) continue;
    TD_PUSH(q->c->arena, f->releases, f->release_count) = release;
    if (!q->is_dry_run) td_remove(release);
    return;
  }
  cross_branch(q);
}

/* Whether no compiler can compute any of a tile's elements ahead of the loop. */
static bool is_new_in_each_step(const td_compiler *c, td_node *loop, const td_node *value, int *room) {
  if (!value->type.rank || !td_is_inside(value, loop) || --*room < 0) return false;
  if (value->op == TD_OP_GET) return td_touches(c, loop, value->args[0], true);
  if (value->op == TD_OP_READ) return td_buffer_of(td_memory_of(value));
  bool keeps_elements = td_is_elementwise(value->op) || value->op == TD_OP_TRANSPOSE || value->op == TD_OP_RESHAPE;
  for (int i = 0; keeps_elements && i < value->arg_count; i++)
    if (is_new_in_each_step(c, loop, value->args[i], room)) return true;
  return false;
}

static bool may_reuse_registers(const td_compiler *c, const td_node *mma) {
  return reads_registers(mma) && !is_new_in_each_step(c, td_loop_around(mma), mma->args[1], &(int){MOST_OPS_TO_FOLLOW});
}

static void issue(queue *q, td_node *mma) {
  if (may_reuse_registers(q->c, mma)) {
    mma->attrs.flags |= TD_FLAG_KEEPS;
    cross_branch(q);
  }
  if (is_in_flight(q, 0, mma->args[0]) && !q->is_dry_run) mma->attrs.flags |= TD_FLAG_CHAINED;
  q->at[q->count++] = (flight){.mma = mma};
}

static void step_over(queue *q, td_node *node) {
  td_go_before(q->c->ir, node);
  retire(q, needed_by(q, node));
  if (td_is_async_mma(node)) {
    issue(q, node);
  } else if (node->op == TD_OP_MMA_READY && !q->is_dry_run) {
    td_remove(node);                                               /* it only asked for the wait */
  } else if (node->op == TD_OP_RELEASE && node->attrs.held == 1) { /* an older slot's sums are there already */
    defer_release(q, node);
  } else if (node->body && !q->is_dry_run) {
    place_waits(q->c, node->body);
    place_waits(q->c, node->other);
  }
  if (node->body || node->op == TD_OP_AWAIT) cross_branch(q);
}

/* A slot can be held into the next step only if a producer has another one to fill meanwhile. One that serves its step
   from the first dot to the last would be refilled too late for the step after, so that takes a third. */
static bool can_hold_slot(const queue *q, const td_ring *ring) {
  bool serves_whole_step = ring->first_use != ring->last_use && td_reads_sums(q->loop);
  return ring->has_producer && ring->slots >= 2 + serves_whole_step;
}

static bool can_carry(const queue *q, const flight *f) {
  if (!q->loop || f->is_carried || f->mma->region != q->loop->body) return false;
  if (reads_registers(f->mma) && may_go_round(q->loop, f->mma->args[1], DEEPEST_ALIAS)) return false;
  for (int i = 0; i < 3; i++) {
    td_node *state = td_without_slot(f->mma->args[i]);
    bool is_memory = state->op == TD_OP_VAR || state->op == TD_OP_SCRATCH;
    if (is_memory && (td_is_inside(state, q->loop) ||
                      (i && td_touches(q->c, q->loop, state, true) && !state->attrs.buffer->is_permanent)))
      return false;
  }
  for (int i = 0; i < f->release_count; i++)
    if (!can_hold_slot(q, f->releases[i]->attrs.ring)) return false;
  return true;
}

/* Leaves in the queue what stays in flight past the region's end. */
static void walk(queue *q, td_region *region) {
  TD_EACH_SAFE(node, region) step_over(q, node);
  td_go_into(q->c->ir, region);
  int done = q->count;
  while (done && can_carry(q, &q->at[done - 1])) done--;
  retire(q, done);
  for (int i = 0; i < q->count; i++) q->at[i].is_carried = q->at[i].crossed_branch = true;
}

static void place_waits(td_compiler *c, td_region *region) {
  if (!region) return;
  queue q = {.c = c};
  if (td_is_counted_loop(region->owner) && td_pass_is_on(c, TD_PASS_PIPELINE)) {
    q.loop = region->owner, q.is_dry_run = true;
    walk(&q, region);
    q.is_dry_run = false;
  }
  walk(&q, region);
  /* Else ptxas may sink the sums' first values past a loop that can be empty, and then serialises every wgmma. */
  for (int i = 0; i < q.count; i++) {
    td_go_before(c->ir, q.loop);
    td_make_statement(c->ir, TD_OP_MMA_READY, 1, q.at[i].mma->args);
  }
  if (q.loop) td_go_after(c->ir, q.loop);
  retire(&q, q.count);
}

void td_place_waits(td_compiler *c) {
  if (td_target_has(c->target, TD_DO_MMA_WAIT)) place_waits(c, c->kernel->body);
  c->has_waits = true;
}
