/* Software pipelining. Copies that have no producer warp start some steps ahead of their use, and a wgmma stays in
   flight into the next step. */
#include "codegen/schedule/rings.h"

static bool is_counted_loop(const td_node *node) { return node->op == TD_OP_FOR && !td_has_flag(node, TD_FLAG_TASKS); }

static void make_barrier(td_ir *ir) { td_make_statement(ir, TD_OP_BARRIER, 0, NULL); }

static void wait_for_copies(td_compiler *c, int running, bool needs_fence) {
  td_make_instruction(c, TD_DO_ASYNC_WAIT, TD_NODES(i32(c->ir, running)));
  if (needs_fence) td_make_instruction(c, TD_DO_PROXY_FENCE, 0, NULL);
  make_barrier(c->ir);
}

static td_node *buffer_of_copy(const td_ring *ring, int i) {
  return td_without_slot(ring->copies[i]->args[TD_COPY_BUFFER]);
}

static bool needs_proxy_fence(const td_ring *ring) {
  for (int i = 0; i < ring->copy_count; i++)
    if (td_buffer_of(buffer_of_copy(ring, i))->needs_proxy_fence) return true;
  return false;
}

/* A loop's rings, which all run the same number of steps ahead. */
typedef struct ring_group {
  td_node *loop;
  td_ring **rings;
  int count;
  bool has_async, needs_fence;
} ring_group;

/* Fills each ring for the step that lies `steps` after `index`. Past the loop's end a TMA copy is skipped. Any other
   copies zeros into a free slot, which needs no branch, so that it can mix with the arithmetic around it.
   Gives the commit of those. */
static td_node *produce_ahead(td_compiler *c, const ring_group *v, td_node *index, int steps) {
  td_node *later = add(c->ir, index, with(c->ir, TD_OP_MUL, v->loop->args[2], steps)),
          *is_due = less(c->ir, later, v->loop->args[1]);
  for (int i = 0; i < v->count; i++) {
    td_node *branch = v->rings[i]->is_tma ? td_open_if(c->ir, is_due) : NULL;
    td_remat remat = {.ir = c->ir, .scope = v->loop, .overruns = true};
    td_remember(c->arena, &remat.copies, v->loop, later);
    td_node *produce = td_remat_statement(&remat, v->rings[i]->produce);
    if (branch) td_go_past(c->ir, branch);
    TD_EACH(copy, produce->body)
      if (copy->op == TD_OP_COPY_IN && !branch) copy->args[TD_ACCESS_MASK] = is_due;
  }
  return v->has_async ? td_make_instruction(c, TD_DO_ASYNC_COMMIT, 0, NULL) : NULL;
}

/* The multiply that ends a step, if it comes after `after` and after all reads of the slots; else NULL. */
static td_node *closing_mma(const ring_group *v, const td_node *after) {
  td_node *mma = NULL;
  for (td_node *node = v->loop->body->last; node != after; node = node->prev) {
    for (int i = 0; i < v->count; i++)
      if (node == v->rings[i]->last_use) return mma;
    if (!mma && node->op == TD_OP_MMA && node->args[2]->op == TD_OP_READ) mma = node;
  }
  return mma;
}

/* Past this barrier the next step's slot is full, and every thread has left the slot of the step before. Ahead of a
   multiply from registers it costs least, since the unit then has work while the next operands are read. The branch
   keeps a compiler from moving it below the multiply. */
static void wait_for_each_step(td_compiler *c, const ring_group *v, td_node *closing) {
  int running = v->rings[0]->slots - 2;
  td_node *loop = v->loop;
  td_go_before(c->ir, closing ? loop : loop->body->first);
  wait_for_copies(c, running, v->needs_fence);
  if (!closing) return;
  td_go_before(c->ir, closing);
  td_open_if(c->ir, less(c->ir, add(c->ir, loop, loop->args[2]), loop->args[1]));
  wait_for_copies(c, running, v->needs_fence);
}

static void run_ahead(td_compiler *c, const ring_group *v) {
  td_ir *ir = c->ir;
  td_node *loop = v->loop, *first_mma = loop->body->first;
  int ahead = v->rings[0]->slots - 1;
  td_go_before(ir, loop);
  if (v->has_async) make_barrier(ir);
  for (int step = 0; step < ahead; step++) produce_ahead(c, v, loop->args[0], step);

  td_go_before(ir, loop->body->first);
  while (first_mma && first_mma->op != TD_OP_MMA) first_mma = first_mma->next;
  if (first_mma && first_mma->next && first_mma->next->op != TD_OP_MMA_WAIT) td_go_after(ir, first_mma);
  td_node *commit = produce_ahead(c, v, loop, ahead);
  if (commit) wait_for_each_step(c, v, closing_mma(v, commit));

  td_go_after(ir, loop);
  if (v->has_async) wait_for_copies(c, 0, false);
  for (int i = 0; i < v->count; i++) {
    td_ring *ring = v->rings[i];
    if (!ring->is_tma) td_make_set(ir, ring->head, td_make_get(ir, ring->tail));
    td_remove(ring->produce);
    ring->produce = NULL;
  }
}

