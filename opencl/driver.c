#include "opencl/driver.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "opencl/context.h"
#include "opencl/target.h"

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

td_opencl_functions td_cl;
bool td_opencl_was_forked;
static td_device devices[MOST_DEVICES];
static td_opencl_state states[MOST_DEVICES];
static int device_count;
static td_error absence; /* why there are none */
static pthread_once_t searched = PTHREAD_ONCE_INIT;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

td_status td_opencl_check(const td_device *device, int32_t result, const char *action, td_error *err) {
  if (!result) return TD_OK;
  bool no_memory = result == TD_CL_MEM_OBJECT_ALLOCATION_FAILURE || result == TD_CL_OUT_OF_HOST_MEMORY ||
                   result == TD_CL_INVALID_BUFFER_SIZE;
  return td_fail(err, no_memory ? TD_ERR_MEMORY : TD_ERR_DEVICE, "%s: could not %s: %sOpenCL error %d",
                 device->info.mode, action, no_memory ? "out of memory, " : "", (int)result);
}

static int32_t start(td_opencl_state *state) {
  int32_t result = 0;
  pthread_mutex_lock(&starting);
  if (!state->context) state->context = td_cl.clCreateContext(NULL, 1, &state->handle, NULL, NULL, &result);
  if (!result && !state->queue) state->queue = td_cl.clCreateCommandQueue(state->context, state->handle, 0, &result);
  pthread_mutex_unlock(&starting);
  return result;
}

td_status td_opencl_queue(td_device *device, void *stream, td_cl_queue *queue, td_error *err) {
  *queue = NULL;
  if (td_opencl_was_forked)
    return td_fail(err, TD_ERR_NO_DEVICE,
                   "%s: this process was forked after OpenCL had started, and its drivers do not survive that; fork "
                   "first, or start a new process (in Python, multiprocessing's \"spawn\")",
                   device->info.mode);
  td_opencl_state *state = device->state;
  int32_t result = state->queue ? 0 : start(state);
  *queue = stream ? stream : state->queue;
  return td_opencl_check(device, result, "make its context", err);
}

static td_status find_context(td_device *device, void **context, td_error *err) {
  td_cl_queue queue;
  TD_TRY(td_opencl_queue(device, NULL, &queue, err));
  *context = ((td_opencl_state *)device->state)->context;
  return TD_OK;
}

static void release(td_device *device) {
  if (td_opencl_was_forked) return;
  td_opencl_state *state = device->state;
  td_cl_queue queue = atomic_exchange(&state->queue, NULL);
  if (queue) {
    td_cl.clFinish(queue);
    td_cl.clReleaseCommandQueue(queue);
  }
  if (state->context) td_cl.clReleaseContext(state->context);
  state->context = NULL;
}

static td_status alloc(td_device *device, int64_t bytes, void **data, td_error *err) {
  td_cl_context context;
  TD_TRY(find_context(device, &context, err));
  int32_t result;
  *data = td_cl.clCreateBuffer(context, TD_CL_MEM_READ_WRITE, (size_t)bytes, NULL, &result);
  char action[48];
  snprintf(action, sizeof action, "allocate %" PRId64 " bytes", bytes);
  return td_opencl_check(device, result, action, err);
}

static void free_memory(td_device *device, void *data) {
  (void)device;
  if (!td_opencl_was_forked) td_cl.clReleaseMemObject(data);
}

/* Waits for work that was queued with the result `queued`. */
static td_status finish(td_device *device, td_cl_queue queue, int32_t queued, const char *action, td_error *err) {
  return td_opencl_check(device, queued ? queued : td_cl.clFinish(queue), action, err);
}

static td_status upload(td_device *device, void *stream, td_pointer to, const void *from, int64_t bytes,
                        td_error *err) {
  td_cl_queue queue;
  TD_TRY(td_opencl_queue(device, stream, &queue, err));
  int32_t queued = td_cl.clEnqueueWriteBuffer(queue, to.data, 1, (size_t)to.offset, (size_t)bytes, from, 0, NULL, NULL);
  return finish(device, queue, queued, "copy from the host", err);
}

static td_status download(td_device *device, void *stream, void *to, td_pointer from, int64_t bytes, td_error *err) {
  td_cl_queue queue;
  TD_TRY(td_opencl_queue(device, stream, &queue, err));
  int32_t done = td_cl.clEnqueueReadBuffer(queue, from.data, 1, (size_t)from.offset, (size_t)bytes, to, 0, NULL, NULL);
  return td_opencl_check(device, done, "copy to the host", err);
}

