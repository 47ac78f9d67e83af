/* Merging the parts of split-K over a cluster. Each warp sends its registers to the block that owns it, where the same
   warp combines them in ascending order. A warp has two mbarriers of its own: its inbox is full, and its owner's is
   free. */
#include "codegen/thread/expand/expand.h"

static td_node *own_part(td_compiler *c) {
  return with(c->ir, TD_OP_MOD, td_make_id(c, TD_DO_BLOCK), c->program->cluster);
}

static td_node *owner(td_compiler *c) { return with(c->ir, TD_OP_MOD, td_make_id(c, TD_DO_WARP), c->owners); }

td_node *td_owns_its_warp(td_compiler *c) { return td_make_binary(c->ir, TD_OP_EQ, owner(c), own_part(c)); }

typedef struct merger {
  td_compiler *c;
  td_node *var;
  int width, vectors;      /* of registers */
  td_node *inbox, *offset; /* this thread's, in each part */
  int64_t vector_bytes;    /* from one of a thread's vectors to its next */
  td_node *lane, *full, *free;
} merger;

static td_node *vector_pointer(const merger *m, td_node *part, int vector) {
  td_node *offset = add(m->c->ir, m->offset, with(m->c->ir, TD_OP_MUL, part, m->vectors * m->vector_bytes));
  return td_make_pointer(m->c->ir, m->inbox, offset, vector * m->vector_bytes);
}

static void send(const merger *m) {
  td_compiler *c = m->c;
  for (int vector = 0; vector < m->vectors; vector++) {
    td_node *packed = td_get_vector(c, m->var, vector, m->width), *pointer = vector_pointer(m, own_part(c), vector);
    td_make_instruction(c, TD_DO_DSMEM_STORE, TD_NODES(pointer, packed, m->full, owner(c)));
  }
}

static void combine_parts(const merger *m, td_op combine) {
  td_compiler *c = m->c;
  td_ir *ir = c->ir;
  td_node *zero = number(ir, TD_U32, 0), *zeros = td_pack(c, (td_node *[]){zero, zero, zero, zero}, 4);
  for (int vector = 0; vector < m->vectors; vector++) {
    for (int part = 0; part < c->program->cluster; part++) {
      td_node *packed = td_make_fetch(ir, vector_pointer(m, i32(ir, part), vector), truth(ir, true), zeros);
      td_combine_vector(c, m->var, vector, m->width, part ? combine : TD_OP_NONE, packed);
    }
  }
}

static void receive(const merger *m, td_op combine, td_node *parity) {
  td_compiler *c = m->c;
  td_ir *ir = c->ir;
  int parts = c->program->cluster;
  td_node *first_lane = td_open_if(ir, with(ir, TD_OP_EQ, m->lane, 0));
  int64_t bytes = (int64_t)parts * m->vectors * TD_VECTOR_BYTES << c->target->warp_bits;
  td_make_instruction(c, TD_DO_MBARRIER_EXPECT, TD_NODES(m->full, i32(ir, bytes)));
  td_go_past(ir, first_lane);
  td_wait_for_mbarrier(c, m->full, parity);
  combine_parts(m, combine);
  /* After the last task the other blocks may be gone. */
  td_make_instruction(c, TD_DO_WARP_SYNC, 0, NULL);
  td_node *has_next_task = less(ir, add(ir, c->grid, c->grid->args[2]), c->grid->args[1]);
  td_node *speaks = both(ir, has_next_task, with(ir, TD_OP_LT, m->lane, parts));
  td_make_instruction(c, TD_DO_MBARRIER_ARRIVE_AT, TD_NODES(m->free, speaks, m->lane));
}

