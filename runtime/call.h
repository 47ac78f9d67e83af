/* A call in two steps: resolving it to a trace, a binding, a device and a config, and running that. */
#ifndef TD_RUNTIME_CALL_H
#define TD_RUNTIME_CALL_H

#include "runtime/variant.h"

typedef enum td_purpose {
  TD_TO_LOOK,    /* opens no device; arrays need no data, and outputs may be absent */
  TD_TO_PREPARE, /* the same, but it finds the device, and so follows what was tuned for it */
  TD_TO_RUN,
  TD_TO_TIME, /* as TD_TO_RUN, but outputs may be absent or have no data */
  TD_TO_TUNE  /* the same, and nothing tuned is followed */
} td_purpose;

/* Each has a bit for each operand. */
typedef struct td_operand_sets {
  uint64_t allocated; /* outputs that the call allocates */
  uint64_t zeroed;    /* new outputs that the kernel may not write in full */
  uint64_t snapshots; /* inputs that overlap an output, and so are read from a copy */
} td_operand_sets;

/* It points into itself, so it cannot be copied; td_resolved_copy can. */
typedef struct td_resolved {
  td_call_options options;
  td_device *device; /* where it runs; NULL with TD_TO_LOOK */
  td_device *memory; /* where its arrays are; NULL for the host */
  td_instance *instance;
  const td_signature *signature;
  td_boxed_form *form; /* the binding has the sizes of its views too; NULL for the plain form */
  td_config config;
  int64_t points;
  td_operand_sets operands;
  td_binding binding;            /* an absent output that is an alias has its input's array */
  td_array own[TD_MAX_OPERANDS]; /* other outputs that are absent or new, with no data yet; and recalled views */
  const td_variant *variant;     /* its program, maybe not yet loaded, if it will run on a device's arrays; or NULL */
  td_bits launch_scalars[TD_MAX_PARAMETERS]; /* what that program's formula gives */
} td_resolved;

/* Makes every check that comes before a run, and pins the call's trace if it succeeds. */
td_status td_resolve(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_purpose purpose,
                     td_resolved *call, td_error *err);
/* Resolves a copy anew for other numbers in `args`, following no tuning. */
td_status td_resolve_as_stated(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call,
                               td_error *err);
/* Ends a call that was resolved, with success or not. Copies have no pin of their own. */
void td_release(td_resolved *call);
/* The copy has no `variant`, so that it may be changed. */
void td_resolved_copy(td_resolved *to, const td_resolved *from);

/* The binding that the call's programs take. */
const td_binding *td_program_binding(const td_resolved *call, td_boxed_binding *room);
/* The call's program for its own device, or for the target of that name if one is given. */
td_status td_resolved_variant(const td_resolved *call, const char *target, td_build_stage stage,
                              const td_variant **variant, td_error *err);
/* One result of a program's formula, at the call's sizes. */
int64_t td_program_result(const td_resolved *call, const td_program *program, td_result result);
/* The order in which the call's device, or its `like`, adds up, kept in `room`; NULL for the interpreter's usual one.
 */
td_status td_call_order(const td_resolved *call, td_order *room, const td_order **order, td_error *err);
/* Its key, for a caller that will generate something else. */
td_status td_resolved_key(const td_resolved *call, const char *target, td_variant_key *key, td_error *err);

/* Runs a call whose arrays all have their data. Before this, a copy's `device`, `memory`, `options`, `config` and
   arrays may be changed, the arrays for others of the same dtype and shape. */
td_status td_run(const td_resolved *call, td_error *err);
/* td_call_with, but `run` takes the place of td_run once new outputs have their memory. */
typedef td_status td_run_fn(const td_resolved *call, const void *user, td_error *err);
td_status td_call_by(td_kernel *kernel, const td_arg *args, const td_call_options *options, td_run_fn *run,
                     const void *user, td_error *err);
/* Turns an operator's arguments into its kernel's. It may add numbers, and put other views with the same start in the
   place of arrays. It may depend on all but addresses, since a warm call skips it. */
typedef struct td_planner {
  td_status (*plan)(void *user, const td_arg **args, td_error *err);
  void *user;
} td_planner;
/* td_call_with, through a planner if there is one. Then `args` must have an array for every output. */
td_status td_call_planned(td_kernel *kernel, const td_arg *args, const td_call_options *options,
                          const td_planner *planner, td_error *err);
/* Runs it in the interpreter whatever its device, following `order`, which may be NULL. It needs host arrays. */
td_status td_run_interpreter(const td_resolved *call, const td_order *order, td_error *err);

#endif
