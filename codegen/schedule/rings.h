/* Rings: multi-stage buffers, with a slot for each stage, which copies fill while earlier ones are being read. */
#ifndef TD_CODEGEN_SCHEDULE_RINGS_H
#define TD_CODEGEN_SCHEDULE_RINGS_H

#include "codegen/analysis/tma.h"

/* A position counts to twice the slots, so that it tells a slot and a parity. It
   carries on across loops and tasks. */
typedef struct td_ring {
  int slots;
  bool is_tma, is_multicast;
  bool has_producer; /* a thread of its own fills it */
  td_node **copies;
  int copy_count;
  td_node *first_use, *last_use; /* in the copies' region */
  td_node *produce;
  td_node *head, *tail; /* vars: the next position to fill, and to read */
  td_node
      *barriers; /* mbarriers of a TMA ring: one for each slot that says it is full, then one that says it is empty */
} td_ring;

bool td_has_tma_ring(const td_compiler *c);
td_node *td_ring_slot(td_ir *ir, const td_ring *ring, td_node *position);
td_node *td_ring_parity(td_ir *ir, const td_ring *ring, td_node *position);
td_node *td_ring_previous(td_ir *ir, const td_ring *ring, td_node *position);
/* Gives the position in `var`, and moves that on. */
td_node *td_ring_take(td_ir *ir, const td_ring *ring, td_node *var);
td_node *td_ring_mbarrier(td_ir *ir, const td_ring *ring, td_node *slot, bool empty);
/* A slot is full after one arrival, with its bytes, and empty after `readers`. */
void td_make_mbarriers(td_compiler *c, td_ring *ring, int64_t readers);
td_node *td_make_ring_op(td_ir *ir, td_op op, td_ring *ring, td_node *position);

#endif
