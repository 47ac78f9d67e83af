#include "cuda/driver.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "core/base/error.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "cuda/context.h"
#include "cuda/nvrtc.h"
#include "cuda/target.h"

enum { MOST_GPUS = 64, OLDEST_DRIVER = 12000 };

typedef struct gpu {
  td_device device;
  int handle, capability;
  _Atomic(td_cu_context) context; /* NULL until first needed: a context costs hundreds of megabytes */
  char mode[24], name[128], target[16];
} gpu;

td_cuda_functions td_cu;
static gpu gpus[MOST_GPUS];
static int gpu_count, driver_version;
static td_error absence; /* why there are none */
static pthread_once_t searched = PTHREAD_ONCE_INIT;

static bool breaks_context(td_cu_result result) {
  return result == TD_CUDA_ERROR_ILLEGAL_ADDRESS || result == TD_CUDA_ERROR_LAUNCH_TIMEOUT ||
         result == TD_CUDA_ERROR_ASSERT ||
         (result >= TD_CUDA_ERROR_HARDWARE_STACK_ERROR && result <= TD_CUDA_ERROR_LAUNCH_FAILED);
}

td_status td_cuda_check(const td_device *device, td_cu_result result, const char *action, td_error *err) {
  if (!result) return TD_OK;
  const char *name = NULL, *meaning = NULL, *advice = "";
  td_cu.cuGetErrorName(result, &name);
  td_cu.cuGetErrorString(result, &meaning);
  td_status status = TD_ERR_DEVICE;
  if (result == TD_CUDA_ERROR_OUT_OF_MEMORY) status = TD_ERR_MEMORY;
  if (result == TD_CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) status = TD_ERR_UNSUPPORTED;
  if (result == TD_CUDA_ERROR_INVALID_IMAGE || result == TD_CUDA_ERROR_NO_BINARY_FOR_GPU)
    advice = "; if NVRTC is of a later CUDA than the driver, update the driver or set TANDEM_NVRTC to an older one";
  if (breaks_context(result))
    advice = "; some kernel failed on the GPU, and CUDA cannot be used again until the process restarts";
  return td_fail(err, status, "%s: could not %s: %s (%s)%s", device ? device->info.mode : "cuda", action,
                 meaning ? meaning : "unknown error", name ? name : "no name", advice);
}

static td_cu_result retain_context(gpu *g, td_cu_context *context) {
  if ((*context = atomic_load_explicit(&g->context, memory_order_acquire))) return 0;
  td_cu_result result = td_cu.cuDevicePrimaryCtxRetain(context, g->handle);
  td_cu_context none = NULL;
  if (!result && !atomic_compare_exchange_strong(&g->context, &none, *context))
    td_cu.cuDevicePrimaryCtxRelease(g->handle);
  return result;
}

static td_status primary_context(td_device *device, void **context, td_error *err) {
  return td_cuda_check(device, retain_context(device->state, context), "make its context", err);
}

static void release(td_device *device) {
  gpu *g = device->state;
  td_cuda_unload_orphans(device);
  if (atomic_exchange(&g->context, NULL)) td_cu.cuDevicePrimaryCtxRelease(g->handle);
}

td_cuda_visit td_cuda_enter(td_device *device, bool may_allocate) {
  td_cu_context context, current = NULL;
  td_cu_result result = retain_context(device->state, &context);
  if (result) return (td_cuda_visit){result, device, .failed_to = "make its context"};
  td_cu.cuCtxGetCurrent(&current);
  if (current != context && (result = td_cu.cuCtxPushCurrent(context)))
    return (td_cuda_visit){result, device, .failed_to = "enter its context"};
  td_cuda_visit visit = {0, device, .pushed = current != context, .capture_mode = TD_CU_STREAM_CAPTURE_MODE_RELAXED};
  visit.relaxed = may_allocate && !td_cu.cuThreadExchangeStreamCaptureMode(&visit.capture_mode);
  return visit;
}

td_status td_cuda_leave(td_cuda_visit *visit, const char *action, td_error *err) {
  td_cu_context left;
  if (visit->relaxed) td_cu.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
  if (visit->pushed) td_cu.cuCtxPopCurrent(&left);
  if (visit->status) return visit->status;
  return td_cuda_check(visit->device, visit->result, visit->failed_to ? visit->failed_to : action, err);
}

static td_status alloc(td_device *device, int64_t bytes, void **data, td_error *err) {
  td_cu_pointer address = 0;
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuMemAlloc(&address, (size_t)bytes);
  *data = (void *)(uintptr_t)address;
  char action[48];
  snprintf(action, sizeof action, "allocate %" PRId64 " bytes", bytes);
  return td_cuda_leave(&visit, action, err);
}

static void free_memory(td_device *device, void *data) {
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuMemFree((uintptr_t)data);
  td_cuda_leave(&visit, "free memory", NULL);
}

static td_status upload(td_device *device, void *stream, td_pointer to, const void *from, int64_t bytes,
                        td_error *err) {
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuMemcpyHtoDAsync(td_cuda_address(to), from, (size_t)bytes, stream);
  if (!visit.result) visit.result = td_cu.cuStreamSynchronize(stream);
  return td_cuda_leave(&visit, "copy from the host", err);
}

static td_status download(td_device *device, void *stream, void *to, td_pointer from, int64_t bytes, td_error *err) {
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuMemcpyDtoHAsync(to, td_cuda_address(from), (size_t)bytes, stream);
  if (!visit.result) visit.result = td_cu.cuStreamSynchronize(stream);
  return td_cuda_leave(&visit, "copy to the host", err);
}

