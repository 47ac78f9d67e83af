/* Puts each asynchronous copy in a ring, and gives the rings their stages. A slot is awaited just ahead of its first
   use, and released after the last. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

enum {
  MAX_STAGES_WITH_MBARRIERS = 8,
  MAX_STAGES = 4,
  STAGES_OF_BATCHES = 3, /* few, so that several blocks fit */
  MOST_COPIES_TOGETHER = 4,
  LARGEST_RIDER = 1024,
  SMALL_BUFFERS_BYTES = 1024
};

static bool sums_are_read_between(td_node *first, const td_node *last) {
  for (td_node *node = first; node != last; node = node->next)
    if (td_reads_sums(node)) return true;
  return false;
}

/* A few bytes, such as a column of scales, ride in the stage of the dot before them, and spare a pair of mbarriers. */
static bool can_ride(const td_ring *ring, const td_node *copy, const td_node *last) {
  if (td_type_bytes(&copy->type) > LARGEST_RIDER) return false;
  for (const td_node *node = ring->last_use; node != last; node = node->next)
    if (!node->next || node->next->op == TD_OP_MMA || node->next->body) return false;
  return true;
}

/* Copies share a ring if they are wanted at one time, or if one is used only while the other's slot is held anyway. */
static td_ring *ring_for(td_compiler *c, td_node *copy, td_node *first, const td_node *last) {
  const uint32_t kind = TD_FLAG_TMA | TD_FLAG_PRODUCER;
  for (int i = c->ring_count; i--;) {
    td_ring *ring = c->rings[i];
    if (ring->first_use->region != copy->region || (ring->copies[0]->attrs.flags ^ copy->attrs.flags) & kind) continue;
    bool is_later = td_comes_before(ring->first_use, first);
    bool is_together =
        is_later ? !sums_are_read_between(ring->first_use, first) : !sums_are_read_between(first, ring->first_use);
    bool is_nested = is_later && td_comes_before(last, ring->last_use);
    /* A long row of dots must not hold all their operands at once. */
    bool has_room = is_nested || ring->first_use == first ||
                    (c->allowance.has_tma_loads && ring->copy_count < MOST_COPIES_TOGETHER);
    /* The copy must stand ahead of the ring's first use, for a thread that issues it there. */
    if ((is_together || is_nested || can_ride(ring, copy, last)) && has_room &&
        td_move_copy_ahead(c, copy, ring->first_use))
      return ring;
  }
  td_ring *ring = TD_NEW(c->arena, td_ring, 1);
  ring->is_tma = td_has_flag(copy, TD_FLAG_TMA);
  return TD_PUSH(c->arena, c->rings, c->ring_count) = ring;
}

static void join_ring(td_compiler *c, td_node *copy) {
  td_node *first = NULL, *last = NULL, *buffer = td_without_slot(copy->args[TD_COPY_BUFFER]);
  for (td_node *node = copy->next; node; node = node->next)
    if (td_touches(c, node, buffer, false)) first = first ? first : node, last = node;
  /* Its readers stood in a branch that turned out never to run. */
  if (!last) {
    td_remove(copy);
    return;
  }
  td_ring *ring = ring_for(c, copy, first, last);
  if (!ring->first_use || td_comes_before(first, ring->first_use)) ring->first_use = first;
  if (!ring->last_use || td_comes_before(ring->last_use, last)) ring->last_use = last;
  ring->is_multicast |= td_has_flag(copy, TD_FLAG_MULTICAST);
  ring->needs_proxy_fence |= !ring->is_tma && buffer->attrs.buffer->needs_proxy_fence;
  copy->attrs.ring = ring;
  TD_PUSH(c->arena, ring->copies, ring->copy_count) = copy;
}

static int64_t stage_bytes(const td_ring *ring) {
  int64_t bytes = 0;
  for (int i = 0; i < ring->copy_count; i++) bytes += td_slot_bytes(td_buffer_of(td_ring_buffer(ring, i)));
  return bytes;
}

static int64_t permanent_bytes(const td_compiler *c) {
  int64_t bytes = SMALL_BUFFERS_BYTES;
  TD_WALK(node, c->kernel->body)
    if (td_buffer_of(node) && node->attrs.buffer->is_permanent) bytes += td_slot_bytes(node->attrs.buffer);
  return bytes;
}

