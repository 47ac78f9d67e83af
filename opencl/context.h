/* What the files of the OpenCL binding share: the loader's functions, and a device's context. */
#ifndef TD_OPENCL_CONTEXT_H
#define TD_OPENCL_CONTEXT_H

#include "device/driver.h"
#include "opencl/api.h"

typedef struct td_opencl_functions {
#define X(result, name, parameters) result(*name) parameters;
  TD_OPENCL_FUNCTIONS(X)
#undef X
} td_opencl_functions;

/* Filled in before any OpenCL device exists. */
extern td_opencl_functions td_cl;
/* A driver's threads do not follow a fork, so in the child any call of it may wait for ever. */
extern bool td_opencl_was_forked;

/* A device's `state`. */
typedef struct td_opencl_state {
  td_cl_device handle;
  td_cl_context context;
  _Atomic(td_cl_queue) queue; /* the default one; NULL until it and the context are made */
  bool has_f64, has_64_bit_atomics, has_subnormals, rounds_division, caches_programs;
  char mode[24], name[128], driver_version[48], limits[160];
} td_opencl_state;

/* Gives `stream`, or the default queue for NULL. After it, the context exists. */
td_status td_opencl_queue(td_device *device, void *stream, td_cl_queue *queue, td_error *err);
/* TD_OK for a result of 0. `action` completes "could not ...". */
td_status td_opencl_check(const td_device *device, int32_t result, const char *action, td_error *err);

/* Parts of the td_driver, in launch.c. */
td_status td_opencl_compiler(td_device *device, td_device_compiler *compiler, td_error *err);
td_status td_opencl_load(td_device *device, const struct td_program *program, const td_binary *binary,
                         td_module **module, td_error *err);
void td_opencl_unload(td_device *device, td_module *module);
td_status td_opencl_launch(td_device *device, td_module *module, const td_launch *launch, td_error *err);

#endif
