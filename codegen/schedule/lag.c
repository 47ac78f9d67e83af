/* Has the dot that closes a step lag into the next, behind the dots that open that one. The work on their sums, such as
   a softmax, then runs while the tensor core does the closing dot. No sum changes its order.

   The first step stands ahead of the loop and the last dot behind it, since ptxas serialises a wgmma in a branch. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

enum { MOST_NODES = 256, WIDE = 128 /* columns */ };

typedef struct lag {
  td_compiler *c;
  td_node *loop, *closing;
  td_ring *ring;    /* of the closing dot's second operand */
  td_node *work;    /* the first node to read the opening dots' sums */
  td_node *operand; /* the var that carries the closing dot's first operand */
} lag;

/* The closing dot lags with all that handles its ring: the wait for a slot, the fill of an edge, and the release. */
static bool lags(const lag *l, td_node *node) {
  if (node->op == TD_OP_AWAIT || node->op == TD_OP_RELEASE) return node->attrs.ring == l->ring;
  if (node->op == TD_OP_SLOT) return node->args[1]->op == TD_OP_AWAIT && lags(l, node->args[1]);
  for (int i = 0; i < l->ring->copy_count; i++)
    if (td_touches(l->c, node, td_ring_buffer(l->ring, i), false)) return true;
  return false;
}

/* Which loops */

static bool is_fill(const lag *l, td_node *branch) {
  if (branch->op != TD_OP_IF) return false;
  TD_WITHIN(node, branch) {
    bool belongs = node == branch || node->op == TD_OP_BARRIER || node->op == TD_OP_SLOT || td_is_stable(l->c, node);
    if (!belongs && (node->op != TD_OP_WRITE || !lags(l, node))) return false;
    for (int i = 0; i < node->arg_count; i++) {
      td_node *arg = node->args[i];
      bool is_input = arg && !td_is_inside(arg, branch) && arg->op != TD_OP_SLOT && arg->op != TD_OP_AWAIT;
      if (is_input && !td_can_remat(l->c, l->loop, arg)) return false;
    }
  }
  return true;
}

static bool can_stand_twice(const td_node *node) {
  switch (node->op) {
  case TD_OP_FOR:
  case TD_OP_LOOP:
  case TD_OP_SCRATCH:
  case TD_OP_PRODUCE:
  case TD_OP_INSTRUCTION:
  case TD_OP_ALL_REDUCE: return false;
  default: return true;
  }
}

static bool find_closing(lag *l) {
  td_node *mma = l->loop->body->last;
  while (mma && !td_is_async_mma(mma)) mma = mma->prev;
  if (!mma || td_is_inside(mma->args[0], l->loop) || !mma->args[1]->layout) return false;
  const td_node *slot = mma->args[2];
  if (slot->op != TD_OP_SLOT || slot->args[1]->op != TD_OP_AWAIT || slot->args[1]->region != l->loop->body)
    return false;
  l->closing = mma, l->ring = slot->args[1]->attrs.ring;
  return l->ring->has_producer && l->ring->slots > 1;
}

static bool can_lag(lag *l) {
  int count = 0, opening = 0;
  TD_WALK(node, l->loop->body)
    if (!can_stand_twice(node) || ++count > MOST_NODES) return false;
  TD_EACH(node, l->loop->body) {
    if (node == l->closing) continue;
    bool is_ring_op = node->op == TD_OP_AWAIT || node->op == TD_OP_RELEASE || node->op == TD_OP_SLOT;
    if (lags(l, node) && !is_ring_op && !is_fill(l, node)) return false;
    if (!l->work && td_reads_sums(node) && !td_mentions(node, l->closing->args[0])) l->work = node;
    bool is_within_work = l->work && td_comes_before(node, l->closing);
    if (!is_within_work && td_mentions(node, l->closing->args[0])) return false;
    if (!td_contains(node, TD_OP_MMA)) continue;
    if (l->work || !td_is_async_mma(node)) return false;
    bool has_fresh_registers = node->args[1]->layout && td_is_inside(node->args[1], l->loop);
    if (has_fresh_registers) return false;
    opening++;
  }
  return opening && l->work && td_comes_before(l->work, l->closing);
}

/* The new loop */

