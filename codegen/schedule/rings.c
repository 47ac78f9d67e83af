/* Puts each asynchronous copy in a ring, with its wait just ahead of the first use and its release after the last. */
#include "codegen/schedule/rings.h"

enum { BARRIER_BYTES = 8, MAX_TMA_STAGES = 8, MAX_ASYNC_STAGES = 4 };

td_node *td_ring_parity(td_ir *ir, const td_ring *ring, td_node *position) {
  return cast(ir, at_most(ir, i32(ir, ring->slots), position), TD_I32);
}

td_node *td_ring_slot(td_ir *ir, const td_ring *ring, td_node *position) {
  if (td_is_power_of_two(ring->slots)) return with(ir, TD_OP_AND, position, ring->slots - 1);
  td_node *slot =
      choose(ir, with(ir, TD_OP_LT, position, ring->slots), position, with(ir, TD_OP_SUB, position, ring->slots));
  /* The mask changes nothing, but tells the slot's range. */
  return with(ir, TD_OP_AND, slot, (1 << td_log2_up(ring->slots)) - 1);
}

td_node *td_ring_previous(td_ir *ir, const td_ring *ring, td_node *position) {
  return with(ir, TD_OP_SUB, choose(ir, with(ir, TD_OP_EQ, position, 0), i32(ir, (int64_t)2 * ring->slots), position),
              1);
}

td_node *td_ring_take(td_ir *ir, const td_ring *ring, td_node *var) {
  td_node *position = td_make_get(ir, var), *next = with(ir, TD_OP_ADD, position, 1);
  td_make_set(ir, var, choose(ir, with(ir, TD_OP_EQ, next, (int64_t)2 * ring->slots), i32(ir, 0), next));
  return position;
}

td_node *td_ring_mbarrier(td_ir *ir, const td_ring *ring, td_node *slot, bool empty) {
  return td_make_pointer(ir, ring->barriers, with(ir, TD_OP_MUL, slot, BARRIER_BYTES),
                         empty ? ring->slots * BARRIER_BYTES : 0);
}

td_node *td_make_ring_op(td_ir *ir, td_op op, td_ring *ring, td_node *position) {
  td_node *node = td_make_statement(ir, op, TD_NODES(position, ring->barriers));
  node->attrs.ring = ring;
  return node;
}

bool td_has_tma_ring(const td_compiler *c) {
  for (int i = 0; i < c->ring_count; i++)
    if (c->rings[i]->is_tma) return true;
  return false;
}

/* Copies that one op waits for share a ring. */
static td_ring *ring_for(td_compiler *c, const td_node *copy, const td_node *first_use) {
  bool is_tma = td_has_flag(copy, TD_FLAG_TMA);
  for (int i = 0; i < c->ring_count; i++) {
    td_ring *ring = c->rings[i];
    if (ring->is_tma == is_tma && ring->first_use->origin == first_use->origin &&
        td_comes_before(copy, ring->first_use))
      return ring;
  }
  td_ring *ring = TD_NEW(c->arena, td_ring, 1);
  ring->is_tma = is_tma;
  return TD_PUSH(c->arena, c->rings, c->ring_count) = ring;
}

static void join_ring(td_compiler *c, td_node *copy) {
  td_node *first = NULL, *last = NULL;
  for (td_node *node = copy->next; node; node = node->next)
    if (td_mentions(node, copy->args[TD_COPY_BUFFER])) first = first ? first : node, last = node;
  /* Its readers stood in a branch that turned out never to run. */
  if (!last) {
    td_remove(copy);
    return;
  }
  if (last->op == TD_OP_MMA) last = last->next;

  td_ring *ring = ring_for(c, copy, first);
  if (!ring->first_use || td_comes_before(first, ring->first_use)) ring->first_use = first;
  if (!ring->last_use || td_comes_before(ring->last_use, last)) ring->last_use = last;
  ring->is_multicast |= td_has_flag(copy, TD_FLAG_MULTICAST);
  copy->attrs.ring = ring;
  TD_PUSH(c->arena, ring->copies, ring->copy_count) = copy;
}

static int64_t slot_bytes(const td_ring *ring) {
  int64_t bytes = 0;
  for (int i = 0; i < ring->copy_count; i++)
    bytes += td_slot_bytes(td_buffer_of(ring->copies[i]->args[TD_COPY_BUFFER]));
  return bytes;
}

/* The innermost rings share what shared memory is left. Allocation has the last word, and may ask for fewer. */
static void choose_slots(td_compiler *c) {
  int deepest = 0, stages = MAX_TMA_STAGES;
  int64_t room = c->target->shared_bytes, per_stage = 0;
  for (int i = 0; i < c->ring_count; i++) deepest = (int)td_larger(deepest, td_loop_depth(c, c->rings[i]->copies[0]));
  for (int i = 0; i < c->ring_count; i++) {
    if (td_loop_depth(c, c->rings[i]->copies[0]) == deepest) per_stage += slot_bytes(c->rings[i]);
    else room -= slot_bytes(c->rings[i]);
    if (!c->rings[i]->is_tma) stages = MAX_ASYNC_STAGES;
  }
  if (deepest == 0) stages = c->program->persistent ? 2 : 1;
  stages = c->config.stages ? c->config.stages : (int)td_smaller(stages, room / td_larger(per_stage, 1));
  if (!td_pass_is_on(c, TD_PASS_PIPELINE)) stages = 1;
  c->program->config.stages = stages = (int)td_larger(td_smaller(stages, c->allowance.stages), 1);
  for (int i = 0; i < c->ring_count; i++)
    c->rings[i]->slots = td_loop_depth(c, c->rings[i]->copies[0]) == deepest ? stages : 1;
}

