/* Warp specialisation. A producer issues the copies: one thread for TMA, and a warpgroup if some are by cp.async, as
   gathers are. It walks the same loops as the consumer warpgroups, as far ahead of them as the rings allow. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

enum { WARPGROUP = 1 << TD_WARPGROUP_BITS, MOST_REGISTERS = 240, REGISTER_STEP = 8 };

/* Consumers with several sums need every register that the producer can do without. */
static int producer_registers(const td_compiler *c, bool gathers) {
  enum { FEW_COPIES = 8 };
  int copies = 0;
  TD_WALK(node, c->kernel->body) copies += node->op == TD_OP_COPY_IN;
  return gathers ? 56 : c->dot_count > 1 && copies <= FEW_COPIES ? 24 : 40;
}

static int registers_at_launch(const td_compiler *c) {
  return c->target->register_file / (td_thread_count(c) + WARPGROUP) / REGISTER_STEP * REGISTER_STEP;
}

/* A warpgroup that copies needs few registers, and hands the rest to those that compute. */
int td_consumer_registers(const td_compiler *c, bool gathers) {
  int threads = td_thread_count(c), at_launch = registers_at_launch(c);
  if (at_launch >= MOST_REGISTERS) return MOST_REGISTERS;
  return (at_launch + (at_launch - producer_registers(c, gathers)) * WARPGROUP / threads) / REGISTER_STEP *
         REGISTER_STEP;
}

/* The producer's threads are numbered as the first warpgroup's are, so it can hold a tile that those hold whole. */
static bool fits_a_warpgroup(const td_compiler *c, const td_node *node) {
  if (!node->layout) return node->type.rank == 0;
  return td_thread_bits_on(node->layout, TD_REPLICATED, c->thread_bits) >> TD_WARPGROUP_BITS ==
             td_all_thread_bits(c) >> TD_WARPGROUP_BITS &&
         c->thread_bits >= TD_WARPGROUP_BITS;
}

static bool is_known(const td_compiler *c, const td_table *followed, const td_node *value) {
  return !value || td_lookup(followed, value) || !td_is_inside(value, c->grid);
}

/* The nodes of the loop over tasks that the producer can follow by itself. */
static td_table find_followed(td_compiler *c) {
  td_table followed = {0};
  td_remember(c->arena, &followed, c->grid, c);
  TD_WALK(node, c->grid->body) {
    bool can = node->op == TD_OP_FOR || node->op == TD_OP_IF || (td_is_stable(c, node) && node->op != TD_OP_SLOT);
    can = can && fits_a_warpgroup(c, node) && td_lookup(&followed, node->region->owner);
    for (int i = 0; can && i < node->arg_count; i++) can = is_known(c, &followed, node->args[i]);
    if (can) td_remember(c->arena, &followed, node, c);
  }
  return followed;
}

static bool can_produce(const td_compiler *c, const td_table *followed, const td_node *copy) {
  if (!td_has_flag(copy, TD_FLAG_PRODUCER) || !td_lookup(followed, copy->region->owner)) return false;
  for (int i = 0; i < copy->arg_count; i++)
    if (i != TD_COPY_BUFFER && !is_known(c, followed, copy->args[i])) return false;
  return td_has_flag(copy, TD_FLAG_TMA) || fits_a_warpgroup(c, copy);
}

bool td_produces(const td_compiler *c, bool by_tma) {
  for (int i = 0; i < c->ring_count; i++)
    if (c->rings[i]->has_producer && c->rings[i]->is_tma == by_tma) return true;
  return false;
}

void td_choose_producer(td_compiler *c) {
  bool is_possible =
      c->ring_count && td_pass_is_on(c, TD_PASS_ROLES) && td_thread_count(c) + WARPGROUP <= c->target->max_threads;
  td_table followed = is_possible ? find_followed(c) : (td_table){0};
  for (int i = 0; is_possible && i < c->ring_count; i++) {
    td_ring *ring = c->rings[i];
    ring->has_producer = true;
    for (int copy = 0; copy < ring->copy_count; copy++)
      ring->has_producer &= can_produce(c, &followed, ring->copies[copy]);
  }
  td_choose_persistence(c, td_produces(c, true) && !td_produces(c, false));
}

typedef struct splitter {
  td_compiler *c;
  td_table followed;
  td_remat remat;
  bool gathers;
} splitter;

