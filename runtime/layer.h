/* What the layer above may do to calls. The runtime knows nothing more of it; tools/layer.c is the one that there is.
 */
#ifndef TD_RUNTIME_LAYER_H
#define TD_RUNTIME_LAYER_H

#include "runtime/call.h"

typedef struct td_layer {
  /* May give a call that is resolved as stated another trace or config. Warm calls repeat what it did, until
     td_forget_warm_calls. */
  td_status (*adjust)(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call, td_error *err);
  /* Runs each td_call. */
  td_run_fn *run;
  /* Whether a TANDEM_MODE is one of its own, which stand for the first device that has a driver. */
  bool (*has_mode)(const char *mode);
  /* Frees a kernel's `layer_state`, which may be NULL. */
  void (*forget_kernel)(void *state);
  void (*shutdown)(void);
} td_layer;

extern const td_layer td_layer_above;

#endif