static void close_step(const lag *l, td_node *const *lagging, int count, td_node *index) {
  td_remat remat = td_step_at(l->c->ir, l->loop, index);
  td_node *operand = td_make_get(l->c->ir, l->operand);
  operand->layout = l->operand->layout;
  td_remember(l->c->arena, &remat.copies, l->closing->args[1], operand);
  for (int i = 0; i < count; i++) td_remat_statement(&remat, lagging[i]);
}

static td_node *rescaling(const lag *l, td_node *last) {
  while (last != l->work && (last->op != TD_OP_SET || last->args[0] != l->closing->args[0])) last = last->prev;
  return last == l->work ? NULL : last;
}

/* The last special function ahead of `node` that takes a whole tile, as a softmax's exponential does; or NULL. */
static td_node *long_op_before(const lag *l, td_node *node) {
  for (; node != l->work; node = node->prev)
    if (td_ops[node->op].ulps && td_type_elements(&node->type) >= td_type_elements(&l->operand->type)) return node;
  return NULL;
}

/* A step that rescales the closing dot's sums must wait for them, and ptxas moves nothing across that wait. So it comes
   about when they are ready: once the scale is known, or within the longest op if the dot is wide. The products then
   mix with the rest of that op, and nothing is left to do when the next dots are due. */
static void rescale_early(const lag *l, td_node *set) {
  td_ir *ir = l->c->ir;
  td_node *sums = l->closing->args[0];
  td_node *long_op = l->closing->attrs.mma->form.columns >= WIDE ? long_op_before(l, set) : NULL;
  td_node *after = long_op ? long_op : l->work->prev;
  td_backward_slice slice = td_slice_of(l->c, set);
  for (td_node *node = set->prev; node != after; node = node->prev) td_grow_slice(l->c, &slice, node);
  td_go_after(ir, after);
  td_move_slice(ir, &slice, slice.count);
  td_node *get = after->next;
  while (!td_mentions(get, sums)) get = get->next;
  if (get->op != TD_OP_GET) return;
  td_node *user = get->next;
  while (!td_mentions(user, get) && !td_mentions(user, sums) && user->next) user = user->next;
  td_go_before(ir, long_op ? long_op->next : user);
  td_move_here(ir, get);
  if (long_op) get->attrs.flags |= TD_FLAG_MIDWAY;
}

static void make_lag(lag *l) {
  td_ir *ir = l->c->ir;
  td_node *loop = l->loop, *begin = loop->args[0], *end = loop->args[1], **lagging = NULL;
  int count = 0;
  TD_EACH(node, loop->body)
    if (lags(l, node)) TD_PUSH(ir->arena, lagging, count) = node;
  td_go_before(ir, loop);
  td_open_if(ir, less(ir, begin, end));
  l->operand = td_make_operand_var(ir, l->closing, 0, "operand");
  td_ir_cursor ahead = ir->at;
  td_go_before(ir, l->closing);
  td_node *hand_over = td_make_set(ir, l->operand, l->closing->args[1]);

  ir->at = ahead;
  td_remat first = td_step_at(ir, loop, begin);
  TD_EACH(node, loop->body)
    if (!lags(l, node)) td_remat_statement(&first, node);
  loop->args[0] = with(ir, TD_OP_ADD, begin, 1);
  td_move_here(ir, loop);
  close_step(l, lagging, count, with(ir, TD_OP_SUB, end, 1));

  td_go_before(ir, l->work);
  close_step(l, lagging, count, with(ir, TD_OP_SUB, loop, 1));
  for (int i = 0; i < count; i++) td_remove(lagging[i]);
  td_node *set = rescaling(l, hand_over);
  if (set) rescale_early(l, set);
  ir->at.loc = l->closing->loc;
  td_remark_on(l->c, TD_REMARK_LAGGING, l->closing->args[0],
               "the dot lags a step, and so overlaps the work on the next step's first dot");
}

void td_lag_dots(td_compiler *c) {
  /* More warpgroups than two keep the tensor core busy by themselves, and have no registers to spare. */
  if (c->dot_count < 2 || c->thread_bits > TD_WARPGROUP_BITS + 1) return;
  TD_WALK_SAFE(loop, c->ir) {
    lag l = {.c = c, .loop = loop};
    if (!td_is_counted_loop(loop) || !is_number(loop->args[2], 1) || !td_is_inside(loop, c->grid)) continue;
    if (find_closing(&l) && can_lag(&l)) make_lag(&l);
  }
}
