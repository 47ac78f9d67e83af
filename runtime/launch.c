#include "runtime/launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "codegen/log.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "runtime/array.h"
#include "runtime/recent.h"

/* Launches on one stream run in turn, so they can share one. It lasts until td_shutdown. */
typedef struct td_workspace {
  struct td_workspace *older;
  void *stream;
  pthread_t thread; /* that made it */
  void *data;
  int64_t bytes;
} td_workspace;

bool td_is_capturing(const td_resolved *call) {
  const td_driver *driver = call->device->driver;
  return driver && driver->is_capturing && driver->is_capturing(call->device, call->options.stream);
}

td_status td_refuse_capture(const td_resolved *call, const char *work, td_error *err) {
  if (!td_is_capturing(call)) return TD_OK;
  return td_fail(
      err, TD_ERR_ARGUMENT,
      "kernel \"%s\": %s must wait for %s, so it cannot be captured in a graph; do it before the capture begins",
      call->signature->name, work, call->device->info.mode);
}

static int64_t cluster_workspace(const td_program *program) {
  return program->workspace_bytes * td_larger(program->cluster, 1);
}

int64_t td_workspace_wanted(const td_variant *variant) {
  int64_t each = cluster_workspace(&variant->program);
  return each ? each * td_smaller(variant->module->resident_clusters, td_larger(TD_WORKSPACE_LIMIT / each, 1)) : 0;
}

static td_status stream_workspace(td_device *device, void *stream, int64_t bytes, void **data, td_error *err) {
  bool per_thread = device->driver->is_per_thread && device->driver->is_per_thread(stream);
  td_workspace *kept = device->workspaces;
  for (; kept; kept = kept->older)
    if (kept->stream == stream && kept->bytes >= bytes &&
        (!per_thread || pthread_equal(kept->thread, pthread_self()))) {
      *data = kept->data;
      return TD_OK;
    }
  /* A smaller one may be in use, so it stays. Doubling bounds what that wastes. */
  if (bytes < TD_WORKSPACE_LIMIT) bytes = (int64_t)1 << td_log2_up(bytes);
  if (!(kept = malloc(sizeof *kept))) return td_out_of_memory(err);
  td_status status = td_memory_alloc(device, bytes, data, err);
  if (status) {
    free(kept);
    return status;
  }
  *kept = (td_workspace){device->workspaces, stream, pthread_self(), *data, bytes};
  while (!atomic_compare_exchange_weak(&device->workspaces, &kept->older, kept)) continue;
  return TD_OK;
}

void td_free_workspaces(td_device *device) {
  for (td_workspace *kept = atomic_exchange(&device->workspaces, NULL), *older; kept; kept = older) {
    older = kept->older;
    td_memory_free(device, kept->data);
    free(kept);
  }
}

static td_status use_given_workspace(const td_resolved *call, td_launch *launch, td_error *err) {
  const td_array *given = call->options.workspace;
  const char *flaw = td_array_memory_flaw(given), *kernel = call->signature->name;
  bool is_handle = td_memory_is_handle(call->device);
  td_span span = flaw ? (td_span){0} : td_array_span(given);
  if (!flaw && td_array_device(given) != call->device) flaw = "is not on the call's device";
  if (!flaw && !td_array_is_compact(given)) flaw = "is not dense";
  if (!flaw && is_handle && span.low) flaw = "does not start where its buffer does";
  if (!flaw && !is_handle && ((uintptr_t)given->data + (uintptr_t)span.low) % 16) flaw = "is not aligned to 16 bytes";
  if (flaw) return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the workspace %s", kernel, flaw);
  int64_t bytes = span.high - span.low, each = cluster_workspace(launch->program);
  if (bytes < each)
    return td_fail(err, TD_ERR_ARGUMENT,
                   "kernel \"%s\": the workspace has %" PRId64 " bytes and needs %" PRId64
                   " at least; td_prepare gives the best size",
                   kernel, bytes, each);
  launch->workspace = (td_pointer){given->data, span.low};
  launch->clusters = td_smaller(launch->clusters, bytes / each);
  return TD_OK;
}

