/* Software pipelining with no producer: the threads that compute start each copy some steps ahead of its use. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

static void make_barrier(td_ir *ir) { td_make_statement(ir, TD_OP_BARRIER, 0, NULL); }

static void wait_for_copies(td_compiler *c, int running, bool needs_fence) {
  td_make_instruction(c, TD_DO_ASYNC_WAIT, TD_NODES(i32(c->ir, running)));
  if (needs_fence) td_make_instruction(c, TD_DO_PROXY_FENCE, 0, NULL);
  make_barrier(c->ir);
}

/* A loop's rings, which all run the same number of steps ahead. */
typedef struct ring_group {
  td_node *loop;
  td_ring **rings;
  int count;
  bool has_async, needs_fence;
} ring_group;

static void mask_off(td_ir *ir, td_node *copy, td_node *condition) {
  td_ir_cursor saved = ir->at;
  td_go_before(ir, copy);
  td_node **mask = &copy->args[TD_ACCESS_MASK];
  *mask = *mask ? both(ir, *mask, condition) : condition;
  if ((*mask)->type.rank) (*mask)->layout = copy->layout;
  ir->at = saved;
}

/* Fills each ring for the step that lies `steps` after `index`. Past the loop's end a TMA copy is skipped. Any other
   copies zeros into a free slot, which needs no branch, so that it can mix with the arithmetic around it.
   Gives the commit of those. */
