#include "tests/cuda/mock/mock.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define X(name, version, parameters) EXPORT td_cu_result name##version parameters;
TD_CUDA_FUNCTIONS(X)
#undef X

EXPORT mock_state mock_cuda;

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, ILLEGAL_IN_CAPTURE = 900, BAD_CLUSTER = 912 };
enum { HEADER_BYTES = 256, LAUNCH_MICROSECONDS = 5 };

typedef struct module {
  int gpu, shared_bytes;
  uint64_t code;
  atomic_long last_launch; /* outside a graph, counted in `queued` */
} module;
typedef struct user_object {
  atomic_int references;
  void *user;
  void (*destroy)(void *);
} user_object;
typedef struct graph {
  long launches;
  int object_count;
  user_object *objects[256];
} graph;
typedef struct stream {
  graph *capture; /* NULL unless it is capturing */
  long microseconds;
  unsigned long long id;
} stream;

static int contexts[MOCK_GPUS];
static atomic_int captures;
static atomic_long queued, finished; /* launches; only freeing memory waits for them all */
static atomic_ullong stream_ids = TD_CU_STREAM_PER_THREAD;
static _Thread_local td_cu_context stack[8];
static _Thread_local int depth;
static _Thread_local td_cu_capture_mode capture_mode;

static int current_gpu(void) { return depth ? (int)((int *)stack[depth - 1] - contexts) : -1; }
static bool is_capturing(td_cu_stream s) { return (uintptr_t)s > TD_CU_STREAM_PER_THREAD && ((stream *)s)->capture; }
static int setting(const char *name, int usual) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : usual;
}

static td_cu_result needs_context(void) { return depth ? 0 : INVALID_CONTEXT; }

static td_cu_result break_capture(void) {
  mock_cuda.broken_captures++;
  return ILLEGAL_IN_CAPTURE;
}

/* For calls that no capture in the process allows, unless this thread has relaxed that. */
static td_cu_result needs_no_capture(void) {
  return captures && capture_mode != TD_CU_STREAM_CAPTURE_MODE_RELAXED ? break_capture() : needs_context();
}

static td_cu_result create(void **object, size_t size) {
  if (!depth) return INVALID_CONTEXT;
  *object = calloc(1, size);
  mock_cuda.objects++;
  return 0;
}

static td_cu_result destroy(void *object) {
  free(object);
  mock_cuda.objects--;
  return needs_context();
}

td_cu_result cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }

td_cu_result cuDriverGetVersion(int *version) {
  *version = setting("MOCK_CUDA_VERSION", 13000);
  return 0;
}

td_cu_result cuGetErrorName(td_cu_result result, const char **name) {
  *name = result ? "MOCK_ERROR" : "";
  return 0;
}

td_cu_result cuGetErrorString(td_cu_result result, const char **text) {
  *text = result == TD_CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "a rule was broken";
  return 0;
}

td_cu_result cuDeviceGetCount(int *count) {
  *count = MOCK_GPUS;
  return 0;
}

td_cu_result cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return 0;
}

td_cu_result cuDeviceGetName(char *name, int room, int device) {
  snprintf(name, (size_t)room, "Mock H100");
  return device < MOCK_GPUS ? 0 : INVALID_VALUE;
}

td_cu_result cuDeviceTotalMem_v2(size_t *bytes, int device) {
  (void)device;
  *bytes = MOCK_MEMORY;
  return 0;
}

td_cu_result cuDeviceGetAttribute(int *value, td_cu_device_attribute which, int device) {
  (void)device;
  *value = which == TD_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT       ? MOCK_UNITS
           : which == TD_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE            ? 1 << 20
           : which == TD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? setting("MOCK_CUDA_MAJOR", 9)
                                                                      : 0;
  return 0;
}

td_cu_result cuDevicePrimaryCtxRetain(td_cu_context *context, int device) {
  *context = &contexts[device];
  mock_cuda.contexts++;
  return 0;
}

td_cu_result cuDevicePrimaryCtxRelease_v2(int device) {
  (void)device;
  mock_cuda.contexts--;
  return 0;
}

td_cu_result cuCtxGetCurrent(td_cu_context *context) {
  *context = depth ? stack[depth - 1] : NULL;
  return 0;
}

td_cu_result cuCtxGetId(td_cu_context context, unsigned long long *id) {
  if (!context && !depth) return INVALID_CONTEXT;
  *id = 1 + (unsigned long long)(context ? (int *)context - contexts : current_gpu());
  return 0;
}

td_cu_result cuCtxGetDevice(int *device) {
  *device = current_gpu();
  return needs_context();
}

td_cu_result cuCtxPushCurrent_v2(td_cu_context context) {
  if (depth == 8) return INVALID_VALUE;
  stack[depth++] = context;
  return 0;
}