static td_status launch_with_workspace(const td_resolved *call, const td_variant *variant, td_launch *launch,
                                       td_error *err) {
  td_device *device = call->device;
  int64_t each = cluster_workspace(launch->program);
  bool is_borrowed = false;
  td_status status = TD_OK;
  if (each && call->options.workspace) {
    status = use_given_workspace(call, launch, err);
  } else if (each) {
    launch->clusters = td_smaller(launch->clusters, td_workspace_wanted(variant) / each);
    /* A graph may be replayed on any stream, so it cannot share this one's. */
    is_borrowed = td_is_capturing(call);
    status = (is_borrowed ? device->driver->borrow : stream_workspace)(device, launch->stream, launch->clusters * each,
                                                                       &launch->workspace.data, err);
  }
  if (status) return status;
  status = device->driver->launch(device, variant->module, launch, err);
  if (is_borrowed) device->driver->give_back(device, launch->stream, launch->workspace.data);
  return status;
}

/* A launch whose kernel prints or asserts. */
typedef struct logged_launch {
  const td_resolved *call;
  const td_variant *variant;
  td_launch *launch;
} logged_launch;

static void print_line(void *user, const char *text) {
  (void)user;
  puts(text);
}

static td_status launch_and_read_log(td_arena *arena, void *user, td_error *err) {
  const logged_launch *l = user;
  td_device *device = l->call->device;
  const td_call_options *options = &l->call->options;
  uint64_t header[TD_LOG_RECORDS] = {0};
  td_status status = device->driver->upload(device, options->stream, l->launch->log, header, sizeof header, err);
  if (!status) status = launch_with_workspace(l->call, l->variant, l->launch, err);
  if (!status) status = device->driver->download(device, options->stream, header, l->launch->log, sizeof header, err);
  if (status || !(header[TD_LOG_USED] | header[TD_LOG_FAILURE])) return status;
  size_t length = td_log_length(header);
  uint64_t *words = TD_NEW(arena, uint64_t, length);
  status =
      device->driver->download(device, options->stream, words, l->launch->log, (int64_t)(length * sizeof *words), err);
  if (status) return status;
  return td_read_log(arena, l->call->instance->bound, words, options->print ? options->print : print_line,
                     options->print_user, err);
}

static td_status launch_with_log(const td_resolved *call, const td_variant *variant, td_launch *launch, td_error *err) {
  td_status status = td_refuse_capture(call, "a kernel that prints or asserts", err);
  if (!status) status = td_memory_alloc(call->device, TD_LOG_WORDS * sizeof(uint64_t), &launch->log.data, err);
  if (status) return status;
  status = td_with_arena(launch_and_read_log, &(logged_launch){call, variant, launch}, err);
  td_memory_free(call->device, launch->log.data);
  return status;
}

td_status td_launch_call(const td_resolved *call, td_error *err) {
  if (!call->points) return TD_OK;
  const td_variant *variant = call->variant;
  if (!variant || variant->stage < TD_LOADED) {
    td_status status = td_resolved_variant(call, NULL, TD_LOADED, &variant, err);
    if (status) return status;
  }
  const td_program *program = &variant->program;
  td_bits scalars[TD_MAX_PARAMETERS];
  td_recent_formula_eval(variant->formula, &call->binding, scalars);
  td_launch launch = {.program = program,
                      .binding = &call->binding,
                      .scalars = scalars,
                      .clusters = (int64_t)scalars[0],
                      .stream = call->options.stream};
  if (launch.clusters <= 0) return TD_OK;
  if (program->persistent) launch.clusters = td_smaller(launch.clusters, variant->module->resident_clusters);
  return (variant->has_log ? launch_with_log : launch_with_workspace)(call, variant, &launch, err);
}
