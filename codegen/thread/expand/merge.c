/* Merging the parts of split-K. Each warp sends its registers to the block that owns it, where the same warp
   combines them in ascending order. A warp has two mbarriers of its own: its inbox is full, and its owner's is free. */
#include "codegen/thread/expand/expand.h"

enum { WORDS_SENT = TD_VECTOR_BYTES / TD_WORD_BYTES };

static td_node *own_part(td_compiler *c) {
  return with(c->ir, TD_OP_MOD, td_make_id(c, TD_DO_BLOCK), c->program->order.parts);
}

static td_node *owner(td_compiler *c) { return with(c->ir, TD_OP_MOD, td_make_id(c, TD_DO_WARP), c->owners); }

td_node *td_owns_its_warp(td_compiler *c) { return td_make_binary(c->ir, TD_OP_EQ, owner(c), own_part(c)); }

typedef struct merger {
  td_compiler *c;
  td_expanded *var;
  int count, vectors;      /* of registers */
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
    td_node *words[WORDS_SENT];
    for (int i = 0; i < WORDS_SENT; i++) {
      words[i] = td_make(c->ir, TD_OP_GET, td_scalar_type(m->var->array->type.dtype), 1, &m->var->array);
      words[i]->attrs.register_number = (int32_t)td_smaller(vector * WORDS_SENT + i, m->count - 1);
    }
    td_node *packed = td_pack(c, words, WORDS_SENT), *pointer = vector_pointer(m, own_part(c), vector);
    td_make_instruction(c, TD_DO_DSMEM_STORE, TD_NODES(pointer, packed, m->full, owner(c)));
  }
}

static void combine_parts(const merger *m, td_op combine) {
  td_compiler *c = m->c;
  td_ir *ir = c->ir;
  td_dtype dtype = m->var->array->type.dtype;
  td_node *zero = td_make_constant(ir, dtype, 0),
          *zeros = td_pack(c, (td_node *[]){zero, zero, zero, zero}, WORDS_SENT);
  for (int vector = 0; vector < m->vectors; vector++) {
    td_node *totals[WORDS_SENT], *words[WORDS_SENT];
    for (int part = 0; part < c->program->order.parts; part++) {
      td_node *pointer = vector_pointer(m, i32(ir, part), vector);
      td_unpack(ir, td_make_fetch(ir, pointer, truth(ir, true), zeros), dtype, WORDS_SENT, words);
      for (int i = 0; i < WORDS_SENT; i++)
        totals[i] = part ? td_make_binary(ir, combine, totals[i], words[i]) : words[i];
    }
    for (int i = 0; i < WORDS_SENT && vector * WORDS_SENT + i < m->count; i++)
      td_make_set(ir, m->var->array, totals[i])->attrs.register_number = vector * WORDS_SENT + i;
  }
}

static void receive(const merger *m, td_op combine, td_node *parity) {
  td_compiler *c = m->c;
  td_ir *ir = c->ir;
  int parts = c->program->order.parts;
  td_node *first_lane = td_open_if(ir, with(ir, TD_OP_EQ, m->lane, 0));
  int64_t bytes = (int64_t)parts * m->vectors * TD_VECTOR_BYTES << c->target->warp_bits;
  td_make_instruction(c, TD_DO_MBARRIER_EXPECT, TD_NODES(m->full, i32(ir, bytes)));
  td_go_past(ir, first_lane);
  td_wait_for_mbarrier(c, m->full, parity);
  combine_parts(m, combine);
  /* After the last task the other blocks may be gone. */
  td_make_instruction(c, TD_DO_WARP_SYNC, 0, NULL);
  td_node *has_next_task = less(ir, add(ir, c->grid, c->grid->args[2]), c->grid->args[1]);
  td_open_if(ir, both(ir, has_next_task, with(ir, TD_OP_LT, m->lane, parts)));
  td_make_instruction(c, TD_DO_MBARRIER_ARRIVE_AT, TD_NODES(m->free, m->lane));
}

void td_expand_merge(td_expander *e, const td_node *merge) {
  td_compiler *c = e->c;
  td_ir *ir = c->ir;
  const td_ring *ring = merge->attrs.ring;
  merger m = {.c = c, .var = td_expanded_of(e, merge->args[0])};
  m.count = m.var->array->type.shape[0];
  m.vectors = (int)td_divide_up(m.count, WORDS_SENT);
  int lanes = 1 << c->target->warp_bits, owned_warps = (int)td_divide_up(c->program->config.warps, c->owners);
  m.vector_bytes = (int64_t)owned_warps * lanes * TD_VECTOR_BYTES;
  m.inbox =
      td_make_fixed_buffer(c, &(td_type){TD_U8, 1, {(int32_t)(c->program->order.parts * m.vectors * m.vector_bytes)}});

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