static td_status copy(td_device *device, void *stream, td_pointer to, td_pointer from, int64_t bytes, td_error *err) {
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result)
    visit.result = td_cu.cuMemcpyDtoDAsync(td_cuda_address(to), td_cuda_address(from), (size_t)bytes, stream);
  return td_cuda_leave(&visit, "copy", err);
}

static td_status zero(td_device *device, void *stream, td_pointer to, int64_t bytes, td_error *err) {
  td_cuda_visit visit = td_cuda_enter(device, false);
  if (!visit.result) visit.result = td_cu.cuMemsetD8Async(td_cuda_address(to), 0, (size_t)bytes, stream);
  return td_cuda_leave(&visit, "zero a new output", err);
}

static td_status synchronize(td_device *device, void *stream, td_error *err) {
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuStreamSynchronize(stream);
  return td_cuda_leave(&visit, "finish the stream's work", err);
}

static td_status find_compiler(td_device *device, td_device_compiler *compiler, td_error *err) {
  const gpu *g = device->state;
  return td_nvrtc_compiler(g->capability, driver_version / 1000, compiler, err);
}

static td_status stream_id(td_device *device, void *stream, uint64_t *id, td_error *err) {
  unsigned long long found = 0;
  td_cuda_visit visit = td_cuda_enter(device, false);
  if (!visit.result) visit.result = td_cu.cuStreamGetId(stream, &found);
  *id = found;
  return td_cuda_leave(&visit, "identify the stream", err);
}

static const td_driver driver = {
    .context = primary_context,
    .release = release,
    .alloc = alloc,
    .free = free_memory,
    .upload = upload,
    .download = download,
    .copy = copy,
    .zero = zero,
    .synchronize = synchronize,
    .compiler = find_compiler,
    .load = td_cuda_load,
    .unload = td_cuda_unload,
    .launch = td_cuda_launch,
    .is_capturing = td_cuda_is_capturing,
    .stream_id = stream_id,
    .borrow = td_cuda_borrow,
    .give_back = td_cuda_give_back,
    .record = td_cuda_record,
    .replay = td_cuda_replay,
    .discard = td_cuda_discard,
};

static int attribute(const gpu *g, td_cu_device_attribute which) {
  int value = 0;
  td_cu.cuDeviceGetAttribute(&value, which, g->handle);
  return value;
}

static void describe(gpu *g, int ordinal) {
  size_t memory = 0;
  td_cu.cuDeviceGet(&g->handle, ordinal);
  td_cu.cuDeviceGetName(g->name, sizeof g->name - 1, g->handle);
  td_cu.cuDeviceTotalMem(&memory, g->handle);
  g->capability = 10 * attribute(g, TD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(g, TD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  snprintf(g->mode, sizeof g->mode, "cuda:%d", ordinal);
  td_cuda_target_name(g->capability, g->target);
  g->device.info = (td_device_info){.kind = TD_DEVICE_CUDA,
                                    .ordinal = ordinal,
                                    .mode = g->mode,
                                    .name = g->name,
                                    .target = g->target,
                                    .memory_bytes = (int64_t)memory,
                                    .units = attribute(g, TD_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                                    .is_gpu = true};
  g->device.driver = &driver;
  g->device.state = g;
  g->device.target = td_cuda_target(g->capability);
  g->device.cache_bytes = attribute(g, TD_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
}

static td_status open_driver(td_error *err) {
  static const char *const names[] = {
#define X(name, version, parameters) #name #version,
      TD_CUDA_FUNCTIONS(X)
#undef X
  };
  const char *path = td_environment("TANDEM_CUDA_DRIVER");
  void *library = dlopen(path ? path : "libcuda.so.1", RTLD_LAZY);
  if (!library)
    return td_fail(err, TD_ERR_NO_DEVICE, "cuda: no driver (%s); install NVIDIA's driver, release 525 or later",
                   dlerror());
  const char *missing = td_find_functions(library, names, TD_COUNT(names), &td_cu);
  if (td_cu.cuDriverGetVersion) td_cu.cuDriverGetVersion(&driver_version);
  if (missing || driver_version < OLDEST_DRIVER)
    return td_fail(err, TD_ERR_NO_DEVICE,
                   "cuda: the driver is for CUDA %d.%d%s%s; install NVIDIA's driver, release 525 (CUDA 12.0) or later",
                   driver_version / 1000, driver_version % 1000 / 10, missing ? " and lacks " : "",
                   missing ? missing : "");
  td_cu_result result = td_cu.cuInit(0);
  if (!result) result = td_cu.cuDeviceGetCount(&gpu_count);
  if (result == TD_CUDA_ERROR_NO_DEVICE || (!result && !gpu_count))
    return td_fail(err, TD_ERR_NO_DEVICE, "cuda: the driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  return td_cuda_check(NULL, result, "start the driver", err);
}

static void search(void) {
  gpu_count = open_driver(&absence) ? 0 : (int)td_smaller(gpu_count, MOST_GPUS);
  for (int n = 0; n < gpu_count; n++) describe(&gpus[n], n);
}

int td_cuda_count(void) {
  pthread_once(&searched, search);
  return gpu_count;
}

td_status td_cuda_open(int ordinal, td_device **device, td_error *err) {
  if (!td_cuda_count()) return td_fail(err, TD_ERR_NO_DEVICE, "%s", absence.message);
  if (ordinal >= gpu_count)
    return td_fail(err, TD_ERR_NO_DEVICE, "there is no cuda:%d: the last GPU is cuda:%d", ordinal, gpu_count - 1);
  gpu *g = &gpus[ordinal];
  if (!g->device.target)
    return td_fail(err, TD_ERR_NO_DEVICE, "%s (%s) is %s, and kernels need sm_80 or later; try its OpenCL device",
                   g->mode, g->name, g->target);
  *device = &g->device;
  return TD_OK;
}
