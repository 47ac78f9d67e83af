/* Warp specialisation: a producer warp issues the TMA loads. It walks the same loops as the consumer warpgroups, as far
   ahead of them as the rings allow. */
#include "codegen/schedule/rings.h"

enum {
  GROUP_THREADS = 128,     /* a warpgroup changes its registers together */
  PRODUCER_REGISTERS = 40, /* for each thread */
  MOST_REGISTERS = 240,
  REGISTER_STEP = 8
};

typedef struct splitter {
  td_compiler *c;
  td_table followed; /* the nodes of the task loop that one thread can follow alone */
  td_remat remat;
} splitter;

static bool is_known(const splitter *s, const td_node *value) {
  return !value || td_lookup(&s->followed, value) || !td_is_inside(value, s->c->grid);
}

static void find_followed(splitter *s) {
  td_compiler *c = s->c;
  td_remember(c->arena, &s->followed, c->grid, s);
  TD_WALK(node, c->grid->body) {
    bool can = node->op == TD_OP_FOR || node->op == TD_OP_IF || td_is_elementwise(node->op) ||
               (node->op == TD_OP_READ && td_is_read_only(c, td_memory_of(node)));
    can = can && node->type.rank == 0 && td_lookup(&s->followed, node->region->owner);
    for (int i = 0; can && i < node->arg_count; i++) can = is_known(s, node->args[i]);
    if (can) td_remember(c->arena, &s->followed, node, s);
  }
}

static bool can_produce(const splitter *s, const td_ring *ring) {
  if (!ring->is_tma || !td_lookup(&s->followed, ring->produce->region->owner)) return false;
  TD_WALK(node, ring->produce->body)
    for (int i = 0; i < node->arg_count; i++)
      if (!is_known(s, node->args[i]) && !td_is_inside(node->args[i], ring->produce)) return false;
  return true;
}

/* Copies all that can be followed; the sweep takes away what no copy needs. */
static void follow(splitter *s, td_node *node) {
  td_compiler *c = s->c;
  td_ring *ring = node->op == TD_OP_PRODUCE ? node->attrs.ring : NULL;
  if (ring && ring->has_producer) {
    ring->produce = td_remat_statement(&s->remat, node);
    ring->produce->attrs.flags |= TD_FLAG_ALONE;
    td_remove(node);
  }
  if (!td_lookup(&s->followed, node)) return;
  td_node *copy = td_make_like(c->ir, node);
  for (int i = 0; i < node->arg_count; i++) copy->args[i] = td_remat_value(&s->remat, node->args[i]);
  td_remember(c->arena, &s->remat.copies, node, copy);
  td_region *from[] = {node->body, node->other}, *to[] = {copy->body, copy->other};
  for (int i = 0; i < 2 && from[i]; i++) {
    td_go_into(c->ir, to[i]);
    TD_EACH_SAFE(inner, from[i]) follow(s, inner);
    td_go_past(c->ir, copy);
  }
}

/* A group of warps that copies needs few registers, and hands the rest to those that compute. */
static int registers_to_compute(td_compiler *c) {
  int threads = td_thread_count(c), file = c->target->register_file;
  c->producer_threads = 1 << c->target->warp_bits;
  if (threads < GROUP_THREADS || file / (threads + GROUP_THREADS) >= MOST_REGISTERS || !c->has_dots) return 0;
  c->producer_threads = GROUP_THREADS;
  int at_launch = file / (threads + GROUP_THREADS) / REGISTER_STEP * REGISTER_STEP;
  return (at_launch + (at_launch - PRODUCER_REGISTERS) * GROUP_THREADS / threads) / REGISTER_STEP * REGISTER_STEP;
}

void td_assign_roles(td_compiler *c) {
  td_ir *ir = c->ir;
  if (!c->ring_count || td_thread_count(c) + GROUP_THREADS > c->target->max_threads) return;
  splitter s = {.c = c, .remat = {.ir = c->ir, .scope = c->grid}};
  find_followed(&s);
  bool has_work = false;
  for (int i = 0; i < c->ring_count; i++) has_work |= c->rings[i]->has_producer = can_produce(&s, c->rings[i]);
  if (!has_work) return;

  int registers = registers_to_compute(c);
  td_go_before(ir, c->grid);
  td_node *roles = td_open_if(ir, with(ir, TD_OP_LT, td_make_id(c, TD_DO_WARP), c->program->config.warps));
  if (registers) td_make_instruction(c, TD_DO_GROW_REGISTERS, TD_NODES(i32(ir, registers)));
  while (roles->next) td_move_here(ir, roles->next);
  td_open_else(ir, roles);
  if (registers) td_make_instruction(c, TD_DO_SHRINK_REGISTERS, TD_NODES(i32(ir, PRODUCER_REGISTERS)));
  td_open_if(ir, with(ir, TD_OP_EQ, td_make_id(c, TD_DO_THREAD), td_thread_count(c)));
  follow(&s, c->grid);
  td_remark_on(c, TD_REMARK_PRODUCER_WARP, NULL,
               "warp specialisation: a producer warp issues TMA loads for %d consumer warps", c->program->config.warps);
}
