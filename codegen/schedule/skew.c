/* Double-buffers the sums of a loop's only dot, where each step starts them from zero and then works on them, as the
   promotion of fp8 does. The dot of the next step is issued ahead of that work, so the tensor core never waits for it.

   A step's head loads and multiplies, and the rest is its tail. Registers cannot be indexed, so the loop takes two
   steps at a time. An odd step goes first. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

enum { LEAST_SLOTS = 3, OTHER_REGISTERS = 24, MOST_NODES = 128 };

typedef struct skewer {
  td_compiler *c;
  td_node *loop, *mma;
} skewer;

/* Whether this keeps a load for the next step. The new loop makes its own, a pair of steps ahead. */
static bool is_prefetch(const td_node *node) {
  return node->op == TD_OP_SET && node->args[1]->op == TD_OP_READ && td_has_flag(node->args[1], TD_FLAG_EARLY);
}

/* Which loops */

/* It writes no memory, and can stand in the kernel several times. */
static bool can_skew(const skewer *s, const td_node *node) {
  switch (node->op) {
  case TD_OP_VAR:
  case TD_OP_GET:
  case TD_OP_SET:
  case TD_OP_READ:
  case TD_OP_IF:
  case TD_OP_RELEASE: return true;
  case TD_OP_AWAIT:
    return node->region == s->loop->body && node->attrs.ring->has_producer && node->attrs.ring->slots >= LEAST_SLOTS;
  default: return td_is_stable(s->c, node);
  }
}

static bool find_mma(skewer *s) {
  int count = 0;
  TD_WALK(node, s->loop->body) {
    if (!s->mma && td_is_async_mma(node) && node->region == s->loop->body) s->mma = node;
    else if (!can_skew(s, node) || ++count > MOST_NODES) return false;
  }
  if (!s->mma || !td_has_flag(s->mma, TD_FLAG_OVERWRITE) || s->mma->args[0]->region != s->loop->body) return false;
  /* The dot moves ahead of all the rest, so it must be the first to touch its sums. */
  for (td_node *node = s->mma->prev; node; node = node->prev)
    if (td_mentions(node, s->mma->args[0])) return false;
  return td_buffer_of(td_without_slot(s->mma->args[1]));
}

static bool has_room(const skewer *s) {
  int registers = 2 * td_register_words(s->mma->args[0]) + OTHER_REGISTERS;
  for (const td_node *owner = s->loop; owner != s->c->grid; owner = owner->region->owner)
    for (const td_node *node = owner->prev; node; node = node->prev)
      if (node->op == TD_OP_VAR) registers += td_register_words(node);
  return registers <= td_consumer_registers(s->c, td_produces(s->c, false));
}

/* It counts up, and no index within three steps of its own can overflow. */
static bool has_small_bounds(const td_compiler *c, const td_node *loop) {
  for (int i = 0; i < 3; i++) {
    td_range range = td_range_of(c->ranges, loop->args[i]);
    if (range.low < (i == 2 ? 1 : INT64_MIN / 8) || range.high > INT64_MAX / 8) return false;
  }
  return true;
}

/* The new loop */

/* The vars in which a head leaves things to its tail, by the sums, token or prefetch that each stands for. */
static td_table make_handover(const skewer *s) {
  td_ir *ir = s->c->ir;
  td_table vars = {0};
  TD_EACH(node, s->loop->body) {
    if (node == s->mma || is_prefetch(node)) td_remember(ir->arena, &vars, node, td_make_like(ir, node->args[0]));
    if (node->op == TD_OP_AWAIT) td_remember(ir->arena, &vars, node, td_make_var(ir, node->type, "slot"));
  }
  return vars;
}

static td_remat step_at(const skewer *s, td_node *index, const td_table *vars) {
  td_remat remat = td_step_at(s->c->ir, s->loop, index);
  TD_EACH(node, s->loop->body)
    if (node == s->mma || is_prefetch(node))
      td_remember(s->c->arena, &remat.copies, node->args[0], td_lookup(vars, node));
  return remat;
}

/* Never for the first step: the load is that of the step before, and may have been folded by what holds from there on.
 */
static void prefetch_for(const skewer *s, td_node *index, const td_table *vars) {
  td_remat before = step_at(s, sub(s->c->ir, index, s->loop->args[2]), vars);
  before.overruns = true;
  TD_EACH(node, s->loop->body)
    if (is_prefetch(node)) td_remat_statement(&before, node);
}