static bool can_run_ahead(td_compiler *c, const td_ring *ring, td_node *loop) {
  if (!ring->produce || ring->produce->region != loop->body || ring->has_producer || ring->slots < 2) return false;
  /* The buffers must outlive a step. */
  td_go_before(c->ir, loop);
  for (int i = 0; !ring->is_tma && i < ring->copy_count; i++) td_move_here(c->ir, buffer_of_copy(ring, i));
  return td_can_remat_inputs(c, loop, ring->produce);
}

static void pipeline_loop(td_compiler *c, td_node *loop) {
  ring_group v = {.loop = loop};
  for (int i = 0; i < c->ring_count; i++) {
    td_ring *ring = c->rings[i];
    if (!can_run_ahead(c, ring, loop)) continue;
    TD_PUSH(c->arena, v.rings, v.count) = ring;
    v.has_async |= !ring->is_tma;
    v.needs_fence |= !ring->is_tma && needs_proxy_fence(ring);
  }
  if (v.count) run_ahead(c, &v);
}

static void copy_and_wait(td_compiler *c, const td_ring *ring) {
  td_go_before(c->ir, ring->produce);
  make_barrier(c->ir);
  td_go_after(c->ir, ring->produce);
  td_make_instruction(c, TD_DO_ASYNC_COMMIT, 0, NULL);
  wait_for_copies(c, 0, needs_proxy_fence(ring));
}

static bool is_in_produced_ring(const td_compiler *c, const td_node *operand) {
  for (int i = 0; operand->op == TD_OP_SLOT && i < c->ring_count; i++)
    for (int copy = 0; copy < c->rings[i]->copy_count; copy++)
      if (buffer_of_copy(c->rings[i], copy) == operand->args[0])
        return c->rings[i]->has_producer && (c->rings[i]->slots > 1 || operand->region != c->ir->at.region);
  return false;
}

static bool can_stay_in_flight(td_compiler *c, td_node *wait) {
  td_node *loop = wait->region->owner, *mma = wait->prev, *var = wait->args[0];
  td_go_before(c->ir, wait);
  if (!is_counted_loop(loop) || td_is_inside(var, loop)) return false;
  if (!is_in_produced_ring(c, mma->args[1]) || !is_in_produced_ring(c, mma->args[2])) return false;
  TD_WALK(node, loop->body)
    if (node != mma && node != wait && (node->op == TD_OP_MMA || (node->arg_count && node->args[0] == var)))
      return false;
  return true;
}

static void release_previous(td_ir *ir, td_ring *ring, td_node *condition, td_node *position) {
  td_node *branch = td_open_if(ir, condition);
  td_make_ring_op(ir, TD_OP_RELEASE, ring, td_ring_previous(ir, ring, position));
  td_go_past(ir, branch);
}

/* Each step waits only for the step before, and so frees that step's slots and not its own. */
static void leave_in_flight(td_ir *ir, td_node *wait) {
  td_node *loop = wait->region->owner;
  wait->attrs.in_flight = 1;
  td_go_after(ir, loop);
  td_node *last_wait = td_make_statement(ir, TD_OP_MMA_WAIT, 1, wait->args);
  last_wait->attrs.flags = TD_FLAG_DRAINS;
  for (td_node *release = wait->next, *next; release && release->op == TD_OP_RELEASE; release = next) {
    td_ring *ring = release->attrs.ring;
    next = release->next;
    td_go_before(ir, release);
    release_previous(ir, ring, less(ir, loop->args[0], loop), release->args[0]);
    td_remove(release);
    td_go_after(ir, last_wait);
    td_node *has_run = less(ir, loop->args[0], loop->args[1]);
    release_previous(ir, ring, has_run, td_make_get(ir, ring->tail));
  }
}

/* Other blocks still arrive on this one's barriers, so it must outlive their last release. */
static void drain(td_compiler *c, td_ring *ring) {
  td_ir *ir = c->ir;
  td_node *tasks = ring->has_producer ? ring->produce : c->grid;
  while (!td_has_flag(tasks, TD_FLAG_TASKS)) tasks = tasks->region->owner;
  td_go_after(ir, tasks);
  td_node *produce = td_open_node(ir, TD_OP_PRODUCE, TD_NO_DTYPE, 0, NULL);
  produce->attrs.ring = ring;
  produce->attrs.flags = ring->has_producer ? TD_FLAG_ALONE : 0;
  td_open_for(ir, i64(ir, 0), i64(ir, ring->slots), i64(ir, 1));
  td_make_ring_op(ir, TD_OP_ACQUIRE, ring, td_ring_take(ir, ring, ring->head));
}

void td_pipeline(td_compiler *c) {
  int count;
  td_node **nodes = td_nodes_in_order(c->ir, &count);
  for (int i = 0; c->ring_count && i < count; i++) {
    if (is_counted_loop(nodes[i])) pipeline_loop(c, nodes[i]);
    if (nodes[i]->op == TD_OP_MMA_WAIT && can_stay_in_flight(c, nodes[i])) leave_in_flight(c->ir, nodes[i]);
  }
  for (int i = 0; i < c->ring_count; i++) {
    if (!c->rings[i]->is_tma && c->rings[i]->produce) copy_and_wait(c, c->rings[i]);
    if (c->rings[i]->is_multicast) drain(c, c->rings[i]);
  }
}
