/* The CPU interpreter: plans the bound form once, then runs it one op over a whole block at a time. */
#ifndef TD_INTERP_INTERP_H
#define TD_INTERP_INTERP_H

#include "blockspec/binding.h"
#include "core/ir/order.h"
#include "tandem/debug.h"

/* Nothing changes a plan, so any number of threads may run it at once. */
typedef struct td_interp_plan td_interp_plan;

/* The plan lives in `arena`, whose guard must be set, and points into `bound`. It serves every td_interp_options. */
const td_interp_plan *td_interp_prepare(td_arena *arena, const td_ir *bound);

/* Zero is the plain mode on every core. */
typedef struct td_interp_options {
  int threads; /* at most; default: OpenMP's */
  bool checked;
  const td_order *order; /* a target's, to follow; default: sums and dots in ascending order */
  /* Gets each printed text, with no newline at its end, one at a time; default: a line on stdout. */
  void (*print)(void *user, const char *text);
  void *print_user;
  const td_debug *debug; /* the caller's own, of any `size`; or NULL */
} td_interp_options;

/* Runs the grid on host arrays that are aligned to their elements. The caller has matched them to the signature and
   tested the REQUIREs. A finding or a failed assertion gives TD_ERR_FINDING, with the first one's report in `err`.
   `options` may be NULL. */
td_status td_interp_run(const td_interp_plan *plan, const td_binding *binding, const td_interp_options *options,
                        td_error *err);

/* "avx512", "avx2" or "portable": the best that the CPU has, or a lesser one named by TANDEM_ISA. */
const char *td_interp_isa(void);
/* The threads that a run uses by default. */
int td_interp_threads(void);

#endif