static void pass_on_prefetches(const skewer *s, const td_table *from, const td_table *to) {
  TD_EACH(node, s->loop->body)
    if (is_prefetch(node)) td_make_set(s->c->ir, td_lookup(to, node), td_make_get(s->c->ir, td_lookup(from, node)));
}

static void need_sums(const skewer *s, const td_table *vars) {
  td_make_statement(s->c->ir, TD_OP_MMA_READY, TD_NODES(td_lookup(vars, s->mma)));
}

/* ptxas serialises every wgmma unless sums that were in flight as the loop went round are waited for with nothing else
   in flight. So the dot waits for those of `carried`. */
static void make_head(const skewer *s, td_node *index, const td_table *vars, const td_table *carried) {
  td_ir *ir = s->c->ir;
  td_remat remat = step_at(s, index, vars);
  TD_EACH(node, s->loop->body)
    if (node->op == TD_OP_AWAIT) td_make_set(ir, td_lookup(vars, node), td_remat_statement(&remat, node));
  if (carried) need_sums(s, carried);
  td_remat_statement(&remat, s->mma);
}

/* Each ring has given `held` slots that are not yet released, and this step's is the oldest. */
static void make_tail(const skewer *s, td_node *index, const td_table *vars, int held) {
  td_ir *ir = s->c->ir;
  td_remat remat = step_at(s, index, vars);
  need_sums(s, vars);
  TD_EACH(node, s->loop->body) {
    if (node->op == TD_OP_AWAIT) td_remember(ir->arena, &remat.copies, node, td_make_get(ir, td_lookup(vars, node)));
    else if (node->op == TD_OP_RELEASE) td_remat_statement(&remat, node)->attrs.held = held;
    else if (node != s->mma && node != s->mma->args[0] && !is_prefetch(node)) td_remat_statement(&remat, node);
  }
}

static void skew(const skewer *s) {
  td_ir *ir = s->c->ir;
  td_node *begin = s->loop->args[0], *end = s->loop->args[1], *step = s->loop->args[2];
  td_go_before(ir, s->loop);
  td_node *steps = td_make_binary(ir, TD_OP_CDIV, with(ir, TD_OP_MAX, sub(ir, end, begin), 0), step);
  td_node *odd = with(ir, TD_OP_AND, steps, 1);
  td_node *start = add(ir, begin, mul(ir, odd, step)), *stride = with(ir, TD_OP_MUL, step, 2);
  td_table first = make_handover(s), second = make_handover(s), upcoming = make_handover(s);
  TD_EACH(node, s->loop->body)
    if (is_prefetch(node)) td_remember(ir->arena, &first, node, node->args[0]); /* which has the first step's already */
  prefetch_for(s, add(ir, start, step), &upcoming);
  td_node *branch = td_open_if(ir, with(ir, TD_OP_NE, odd, 0));
  make_head(s, begin, &second, NULL);
  pass_on_prefetches(s, &first, &second);
  prefetch_for(s, start, &first);
  td_go_past(ir, branch);

  td_node *pair = td_open_for(ir, start, end, stride);
  td_move_here(ir, td_lookup(&first, s->mma));
  make_head(s, pair, &first, &second);
  branch = td_open_if(ir, less(ir, begin, pair));
  make_tail(s, sub(ir, pair, step), &second, 2);
  td_go_past(ir, branch);
  pass_on_prefetches(s, &upcoming, &second);
  make_head(s, add(ir, pair, step), &second, NULL);
  make_tail(s, pair, &first, 2);
  /* Here their addresses are worked out among the tail's arithmetic. */
  prefetch_for(s, add(ir, pair, stride), &first);
  prefetch_for(s, add(ir, add(ir, pair, stride), step), &upcoming);
  td_go_past(ir, pair);

  td_open_if(ir, less(ir, begin, end));
  make_tail(s, add(ir, begin, mul(ir, with(ir, TD_OP_SUB, steps, 1), step)), &second, 1);
  td_remove(s->loop);
}

void td_skew_dots(td_compiler *c) {
  TD_WALK_SAFE(loop, c->ir) {
    skewer s = {.c = c, .loop = loop};
    bool is_of_consumers = td_is_counted_loop(loop) && td_is_inside(loop, c->grid);
    if (is_of_consumers && find_mma(&s) && has_room(&s) && has_small_bounds(c, loop)) skew(&s);
  }
}
