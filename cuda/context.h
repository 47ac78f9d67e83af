/* What the files of the CUDA binding share: the driver's functions, and entering a GPU's primary context. */
#ifndef TD_CUDA_CONTEXT_H
#define TD_CUDA_CONTEXT_H

#include "cuda/function.h"
#include "device/driver.h"

/* A stay in a device's primary context. Call the driver only while `result` is 0, and keep there what it gives. */
typedef struct td_cuda_visit {
  td_cu_result result;
  const td_device *device;
  td_status status;      /* in place of `result`, for work that reports its own failure */
  const char *failed_to; /* what could not be done on the way in, or NULL */
  bool pushed, relaxed;
  td_cu_capture_mode capture_mode;
} td_cuda_visit;

/* A visit that `may_allocate` breaks no capture in any thread. Leave it whether it got in or not; that checks its
   result. */
td_cuda_visit td_cuda_enter(td_device *device, bool may_allocate);
td_status td_cuda_leave(td_cuda_visit *visit, const char *action, td_error *err);
/* TD_OK for a result of 0. `action` completes "could not ...". */
td_status td_cuda_check(const td_device *device, td_cu_result result, const char *action, td_error *err);

static inline td_cu_pointer td_cuda_address(td_pointer pointer) {
  return (uintptr_t)pointer.data + (td_cu_pointer)pointer.offset;
}

enum { TD_MOST_TENSOR_MAPS = 128, TD_STREAMS_WITH_COUNTERS = 256 };

typedef struct td_cuda_module {
  td_module base;
  td_device *device; /* NULL once it has let go of its context, which then owns the module */
  td_cu_module module;
  td_cu_function function;
  td_cuda_block block;
  atomic_bool was_queued; /* outside a graph */
  atomic_long graphs;     /* its launches in graphs that still exist */
  struct td_cuda_module *next_orphan;
  td_cu_pointer counters;                                      /* 0 unless it draws tasks */
  _Atomic uint64_t counting_streams[TD_STREAMS_WITH_COUNTERS]; /* each one's id, plus 1 */
  _Atomic int64_t captured_counters;
} td_cuda_module;

/* Keeps the module loaded for a launch on `stream`, and for the graph that may be capturing it. */
td_cu_result td_cuda_hold(td_cuda_module *module, td_cu_stream stream);
/* The address of a task counter for a launch on `stream`, or 0. */
td_cu_pointer td_cuda_counter(td_cuda_module *module, td_cu_stream stream);
/* Unloads the modules whose last graph has gone. `released`, or NULL, is about to let go of its context. */
void td_cuda_unload_orphans(const td_device *released);

/* Parts of the td_driver, in module.c, launch.c and graph.c. */
td_status td_cuda_load(td_device *device, const struct td_program *program, const td_binary *binary, td_module **module,
                       td_error *err);
void td_cuda_unload(td_device *device, td_module *module);
td_status td_cuda_launch(td_device *device, td_module *module, const td_launch *launch, td_error *err);
bool td_cuda_is_capturing(td_device *device, void *stream);
td_status td_cuda_borrow(td_device *device, void *stream, int64_t bytes, void **data, td_error *err);
void td_cuda_give_back(td_device *device, void *stream, void *data);
td_status td_cuda_record(td_device *device, td_enqueue_fn *enqueue, void *user, void **recording, td_error *err);
td_status td_cuda_replay(td_device *device, void *recording, double *seconds, td_error *err);
void td_cuda_discard(td_device *device, void *recording);

#endif
