/* Loading a cubin, and keeping it loaded for as long as a graph or queued work needs it. */
#include <pthread.h>
#include <stdlib.h>

#include "codegen/codegen.h"
#include "core/base/error.h"
#include "core/base/integer.h"
#include "cuda/context.h"
#include "cuda/target.h"

/* Modules that their owners have let go of, and that graphs still held when we last looked. */
static td_cuda_module *orphans;
static pthread_mutex_t orphans_lock = PTHREAD_MUTEX_INITIALIZER;

/* cuMemFree returns once the context's queued work is done. cuCtxSynchronize would say so more plainly, but it
   invalidates any capture that is in progress. */
static void wait_for_queued_work(void) {
  td_cu_pointer address;
  if (!td_cu.cuMemAlloc(&address, 1)) td_cu.cuMemFree(address);
}

static void unload_now(td_cuda_module *m) {
  if (m->device) {
    td_cuda_visit visit = td_cuda_enter(m->device, true);
    if (!visit.result && m->was_queued) wait_for_queued_work();
    if (!visit.result) td_cu.cuModuleUnload(m->module);
    td_cuda_leave(&visit, "unload the kernel", NULL);
  }
  free(m);
}

void td_cuda_unload_orphans(const td_device *released) {
  pthread_mutex_lock(&orphans_lock);
  for (td_cuda_module **link = &orphans, *m; (m = *link);) {
    if (m->graphs) {
      if (m->device == released) m->device = NULL;
      link = &m->next_orphan;
    } else {
      *link = m->next_orphan;
      unload_now(m);
    }
  }
  pthread_mutex_unlock(&orphans_lock);
}

void td_cuda_unload(td_device *device, td_module *module) {
  (void)device;
  td_cuda_module *m = (td_cuda_module *)module;
  pthread_mutex_lock(&orphans_lock);
  m->next_orphan = orphans;
  orphans = m;
  pthread_mutex_unlock(&orphans_lock);
  td_cuda_unload_orphans(NULL);
}

/* The driver calls this on a thread of its own, which may make no CUDA call. */
static void leave_graph(void *module) { ((td_cuda_module *)module)->graphs--; }

td_cu_result td_cuda_hold(td_cuda_module *m, td_cu_stream stream) {
  td_cu_capture_status capture = TD_CU_STREAM_CAPTURE_STATUS_NONE;
  td_cu_graph graph = NULL;
  /* The default stream cannot capture. */
  td_cu_result result = stream ? td_cu.cuStreamGetCaptureInfo(stream, &capture, NULL, &graph, NULL, NULL) : 0;
  if (result || capture != TD_CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    if (!m->was_queued) m->was_queued = true;
    return result;
  }
  /* Each copy and each executable of the graph takes a reference too, and keeps it until its last launch is done. */
  td_cu_user_object object;
  result = td_cu.cuUserObjectCreate(&object, m, leave_graph, 1, TD_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (result) return result;
  m->graphs++;
  result = td_cu.cuGraphRetainUserObject(graph, object, 1, TD_CU_GRAPH_USER_OBJECT_MOVE);
  if (result) td_cu.cuUserObjectRelease(object, 1);
  return result;
}

static td_status prepare_function(td_device *device, const td_program *program, td_cuda_module *m, td_error *err) {
  td_cu_result result = td_cu.cuModuleGetFunction(&m->function, m->module, program->entry);
  if (!result && program->draws_tasks)
    result = td_cu.cuModuleGetGlobal(&m->counters, NULL, m->module, TD_CUDA_COUNTERS);
  if (result) return td_cuda_check(device, result, "find the kernel in its module", err);
  int resident;
  result = td_cuda_set_up(m->function, m->block, device->info.units, &resident);
  m->base.resident_clusters = resident;
  if (result || resident)
    return td_cuda_check(device, result, "give the kernel its shared memory and its cluster", err);
  return td_fail(err, TD_ERR_UNSUPPORTED,
                 "%s cannot hold \"%s\": %d threads and %d bytes of shared memory a block, in clusters of %d; use "
                 "fewer warps or stages, or a smaller cluster",
                 device->info.mode, program->entry, program->threads, (int)program->shared_bytes, program->cluster);
}

td_status td_cuda_load(td_device *device, const td_program *program, const td_binary *binary, td_module **module,
                       td_error *err) {
  int maps = 0;
  for (int n = 0; n < program->parameter_count; n++) maps += program->parameters[n].kind == TD_PARAMETER_TENSOR_MAP;
  if (maps > TD_MOST_TENSOR_MAPS)
    return td_fail(err, TD_ERR_UNSUPPORTED, "\"%s\" needs %d tensor maps, and a launch holds %d; call it as `portable`",
                   program->entry, maps, TD_MOST_TENSOR_MAPS);
  td_cuda_module *m = calloc(1, sizeof *m);
  if (!m) return td_out_of_memory(err);
  m->device = device;
  m->block = (td_cuda_block){program->threads, (int)td_larger(program->cluster, 1), (int)program->shared_bytes,
                             program->overlap};
  td_cuda_unload_orphans(NULL);
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuModuleLoadData(&m->module, binary->data);
  if (!visit.result && (visit.status = prepare_function(device, program, m, err))) td_cu.cuModuleUnload(m->module);
  td_status status = td_cuda_leave(&visit, "load the kernel", err);
  if (status) free(m);
  else *module = &m->base;
  return status;
}
