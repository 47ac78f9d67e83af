#include <pthread.h>
#include <stdlib.h>

#include "tandem/tune.h"
#include "tests/runtime/kernels.h"

enum { THREADS = 8, ELEMENTS = 70 };

typedef struct worker {
  pthread_t thread;
  int number;
  td_kernel *kernel; /* NULL for the shared one */
  td_array *x, *out;
  pthread_barrier_t *start;
} worker;

static void in_threads(int count, void *(*work)(void *), td_kernel *kernel) {
  worker workers[THREADS];
  pthread_barrier_t start;
  pthread_barrier_init(&start, NULL, (unsigned)count);
  for (int n = 0; n < count; n++) {
    td_device *memory = n % 2 ? NULL : test_device();
    workers[n] = (worker){.number = n, kernel, counting(memory, ELEMENTS + n), counting(memory, ELEMENTS + n), &start};
  }
  for (int n = 0; n < count; n++) CHECK(!pthread_create(&workers[n].thread, NULL, work, &workers[n]));
  for (int n = 0; n < count; n++) pthread_join(workers[n].thread, NULL);
  pthread_barrier_destroy(&start);
  for (int n = 0; n < count; n++) check_counts_from(workers[n].out, 2);
}

static void *call_often(void *user) {
  const worker *w = user;
  pthread_barrier_wait(w->start);
  td_kernel *kernel = w->kernel ? w->kernel : td_kernel_shared(add_one, "add_one", w->start);
  for (int n = 0; n < 12; n++) {
    const td_arg *args =
        td_args(td_bind("x", w->x), td_bind("out", w->out), td_bind("block", 32 << (n + w->number) % 2));
    CHECK_OK(td_call(kernel, args, ERR));
  }
  return NULL;
}

MODE_TEST_IN(threads, eight_share_a_cold_kernel, IN_INTERP | IN_CHECKED | IN_OPENCL | IN_CUDA) {
  in_threads(THREADS, call_often, fresh_kernel(add_one, "add_one"));
  in_threads(THREADS, call_often, NULL);
}

MODE_TEST_IN(threads, a_fresh_one_runs_a_warm_kernel, IN_OPENCL | IN_CUDA) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  td_array *x = counting(test_device(), ELEMENTS), *out = counting(test_device(), ELEMENTS);
  CHECK_OK(td_call(kernel, td_args(td_bind("x", x), td_bind("out", out)), ERR));
  check_counts_from(out, 2);
  in_threads(1, call_often, kernel);
}

static const char *tuning_path;

static void *do_everything(void *user) {
  const worker *w = user;
  const td_arg *args = td_args(td_bind("x", w->x), td_bind("out", w->out));
  pthread_barrier_wait(w->start);
  char *text;
  CHECK_OK(td_emit(w->kernel, args, w->number % 2 ? "sm_90a" : "opencl", &text, ERR, .warps = 1 << w->number % 3));
  free(text);
  if (w->number % 2)
    CHECK_OK(td_tune(w->kernel, args, ERR, .on = test_device(), .space = "block=8,16", .file = tuning_path));
  if (w->number == 1) CHECK_OK(td_use_tuning(tuning_path, ERR));
  for (int n = 0; n < 4; n++) CHECK_OK(td_call(w->kernel, args, ERR));
  return NULL;
}

/* A tuning file is used by the whole process, so this one is about a trace that no other test has. */
static void add_one_again(td_builder *b) {
  td_require(b, td_lt(td_size(b, "n"), 1000), "a small size");
  add_one(b);
}

MODE_TEST_IN(threads, generate_tune_and_call_at_once, IN_INTERP) {
  tuning_path = test_path("tuning.txt");
  in_threads(THREADS, do_everything, fresh_kernel(add_one_again, "add_one_again"));
}
