#include "runtime/workspace.h"

#include <pthread.h>
#include <stdlib.h>

#include "codegen/codegen.h"
#include "core/base/error.h"
#include "core/base/integer.h"
#include "runtime/array.h"

typedef struct workspace {
  pthread_mutex_t lock; /* held until the launch is queued; from then on the driver keeps the memory for it */
  _Atomic uint64_t stream, last_use;
  void *data;
  int64_t bytes;
} workspace;

typedef struct td_workspaces {
  workspace of[TD_MOST_WORKSPACES];
  _Atomic uint64_t uses;
} td_workspaces;

static td_workspaces *workspaces_of(td_device *device) {
  td_workspaces *all = device->workspaces, *made;
  if (all || !(made = calloc(1, sizeof *made))) return all;
  for (int n = 0; n < TD_MOST_WORKSPACES; n++) pthread_mutex_init(&made->of[n].lock, NULL);
  if (atomic_compare_exchange_strong(&device->workspaces, &all, made)) return made;
  free(made);
  return all;
}

/* The stream's own, or else the one that was used longest ago. */
static workspace *choose(td_workspaces *all, uint64_t stream) {
  workspace *chosen = all->of;
  for (workspace *w = all->of; w < all->of + TD_MOST_WORKSPACES; w++) {
    if (w->last_use && w->stream == stream) return w;
    if (w->last_use < chosen->last_use) chosen = w;
  }
  return chosen;
}

static td_status renew(td_device *device, workspace *w, uint64_t stream, int64_t bytes, td_error *err) {
  /* Freeing waits for the device, so sizes double. */
  if (bytes < TD_WORKSPACE_LIMIT) bytes = (int64_t)1 << td_log2_up(bytes);
  w->stream = stream;
  td_memory_free(device, w->data);
  td_status status = td_memory_alloc(device, bytes, &w->data, err);
  w->bytes = status ? 0 : bytes;
  return status;
}

td_status td_launch_phases(td_device *device, td_module *module, const td_launch *first, td_error *err) {
  const td_program *program = first->program;
  TD_TRY(device->driver->launch(device, module, first, err));
  for (int phase = 1; program->has_phases && phase < TD_PHASE_COUNT; phase++) {
    td_bits scalars[TD_MAX_PARAMETERS];
    td_formula_eval_phase(program->formula, first->binding, phase, scalars);
    td_launch later = *first;
    later.scalars = scalars;
    later.clusters = td_smaller(first->clusters, (int64_t)scalars[TD_RESULT_TASKS]);
    if (later.clusters) TD_TRY(device->driver->launch(device, module, &later, err));
  }
  return TD_OK;
}

td_status td_launch_in_workspace(td_device *device, td_module *module, td_launch *launch, int64_t bytes,
                                 td_error *err) {
  const td_driver *driver = device->driver;
  uint64_t stream = (uintptr_t)launch->stream;
  if (driver->stream_id) TD_TRY(driver->stream_id(device, launch->stream, &stream, err));
  td_workspaces *all = workspaces_of(device);
  if (!all) return td_out_of_memory(err);
  workspace *w = choose(all, stream);
  w->last_use = ++all->uses;
  pthread_mutex_lock(&w->lock);
  td_status status = w->stream != stream || w->bytes < bytes ? renew(device, w, stream, bytes, err) : TD_OK;
  launch->workspace.data = w->data;
  if (!status) status = td_launch_phases(device, module, launch, err);
  pthread_mutex_unlock(&w->lock);
  return status;
}

void td_free_workspaces(td_device *device) {
  td_workspaces *all = atomic_exchange(&device->workspaces, NULL);
  for (int n = 0; all && n < TD_MOST_WORKSPACES; n++) {
    td_memory_free(device, all->of[n].data);
    pthread_mutex_destroy(&all->of[n].lock);
  }
  free(all);
}
