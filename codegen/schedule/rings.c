/* The ops of a ring, and its mbarriers. */
#include "codegen/schedule/schedule.h"

enum { MBARRIER_BYTES = 8 };

td_node *td_ring_buffer(const td_ring *ring, int copy) {
  return td_without_slot(ring->copies[copy]->args[TD_COPY_BUFFER]);
}

bool td_reads_ring(const td_node *mma, const td_ring *ring) {
  for (int i = 0; i < ring->copy_count; i++)
    for (int side = 1; side < 3; side++)
      if (td_without_slot(mma->args[side]) == td_ring_buffer(ring, i)) return true;
  return false;
}

bool td_has_mbarriers(const td_compiler *c) {
  for (int i = 0; i < c->ring_count; i++)
    if (c->rings[i]->barriers) return true;
  return false;
}

static int lap_bit(const td_ring *ring) { return 1 << td_log2_up(ring->slots); }

td_node *td_ring_slot(td_ir *ir, const td_ring *ring, td_node *position) {
  return with(ir, TD_OP_AND, position, lap_bit(ring) - 1);
}

td_node *td_next_position(td_ir *ir, const td_ring *ring, td_node *position) {
  td_node *is_last = with(ir, TD_OP_EQ, td_ring_slot(ir, ring, position), ring->slots - 1);
  td_node *further = choose(ir, is_last, i32(ir, lap_bit(ring) - ring->slots + 1), i32(ir, 1));
  return with(ir, TD_OP_AND, add(ir, position, further), 2 * lap_bit(ring) - 1);
}

td_node *td_slot_before(td_ir *ir, const td_ring *ring, td_node *position, int count) {
  td_node *slot = with(ir, TD_OP_SUB, td_ring_slot(ir, ring, position), count);
  if (ring->slots < lap_bit(ring))
    slot = choose(ir, with(ir, TD_OP_LT, slot, 0), with(ir, TD_OP_ADD, slot, ring->slots), slot);
  return td_ring_slot(ir, ring, slot);
}

td_node *td_ring_mbarrier(td_ir *ir, const td_ring *ring, td_node *slot, bool empty) {
  return td_make_pointer(ir, ring->barriers, with(ir, TD_OP_MUL, slot, MBARRIER_BYTES),
                         empty ? ring->slots * MBARRIER_BYTES : 0);
}

void td_wait_for_mbarrier(td_compiler *c, td_node *mbarrier, td_node *parity) {
  td_make_instruction(c, c->config.watchdog ? TD_DO_MBARRIER_WAIT_WATCHED : TD_DO_MBARRIER_WAIT,
                      TD_NODES(mbarrier, parity));
}

void td_wait_for_slot(td_compiler *c, const td_ring *ring, td_node *position, bool empty) {
  td_ir *ir = c->ir;
  td_node *lap = with(ir, TD_OP_SHR, position, td_log2_up(ring->slots));
  /* A new mbarrier counts as having finished the phase before its first, so the first lap finds every slot empty. */
  td_wait_for_mbarrier(c, td_ring_mbarrier(ir, ring, td_ring_slot(ir, ring, position), empty),
                       with(ir, TD_OP_XOR, lap, empty));
}

td_node *td_make_ring_op(td_ir *ir, td_op op, td_ring *ring) {
  td_node *position = op == TD_OP_ACQUIRE ? ring->acquired : ring->awaited;
  td_node *node =
      td_make(ir, op, td_scalar_type(op == TD_OP_RELEASE ? TD_NO_DTYPE : TD_I32), TD_NODES(position, ring->barriers));
  node->attrs.ring = ring;
  if (op == TD_OP_RELEASE) node->attrs.held = 1;
  return node;
}

void td_make_mbarriers(td_compiler *c, td_ring *ring, int64_t writers, int64_t readers) {
  ring->barriers = td_make_fixed_buffer(c, &(td_type){TD_U64, 1, {2 * ring->slots}});
  ring->barriers->name = "mbarriers";
  td_node *leader = td_open_leader(c);
  for (int slot = 0; slot < 2 * ring->slots; slot++) {
    td_node *mbarrier = td_ring_mbarrier(c->ir, ring, i32(c->ir, slot), false);
    td_make_instruction(c, TD_DO_MBARRIER_INIT, TD_NODES(mbarrier, i32(c->ir, slot < ring->slots ? writers : readers)));
  }
  td_go_past(c->ir, leader);
}

void td_declare_ring(td_compiler *c, td_ring *ring, int64_t writers) {
  ring->acquired = td_make_var(c->ir, td_scalar_type(TD_I32), "acquired");
  ring->awaited = td_make_var(c->ir, td_scalar_type(TD_I32), "awaited");
  int64_t readers = (int64_t)c->program->config.warps * (ring->is_multicast ? c->program->cluster : 1);
  if (writers) td_make_mbarriers(c, ring, writers, readers);
}