void td_make_mbarriers(td_compiler *c, td_ring *ring, int64_t readers) {
  ring->barriers = td_make_fixed_buffer(c, &(td_type){TD_U64, 1, {2 * ring->slots}});
  ring->barriers->name = "barriers";
  td_node *leader = td_open_leader(c);
  for (int slot = 0; slot < 2 * ring->slots; slot++) {
    td_node *barrier = td_ring_mbarrier(c->ir, ring, i32(c->ir, slot), false);
    td_make_instruction(c, TD_DO_MBARRIER_INIT, TD_NODES(barrier, i32(c->ir, slot < ring->slots ? 1 : readers)));
  }
  td_go_past(c->ir, leader);
}

static void declare(td_compiler *c, td_ring *ring) {
  td_go_before(c->ir, c->grid);
  ring->head = td_make_var(c->ir, td_scalar_type(TD_I32), "head");
  ring->tail = td_make_var(c->ir, td_scalar_type(TD_I32), "tail");
  for (int i = 0; i < ring->copy_count; i++) {
    td_node *node = ring->copies[i]->args[TD_COPY_BUFFER];
    td_buffer *buffer = td_buffer_of(node);
    buffer->slots = ring->slots;
    buffer->is_sequenced = true;
    buffer->is_permanent = ring->is_tma;
    if (ring->is_tma) td_move_here(c->ir, node);
  }
  if (ring->is_tma)
    td_make_mbarriers(c, ring, (int64_t)c->program->config.warps * (ring->is_multicast ? c->program->cluster : 1));
}

static td_node *make_slot(td_ir *ir, td_node *buffer, td_node *slot) {
  return td_make(ir, TD_OP_SLOT, buffer->type, TD_NODES(buffer, slot));
}

static void build_reader(td_ir *ir, td_ring *ring) {
  td_go_before(ir, ring->first_use);
  td_node *position = td_ring_take(ir, ring, ring->tail), *slot = td_ring_slot(ir, ring, position);
  if (ring->is_tma) td_make_ring_op(ir, TD_OP_AWAIT, ring, position);
  for (int i = 0; i < ring->copy_count; i++) {
    td_node *buffer = ring->copies[i]->args[TD_COPY_BUFFER], *view = make_slot(ir, buffer, slot);
    for (td_node *use = ring->first_use; use; use = td_walk_next(view->region, use))
      for (int arg = 0; arg < use->arg_count; arg++)
        if (use->args[arg] == buffer) use->args[arg] = view;
  }
  td_go_after(ir, ring->last_use);
  if (ring->is_tma) td_make_ring_op(ir, TD_OP_RELEASE, ring, position);
}

static void build_writer(td_compiler *c, td_ring *ring) {
  td_ir *ir = c->ir;
  td_go_after(ir, ring->copies[ring->copy_count - 1]);
  ring->produce = td_open_node(ir, TD_OP_PRODUCE, TD_NO_DTYPE, 0, NULL);
  ring->produce->attrs.ring = ring;
  td_node *position = td_ring_take(ir, ring, ring->head), *slot = td_ring_slot(ir, ring, position);
  td_node *acquire = ring->is_tma ? td_make_ring_op(ir, TD_OP_ACQUIRE, ring, position) : NULL;
  for (int i = 0; i < ring->copy_count; i++) {
    td_node *copy = ring->copies[i];
    if (acquire) acquire->attrs.expected_bytes += td_tma_bytes(c, copy);
    copy->args[TD_COPY_BUFFER] = make_slot(ir, copy->args[TD_COPY_BUFFER], slot);
    td_move_here(ir, copy);
  }
}

/* A merge has a slot for each warp, and its tail is the parity of the task. */
static void declare_merge(td_compiler *c, td_node *merge) {
  td_ring *ring = TD_NEW(c->arena, td_ring, 1);
  td_go_before(c->ir, c->grid);
  ring->slots = c->program->config.warps;
  ring->tail = td_make_var(c->ir, td_scalar_type(TD_I32), "parity");
  td_make_mbarriers(c, ring, 1);
  merge->attrs.ring = ring;
  merge->args[1] = ring->tail;
}

void td_form_rings(td_compiler *c) {
  int count;
  td_node **nodes = td_nodes_in_order(c->ir, &count);
  for (int i = 0; i < count; i++)
    if (nodes[i]->op == TD_OP_COPY_IN) join_ring(c, nodes[i]);
  choose_slots(c);
  for (int i = 0; i < c->ring_count; i++) {
    declare(c, c->rings[i]);
    build_reader(c->ir, c->rings[i]);
    build_writer(c, c->rings[i]);
    for (int copy = 0; copy < c->rings[i]->copy_count; copy++)
      td_remark_on(c, TD_REMARK_STAGES, c->rings[i]->copies[copy], "its buffer has %d stage%s", c->rings[i]->slots,
                   c->rings[i]->slots > 1 ? "s" : "");
  }
  for (int i = 0; i < count; i++)
    if (nodes[i]->op == TD_OP_MERGE) declare_merge(c, nodes[i]);
  td_go_before(c->ir, c->grid);
  if (c->merged || td_has_tma_ring(c))
    td_make_instruction(c, c->program->cluster > 1 ? TD_DO_CLUSTER_START : TD_DO_BLOCK_START, 0, NULL);
}
