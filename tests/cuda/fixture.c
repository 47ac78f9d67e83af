#include "tests/cuda/fixture.h"

#include <dlfcn.h>

#include "core/base/guard.h"
#include "tests/runtime/kernels.h"
#include "tools/tune/choice.h"

static const char *mock_path(void) { return test_build_path("tests/mock-cuda.so"); }

const char *test_mock_setting(void) { return test_format("TANDEM_CUDA_DRIVER=%s", mock_path()); }

const char *test_mock_compiler_setting(void) { return test_format("TANDEM_NVRTC=%s", mock_path()); }

mock_state *test_mock(void) {
  void *library = dlopen(mock_path(), RTLD_NOW);
  CHECK_MSG(library, "%s", dlerror());
  return dlsym(library, MOCK_STATE_SYMBOL);
}

void test_copy_in_place(td_builder *b) {
  int block = td_param(b, "block", 32);
  td_val i = td_parallel(b, td_cdiv(td_size(b, "n"), block));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(td_size(b, "n")), .block = td_dims(block), .index = td_dims(i));
  td_store(td_output(b, "out", TD_F32, .block = td_dims(block), .index = td_dims(i), .alias = "x"), td_load(x));
}

typedef struct winner {
  td_resolved call;
  const char *config, *path;
} winner;

static td_status write_winner(const winner *w, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_tuning_record record;
  CHECK_OK(td_describe_bucket(arena, &w->call, "m", &record, err));
  record.columns[TD_COLUMN_CONFIG] = w->config;
  record.columns[TD_COLUMN_RESULT] = "5 ns";
  return td_add_records(w->path, false, &(td_tuning_records){&record, .count = 1}, err);
}

const char *test_use_as_fastest(td_kernel *kernel, const td_arg *args, const char *config) {
  winner w = {.config = config, .path = test_path("tuning")};
  CHECK_OK(td_resolve(kernel, args, NULL, TD_TO_TUNE, &w.call, ERR));
  CHECK_OK(write_winner(&w, ERR));
  CHECK_OK(td_use_tuning(w.path, ERR));
  return w.path;
}

td_device *test_open_gpu(const char *mode) {
  td_device *gpu;
  CHECK_OK(td_device_open(mode, &gpu, ERR));
  return gpu;
}

td_array *test_matrix(td_device *gpu, int rows, int columns) {
  td_array *array = test_alloc(sizeof *array);
  CHECK_OK(td_array_alloc(gpu, TD_F16, TD_SHAPE(rows, columns), array, ERR));
  test_defer(test_free_array, array);
  return array;
}

static void leave_stream(void *stream) {
  td_cu_context left;
  td_cu.cuStreamDestroy(stream);
  td_cu.cuCtxPopCurrent(&left);
}

td_cu_stream test_own_stream(td_device *gpu) {
  td_cu_context context;
  td_cu_stream stream;
  CHECK_OK(td_device_context(gpu, &context, ERR));
  CHECK_INT(td_cu.cuCtxPushCurrent(context), 0);
  CHECK_INT(td_cu.cuStreamCreate(&stream, TD_CU_STREAM_NON_BLOCKING), 0);
  test_defer(leave_stream, stream);
  return stream;
}

void test_begin_capture(td_cu_stream stream) { CHECK_INT(td_cu.cuStreamBeginCapture(stream, 0), 0); }

static void destroy_graph(void *graph) { td_cu.cuGraphExecDestroy(graph); }

td_cu_graph_exec test_end_capture(td_cu_stream stream) {
  td_cu_graph graph;
  td_cu_graph_exec runnable;
  CHECK_INT(td_cu.cuStreamEndCapture(stream, &graph), 0);
  CHECK_INT(td_cu.cuGraphInstantiateWithFlags(&runnable, graph, 0), 0);
  td_cu.cuGraphDestroy(graph);
  test_defer(destroy_graph, runnable);
  return runnable;
}