static td_node *open_one_thread(td_compiler *c) {
  td_node *branch = td_open_if(c->ir, with(c->ir, TD_OP_EQ, td_make_id(c, TD_DO_WARP), c->program->config.warps));
  td_open_elected(c);
  return branch;
}

static void take_over(splitter *s, td_ring *ring) {
  td_node *produce = ring->produce, *alone = s->gathers && ring->is_tma ? open_one_thread(s->c) : NULL;
  ring->produce = td_remat_statement(&s->remat, produce);
  td_remove(produce);
  if (!alone) return;
  td_go_past(s->c->ir, alone);
  td_make_instruction(s->c, TD_DO_WARP_SYNC, 0, NULL);
}

/* Copies all that can be followed; the sweep takes away what no copy needs. */
static td_node *follow(splitter *s, td_node *node) {
  td_ir *ir = s->c->ir;
  if (node->op == TD_OP_PRODUCE && node->attrs.ring->has_producer) take_over(s, node->attrs.ring);
  if (!td_lookup(&s->followed, node)) return NULL;
  td_node *copy = td_make_like(ir, node);
  for (int i = 0; i < node->arg_count; i++) copy->args[i] = td_remat_value(&s->remat, node->args[i]);
  td_remember(ir->arena, &s->remat.copies, node, copy);
  td_region *from[] = {node->body, node->other}, *to[] = {copy->body, copy->other};
  for (int i = 0; i < 2 && from[i]; i++) {
    td_go_into(ir, to[i]);
    TD_EACH_SAFE(inner, from[i]) follow(s, inner);
    td_go_past(ir, copy);
  }
  return copy;
}

/* Other blocks still arrive on this one's mbarriers, so it must outlive their last release. */
static void outlive_the_cluster(td_compiler *c, td_ring *ring) {
  td_ir *ir = c->ir;
  td_node *produce = td_open_node(ir, TD_OP_PRODUCE, TD_NO_DTYPE, 0, NULL);
  produce->attrs.ring = ring;
  td_open_for(ir, i64(ir, 0), i64(ir, ring->slots), i64(ir, 1));
  td_make_ring_op(ir, TD_OP_ACQUIRE, ring);
  td_go_past(ir, produce);
}

static void finish_multicasts(td_compiler *c, bool in_producer) {
  for (int i = 0; i < c->ring_count; i++)
    if (c->rings[i]->is_multicast && c->rings[i]->has_producer == in_producer) outlive_the_cluster(c, c->rings[i]);
}

void td_split_off_producer(td_compiler *c) {
  td_ir *ir = c->ir;
  td_go_after(ir, c->grid);
  finish_multicasts(c, false);
  splitter s = {.c = c, .remat = {.ir = ir, .scope = c->grid}, .gathers = td_produces(c, false)};
  if (!s.gathers && !td_produces(c, true)) return;
  s.followed = find_followed(c);
  int registers = td_consumer_registers(c, s.gathers);
  bool trades = c->dot_count && td_thread_count(c) >= WARPGROUP && registers_at_launch(c) < MOST_REGISTERS;
  c->producer_threads = trades || s.gathers ? WARPGROUP : 1 << c->target->warp_bits;

  td_go_before(ir, c->grid);
  td_node *roles = td_open_if(ir, with(ir, TD_OP_LT, td_make_id(c, TD_DO_WARP), c->program->config.warps));
  if (trades) td_make_instruction(c, TD_DO_GROW_REGISTERS, TD_NODES(i32(ir, registers)));
  while (roles->next) td_move_here(ir, roles->next);
  td_open_else(ir, roles);
  if (trades) td_make_instruction(c, TD_DO_SHRINK_REGISTERS, TD_NODES(i32(ir, producer_registers(c, s.gathers))));
  if (!s.gathers) open_one_thread(c);
  td_node *tasks = follow(&s, c->grid);
  if (s.gathers) {
    td_make_instruction(c, TD_DO_ASYNC_COMMIT, 0, NULL);
    td_make_instruction(c, TD_DO_ASYNC_WAIT, TD_NODES(i32(ir, 0)));
    open_one_thread(c);
  }
  finish_multicasts(c, true);
  td_remark_on(c, TD_REMARK_PRODUCER_WARP, NULL,
               "warp specialisation: a producer %s issues the copies for %d consumer warps",
               s.gathers ? "warpgroup" : "warp", c->program->config.warps);
  if (c->task_ring) td_draw_tasks(c, tasks);
}
