/* What the scheduler's steps share.

   A ring is a multi-stage buffer: copies fill some of its slots while others are being read. ACQUIRE and AWAIT each
   give a token, the number of a slot that is free or full, and no op can reach a slot without one. RELEASE frees the
   oldest that is held. Each side has its own position: a slot's number, and in the bit above that an mbarrier's
   parity. Positions carry on across loops and tasks. */
#ifndef TD_CODEGEN_SCHEDULE_SCHEDULE_H
#define TD_CODEGEN_SCHEDULE_SCHEDULE_H

#include "codegen/analysis/tma.h"

typedef struct td_ring {
  int slots;
  bool is_tma, is_multicast;
  bool has_producer;      /* warps of its own fill it */
  bool is_accessed;       /* by threads, and not by wgmma alone */
  bool needs_proxy_fence; /* wgmma reads what cp.async wrote */
  td_node **copies;
  int copy_count;
  td_node *first_use, *last_use; /* in the copies' region */
  td_node *produce;
  td_node *acquired, *awaited; /* vars: the positions */
  /* An mbarrier for each slot that says it is full, then one that says it is empty. NULL where the consumers fill the
     ring by cp.async, and meet at a barrier. */
  td_node *barriers;
} td_ring;

/* rings.c */
td_node *td_ring_buffer(const td_ring *ring, int copy);
bool td_reads_ring(const td_node *mma, const td_ring *ring);
bool td_has_mbarriers(const td_compiler *c);
/* Makes the positions, and the mbarriers of a ring whose slots are full after `writers` arrivals, if that is not 0. */
void td_declare_ring(td_compiler *c, td_ring *ring, int64_t writers);
/* A slot is full after `writers` arrivals, with their bytes, and empty after `readers`. */
void td_make_mbarriers(td_compiler *c, td_ring *ring, int64_t writers, int64_t readers);
td_node *td_ring_mbarrier(td_ir *ir, const td_ring *ring, td_node *slot, bool empty);
td_node *td_ring_slot(td_ir *ir, const td_ring *ring, td_node *position);
td_node *td_next_position(td_ir *ir, const td_ring *ring, td_node *position);
td_node *td_slot_before(td_ir *ir, const td_ring *ring, td_node *position, int count);
/* Until the slot at a position is full, or else empty. */
void td_wait_for_slot(td_compiler *c, const td_ring *ring, td_node *position, bool empty);
void td_wait_for_mbarrier(td_compiler *c, td_node *mbarrier, td_node *parity);
/* An ACQUIRE, an AWAIT or a RELEASE. */
td_node *td_make_ring_op(td_ir *ir, td_op op, td_ring *ring);

/* producer.c */
/* Whether the producer fills any ring by TMA, or else by cp.async. */
bool td_produces(const td_compiler *c, bool by_tma);
/* Sets `has_producer` of each ring. */
void td_choose_producer(td_compiler *c);
/* For each consumer thread, beside a producer that gathers or that does not. */
int td_consumer_registers(const td_compiler *c, bool gathers);

/* ahead.c. A var that can carry an MMA's operand to a later step, in the words that the unit takes. */
td_node *td_make_operand_var(td_ir *ir, const td_node *mma, int side, const char *name);

/* tasks.c */
void td_choose_persistence(td_compiler *c, bool producer_can_draw);
void td_draw_tasks(td_compiler *c, td_node *producer_loop);

/* report.c. About how long an MMA keeps the tensor cores busy. */
int64_t td_tensor_clocks(const td_node *mma);

#endif