void td_expand_cluster_merge(td_expander *e, const td_node *merge) {
  td_compiler *c = e->c;
  td_ir *ir = c->ir;
  const td_ring *ring = merge->attrs.ring;
  merger m = {.c = c, .var = td_registers_var(e, merge->args[0])};
  m.width = TD_VECTOR_BYTES / td_dtype_size(m.var->type.dtype);
  m.vectors = (int)td_divide_up(td_type_elements(&m.var->type), m.width);
  int lanes = 1 << c->target->warp_bits, owned_warps = (int)td_divide_up(c->program->config.warps, c->owners);
  m.vector_bytes = (int64_t)owned_warps * lanes * TD_VECTOR_BYTES;
  m.inbox =
      td_make_fixed_buffer(c, &(td_type){TD_U8, 1, {(int32_t)(c->program->cluster * m.vectors * m.vector_bytes)}});

  td_node *warp = td_make_id(c, TD_DO_WARP), *parity = td_make_get(ir, ring->awaited),
          *other = with(ir, TD_OP_XOR, parity, 1);
  td_make_set(ir, ring->awaited, other);
  m.lane = with(ir, TD_OP_AND, td_make_id(c, TD_DO_THREAD), lanes - 1);
  td_node *place = add(ir, with(ir, TD_OP_MUL, with(ir, TD_OP_FLOOR_DIV, warp, c->owners), lanes), m.lane);
  m.offset = with(ir, TD_OP_MUL, place, TD_VECTOR_BYTES);
  m.full = td_ring_mbarrier(ir, ring, warp, false), m.free = td_ring_mbarrier(ir, ring, warp, true);
  td_wait_for_mbarrier(c, m.free, other);
  send(&m);
  td_open_if(ir, td_owns_its_warp(c));
  receive(&m, merge->args[0]->attrs.combine, parity);
}

/* Each block sends its value to every block, and all combine them pairwise. A block sends only after all its warps have
   met in a reduction, so its arrival also says that it has read the exchange before, and two slots do. */
td_node *td_expand_all_reduce(td_compiler *c, const td_node *node) {
  td_ir *ir = c->ir;
  const td_ring *ring = node->attrs.ring;
  int blocks = c->program->cluster, width = TD_VECTOR_BYTES / td_dtype_size(node->type.dtype);
  int64_t bytes = (int64_t)blocks * TD_VECTOR_BYTES;
  td_node *inbox = td_make_fixed_buffer(c, &(td_type){TD_U8, 1, {(int32_t)(ring->slots * bytes)}});
  td_node *position = td_make_get(ir, ring->awaited), *slot = td_ring_slot(ir, ring, position);
  td_make_set(ir, ring->awaited, td_next_position(ir, ring, position));
  td_node *full = td_ring_mbarrier(ir, ring, slot, false), *offset = with(ir, TD_OP_MUL, slot, bytes);
  td_node *thread = td_make_id(c, TD_DO_THREAD), *elements[TD_VECTOR_BYTES];
  for (int i = 0; i < width; i++) elements[i] = node->args[0];

  td_make_instruction(c, TD_DO_WARP_SYNC, 0, NULL);
  td_node *branch = td_open_if(ir, with(ir, TD_OP_LT, thread, blocks));
  td_node *own = td_make_pointer(ir, inbox, add(ir, offset, with(ir, TD_OP_MUL, own_part(c), TD_VECTOR_BYTES)), 0);
  td_make_instruction(c, TD_DO_DSMEM_STORE, TD_NODES(own, td_pack(c, elements, width), full, thread));
  td_make_instruction(c, TD_DO_MBARRIER_ARRIVE_AT, TD_NODES(full, truth(ir, true), thread));
  td_open_leader(c);
  td_make_instruction(c, TD_DO_MBARRIER_EXPECT, TD_NODES(full, i32(ir, bytes)));
  td_go_past(ir, branch);
  td_wait_for_slot(c, ring, position, false);

  td_node *values[TD_LARGEST_CLUSTER], *zero = td_make_constant(ir, node->type.dtype, 0);
  for (int block = 0; block < blocks; block++)
    values[block] =
        td_make_fetch(ir, td_make_pointer(ir, inbox, offset, (int64_t)block * TD_VECTOR_BYTES), truth(ir, true), zero);
  td_op_order *order = td_reported_order(c, node);
  order->slice = node->attrs.piece_side, order->padded_slice = 1;
  for (int n = 0; n < order->digit_count; n++) order->padded_slice *= order->digits[n].count;
  for (int gap = 1; gap < blocks; gap *= 2) {
    for (int i = 0; i + gap < blocks; i += 2 * gap)
      values[i] = td_make_binary(ir, node->attrs.combine, values[i], values[i + gap]);
    order->digits[order->digit_count++] = (td_order_digit){order->padded_slice * gap, 2};
  }
  return values[0];
}
