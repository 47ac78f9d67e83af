/* A kernel and its traces. Its lists only grow, and each entry is whole before it is linked in, so a warm call reads
   them with no lock. */
#ifndef TD_RUNTIME_KERNEL_H
#define TD_RUNTIME_KERNEL_H

#include <pthread.h>
#include <stdatomic.h>

#include "blockspec/binder.h"
#include "core/ir/trace.h"
#include "interp/interp.h"

/* One trace, and all that is made from it. */
typedef struct td_instance {
  struct td_instance *older;
  td_trace trace;
  const char *inferred_axes; /* for explain; NULL if every axis is marked */
  const td_ir *bound;
  const td_binder *binder;
  _Atomic(const td_interp_plan *) plan;                /* NULL until the interpreter first runs it */
  _Atomic(struct td_variant *) variants;               /* runtime/variant.h */
  _Atomic(struct td_choice *) choices;                 /* tools/tune/choice.h */
  _Atomic(const struct td_tuning_table *) tables_seen; /* the tuning files that `choices` has taken in */
  pthread_mutex_t lock;                                /* for changing any of those, and for the arena */
  td_arena arena;
} td_instance;

struct td_kernel {
  td_kernel_desc desc; /* with no body if it came from text, and then it has one instance */
  _Atomic(td_instance *) instances, recent;
  _Atomic(struct td_recent_calls *) recent_calls; /* NULL until the first trace */
  pthread_mutex_t tracing;
  struct td_kernel *next_shared;
  char name[];
};

/* The trace for these arguments, made now if there is none yet. */
td_status td_instance_for(td_kernel *kernel, const td_arg *args, td_instance **instance, td_error *err);
td_status td_instance_plan(td_instance *instance, const td_interp_plan **plan, td_error *err);
/* Frees all that an instance holds, but not the struct. */
void td_instance_clear(td_instance *instance);
/* What a kernel that came from text takes; NULL for a C body, where that depends on the call. */
const td_signature *td_kernel_file_signature(const td_kernel *kernel);

#endif
