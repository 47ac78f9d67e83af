/* Threads that share kernels on the mock driver. `make sanitize` runs these under ThreadSanitizer. */
#include <pthread.h>

#include "examples/kernels/gemm.h"
#include "tandem/ops.h"
#include "tandem/tune.h"
#include "tests/cuda/fixture.h"
#include "tests/runtime/kernels.h"

enum { THREADS = 8, ROUNDS = 50 };

typedef struct worker worker;
typedef void work_fn(const worker *w);

struct worker {
  pthread_t thread;
  pthread_barrier_t *start;
  work_fn *work;
  int number;
  td_kernel *kernel;
  td_device *gpu;
  td_cu_stream stream;
  td_array *vector, *host, *a, *b, *out;
};

/* Half of the threads have made no CUDA call, and use the default stream. */
static void *start_working(void *user) {
  worker *w = user;
  td_cu_context context;
  bool has_stream = w->number >= THREADS / 2;
  pthread_barrier_wait(w->start);
  if (has_stream) {
    CHECK_OK(td_device_context(w->gpu, &context, ERR));
    CHECK(!td_cu.cuCtxPushCurrent(context) && !td_cu.cuStreamCreate(&w->stream, TD_CU_STREAM_NON_BLOCKING));
  }
  w->work(w);
  if (has_stream) CHECK(!td_cu.cuStreamDestroy(w->stream) && !td_cu.cuCtxPopCurrent(&context));
  CHECK(!td_cu.cuCtxGetCurrent(&context) && !context);
  return NULL;
}

/* Neighbours are on different GPUs. */
static void in_threads(work_fn *work, td_kernel *kernel) {
  worker workers[THREADS];
  pthread_barrier_t start;
  for (int n = 0; n < THREADS; n++) {
    td_device *gpu = test_open_gpu(n % 2 ? "cuda:1" : "cuda:0");
    int rows = 64 * (1 + n / 4);
    workers[n] = (worker){.start = &start, work, n, kernel, gpu};
    workers[n].vector = counting(gpu, rows), workers[n].host = counting(NULL, rows);
    workers[n].a = test_matrix(gpu, rows, 128), workers[n].b = test_matrix(gpu, 128, 128);
    workers[n].out = test_matrix(gpu, rows, 128);
  }
  pthread_barrier_init(&start, NULL, THREADS);
  for (int n = 0; n < THREADS; n++) CHECK(!pthread_create(&workers[n].thread, NULL, start_working, &workers[n]));
  for (int n = 0; n < THREADS; n++) pthread_join(workers[n].thread, NULL);
  pthread_barrier_destroy(&start);
  CHECK_INT(test_mock()->broken_captures + test_mock()->objects, 0);
}

static void multiply(const worker *w) {
  for (int n = 0; n < ROUNDS; n++) {
    const td_arg *args =
        td_args(td_bind("a", w->a), td_bind("b", w->b), td_bind("out", w->out), td_bind("bn", 64 << n % 2));
    CHECK_OK(td_call(w->kernel, args, ERR, .stream = w->stream));
  }
}

TEST(cuda_threads, eight_share_a_cold_gemm_and_load_it_once_on_each_gpu) {
  WITH_A_MOCK_COMPILER();
  in_threads(multiply, fresh_kernel(gemm_plain, "gemm"));
  CHECK_INT(test_mock()->launches, THREADS * ROUNDS);
  CHECK_INT(test_mock()->loads, 2 * MOCK_GPUS);
}

static void apply_ready_operators(const worker *w) {
  for (int n = 0; n < ROUNDS; n++) {
    CHECK_OK(td_gemm(w->a, w->b, w->out, ERR, .stream = w->stream));
    CHECK_OK(td_prelu(w->out, 0.25, w->out, ERR, .stream = w->stream));
  }
}

TEST(cuda_threads, eight_share_the_ready_operators) {
  WITH_A_MOCK_COMPILER();
  in_threads(apply_ready_operators, NULL);
  CHECK_INT(test_mock()->launches, THREADS * ROUNDS * 2);
}

/* Its scratch fits on no chip. */
static void through_a_workspace(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(64));
  td_ref held = td_scratch(b, "held", TD_F32, .block = td_dims(1 << 17));
  td_store(held, td_sum(td_load(x)));
  td_store(td_output(b, "out", TD_F32, .block = td_dims(64), .alias = "x", .partial = true),
           td_load(td_at(held, td_ds(td_scalar(b, "start", TD_I64), 64))));
}

/* While the last thread captures a graph, the others allocate, load and wait. */
static void need_memory(const worker *w) {
  bool captures = w->number == THREADS - 1;
  td_cu_graph graph;
  if (captures) test_begin_capture(w->stream);
  for (int n = 0; n < ROUNDS; n++) {
    const td_array *x = n % 2 && !captures ? w->host : w->vector;
    CHECK_OK(td_call(w->kernel, td_args(td_bind("x", x), td_bind("start", n)), ERR, .on = w->gpu, .stream = w->stream));
  }
  if (captures) CHECK(!td_cu.cuStreamEndCapture(w->stream, &graph) && !td_cu.cuGraphDestroy(graph));
}

TEST(cuda_threads, eight_need_workspaces_while_one_captures) {
  WITH_A_MOCK_COMPILER();
  in_threads(need_memory, fresh_kernel(through_a_workspace, "through_a_workspace"));
  CHECK_INT(test_mock()->launches, THREADS * ROUNDS);
  CHECK_INT(test_mock()->captured_allocations, ROUNDS);
}

static const char *tuning_path;

static void tune_and_call(const worker *w) {
  const td_arg *args = td_args(td_bind("x", w->vector));
  const td_call_options *options = TD_OPTIONS(td_call_options, .stream = w->stream);
  if (w->number % 3 == 0) {
    CHECK_OK(td_tune(w->kernel, args, ERR, .space = "block=16,64 warps=1,2", .file = tuning_path, .jobs = 3,
                     .call = options));
    CHECK_OK(td_use_tuning(tuning_path, ERR));
  }
  for (int n = 0; n < ROUNDS; n++) CHECK_OK(td_call_with(w->kernel, args, options, ERR));
}

TEST(cuda_threads, some_tune_while_the_others_launch) {
  WITH_A_MOCK_COMPILER();
  tuning_path = test_path("tuning.txt");
  in_threads(tune_and_call, fresh_kernel(test_copy_in_place, "copy_in_place"));
  const char *timings = test_read_file(tuning_path, NULL);
  CHECK_CONTAINS(timings, "n<=64\tblock=64 warps=2\tn=64\t5000 ns");
  CHECK_CONTAINS(timings, "n<=128\tblock=64 warps=2\tn=128\t5000 ns");
}