/* A lone warpgroup that works on its sums in each step leaves the tensor core idle meanwhile, unless a second block
   shares its multiprocessor. */
static bool wants_company(const td_compiler *c, int deepest) {
  bool works_on_sums = c->dot_count > 1;
  for (int i = 0; i < c->ring_count; i++)
    if (td_loop_depth(c, c->rings[i]->copies[0]) == deepest)
      works_on_sums |= td_reads_sums(c->rings[i]->copies[0]->region->owner);
  return works_on_sums && c->thread_bits <= TD_WARPGROUP_BITS;
}

/* The innermost rings share what shared memory is left. The others get a second stage, for the next task, if that
   leaves them two. Allocation has the last word, and may ask for fewer. */
static void choose_stages(td_compiler *c) {
  int deepest = 0, stages = c->dot_count ? MAX_STAGES_WITH_MBARRIERS : STAGES_OF_BATCHES;
  int64_t room = c->target->shared_bytes - permanent_bytes(c), inner = 0, outer = 0;
  for (int i = 0; i < c->ring_count; i++) deepest = (int)td_larger(deepest, td_loop_depth(c, c->rings[i]->copies[0]));
  for (int i = 0; i < c->ring_count; i++) {
    *(td_loop_depth(c, c->rings[i]->copies[0]) == deepest ? &inner : &outer) += stage_bytes(c->rings[i]);
    if (!c->rings[i]->is_tma && !c->rings[i]->has_producer) stages = (int)td_smaller(stages, MAX_STAGES);
  }
  int64_t half = room - c->target->shared_bytes / 2 - SMALL_BUFFERS_BYTES;
  if (!c->config.stages && wants_company(c, deepest) && half - outer >= (deepest ? 2 : 1) * inner) room = half;
  bool overlaps_tasks = c->program->persistent && td_pass_is_on(c, TD_PASS_PIPELINE);
  /* A slot may be held into the next step, so a third stage is worth more than that. */
  int64_t least = c->config.stages ? c->config.stages : td_smaller((room - outer) / td_larger(inner, 1), 3);
  c->outer_stages =
      overlaps_tasks && outer && c->allowance.has_outer_stages && room - 2 * outer >= td_larger(least, 2) * inner ? 2
                                                                                                                  : 1;
  if (deepest == 0) stages = overlaps_tasks ? 2 : 1;
  stages = c->config.stages ? c->config.stages
                            : (int)td_smaller(stages, (room - c->outer_stages * outer) / td_larger(inner, 1));
  if (!td_pass_is_on(c, TD_PASS_PIPELINE)) {
    stages = 1;
  } else if (deepest > 0 && stages == 1 && !c->config.stages && room + c->staging_bytes - outer >= 2 * inner &&
             c->staging_bytes) {
    /* A second stage helps every step, and a staged store only the last. */
    c->allowance.has_staged_stores = false;
    c->overflows = true;
  }
  c->program->config.stages = stages = (int)td_larger(td_smaller(stages, c->allowance.stages), 1);
  for (int i = 0; i < c->ring_count; i++) {
    td_ring *ring = c->rings[i];
    ring->slots = td_loop_depth(c, ring->copies[0]) == deepest ? stages : ring->has_producer ? c->outer_stages : 1;
  }
}

static void declare(td_compiler *c, td_ring *ring) {
  td_go_before(c->ir, c->grid);
  td_declare_ring(c, ring, ring->is_tma ? 1 : ring->has_producer ? 1 << TD_WARPGROUP_BITS : 0);
  for (int i = 0; i < ring->copy_count; i++) {
    td_node *node = td_ring_buffer(ring, i);
    td_buffer *buffer = td_buffer_of(node);
    buffer->slots = ring->slots;
    buffer->is_sequenced = true;
    buffer->is_permanent = ring->barriers != NULL;
    if (ring->barriers) td_move_here(c->ir, node);
  }
}

/* `memory`, which is a buffer or a view of one, in the slot that a token names. */
static td_node *in_slot(td_ir *ir, td_node *memory, td_node *token) {
  if (memory->op != TD_OP_SLOT) return td_make(ir, TD_OP_SLOT, memory->type, TD_NODES(memory, token));
  td_node *view = td_make_like(ir, memory);
  view->args[1] = token;
  return view;
}

