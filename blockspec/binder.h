/* Matches a call's arguments to a trace: binds sizes and scalars, and checks all that can be known before it runs. */
#ifndef TD_BLOCKSPEC_BINDER_H
#define TD_BLOCKSPEC_BINDER_H

#include "blockspec/binding.h"
#include "core/ir/trace.h"

/* A size that stands for an operand's extent. */
typedef struct td_size_origin {
  int size, operand, axis;
} td_size_origin;

/* Nothing changes a binder, so any number of threads may use it at once. */
typedef struct td_binder {
  td_trace trace;
  const td_signature *signature;
  const td_node *blocks[TD_MAX_OPERANDS];
  int first_extent[TD_MAX_OPERANDS]; /* among the formula's results */
  td_size_origin *sources;           /* those of inputs first */
  bool is_used[TD_MAX_SIZES];
  const td_node **checks; /* the REQUIREs and the parallel axes; the formula's first results are their arguments */
  const td_formula *formula;
  int source_count, check_count, result_count;
} td_binder;

/* It lives in `arena`, whose guard must be set, and points into the trace's arena. */
const td_binder *td_binder_new(td_arena *arena, const td_trace *trace);

/* Checks names (unknown, repeated, missing), dtypes, ranks, shapes, the ranges of numbers and each td_require, and
   fills `binding`. `*points` gets the product of the parallel extents. It allocates nothing unless it fails.

   For output i that is absent or TD_ARG_NEW_ARRAY, `unbound[i]` becomes a dense array of its dtype and shape with no
   data, and binding->arrays[i] points at it. Devices, addresses, strides and aliases are left to the caller. */
td_status td_bind_call(const td_binder *binder, const td_arg *args, td_binding *binding,
                       td_array unbound[TD_MAX_OPERANDS], int64_t *points, td_error *err);

#endif
