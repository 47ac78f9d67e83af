#include "runtime/device.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "cuda/driver.h"
#include "cuda/nvrtc.h"
#include "cuda/target.h"
#include "interp/interp.h"
#include "opencl/driver.h"
#include "opencl/target.h"
#include "runtime/layer.h"
#include "runtime/workspace.h"
#include "sim/driver.h"

/* The kinds of device that have a driver. */
static const struct {
  const char *name;
  int (*count)(void);
  td_status (*open)(int ordinal, td_device **device, td_error *err);
} kinds[] = {{"cuda", td_cuda_count, td_cuda_open}, {"opencl", td_opencl_count, td_opencl_open}};
static atomic_bool was_opened[TD_COUNT(kinds)];

static td_device interpreters[2];
static char interpreter_names[2][64];
static pthread_once_t interpreters_described = PTHREAD_ONCE_INIT;

static void describe_interpreters(void) {
  for (int checked = 0; checked < 2; checked++) {
    snprintf(interpreter_names[checked], sizeof interpreter_names[checked], "CPU interpreter%s (%s)",
             checked ? " with checks" : "", td_interp_isa());
    interpreters[checked].info = (td_device_info){.kind = checked ? TD_DEVICE_CHECKED : TD_DEVICE_INTERP,
                                                  .mode = checked ? "checked" : "interp",
                                                  .name = interpreter_names[checked],
                                                  .units = td_interp_threads()};
  }
}

static td_device *interpreter(bool checked) {
  pthread_once(&interpreters_described, describe_interpreters);
  return &interpreters[checked];
}

static td_status open_kind(int kind, int ordinal, td_device **device, td_error *err) {
  TD_TRY(kinds[kind].open(ordinal, device, err));
  was_opened[kind] = true;
  return TD_OK;
}

/* The number that `digits` starts with, or -1. */
static int small_number(const char *digits, const char **rest) {
  size_t length = strspn(digits, "0123456789");
  *rest = digits + length;
  return length && length <= 4 ? (int)strtol(digits, NULL, 10) : -1;
}

static td_status open_mode(const char *mode, const char *source, td_device **device, td_error *err) {
  if (!strcmp(mode, "interp") || !strcmp(mode, "checked")) {
    *device = interpreter(mode[0] == 'c');
    return TD_OK;
  }
  if (!strncmp(mode, "sim:", 4)) {
    td_named_target target;
    TD_TRY(td_find_target(mode + 4, &target, err));
    return td_sim_open(target.tables, device, err);
  }
  for (int kind = 0; kind < TD_COUNT(kinds); kind++) {
    size_t length = strlen(kinds[kind].name);
    if (strncmp(mode, kinds[kind].name, length) != 0) continue;
    const char *rest = mode + length;
    int ordinal = *rest == ':' ? small_number(rest + 1, &rest) : 0;
    if (ordinal >= 0 && !*rest) return open_kind(kind, ordinal, device, err);
  }
  return td_fail(err, TD_ERR_ARGUMENT, "%s\"%s\" is no mode; use interp, checked, cuda[:N], opencl[:N] or sim:TARGET",
                 source, mode);
}

td_status td_device_open(const char *mode, td_device **device, td_error *err) {
  *device = NULL;
  if (mode) return open_mode(mode, "", device, err);
  mode = td_environment("TANDEM_MODE");
  if (mode && !td_layer_above.has_mode(mode)) return open_mode(mode, "TANDEM_MODE: ", device, err);
  for (int ordinal = 0; ordinal < kinds[0].count(); ordinal++)
    if (!open_kind(0, ordinal, device, NULL)) return TD_OK;
  if (mode && open_mode("opencl", "", device, NULL))
    return td_fail(err, TD_ERR_NO_DEVICE, "TANDEM_MODE=%s needs a CUDA or OpenCL device, and there is none", mode);
  if (!mode) *device = interpreter(false);
  return TD_OK;
}

td_device *td_device_at(int index) {
  if (index < TD_COUNT(interpreters)) return index < 0 ? NULL : interpreter(index);
  index -= TD_COUNT(interpreters);
  td_device *device;
  for (int kind = 0; kind < TD_COUNT(kinds); kind++)
    for (int ordinal = 0; ordinal < kinds[kind].count(); ordinal++)
      if (!open_kind(kind, ordinal, &device, NULL) && index-- == 0) return device;
  return NULL;
}

const td_device_info *td_device_describe(const td_device *device) { return device ? &device->info : NULL; }

td_status td_device_context(td_device *device, void **context, td_error *err) {
  *context = NULL;
  return device && device->driver ? device->driver->context(device, context, err) : TD_OK;
}

td_status td_synchronize(td_device *device, void *stream, td_error *err) {
  return device && device->driver ? device->driver->synchronize(device, stream, err) : TD_OK;
}

void td_release_devices(void) {
  td_device *device;
  for (int n = 0; (device = td_sim_opened(n)); n++) td_free_workspaces(device);
  for (int kind = 0; kind < TD_COUNT(kinds); kind++)
    for (int ordinal = 0; was_opened[kind] && ordinal < kinds[kind].count(); ordinal++) {
      if (kinds[kind].open(ordinal, &device, NULL)) continue;
      td_free_workspaces(device);
      device->driver->release(device);
    }
}

td_status td_find_target(const char *name, td_named_target *target, td_error *err) {
  static const struct {
    const char *name;
    int matrix_lanes;
  } opencl[] = {{"opencl", 0}, {"opencl-intel", 16}, {"opencl-intel8", 8}};
  *target = (td_named_target){0};
  if (!name) name = "";
  for (int n = 0; n < TD_COUNT(opencl); n++)
    if (!strcmp(name, opencl[n].name)) target->tables = td_opencl_target(opencl[n].matrix_lanes);
  if (!strncmp(name, "sm_", 3)) {
    const char *rest;
    char usual[16];
    target->capability = small_number(name + 3, &rest);
    td_cuda_target_name(target->capability, usual);
    if (!*rest || !strcmp(name, usual)) target->tables = td_cuda_target(target->capability);
  }
  if (target->tables) return TD_OK;
  return td_fail(err, TD_ERR_ARGUMENT,
                 "\"%s\" is no target; use sm_80, sm_90a, sm_100, sm_120 or another sm_N from 80 up, opencl or "
                 "opencl-intel",
                 name);
}
