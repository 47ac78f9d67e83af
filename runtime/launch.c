#include "runtime/launch.h"

#include <inttypes.h>
#include <stdio.h>

#include "codegen/log.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/overlap.h"
#include "runtime/array.h"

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

static int64_t most_clusters(const td_variant *variant) {
  int64_t each = cluster_workspace(&variant->program);
  return each ? td_smaller(variant->module->resident_clusters, td_larger(TD_WORKSPACE_LIMIT / each, 1))
              : TD_LARGE_SIZE - 1;
}

int64_t td_workspace_wanted(const td_resolved *call, const td_variant *variant) {
  const td_program *program = &variant->program;
  return td_program_result(call, program, TD_RESULT_PART_BYTES) + cluster_workspace(program) * most_clusters(variant);
}

static int64_t part_bytes(const td_launch *launch) { return (int64_t)launch->scalars[TD_RESULT_PART_BYTES]; }

/* Sizes decide whether there are parts, so a workspace that served one call must not fail the next. */
static bool has_room_for_parts(const td_array *given, const td_launch *launch) {
  if (!part_bytes(launch) || td_array_memory_flaw(given)) return true;
  return td_array_elements(given) * td_dtype_size(given->dtype) >=
         part_bytes(launch) + cluster_workspace(launch->program);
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
  for (int n = 0; !flaw && n < call->signature->operand_count; n++)
    if (td_arrays_overlap(given, call->binding.arrays[n], is_handle)) flaw = "overlaps one of the call's arrays";
  if (flaw) return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": the workspace %s", kernel, flaw);
  int64_t bytes = span.high - span.low, each = cluster_workspace(launch->program);
  if (bytes < each)
    return td_fail(err, TD_ERR_ARGUMENT,
                   "kernel \"%s\": the workspace has %" PRId64 " bytes and needs %" PRId64
                   " at least; td_prepare gives the best size",
                   kernel, bytes, each);
  launch->workspace = (td_pointer){given->data, span.low};
  if (each) launch->clusters = td_smaller(launch->clusters, (bytes - part_bytes(launch)) / each);
  return TD_OK;
}

static td_status launch_with_workspace(const td_resolved *call, const td_variant *variant, td_launch *launch,
                                       td_error *err) {
  td_device *device = call->device;
  int64_t each = cluster_workspace(launch->program);
  if (!each && !part_bytes(launch)) return device->driver->launch(device, variant->module, launch, err);
  launch->clusters = td_smaller(launch->clusters, TD_LARGE_SIZE - 1);
  if (call->options.workspace && has_room_for_parts(call->options.workspace, launch)) {
    TD_TRY(use_given_workspace(call, launch, err));
    return td_launch_phases(device, variant->module, launch, err);
  }
  launch->clusters = td_smaller(launch->clusters, most_clusters(variant));
  int64_t bytes = part_bytes(launch) + launch->clusters * each;
  if (!td_is_capturing(call)) return td_launch_in_workspace(device, variant->module, launch, bytes, err);
  /* A graph may be replayed on any stream, so it cannot share this one's. */
  TD_TRY(td_memory_borrow(device, launch->stream, bytes, &launch->workspace.data, err));
  td_status status = td_launch_phases(device, variant->module, launch, err);
  td_memory_give_back(device, launch->stream, launch->workspace.data);
  return status;
}

static void print_line(void *user, const char *text) {
  (void)user;
  puts(text);
}

static td_status launch_and_read_log(const td_resolved *call, const td_variant *variant, td_launch *launch,
                                     td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_device *device = call->device;
  const td_call_options *options = &call->options;
  uint64_t header[TD_LOG_RECORDS] = {0};
  TD_TRY(device->driver->upload(device, options->stream, launch->log, header, sizeof header, err));
  TD_TRY(launch_with_workspace(call, variant, launch, err));
  TD_TRY(device->driver->download(device, options->stream, header, launch->log, sizeof header, err));
  if (!(header[TD_LOG_USED] | header[TD_LOG_FAILURE])) return TD_OK;
  size_t length = td_log_length(header);
  uint64_t *words = TD_NEW(arena, uint64_t, length);
  TD_TRY(device->driver->download(device, options->stream, words, launch->log, (int64_t)(length * sizeof *words), err));
  return td_read_log(arena, call->instance->bound, words, options->print ? options->print : print_line,
                     options->print_user, err);
}

/* For a kernel that prints or asserts. */
static td_status launch_with_log(const td_resolved *call, const td_variant *variant, td_launch *launch, td_error *err) {
  if (!variant->prints && td_is_capturing(call)) return launch_with_workspace(call, variant, launch, err);
  TD_TRY(td_refuse_capture(call, "a kernel that prints", err));
  TD_TRY(td_memory_alloc(call->device, TD_LOG_WORDS * sizeof(uint64_t), &launch->log.data, err));
  td_status status = launch_and_read_log(call, variant, launch, err);
  td_memory_free(call->device, launch->log.data);
  return status;
}

td_status td_launch_call(const td_resolved *call, td_error *err) {
  if (!call->points) return TD_OK;
  const td_variant *variant = call->variant;
  if (!variant) TD_TRY(td_resolved_variant(call, NULL, TD_LOADED, &variant, err));
  else if (variant->stage < TD_LOADED) TD_TRY(td_variant_for(call->instance, &variant->key, TD_LOADED, &variant, err));
  const td_program *program = &variant->program;
  td_bits own_scalars[TD_MAX_PARAMETERS];
  td_boxed_binding room;
  const td_binding *binding = td_program_binding(call, &room);
  if (!call->variant) td_formula_eval(program->formula, binding, own_scalars);
  const td_bits *scalars = call->variant ? call->launch_scalars : own_scalars;
  td_launch launch = {.program = program,
                      .binding = binding,
                      .scalars = scalars,
                      .clusters = (int64_t)scalars[TD_RESULT_TASKS],
                      .stream = call->options.stream};
  if (launch.clusters <= 0) return TD_OK;
  if (program->persistent) launch.clusters = td_smaller(launch.clusters, variant->module->resident_clusters);
  return (variant->has_log ? launch_with_log : launch_with_workspace)(call, variant, &launch, err);
}