static td_status copy(td_device *device, void *stream, td_pointer to, td_pointer from, int64_t bytes, td_error *err) {
  td_cl_queue queue;
  TD_TRY(td_opencl_queue(device, stream, &queue, err));
  int32_t queued = td_cl.clEnqueueCopyBuffer(queue, from.data, to.data, (size_t)from.offset, (size_t)to.offset,
                                             (size_t)bytes, 0, NULL, NULL);
  return td_opencl_check(device, queued, "copy", err);
}

static td_status zero(td_device *device, void *stream, td_pointer to, int64_t bytes, td_error *err) {
  td_cl_queue queue;
  TD_TRY(td_opencl_queue(device, stream, &queue, err));
  int32_t queued = td_cl.clEnqueueFillBuffer(queue, to.data, "", 1, (size_t)to.offset, (size_t)bytes, 0, NULL, NULL);
  return td_opencl_check(device, queued, "zero a new output", err);
}

static td_status synchronize(td_device *device, void *stream, td_error *err) {
  td_cl_queue queue;
  TD_TRY(td_opencl_queue(device, stream, &queue, err));
  return finish(device, queue, 0, "finish the queue's work", err);
}

static const td_driver driver = {
    .memory_is_handle = true,
    .context = find_context,
    .release = release,
    .alloc = alloc,
    .free = free_memory,
    .upload = upload,
    .download = download,
    .copy = copy,
    .zero = zero,
    .synchronize = synchronize,
    .compiler = td_opencl_compiler,
    .load = td_opencl_load,
    .unload = td_opencl_unload,
    .launch = td_opencl_launch,
};

/* For answers of 32 or 64 bits, on a little-endian host. */
static int64_t number(td_cl_device handle, uint32_t which) {
  int64_t value = 0;
  td_cl.clGetDeviceInfo(handle, which, sizeof value, &value, NULL);
  return value;
}

/* OpenCL refuses to cut a text short, so it is read whole first. */
static void text(td_cl_device handle, uint32_t which, char *to, int room) {
  char whole[1024] = "";
  td_cl.clGetDeviceInfo(handle, which, sizeof whole - 1, whole, NULL);
  snprintf(to, (size_t)room, "%.*s", room - 1, whole);
}

/* Intel's matrix instruction needs the device's smallest sub-group. */
static int matrix_lanes(td_cl_device handle, const char *extensions) {
  size_t sizes[16] = {0}, smallest = SIZE_MAX;
  if (!td_lists_word(extensions, "cl_intel_subgroup_matrix_multiply_accumulate")) return 0;
  td_cl.clGetDeviceInfo(handle, TD_CL_DEVICE_SUB_GROUP_SIZES_INTEL, sizeof sizes, sizes, NULL);
  for (int n = 0; n < TD_COUNT(sizes); n++)
    if (sizes[n] && sizes[n] < smallest) smallest = sizes[n];
  return smallest == 8 || smallest == 16 ? (int)smallest : 0;
}

static const char *list_limits(td_opencl_state *state) {
  snprintf(state->limits, sizeof state->limits, "%s%s%s%s", state->has_f64 ? "" : "; no f64",
           state->has_64_bit_atomics ? "" : "; no 64-bit atomics",
           state->has_subnormals ? "" : "; f32 subnormals become zero",
           state->rounds_division ? "" : "; f32 division and square root are not correctly rounded");
  return state->limits[0] ? state->limits + 2 : NULL;
}