td_cu_result cuCtxPopCurrent_v2(td_cu_context *context) {
  if (!depth) return INVALID_CONTEXT;
  *context = stack[--depth];
  return 0;
}

static td_cu_result allocate(td_cu_pointer *address, size_t bytes) {
  if (!bytes) return INVALID_VALUE;
  void *block;
  if (bytes > (size_t)(MOCK_MEMORY - mock_cuda.bytes) || posix_memalign(&block, HEADER_BYTES, HEADER_BYTES + bytes))
    return TD_CUDA_ERROR_OUT_OF_MEMORY;
  mock_cuda.bytes += *(long *)block = (long)bytes;
  mock_cuda.allocations++;
  *address = (uintptr_t)block + HEADER_BYTES;
  return 0;
}

static td_cu_result release(td_cu_pointer address) {
  long *block = (long *)(uintptr_t)(address - HEADER_BYTES);
  mock_cuda.bytes -= *block;
  free(block);
  return 0;
}

td_cu_result cuMemAlloc_v2(td_cu_pointer *address, size_t bytes) {
  td_cu_result result = needs_no_capture();
  return result ? result : allocate(address, bytes);
}

td_cu_result cuMemFree_v2(td_cu_pointer address) {
  td_cu_result result = needs_no_capture();
  finished = queued;
  return result ? result : release(address);
}

td_cu_result cuMemAllocAsync(td_cu_pointer *address, size_t bytes, td_cu_stream s) {
  mock_cuda.captured_allocations += is_capturing(s);
  return depth ? allocate(address, bytes) : INVALID_CONTEXT;
}

td_cu_result cuMemFreeAsync(td_cu_pointer address, td_cu_stream s) {
  (void)s;
  return depth ? release(address) : INVALID_CONTEXT;
}

static td_cu_result copy(void *to, const void *from, size_t bytes, td_cu_stream s) {
  if (is_capturing(s)) return break_capture();
  if (!depth) return INVALID_CONTEXT;
  memcpy(to, from, bytes);
  return 0;
}

td_cu_result cuMemcpyHtoDAsync_v2(td_cu_pointer to, const void *from, size_t bytes, td_cu_stream s) {
  return copy((void *)(uintptr_t)to, from, bytes, s);
}

td_cu_result cuMemcpyDtoHAsync_v2(void *to, td_cu_pointer from, size_t bytes, td_cu_stream s) {
  return copy(to, (void *)(uintptr_t)from, bytes, s);
}

td_cu_result cuMemcpyDtoDAsync_v2(td_cu_pointer to, td_cu_pointer from, size_t bytes, td_cu_stream s) {
  return is_capturing(s) ? needs_context() : copy((void *)(uintptr_t)to, (void *)(uintptr_t)from, bytes, s);
}

td_cu_result cuMemsetD8Async(td_cu_pointer to, unsigned char value, size_t bytes, td_cu_stream s) {
  if (is_capturing(s)) mock_cuda.captured_fills++;
  else memset((void *)(uintptr_t)to, value, bytes);
  mock_cuda.fills++;
  return needs_context();
}

td_cu_result cuStreamCreate(td_cu_stream *s, unsigned flags) {
  (void)flags;
  td_cu_result result = create(s, sizeof(stream));
  if (!result) ((stream *)*s)->id = ++stream_ids;
  return result;
}

td_cu_result cuStreamGetId(td_cu_stream s, unsigned long long *id) {
  static _Thread_local unsigned long long own;
  if (!own) own = ++stream_ids;
  *id = (uintptr_t)s > TD_CU_STREAM_PER_THREAD ? ((stream *)s)->id : (uintptr_t)s == TD_CU_STREAM_PER_THREAD ? own : 1;
  return needs_context();
}

td_cu_result cuStreamGetCaptureInfo_v2(td_cu_stream s, td_cu_capture_status *status, uint64_t *id,
                                       td_cu_graph *captured, const td_cu_graph_node **dependencies, size_t *count) {
  (void)id, (void)dependencies, (void)count;
  if (is_capturing(s)) *captured = ((stream *)s)->capture;
  return cuStreamIsCapturing(s, status);
}

td_cu_result cuStreamDestroy_v2(td_cu_stream s) { return destroy(s); }

td_cu_result cuStreamSynchronize(td_cu_stream s) {
  return is_capturing(s) ? break_capture() : depth ? mock_cuda.kernel_fault : INVALID_CONTEXT;
}

td_cu_result cuStreamIsCapturing(td_cu_stream s, td_cu_capture_status *status) {
  *status = is_capturing(s);
  return needs_context();
}

td_cu_result cuStreamBeginCapture_v2(td_cu_stream s, td_cu_capture_mode mode) {
  (void)mode;
  if (!s || is_capturing(s)) return ILLEGAL_IN_CAPTURE;
  captures++;
  return create((void **)&((stream *)s)->capture, sizeof(graph));
}