static td_node *produce_ahead(td_compiler *c, const ring_group *v, td_node *index, int steps) {
  td_node *later = add(c->ir, index, with(c->ir, TD_OP_MUL, v->loop->args[2], steps)),
          *is_due = less(c->ir, later, v->loop->args[1]);
  for (int i = 0; i < v->count; i++) {
    td_node *branch = v->rings[i]->is_tma ? td_open_if(c->ir, is_due) : NULL;
    td_remat remat = td_step_at(c->ir, v->loop, later);
    remat.overruns = true;
    td_node *produce = td_remat_statement(&remat, v->rings[i]->produce);
    if (branch) td_go_past(c->ir, branch);
    TD_EACH(copy, produce->body)
      if (copy->op == TD_OP_COPY_IN && !branch) mask_off(c->ir, copy, is_due);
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

/* The ring whose slot a multiply's operand is read from, if no thread writes to that buffer; else NULL. */
static const td_ring *ring_behind(td_compiler *c, const ring_group *v, const td_node *operand) {
  if (operand->op != TD_OP_READ || operand->args[TD_ACCESS_MEMORY]->op != TD_OP_SLOT) return NULL;
  const td_node *token = operand->args[TD_ACCESS_MEMORY]->args[1];
  for (int i = TD_ACCESS_MEMORY + 1; i < operand->arg_count; i++)
    if (operand->args[i] && !td_can_remat(c, v->loop, operand->args[i])) return NULL;
  TD_WALK(node, v->loop->body)
    if (node->op == TD_OP_WRITE && td_memory_of(node) == td_memory_of(operand)) return NULL;
  for (int i = 0; i < v->count; i++)
    if (token->op == TD_OP_AWAIT && token->attrs.ring == v->rings[i] && !v->rings[i]->is_tma) return v->rings[i];
  return NULL;
}

/* Reads an operand into `var`, from the slot that its ring gives next. */
static void read_next(td_compiler *c, const ring_group *v, td_node *operand, td_node *index, td_node *var) {
  td_node *token = operand->args[TD_ACCESS_MEMORY]->args[1];
  td_remat remat = td_step_at(c->ir, v->loop, index);
  td_remember(c->arena, &remat.copies, token,
              td_ring_slot(c->ir, token->attrs.ring, td_make_get(c->ir, token->args[0])));
  td_make_set(c->ir, var, td_remat_value(&remat, operand));
}

td_node *td_make_operand_var(td_ir *ir, const td_node *mma, int side, const char *name) {
  const td_node *operand = mma->args[1 + side];
  td_node *var = td_make_var(ir, operand->type, name);
  var->layout = operand->layout;
  var->attrs.axis = operand->type.rank - 1 - side;
  if (td_dtype_size(operand->type.dtype) < TD_WORD_BYTES) var->attrs.flags = TD_FLAG_PACKED;
  return var;
}

/* The fragments of a step's first multiply are read in the step before, as soon as `branch` has waited for them. */
static void read_fragments_ahead(td_compiler *c, const ring_group *v, td_node *mma, td_node *branch) {
  td_ir *ir = c->ir;
  for (int side = 0; side < 2; side++) {
    td_node *operand = mma->args[1 + side];
    if (!ring_behind(c, v, operand)) continue;
    td_go_before(ir, v->loop);
    td_node *var = td_make_operand_var(ir, mma, side, "fragments");
    read_next(c, v, operand, v->loop->args[0], var);
    td_go_into(ir, branch->body);
    read_next(c, v, operand, add(ir, v->loop, v->loop->args[2]), var);
    td_go_before(ir, mma);
    mma->args[1 + side] = td_make_get(ir, var);
  }
}

/* Past this barrier the next step's slot is full, and every thread has left the slot of the step before. Ahead of a
   multiply from registers it costs least, since the unit then has work while the next operands are read. The branch
   keeps a compiler from moving it below the multiply. */
static void wait_for_each_step(td_compiler *c, const ring_group *v, td_node *first, td_node *closing) {
  int running = v->rings[0]->slots - 2;
  td_node *loop = v->loop;
  td_go_before(c->ir, closing ? loop : loop->body->first);
  wait_for_copies(c, running, v->needs_fence);
  if (!closing) return;
  td_go_before(c->ir, closing);
  td_node *branch = td_open_if(c->ir, less(c->ir, add(c->ir, loop, loop->args[2]), loop->args[1]));
  wait_for_copies(c, running, v->needs_fence);
  read_fragments_ahead(c, v, first, branch);
}

/* Each multiply's fragments are read ahead of the multiply before it. */
static void double_buffer_fragments(td_compiler *c, const ring_group *v) {
  td_node *earlier = NULL;
  TD_EACH(mma, v->loop->body) {
    if (mma->op != TD_OP_MMA) continue;
    for (int side = 1; side < 3 && earlier && earlier->args[0] == mma->args[0]; side++) {
      td_node *read = mma->args[side];
      if (!ring_behind(c, v, read) || !td_comes_before(earlier, read)) continue;
      bool is_ready = true;
      for (int i = 0; i < read->arg_count; i++) {
        td_node *arg = read->args[i];
        if (arg && arg->op == TD_OP_SLOT) arg = arg->args[1];
        is_ready &= !arg || !td_comes_before(earlier, arg);
      }
      if (!is_ready) continue;
      td_go_before(c->ir, earlier);
      read->args[TD_ACCESS_MEMORY] = td_make_like(c->ir, read->args[TD_ACCESS_MEMORY]);
      td_move_here(c->ir, read);
    }
    earlier = mma;
  }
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
  if (first_mma && !td_is_async_mma(first_mma)) td_go_after(ir, first_mma);
  td_node *commit = produce_ahead(c, v, loop, ahead);
  if (commit) wait_for_each_step(c, v, first_mma, closing_mma(v, commit));
  double_buffer_fragments(c, v);

  td_go_after(ir, loop);
  if (v->has_async) wait_for_copies(c, 0, false);
  for (int i = 0; i < v->count; i++) {
    td_ring *ring = v->rings[i];
    if (!ring->is_tma) td_make_set(ir, ring->acquired, td_make_get(ir, ring->awaited));
    td_remove(ring->produce);
    ring->produce = NULL;
  }
}

static bool can_run_ahead(td_compiler *c, const td_ring *ring, td_node *loop) {
  if (!ring->produce || ring->produce->region != loop->body || ring->has_producer || ring->slots < 2) return false;
  /* The buffers must outlive a step. */
  td_go_before(c->ir, loop);
  for (int i = 0; !ring->is_tma && i < ring->copy_count; i++) td_move_here(c->ir, td_ring_buffer(ring, i));
  return td_can_remat_inputs(c, loop, ring->produce);
}

static void pipeline_loop(td_compiler *c, td_node *loop) {
  ring_group v = {.loop = loop};
  for (int i = 0; i < c->ring_count; i++) {
    td_ring *ring = c->rings[i];
    if (!can_run_ahead(c, ring, loop)) continue;
    TD_PUSH(c->arena, v.rings, v.count) = ring;
    v.has_async |= !ring->is_tma;
    v.needs_fence |= ring->needs_proxy_fence;
  }
  if (v.count) run_ahead(c, &v);
}

static void copy_and_wait(td_compiler *c, const td_ring *ring) {
  td_go_before(c->ir, ring->produce);
  make_barrier(c->ir);
  td_go_after(c->ir, ring->produce);
  td_make_instruction(c, TD_DO_ASYNC_COMMIT, 0, NULL);
  wait_for_copies(c, 0, ring->needs_proxy_fence);
}

void td_copy_ahead(td_compiler *c) {
  TD_WALK_SAFE(node, c->ir)
    if (td_is_counted_loop(node)) pipeline_loop(c, node);
  for (int i = 0; i < c->ring_count; i++)
    if (!c->rings[i]->barriers && c->rings[i]->produce) copy_and_wait(c, c->rings[i]);
}
