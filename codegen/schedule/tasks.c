/* Persistence. Blocks that stay let the copies of one task overlap the end of another. Tasks of one length are dealt
   out in turn. Uneven ones are drawn from a counter by the producer, which passes each on through a ring. */
#include "codegen/schedule/schedule.h"

enum { TASK_SLOTS = 2 };

void td_choose_persistence(td_compiler *c, bool producer_can_draw) {
  bool has_producer = false;
  for (int i = 0; i < c->ring_count; i++) has_producer |= c->rings[i]->has_producer || c->rings[i]->is_tma;
  bool draws =
      c->has_uneven_tasks && producer_can_draw && c->program->cluster == 1 && td_pass_is_on(c, TD_PASS_PIPELINE);
  c->program->persistent =
      has_producer && !c->merged && (draws || !c->has_uneven_tasks) && !(draws && c->facts->has_large_size);
  if (!c->program->persistent || !draws) return;
  c->program->draws_tasks = true;
  c->task_ring = TD_NEW(c->arena, td_ring, 1);
  *c->task_ring = (td_ring){.slots = TASK_SLOTS, .has_producer = true};
}

/* Gives a loop over tasks a var that holds its next index. */
static td_node *make_next(td_ir *ir, td_node *loop) {
  td_go_before(ir, loop);
  td_node *next = td_make_var(ir, td_scalar_type(TD_I32), "next_task");
  td_node *args[] = {loop->args[0], loop->args[1], loop->args[2], next};
  loop->args = td_arena_copy(ir->arena, args, sizeof args);
  loop->arg_count = TD_COUNT(args);
  td_go_into(ir, loop->body);
  return next;
}

static td_node *mailbox_at(td_ir *ir, td_node *mailbox, td_node *slot) {
  return td_make_pointer(ir, mailbox, with(ir, TD_OP_MUL, slot, TD_WORD_BYTES), 0);
}

/* Each task draws once, and the counter wraps at their number, so it is 0 again when the launch ends. A launch with no
   counter deals the tasks out in turn. */
static void draw(td_compiler *c, td_node *loop, td_node *next) {
  td_ir *ir = c->ir;
  td_node *counter = td_make_own_array(c, TD_COUNTER_OPERAND, "counter", TD_U32, NULL);
  td_node *pointer = td_make_pointer(ir, counter, i32(ir, 0), 0), *blocks = cast(ir, loop->args[2], TD_I32);
  td_make_set(ir, next, add(ir, cast(ir, loop, TD_I32), blocks));
  td_node *branch =
      td_open_if(ir, with(ir, TD_OP_NE, td_make(ir, TD_OP_ADDRESS, td_scalar_type(TD_I64), 1, &pointer), 0));
  td_node *last = cast(ir, with(ir, TD_OP_SUB, loop->args[1], 1), TD_U32);
  td_node *drawn = td_make_query(c, TD_DO_DRAW, td_scalar_type(TD_I32), TD_NODES(pointer, last));
  td_make_set(ir, next, add(ir, blocks, drawn));
  td_go_past(ir, branch);
}

void td_draw_tasks(td_compiler *c, td_node *producer_loop) {
  td_ir *ir = c->ir;
  td_ring *ring = c->task_ring;
  td_go_before(ir, ring->barriers);
  td_declare_ring(c, ring, 0);
  td_node *mailbox = td_make_fixed_buffer(c, &(td_type){TD_I32, 1, {TASK_SLOTS}});

  td_node *next = make_next(ir, producer_loop);
  draw(c, producer_loop, next);
  td_node *slot = td_make_ring_op(ir, TD_OP_ACQUIRE, ring), *task = td_make_get(ir, next);
  td_make_statement(ir, TD_OP_PUT, TD_NODES(mailbox_at(ir, mailbox, slot), truth(ir, true), task));
  td_make_instruction(c, TD_DO_MBARRIER_ARRIVE, TD_NODES(td_ring_mbarrier(ir, ring, slot, false), truth(ir, true)));

  next = make_next(ir, c->grid);
  td_node *pointer = mailbox_at(ir, mailbox, td_make_ring_op(ir, TD_OP_AWAIT, ring));
  td_make_set(ir, next, td_make(ir, TD_OP_FETCH, next->type, TD_NODES(pointer, truth(ir, true), i32(ir, 0))));
  td_make_ring_op(ir, TD_OP_RELEASE, ring);
  td_remark_on(c, TD_REMARK_DRAWN_TASKS, NULL, "the tasks are uneven, so persistent blocks draw them from a counter");
}
