#include "sim/driver.h"

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "codegen/log.h"
#include "codegen/target.h"
#include "core/array.h"
#include "core/base/error.h"
#include "core/base/system.h"
#include "cuda/target.h"
#include "sim/tensor_map.h"

enum { ALIGNMENT = 256, MOST_POISONED = 1 << 24, MOST_DEVICES = 16 };
#define MEMORY_BYTES ((int64_t)16 << 30)

typedef struct sim_module {
  td_module base;
  td_arena arena;
  sim_code code;
} sim_module;

static td_status context(td_device *device, void **context, td_error *err) {
  (void)device, (void)err;
  *context = NULL;
  return TD_OK;
}

static void release(td_device *device) { (void)device; }

/* New memory holds rubbish, as a GPU's may. */
static td_status allocate(td_device *device, int64_t bytes, void **data, td_error *err) {
  if (bytes > MEMORY_BYTES || !(*data = aligned_alloc(ALIGNMENT, (size_t)td_round_up(bytes + 1, ALIGNMENT))))
    return td_fail(err, TD_ERR_MEMORY, "%s: out of memory for %lld bytes", device->info.mode, (long long)bytes);
  memset(*data, 0xa5, (size_t)td_smaller(td_round_up(bytes, ALIGNMENT), MOST_POISONED));
  return TD_OK;
}

static void deallocate(td_device *device, void *data) { (void)device, free(data); }

static char *address(td_pointer pointer) { return (char *)pointer.data + pointer.offset; }

static td_status upload(td_device *device, void *stream, td_pointer to, const void *from, int64_t bytes,
                        td_error *err) {
  (void)device, (void)stream, (void)err;
  if (bytes) memmove(address(to), from, (size_t)bytes);
  return TD_OK;
}

static td_status download(td_device *device, void *stream, void *to, td_pointer from, int64_t bytes, td_error *err) {
  return upload(device, stream, (td_pointer){to, 0}, address(from), bytes, err);
}

static td_status copy(td_device *device, void *stream, td_pointer to, td_pointer from, int64_t bytes, td_error *err) {
  return upload(device, stream, to, address(from), bytes, err);
}

static td_status zero(td_device *device, void *stream, td_pointer to, int64_t bytes, td_error *err) {
  (void)device, (void)stream, (void)err;
  memset(address(to), 0, (size_t)bytes);
  return TD_OK;
}

static td_status synchronize(td_device *device, void *stream, td_error *err) {
  (void)device, (void)stream, (void)err;
  return TD_OK;
}

/* There is no binary: loading reads the source. */
static td_status compile_nothing(const td_device_compiler *compiler, td_arena *arena, const td_program *program,
                                 td_binary *binary, td_error *err) {
  (void)compiler, (void)arena, (void)program, (void)err;
  *binary = (td_binary){.log = ""};
  return TD_OK;
}

static td_status compiler(td_device *device, td_device_compiler *compiler, td_error *err) {
  (void)err;
  *compiler = (td_device_compiler){.architecture = device->target->generation, .compile = compile_nothing};
  return TD_OK;
}

/* A GPU knows nothing of how the caller's thread rounds, or whether it flushes subnormals. */
static fenv_t use_default_floats(void) {
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  return callers;
}

static void unload(td_device *device, td_module *module) {
  (void)device;
  td_arena_free(&((sim_module *)module)->arena);
  free(module);
}

static td_status load(td_device *device, const td_program *program, const td_binary *binary, td_module **module,
                      td_error *err) {
  (void)binary;
  const td_target *target = device->target;
  if (program->threads > target->max_threads || program->threads % SIM_LANES ||
      program->shared_bytes > target->shared_bytes || program->cluster > (target->generation < 90 ? 1 : 16))
    return td_fail(err, TD_ERR_DEVICE,
                   "%s cannot hold \"%s\": %d threads and %d bytes of shared memory a block, in clusters of %d",
                   device->info.mode, program->entry, program->threads, (int)program->shared_bytes, program->cluster);
  sim_module *m = calloc(1, sizeof *m);
  if (!m) return td_out_of_memory(err);
  m->base.resident_clusters = SIM_RESIDENT_CLUSTERS;
  fenv_t callers = use_default_floats();
  td_status status = td_sim_compile(&m->arena, program, target->generation, &m->code, err);
  fesetenv(&callers);
  if (status) unload(device, &m->base);
  else *module = &m->base;
  return status;
}

static td_bits open_region(sim_machine *m, const char *begin, int64_t bytes) {
  TD_PUSH(m->arena, m->regions, m->region_count) = (sim_region){(uintptr_t)begin, (uintptr_t)begin + (uint64_t)bytes};
  return (uintptr_t)begin;
}

static td_bits open_array(sim_machine *m, const td_array *array) {
  td_span span = td_array_span(array);
  if (array->data) open_region(m, (char *)array->data + span.low, span.high - span.low);
  return td_array_origin(array, false);
}

