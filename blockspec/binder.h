/* Matches a call's arguments to a trace: binds sizes and scalars, and checks all that can be known before it runs. */
#ifndef TD_BLOCKSPEC_BINDER_H
#define TD_BLOCKSPEC_BINDER_H

#include "blockspec/binding.h"
#include "core/trace.h"

/* Nothing changes a binder, so any number of threads may use it at once. */
typedef struct td_binder td_binder;

/* It lives in `arena`, whose guard must be set, and points into the trace's arena. */
const td_binder *td_binder_new(td_arena *arena, const td_trace *trace);

/* Checks names (unknown, repeated, missing), dtypes, ranks, shapes, the ranges of numbers and each td_require, and
   fills `binding`. `*points` gets the product of the parallel extents. It allocates nothing unless it fails.

   For output i that is absent or TD_ARG_NEW_ARRAY, `unbound[i]` becomes a dense array of its dtype and shape with no
   data, and binding->arrays[i] points at it. Devices, addresses, strides and aliases are left to the caller. */
td_status td_bind_call(const td_binder *binder, const td_arg *args, td_binding *binding,
                       td_array unbound[TD_MAX_OPERANDS], int64_t *points, td_error *err);

#endif