static void build_consumer(td_compiler *c, td_ring *ring) {
  td_ir *ir = c->ir;
  td_go_before(ir, ring->first_use);
  td_node *token = td_make_ring_op(ir, TD_OP_AWAIT, ring);
  for (int i = 0; i < ring->copy_count; i++) {
    td_node *buffer = td_ring_buffer(ring, i);
    for (td_node *use = ring->first_use; use; use = td_walk_next(token->region, use))
      for (int arg = 0; use->op != TD_OP_SLOT && arg < use->arg_count; arg++)
        if (use->args[arg] && td_without_slot(use->args[arg]) == buffer) {
          use->args[arg] = in_slot(ir, use->args[arg], token);
          ring->is_accessed |= td_is_access(use);
        }
  }
  if (ring->needs_proxy_fence) token->attrs.flags |= TD_FLAG_FENCES;
  td_go_after(ir, ring->last_use);
  if (ring->barriers) td_make_ring_op(ir, TD_OP_RELEASE, ring);
}

static void build_producer(td_compiler *c, td_ring *ring) {
  td_ir *ir = c->ir;
  td_node *last = ring->copies[0];
  for (int i = 1; i < ring->copy_count; i++)
    if (td_comes_before(last, ring->copies[i])) last = ring->copies[i];
  td_go_after(ir, last);
  ring->produce = td_open_node(ir, TD_OP_PRODUCE, TD_NO_DTYPE, 0, NULL);
  ring->produce->attrs.ring = ring;
  td_node *token = td_make_ring_op(ir, TD_OP_ACQUIRE, ring);
  for (int i = 0; i < ring->copy_count; i++) {
    td_node *copy = ring->copies[i];
    if (ring->is_tma) token->attrs.expected_bytes += td_tma_bytes(c, copy);
    copy->args[TD_COPY_BUFFER] = in_slot(ir, copy->args[TD_COPY_BUFFER], token);
    td_move_here(ir, copy);
    ir->at.loc = copy->loc;
    td_remark_on(c, TD_REMARK_STAGES, copy, "its buffer has %d stage%s", ring->slots, ring->slots > 1 ? "s" : "");
  }
  if (!ring->is_tma && ring->has_producer)
    td_make_instruction(c, TD_DO_ASYNC_ARRIVE, TD_NODES(td_ring_mbarrier(ir, ring, token, false)));
}

/* A merge has a slot for each warp, and its one position is the parity of the task. */
static void declare_merge(td_compiler *c, td_node *merge) {
  td_ring *ring = TD_NEW(c->arena, td_ring, 1);
  td_go_before(c->ir, c->grid);
  ring->slots = c->program->config.warps;
  ring->awaited = td_make_var(c->ir, td_scalar_type(TD_I32), "parity");
  td_make_mbarriers(c, ring, 1, 1);
  merge->attrs.ring = ring;
  merge->args[1] = ring->awaited;
}

/* All of them take turns in one ring of two slots. */
static void declare_all_reduce(td_compiler *c, td_node *node, td_ring *ring) {
  td_go_before(c->ir, c->grid);
  if (!ring->slots) {
    ring->slots = 2;
    td_declare_ring(c, ring, c->program->cluster + 1);
  }
  node->attrs.ring = ring;
  node->args[1] = ring->awaited;
}

void td_assign_stages(td_compiler *c) {
  TD_WALK_SAFE(node, c->ir)
    if (node->op == TD_OP_COPY_IN) join_ring(c, node);
  td_choose_producer(c);
  choose_stages(c);
  for (int i = 0; i < c->ring_count; i++) {
    declare(c, c->rings[i]);
    build_consumer(c, c->rings[i]);
    build_producer(c, c->rings[i]);
  }
  td_ring *exchange = TD_NEW(c->arena, td_ring, 1);
  TD_WALK_SAFE(node, c->ir) {
    if (node->op == TD_OP_MERGE && c->merged) declare_merge(c, node);
    if (node->op == TD_OP_ALL_REDUCE) declare_all_reduce(c, node, exchange);
  }
  td_go_before(c->ir, c->grid);
  if (c->task_ring) td_make_mbarriers(c, c->task_ring, 1, c->program->config.warps);
  if (c->program->cluster > 1 || td_has_mbarriers(c))
    td_make_instruction(c, c->program->cluster > 1 ? TD_DO_CLUSTER_START : TD_DO_BLOCK_START, 0, NULL);
}
