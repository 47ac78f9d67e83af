#include "tools/tune/timing.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "runtime/launch.h"
#include "tandem/tune.h"
#include "tools/diff/diff.h"

enum { USUAL_CALLS = 16 };
/* A sample of slower calls has fewer of them. */
#define SAMPLE_SECONDS 0.02
/* After this, td_time takes no further sample. */
#define PATIENCE_SECONDS 1.0

td_status td_rotation_new(const td_resolved *call, td_rotation *rotation, td_error *err) {
  td_device *memory = call->device->driver ? call->device : NULL;
  *rotation = (td_rotation){malloc(USUAL_CALLS * sizeof(td_stage)), 0};
  if (!rotation->sets) return td_out_of_memory(err);
  TD_TRY(td_stage_arrays(call, memory, &rotation->sets[rotation->count++], err));
  if (!rotation->sets[0].bytes) return TD_OK;
  td_resolved first;
  td_resolved_copy(&first, call);
  td_stage_bind(&rotation->sets[0], &first);
  int64_t wanted = td_smaller(td_divide_up(3 * call->device->cache_bytes, rotation->sets[0].bytes), USUAL_CALLS);
  while (rotation->count < wanted) {
    td_stage *set = &rotation->sets[rotation->count];
    if (td_stage_arrays(&first, memory, set, NULL)) {
      td_stage_free(set);
      break;
    }
    rotation->count++;
  }
  return TD_OK;
}

void td_rotation_free(td_rotation *rotation) {
  while (rotation->count) td_stage_free(&rotation->sets[--rotation->count]);
  free(rotation->sets);
  rotation->sets = NULL;
}

static td_status enqueue_calls(void *user, void *stream, td_error *err) {
  td_timer *timer = user;
  timer->call->options.stream = stream;
  for (int n = 0; n < timer->calls; n++) {
    td_stage_bind(&timer->rotation->sets[n % timer->rotation->count], timer->call);
    TD_TRY(td_run(timer->call, err));
  }
  return TD_OK;
}

static td_status time_on_the_host(td_timer *timer, double *seconds, td_error *err) {
  void *stream = timer->call->options.stream;
  double start = td_now();
  TD_TRY(enqueue_calls(timer, stream, err));
  TD_TRY(td_synchronize(timer->call->device, stream, err));
  *seconds = td_now() - start;
  return TD_OK;
}

/* The first call builds what is missing, and the second shows how many make a sample. */
static td_status start(td_timer *timer, td_error *err) {
  td_resolved *call = timer->call;
  double seconds = 0;
  call->options.print = td_print_nothing;
  call->options.debug = NULL;
  timer->calls = 1;
  TD_TRY(time_on_the_host(timer, &seconds, err));
  TD_TRY(time_on_the_host(timer, &seconds, err));
  int sets = timer->rotation->count;
  timer->calls = seconds * USUAL_CALLS < SAMPLE_SECONDS ? (int)td_round_up(USUAL_CALLS, sets)
                                                        : (int)(SAMPLE_SECONDS / seconds) + 1;
  const td_driver *driver = call->device->driver;
  const td_variant *variant;
  if (!driver || !driver->record || !call->points) return TD_OK;
  TD_TRY(td_resolved_variant(call, NULL, TD_LOADED, &variant, err));
  if (variant->has_log) return TD_OK;
  void *stream = call->options.stream;
  td_status status = driver->record(call->device, enqueue_calls, timer, &timer->recording, err);
  call->options.stream = stream;
  return status;
}

td_status td_timer_sample(td_timer *timer, td_error *err) {
  td_device *device = timer->call->device;
  double seconds = 0;
  if (!timer->calls) TD_TRY(start(timer, err));
  TD_TRY(timer->recording ? device->driver->replay(device, timer->recording, &seconds, err)
                          : time_on_the_host(timer, &seconds, err));
  timer->samples[timer->sample_count++] = seconds / timer->calls;
  return TD_OK;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double td_median(double *samples, int count) {
  qsort(samples, (size_t)count, sizeof *samples, ascending);
  return count ? samples[(count - 1) / 2] : 0;
}

void td_timer_free(td_timer *timer) {
  if (timer->recording) timer->call->device->driver->discard(timer->call->device, timer->recording);
  timer->recording = NULL;
}

td_status td_time_with(td_kernel *kernel, const td_arg *args, double *seconds, const td_call_options *options,
                       td_error *err) {
  td_resolved call;
  td_rotation rotation = {0};
  td_timer timer = {.call = &call, .rotation = &rotation};
  td_status status = td_resolve(kernel, args, options, TD_TO_TIME, &call, err);
  if (!status) status = td_refuse_capture(&call, "timing", err);
  if (!status) status = td_rotation_new(&call, &rotation, err);
  if (!status) status = td_timer_sample(&timer, err);
  for (double end = td_now() + PATIENCE_SECONDS; !status && timer.sample_count < TD_MOST_SAMPLES && td_now() < end;)
    status = td_timer_sample(&timer, err);
  *seconds = status ? 0 : td_timer_seconds(&timer);
  td_timer_free(&timer);
  td_rotation_free(&rotation);
  td_release(&call);
  return status;
}