td_cu_result cuStreamEndCapture(td_cu_stream s, td_cu_graph *captured) {
  if (!is_capturing(s)) return INVALID_VALUE;
  *captured = ((stream *)s)->capture;
  ((stream *)s)->capture = NULL;
  captures--;
  return needs_context();
}

td_cu_result cuThreadExchangeStreamCaptureMode(td_cu_capture_mode *mode) {
  td_cu_capture_mode old = capture_mode;
  capture_mode = *mode;
  *mode = old;
  return 0;
}

td_cu_result cuUserObjectCreate(td_cu_user_object *object, void *user, void (*destructor)(void *), unsigned references,
                                unsigned flags) {
  td_cu_result result =
      flags == TD_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC ? create(object, sizeof(user_object)) : INVALID_VALUE;
  if (!result) *(user_object *)*object = (user_object){(int)references, user, destructor};
  return result;
}

td_cu_result cuUserObjectRelease(td_cu_user_object released, unsigned count) {
  user_object *object = released;
  if (atomic_fetch_sub(&object->references, (int)count) > (int)count) return 0;
  object->destroy(object->user);
  return destroy(object);
}

td_cu_result cuGraphRetainUserObject(td_cu_graph holder, td_cu_user_object object, unsigned count, unsigned flags) {
  graph *g = holder;
  if (count != 1 || flags != TD_CU_GRAPH_USER_OBJECT_MOVE || g->object_count == 256) return INVALID_VALUE;
  g->objects[g->object_count++] = object;
  return 0;
}

td_cu_result cuGraphInstantiateWithFlags(td_cu_graph_exec *exec, td_cu_graph source, unsigned long long flags) {
  td_cu_result result = flags ? INVALID_VALUE : create(exec, sizeof(graph));
  if (result) return result;
  graph *g = memcpy(*exec, source, sizeof *g);
  for (int n = 0; n < g->object_count; n++) g->objects[n]->references++;
  return 0;
}

td_cu_result cuGraphLaunch(td_cu_graph_exec exec, td_cu_stream s) {
  ((stream *)s)->microseconds += LAUNCH_MICROSECONDS * ((graph *)exec)->launches;
  return needs_context();
}

td_cu_result cuGraphDestroy(td_cu_graph destroyed) {
  graph *g = destroyed;
  while (g->object_count) cuUserObjectRelease(g->objects[--g->object_count], 1);
  return destroy(g);
}

td_cu_result cuGraphExecDestroy(td_cu_graph_exec exec) { return cuGraphDestroy(exec); }

td_cu_result cuEventCreate(td_cu_event *event, unsigned flags) {
  (void)flags;
  return create(event, sizeof(long));
}

td_cu_result cuEventDestroy_v2(td_cu_event event) { return destroy(event); }

td_cu_result cuEventRecord(td_cu_event event, td_cu_stream s) {
  *(long *)event = ((stream *)s)->microseconds;
  return needs_context();
}

td_cu_result cuEventElapsedTime(float *milliseconds, td_cu_event start, td_cu_event end) {
  *milliseconds = (float)(*(long *)end - *(long *)start) * 1e-3f;
  return 0;
}

td_cu_result cuModuleLoadData(td_cu_module *loaded, const void *image) {
  td_cu_result result = needs_no_capture();
  if (result) return result;
  if (memcmp(image, "\177ELF", 4) != 0) return TD_CUDA_ERROR_INVALID_IMAGE;
  uint64_t code = 0;
  for (size_t n = 0; n < sizeof(Elf64_Ehdr); n++) code = code * 31 + ((const unsigned char *)image)[n];
  *(module *)(*loaded = malloc(sizeof(module))) = (module){current_gpu(), 48 << 10, code, 0};
  mock_cuda.modules++;
  mock_cuda.loads++;
  return 0;
}

td_cu_result cuModuleUnload(td_cu_module loaded) {
  if (((module *)loaded)->gpu != current_gpu()) return INVALID_CONTEXT;
  td_cu_result result = needs_no_capture();
  if (result) return result;
  mock_cuda.early_unloads += ((module *)loaded)->last_launch > finished;
  free(loaded);
  mock_cuda.modules--;
  return 0;
}

td_cu_result cuModuleGetGlobal_v2(td_cu_pointer *address, size_t *bytes, td_cu_module loaded, const char *name) {
  (void)bytes, (void)name;
  *address = (uintptr_t)loaded;
  return 0;
}

td_cu_result cuModuleGetFunction(td_cu_function *function, td_cu_module loaded, const char *name) {
  *function = loaded;
  return *name ? needs_context() : INVALID_VALUE;
}

