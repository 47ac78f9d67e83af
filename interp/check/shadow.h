/* Which parallel points have touched each element of an output. Any number of threads may use a shadow at once. */
#ifndef TD_INTERP_CHECK_SHADOW_H
#define TD_INTERP_CHECK_SHADOW_H

#include "core/ir/ir.h"

/* Neighbouring elements share one record for as long as every access takes all of them or none. */
typedef struct td_shadow {
  int64_t elements;
  int words;            /* in a record */
  int readers, atomics; /* where those words are in a record, or 0; the writer is first */
  uint64_t *chunks;
  char *values; /* what each element's writer stored, if stores are compared */
  int size;     /* of one of those */
} td_shadow;

/* `ops` has bit n set for each op TD_OP_READ + n that reaches the output. `size` is 0 unless stores are compared. */
td_shadow td_shadow_new(td_arena *arena, int64_t elements, unsigned ops, int size);

/* An access by a parallel point. Visits compare as their points do, and none is 0. */
typedef uint64_t td_visit;

enum { TD_VISIT_NODE_BITS = 24 };

static inline td_visit td_visit_of(int64_t point, int node) {
  return (td_visit)(point + 1) << TD_VISIT_NODE_BITS | (td_visit)node;
}
static inline int64_t td_visit_point(td_visit visit) { return (int64_t)(visit >> TD_VISIT_NODE_BITS) - 1; }
static inline int td_visit_node(td_visit visit) { return (int)(visit & ((1u << TD_VISIT_NODE_BITS) - 1)); }

/* One thread's access, on its way through a shadow. */
typedef struct td_toucher {
  td_arena *arena;
  uint64_t *spare; /* for a chunk's records, allocated ahead so that no lock is held if that fails */
  td_op op;
  td_visit visit;
  const char *values; /* of the elements that it stores; if set, another point's store of the same value is no race */
  bool saw_unwritten; /* it touched an element that its own point had not written */
  /* Called for `count` elements from `element` on, with no lock held. */
  void (*race)(struct td_toucher *toucher, td_visit other, int64_t element, int64_t count);
} td_toucher;

/* Elements are numbered in the array's row-major order. */
void td_shadow_touch(td_shadow *shadow, td_toucher *toucher, int64_t first, int64_t count);
bool td_shadow_is_written_by(td_shadow *shadow, int64_t element, int64_t point);
/* Once every thread has ended. */
int64_t td_shadow_count_unwritten(const td_shadow *shadow, int64_t *first);

#endif
