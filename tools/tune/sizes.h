/* Whether a config that was checked at some sizes can be trusted at others. Its parameters give another trace, which
   may drop a remainder, read past an edge, or take one block for a whole axis, where the default does not. */
#ifndef TD_TOOLS_TUNE_SIZES_H
#define TD_TOOLS_TUNE_SIZES_H

#include "blockspec/binding.h"

/* A division of sizes and scalars. */
typedef struct td_size_division {
  bool is_shift, rounds_up;
  bool only_counts_points; /* it gives the extent of a parallel axis, and the bounds of no loop */
  bool reads_scalar;
} td_size_division;

/* How a trace cuts up its sizes. */
typedef struct td_size_uses {
  const td_ir *bound;
  td_size_division *divisions;
  int division_count;
  const td_formula *formula;     /* the dividend and the divisor of each */
  bool is_stepped[TD_MAX_SIZES]; /* a grid axis or a loop goes over it */
  bool is_free[TD_MAX_SIZES];    /* only parallel axes do, and they round up, so any value is like the checked one */
} td_size_uses;

/* It lives in `arena`, whose guard must be set. */
const td_size_uses *td_find_size_uses(td_arena *arena, const td_ir *bound);
/* Whether the call cuts its sizes up as they were at `checked`, which is indexed like them. */
bool td_is_like_checked(const td_size_uses *uses, const td_binding *binding, const int64_t *checked);

#endif