td_cu_result cuFuncSetAttribute(td_cu_function function, td_cu_function_attribute which, int value) {
  if (which != TD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return 0;
  if (value > MOCK_SHARED_BYTES) return INVALID_VALUE;
  ((module *)function)->shared_bytes = value;
  return 0;
}

td_cu_result cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, td_cu_function function, int threads,
                                                         size_t shared) {
  int by_threads = threads > 1024 ? 0 : 2048 / threads, by_memory = (MOCK_SHARED_BYTES + 1024) / ((int)shared + 1024);
  *count = (int)shared > ((module *)function)->shared_bytes ? 0 : by_threads < by_memory ? by_threads : by_memory;
  return needs_context();
}

static const td_cu_launch_attribute *attribute(const td_cu_launch_config *config, int id) {
  for (unsigned n = 0; n < config->attribute_count; n++)
    if (config->attributes[n].id == id) return &config->attributes[n];
  return NULL;
}

/* 0 if the launch cannot have it. */
static unsigned cluster_of(const td_cu_launch_config *config) {
  const td_cu_launch_attribute *size = attribute(config, TD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  if (!size) return 1;
  return size->value[1] == 1 && size->value[2] == 1 && config->grid[0] % size->value[0] == 0 ? size->value[0] : 0;
}

td_cu_result cuOccupancyMaxActiveClusters(int *count, td_cu_function function, const td_cu_launch_config *config) {
  unsigned cluster = cluster_of(config);
  if (!cluster || !attribute(config, TD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)) return BAD_CLUSTER;
  td_cu_result result =
      cuOccupancyMaxActiveBlocksPerMultiprocessor(count, function, (int)config->block[0], config->shared_bytes);
  *count = *count * MOCK_UNITS / (int)cluster;
  return result;
}

td_cu_result cuLaunchKernelEx(const td_cu_launch_config *config, td_cu_function function, void **values, void **extra) {
  module *loaded = function;
  if (loaded->gpu != current_gpu()) return depth ? INVALID_HANDLE : INVALID_CONTEXT;
  if (extra || !config->grid[0] || config->grid[0] > INT32_MAX || config->grid[1] * config->grid[2] != 1 ||
      !config->block[0] || config->block[0] > 1024 || config->block[1] * config->block[2] != 1 ||
      (int)config->shared_bytes > loaded->shared_bytes)
    return INVALID_VALUE;
  if (!cluster_of(config)) return BAD_CLUSTER;
  if (is_capturing(config->stream)) ((stream *)config->stream)->capture->launches++;
  else loaded->last_launch = ++queued;
  atomic_fetch_add_explicit(&mock_cuda.launches, 1, memory_order_relaxed);
  if (!mock_cuda.keeps_launches) return 0;
  const td_cu_launch_attribute *overlap = attribute(config, TD_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  mock_cuda.latest = (mock_launch){loaded->gpu,
                                   config->grid[0],
                                   config->block[0],
                                   config->shared_bytes,
                                   cluster_of(config),
                                   overlap && overlap->value[0],
                                   .stream = config->stream,
                                   .code = loaded->code};
  for (int n = 0; n < MOCK_PARAMETERS && mock_cuda.parameter_sizes[n]; n++)
    memcpy(&mock_cuda.latest.parameters[n], values[n], mock_cuda.parameter_sizes[n]);
  return 0;
}

td_cu_result cuTensorMapEncodeTiled(td_cu_tensor_map *encoded, td_cu_map_type type, uint32_t rank, void *address,
                                    const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                                    const uint32_t *steps, td_cu_map_interleave interleave, td_cu_map_swizzle swizzle,
                                    td_cu_map_promotion promotion, td_cu_map_fill fill) {
  static const uint32_t sizes[] = {1, 2, 4, 4, 8};
  if ((uintptr_t)encoded % 64 || !address || (uintptr_t)address % 16 || rank < 1 || rank > 5 || type > 4 ||
      interleave || swizzle > 3 || promotion > 3 || fill)
    return INVALID_VALUE;
  uint32_t row = box[0] * sizes[type];
  if (row % 16 || (swizzle && row > 16u << swizzle)) return INVALID_VALUE;
  mock_tensor_map map = {.address = address, .type = type, .rank = (int)rank, .swizzle = swizzle};
  for (uint32_t d = 0; d < rank; d++) {
    if (!extents[d] || extents[d] > 1ULL << 32 || !box[d] || box[d] > 256 || !steps[d] || steps[d] > 8)
      return INVALID_VALUE;
    if (d && (strides[d - 1] % 16 || strides[d - 1] >= 1ULL << 40)) return INVALID_VALUE;
    map.extents[d] = extents[d];
    map.box[d] = box[d];
    if (d) map.strides[d - 1] = strides[d - 1];
  }
  _Static_assert(sizeof map <= sizeof *encoded, "a mock's map fits in a real one");
  memcpy(encoded, &map, sizeof map);
  return needs_context();
}