static td_bits parameter(sim_machine *m, const td_launch *launch, int index) {
  const td_parameter *p = &m->program->parameters[index];
  switch (p->kind) {
  case TD_PARAMETER_ARRAY: return open_array(m, launch->binding->arrays[p->index]);
  case TD_PARAMETER_SCALAR: return launch->scalars[p->index];
  case TD_PARAMETER_COUNTER: return open_region(m, (char *)TD_NEW(m->arena, uint32_t, 1), sizeof(uint32_t));
  case TD_PARAMETER_LOG: return open_region(m, address(launch->log), TD_LOG_WORDS * sizeof(uint64_t));
  case TD_PARAMETER_WORKSPACE:
    return open_region(m, address(launch->workspace),
                       (int64_t)launch->scalars[TD_RESULT_PART_BYTES] +
                           m->program->workspace_bytes * m->cluster_count * td_larger(m->program->cluster, 1));
  case TD_PARAMETER_TENSOR_MAP: break;
  }
  open_array(m, launch->binding->arrays[p->map.operand]);
  m->maps[index] = td_sim_encode_map(&p->map, launch->binding->arrays[p->map.operand]);
  return SIM_MAP_WINDOW + (td_bits)index;
}

static td_status run(sim_machine *m, const td_launch *launch) {
  jmp_buf guard;
  m->arena->guard = &guard;
  switch (setjmp(guard)) {
  case 0: break;
  case TD_ERR_MEMORY: return td_out_of_memory(m->err);
  default: return TD_ERR_DEVICE;
  }
  m->parameters = TD_NEW(m->arena, td_bits, m->program->parameter_count);
  m->maps = TD_NEW(m->arena, sim_tensor_map, m->program->parameter_count);
  for (int index = 0; index < m->program->parameter_count; index++) {
    m->parameters[index] = parameter(m, launch, index);
    if (m->maps[index].flaw)
      return td_fail(m->err, TD_ERR_DEVICE,
                     "kernel \"%s\": bad operand: the driver would refuse a tensor map, since %s", m->program->entry,
                     m->maps[index].flaw);
  }
  td_sim_run(m);
  return TD_OK;
}

static td_status launch(td_device *device, td_module *module, const td_launch *launch, td_error *err) {
  (void)device;
  const sim_code *code = &((sim_module *)module)->code;
  const char *seed = td_environment("TANDEM_SIM_SEED");
  td_arena arena = {0};
  sim_machine m = {launch->program, code, .arena = &arena, .err = err};
  m.cluster_count = td_smaller(launch->clusters, INT32_MAX / td_larger(launch->program->cluster, 1));
  /* Different programs get different schedules from one seed. */
  m.random = ((seed ? strtoull(seed, NULL, 0) : 1) + ((uint64_t)code->count << 32)) * 0x9e3779b97f4a7c15u;
  fenv_t callers = use_default_floats();
  td_status status = run(&m, launch);
  fesetenv(&callers);
  td_arena_free(&arena);
  return status;
}

static const td_driver driver = {.context = context,
                                 .release = release,
                                 .alloc = allocate,
                                 .free = deallocate,
                                 .upload = upload,
                                 .download = download,
                                 .copy = copy,
                                 .zero = zero,
                                 .synchronize = synchronize,
                                 .compiler = compiler,
                                 .load = load,
                                 .unload = unload,
                                 .launch = launch};

static struct {
  td_device device;
  char mode[32], name[32];
} devices[MOST_DEVICES];
static atomic_int device_count;
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

td_status td_sim_open(const td_target *target, td_device **device, td_error *err) {
  if (td_cuda_target(target->generation) != target)
    return td_fail(err, TD_ERR_ARGUMENT,
                   "the simulator runs only CUDA's targets; use sim:sm_90a, sim:sm_80 or the like");
  pthread_mutex_lock(&opening);
  int n = 0;
  while (n < device_count && devices[n].device.target != target) n++;
  if (n == device_count) {
    snprintf(devices[n].mode, sizeof devices[n].mode, "sim:%s", target->name);
    snprintf(devices[n].name, sizeof devices[n].name, "Simulated %s", target->name);
    devices[n].device.info = (td_device_info){.kind = TD_DEVICE_SIM,
                                              .mode = devices[n].mode,
                                              .name = devices[n].name,
                                              .target = target->name,
                                              .memory_bytes = MEMORY_BYTES,
                                              .units = SIM_RESIDENT_CLUSTERS};
    devices[n].device.driver = &driver, devices[n].device.target = target;
    device_count++;
  }
  pthread_mutex_unlock(&opening);
  *device = &devices[n].device;
  return TD_OK;
}

td_device *td_sim_opened(int index) { return index < device_count ? &devices[index].device : NULL; }
