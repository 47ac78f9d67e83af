/* A kernel, and its cache of traces. A trace stays while a call or the cache of warm calls pins it; of the others,
   those used longest ago are dropped. */
#ifndef TD_RUNTIME_KERNEL_H
#define TD_RUNTIME_KERNEL_H

#include <pthread.h>
#include <stdatomic.h>

#include "blockspec/binder.h"
#include "codegen/codegen.h"
#include "core/ir/trace.h"
#include "interp/interp.h"

/* For a kernel, and for a trace. A trace that outgrows its limit is replaced by a fresh one. */
enum { TD_MOST_TRACES = 256, TD_MOST_GROWTH = 256 };

/* One trace, and all that is made from it. That only grows, and each part is whole before it is linked in, so it is
   read with no lock. */
typedef struct td_instance {
  struct td_instance *older;
  atomic_int pins;
  atomic_int growth; /* one for each program, and for each later form or addition to `layer_state` */
  td_trace trace;
  const char *inferred_axes; /* for explain; NULL if every axis is marked */
  const td_ir *bound;
  const td_binder *binder;
  _Atomic(const td_interp_plan *) plan;  /* of the plain form; NULL until it is first run */
  _Atomic(struct td_boxed_form *) forms; /* runtime/form.h */
  _Atomic(struct td_variant *) variants; /* runtime/variant.h */
  _Atomic(void *) layer_state;           /* in the arena; runtime/layer.h */
  pthread_mutex_t lock;                  /* for changing any of those, and for the arena */
  td_arena arena;
} td_instance;

struct td_kernel {
  td_kernel_desc desc;                  /* with no body if it came from text */
  const td_instance *parsed;            /* of that text; it is pinned for good, and later instances share its trace */
  _Atomic(struct td_warm_calls *) warm; /* NULL until the first trace */
  pthread_mutex_t tracing;
  pthread_mutex_t lock;   /* for the two lists; it is never held for long */
  td_instance *instances; /* the latest to be looked up first */
  struct td_kept_name *names;
  void *layer_state;
  struct td_kernel *next_shared;
  char name[];
};

/* Pins the trace for these arguments, which is made now if there is none. The body is told if the config is invariant.
 */
td_status td_instance_under(td_kernel *kernel, const td_arg *args, const td_config *config, td_instance **instance,
                            td_error *err);
/* Another pin on an instance that has one. */
static inline void td_instance_pin(td_instance *instance) { instance->pins++; }
/* NULL is allowed. Freeing a kernel frees its instances, pinned or not. */
static inline void td_instance_release(td_instance *instance) {
  if (instance) instance->pins--;
}
/* Frees all that an instance holds, but not the struct. */
void td_instance_clear(td_instance *instance);
/* A copy of a name that lasts as long as the kernel; NULL if memory ran out. */
const char *td_kernel_keep_name(td_kernel *kernel, const char *name);
/* What a kernel that came from text takes; NULL for a C body, where that depends on the call. */
const td_signature *td_kernel_file_signature(const td_kernel *kernel);

#endif