static void add_device(td_cl_platform platform, td_cl_device handle, bool is_gpu) {
  int ordinal = device_count++;
  td_opencl_state *state = &states[ordinal];
  char extensions[16384] = "", platform_name[256] = "";
  td_cl.clGetDeviceInfo(handle, TD_CL_DEVICE_EXTENSIONS, sizeof extensions - 1, extensions, NULL);
  td_cl.clGetPlatformInfo(platform, TD_CL_PLATFORM_NAME, sizeof platform_name - 1, platform_name, NULL);
  text(handle, TD_CL_DEVICE_NAME, state->name, sizeof state->name);
  text(handle, TD_CL_DRIVER_VERSION, state->driver_version, sizeof state->driver_version);
  snprintf(state->mode, sizeof state->mode, "opencl:%d", ordinal);
  int64_t floats = number(handle, TD_CL_DEVICE_SINGLE_FP_CONFIG);
  int lanes = matrix_lanes(handle, extensions);
  state->handle = handle;
  state->has_f64 = td_lists_word(extensions, "cl_khr_fp64");
  state->has_64_bit_atomics = td_lists_word(extensions, "cl_khr_int64_base_atomics");
  state->has_subnormals = floats & TD_CL_FP_DENORM;
  state->rounds_division = floats & TD_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  /* Asking PoCL for a binary compiles the kernel a second time. */
  state->caches_programs = !strcmp(platform_name, "Portable Computing Language");
  td_device *device = &devices[ordinal];
  device->info = (td_device_info){.kind = TD_DEVICE_OPENCL,
                                  .ordinal = ordinal,
                                  .mode = state->mode,
                                  .name = state->name,
                                  .target = lanes == 8 ? "opencl-intel8"
                                            : lanes    ? "opencl-intel"
                                                       : "opencl",
                                  .limits = list_limits(state),
                                  .memory_bytes = number(handle, TD_CL_DEVICE_GLOBAL_MEM_SIZE),
                                  .units = (int)td_larger(number(handle, TD_CL_DEVICE_MAX_COMPUTE_UNITS), 1),
                                  .is_gpu = is_gpu};
  device->driver = &driver;
  device->state = state;
  device->target = td_opencl_target(lanes);
  device->cache_bytes = number(handle, TD_CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
}

static td_status list_devices(td_error *err) {
  static const char *const names[] = {
#define X(result, name, parameters) #name,
      TD_OPENCL_FUNCTIONS(X)
#undef X
  };
  static const uint64_t types[] = {TD_CL_DEVICE_TYPE_GPU, TD_CL_DEVICE_TYPE_ACCELERATOR, TD_CL_DEVICE_TYPE_CPU};
  const char *path = td_environment("TANDEM_OPENCL_LOADER");
  void *library = dlopen(path ? path : "libOpenCL.so.1", RTLD_LAZY);
  const char *missing = library ? td_find_functions(library, names, TD_COUNT(names), &td_cl) : dlerror();
  if (missing)
    return td_fail(err, TD_ERR_NO_DEVICE,
                   "opencl: no loader for OpenCL 1.2 (%s); install one, such as ocl-icd-libopencl1, and a driver",
                   missing);
  td_cl_platform platforms[MOST_PLATFORMS];
  uint32_t platform_count = 0;
  /* Khronos's loader cuts this list up in place, which would hide all but its first driver from child processes. */
  char *drivers = getenv("OCL_ICD_FILENAMES");
  size_t length = drivers ? strlen(drivers) : 0;
  if (td_cl.clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count)) platform_count = 0;
  for (size_t at = 0; at < length; at++)
    if (!drivers[at]) drivers[at] = ':';
  for (int type = 0; type < TD_COUNT(types); type++)
    for (uint32_t p = 0; p < platform_count && p < MOST_PLATFORMS; p++) {
      td_cl_device handles[MOST_DEVICES];
      uint32_t count = 0;
      if (td_cl.clGetDeviceIDs(platforms[p], types[type], MOST_DEVICES, handles, &count)) continue;
      for (uint32_t n = 0; n < count && device_count < MOST_DEVICES; n++)
        add_device(platforms[p], handles[n], types[type] == TD_CL_DEVICE_TYPE_GPU);
    }
  if (device_count) return TD_OK;
  return td_fail(err, TD_ERR_NO_DEVICE,
                 "opencl: the loader finds no device; install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd) for "
                 "the CPU");
}

static void note_fork(void) { td_opencl_was_forked = true; }

static void search(void) {
  pthread_atfork(NULL, NULL, note_fork);
  list_devices(&absence);
}

int td_opencl_count(void) {
  pthread_once(&searched, search);
  return device_count;
}

td_status td_opencl_open(int ordinal, td_device **device, td_error *err) {
  if (!td_opencl_count()) return td_fail(err, TD_ERR_NO_DEVICE, "%s", absence.message);
  if (ordinal >= device_count)
    return td_fail(err, TD_ERR_NO_DEVICE, "there is no opencl:%d: the last device is opencl:%d", ordinal,
                   device_count - 1);
  *device = &devices[ordinal];
  return TD_OK;
}
