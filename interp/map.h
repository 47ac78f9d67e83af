/* An elementwise op over tiles of any form. */
#ifndef TD_INTERP_MAP_H
#define TD_INTERP_MAP_H

#include "core/ir/scalar.h"
#include "interp/isa.h"
#include "interp/tile.h"

/* One elementwise op at one dtype, and the loops that compute it. */
typedef struct td_mapping {
  td_scalar_op scalar;
  int arity;
  td_dtype operands[TD_MAX_ARITY];
  td_scalar_fn *function;
  td_loop *loop;           /* NULL: one element at a time */
  td_loop *widen, *narrow; /* where `loop` works on f32 in place of a narrower float */
} td_mapping;

/* Blocks that the next grid point is likely to touch. One op at a time would wait for memory and then compute; this
   lets the loops fetch those while they work on blocks that are already in the cache. */
typedef struct td_upcoming {
  td_fetch pairs[2]; /* the second takes its turn when the first has nothing left */
} td_upcoming;

td_mapping td_mapping_of(const td_isa *isa, td_op op, td_dtype result, td_dtype operand);
/* Over `count` neighbouring results. `out` may be one of the operands, and `upcoming` may be NULL. */
void td_map_run(const td_mapping *mapping, char *out, const char *const *in, const bool *is_uniform, int64_t count,
                td_upcoming *upcoming);

/* The pair whose turn it is. With nothing left to fetch, it asks for `idle`, which is in the cache. */
static inline td_fetch *td_next_fetch(td_upcoming *upcoming, const void *idle) {
  td_fetch *fetch = &upcoming->pairs[!(upcoming->pairs[0].advance[0] | upcoming->pairs[0].advance[1])];
  for (int n = 0; n < 2; n++)
    if (!fetch->advance[n]) fetch->at[n] = (uintptr_t)idle;
  return fetch;
}

static inline void td_run_loop(td_loop *loop, void *out, const td_loop_operand *in, int64_t groups,
                               td_upcoming *upcoming) {
  if (!upcoming) {
    loop(out, in, groups, &(td_fetch){.at = {(uintptr_t)in, (uintptr_t)in}});
    return;
  }
  td_fetch *fetch = td_next_fetch(upcoming, in);
  loop(out, in, groups, fetch);
  for (int n = 0; n < 2; n++)
    if ((fetch->at[n] += (uintptr_t)groups * fetch->advance[n]) >= fetch->end[n]) fetch->advance[n] = 0;
}

/* `type` is the result's. `spare` has room for TD_MAX_ARITY + 1 tiles of that shape with 8 bytes an element. */
void td_map(const td_mapping *mapping, const td_type *type, const td_tile_view *out, const td_tile_view *const *in,
            char *spare, td_upcoming *upcoming);

#endif
