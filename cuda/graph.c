/* CUDA graphs: living inside the caller's capture, and timing launches with no host in the way. */
#include <stdlib.h>

#include "core/base/error.h"
#include "cuda/context.h"

bool td_cuda_is_capturing(td_device *device, void *stream) {
  td_cu_capture_status capture = TD_CU_STREAM_CAPTURE_STATUS_NONE;
  td_cuda_visit visit = td_cuda_enter(device, false);
  if (!visit.result) visit.result = td_cu.cuStreamIsCapturing(stream, &capture);
  return !td_cuda_leave(&visit, "ask about a capture", NULL) && capture != TD_CU_STREAM_CAPTURE_STATUS_NONE;
}

td_status td_cuda_borrow(td_device *device, void *stream, int64_t bytes, void **data, td_error *err) {
  td_cu_pointer address = 0;
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuMemAllocAsync(&address, (size_t)bytes, stream);
  *data = (void *)(uintptr_t)address;
  return td_cuda_leave(&visit, "allocate memory on the stream", err);
}

void td_cuda_give_back(td_device *device, void *stream, void *data) {
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuMemFreeAsync((uintptr_t)data, stream);
  td_cuda_leave(&visit, "free memory on the stream", NULL);
}

typedef struct timed_graph {
  td_cu_stream stream;
  td_cu_graph_exec graph;
  td_cu_event start, end;
} timed_graph;

static td_status capture(td_device *device, timed_graph *timed, td_enqueue_fn *enqueue, void *user, td_error *err) {
  td_cu_result result = td_cu.cuStreamCreate(&timed->stream, TD_CU_STREAM_NON_BLOCKING);
  if (!result) result = td_cu.cuEventCreate(&timed->start, 0);
  if (!result) result = td_cu.cuEventCreate(&timed->end, 0);
  if (!result) result = td_cu.cuStreamBeginCapture(timed->stream, TD_CU_STREAM_CAPTURE_MODE_RELAXED);
  if (result) return td_cuda_check(device, result, "start a graph", err);
  td_status status = enqueue(user, timed->stream, err);
  td_cu_graph graph = NULL;
  result = td_cu.cuStreamEndCapture(timed->stream, &graph);
  if (!result && !status) result = td_cu.cuGraphInstantiateWithFlags(&timed->graph, graph, 0);
  if (graph) td_cu.cuGraphDestroy(graph);
  return status ? status : td_cuda_check(device, result, "build a graph", err);
}

td_status td_cuda_record(td_device *device, td_enqueue_fn *enqueue, void *user, void **recording, td_error *err) {
  timed_graph *timed = calloc(1, sizeof *timed);
  if (!timed) return td_out_of_memory(err);
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.status = capture(device, timed, enqueue, user, err);
  td_status status = td_cuda_leave(&visit, "record a graph", err);
  if (status) td_cuda_discard(device, timed);
  else *recording = timed;
  return status;
}

td_status td_cuda_replay(td_device *device, void *recording, double *seconds, td_error *err) {
  const timed_graph *timed = recording;
  float milliseconds = 0;
  /* The first run keeps the GPU busy while the timed one is queued, so that the host's delay is not counted. */
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) visit.result = td_cu.cuGraphLaunch(timed->graph, timed->stream);
  if (!visit.result) visit.result = td_cu.cuEventRecord(timed->start, timed->stream);
  if (!visit.result) visit.result = td_cu.cuGraphLaunch(timed->graph, timed->stream);
  if (!visit.result) visit.result = td_cu.cuEventRecord(timed->end, timed->stream);
  if (!visit.result) visit.result = td_cu.cuStreamSynchronize(timed->stream);
  if (!visit.result) visit.result = td_cu.cuEventElapsedTime(&milliseconds, timed->start, timed->end);
  *seconds = milliseconds * 1e-3;
  return td_cuda_leave(&visit, "time a graph", err);
}

void td_cuda_discard(td_device *device, void *recording) {
  timed_graph *timed = recording;
  td_cuda_visit visit = td_cuda_enter(device, true);
  if (!visit.result) {
    if (timed->graph) td_cu.cuGraphExecDestroy(timed->graph);
    if (timed->start) td_cu.cuEventDestroy(timed->start);
    if (timed->end) td_cu.cuEventDestroy(timed->end);
    if (timed->stream) td_cu.cuStreamDestroy(timed->stream);
  }
  td_cuda_leave(&visit, "discard a graph", NULL);
  free(timed);
}
