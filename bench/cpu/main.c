/* The interpreter against OpenBLAS, a fused loop and other interpreters. Contenders take turns, and each keeps its best
   time. OPENBLAS names the library if it is not libopenblas.so.0, and PYTHON the Python that has the peers. */
#include <dlfcn.h>
#include <unistd.h>

#include "bench/cpu/kernels.h"
#include "examples/support.h"

enum { M = 1024, N = 2048, K = 4096, ELEMENTS = 4 << 20 };

typedef void sgemm_fn(int layout, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float *a,
                      int lda, const float *b, int ldb, float beta, float *c, int ldc);

typedef struct openblas {
  sgemm_fn *sgemm;
  char *(*core_name)(void);
  void (*set_threads)(int);
} openblas;

typedef struct contender contender;
struct contender {
  const char *name;
  void (*run)(const contender *);
  const td_array *arrays; /* the inputs, then the output */
  td_device *device;
  int threads;
  double seconds;
};

static openblas blas;

/* An OpenBLAS older than the CPU falls back to slow code, unless it is told what the CPU can do. */
static void open_blas(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl")) setenv("OPENBLAS_CORETYPE", "SkylakeX", 0);
  else if (__builtin_cpu_supports("avx2")) setenv("OPENBLAS_CORETYPE", __builtin_cpu_is("amd") ? "Zen" : "Haswell", 0);
#endif
  void *library = dlopen(getenv("OPENBLAS") ? getenv("OPENBLAS") : "libopenblas.so.0", RTLD_NOW);
  if (!library) return;
  void *symbols[] = {dlsym(library, "cblas_sgemm"), dlsym(library, "openblas_get_corename"),
                     dlsym(library, "openblas_set_num_threads")};
  if (symbols[0] && symbols[1] && symbols[2]) memcpy(&blas, symbols, sizeof blas);
}

static void run_blas(const contender *c) {
  enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };
  blas.set_threads(c->threads);
  blas.sgemm(ROW_MAJOR, AS_IS, TRANSPOSED, M, N, K, 1, c->arrays[0].data, K, c->arrays[1].data, K, 0, c->arrays[2].data,
             N);
}

static void run_gemm(const contender *c) {
  const td_arg *args = td_args(td_bind("a", &c->arrays[0]), td_bind("b", &c->arrays[1]), td_bind("out", &c->arrays[2]));
  check(td_call(td_kernel_of(gemm), args, &err, .on = c->device, .threads = c->threads));
}

static void run_prelu(const contender *c) {
  const td_arg *args = td_args(td_bind("x", &c->arrays[0]), td_bind("weight", WEIGHT), td_bind("out", &c->arrays[1]));
  check(td_call(td_kernel_of(prelu), args, &err, .on = c->device, .threads = c->threads));
}

static void run_fused(const contender *c) {
  fused_prelu(c->arrays[0].data, c->arrays[1].data, c->arrays[0].shape[0], c->threads);
}

static void require_close(const contender *c, double difference, double allowed) {
  if (!(difference <= allowed)) exit(verdict(c->name, difference, allowed));
}

/* Contenders share their outputs, so each must start from NaNs. */
static void run_afresh(const contender *c, const td_array *out) {
  memset(out->data, 0xff, (size_t)(td_array_elements(out) * td_dtype_size(out->dtype)));
  c->run(c);
}

static void check_gemm(const contender *c) {
  const td_array *a = &c->arrays[0], *b = &c->arrays[1], *out = &c->arrays[2];
  run_afresh(c, out);
  double difference = 0;
  for (int64_t at = 0; at < M * N; at += 9973)
    difference = worse(difference, get_element(out, at), dot_of_rows(a, at / N, b, at % N));
  require_close(c, difference, out->dtype == TD_F16 ? 0.07 : 1e-3);
}

static void check_prelu(const contender *c) {
  const float *x = c->arrays[0].data, *out = c->arrays[1].data;
  run_afresh(c, &c->arrays[1]);
  double difference = 0;
  for (int64_t at = 0; at < c->arrays[0].shape[0]; at++)
    difference = worse(difference, out[at], x[at] >= 0 ? x[at] : WEIGHT * x[at]);
  require_close(c, difference, 0);
}

/* The pause lets the last contender's idle threads stop spinning. */
static void race(contender *contenders, int count, void (*check_result)(const contender *), int turns,
                 int runs_a_turn) {
  for (const contender *c = contenders; c < contenders + count; c++)
    if (c->run) check_result(c);
  for (int turn = 0; turn < turns; turn++)
    for (contender *c = contenders; c < contenders + count; c++) {
      if (!c->run) continue;
      usleep(runs_a_turn > 1 ? 20000 : 150000);
      for (int run = 0; run < runs_a_turn; run++) {
        double start = now();
        c->run(c);
        double seconds = now() - start;
        if (!c->seconds || seconds < c->seconds) c->seconds = seconds;
      }
    }
}

static void report(const contender *c, const char *ratio, double value) {
  if (!c->run) return;
  printf("  %-34s %10.2f ms", c->name, c->seconds * 1e3);
  if (ratio && value > 0) printf("  %6.2f %s", value, ratio);
  printf("\n");
}

static double time_gemm(td_device *plain, td_device *checked, int threads) {
  td_array f32[3], f16[3];
  for (int n = 0; n < 3; n++) {
    f32[n] = random_array(TD_F32, TD_SHAPE(n == 1 ? N : M, n == 2 ? N : K));
    f16[n] = random_array(TD_F16, TD_SHAPE(n == 1 ? N : M, n == 2 ? N : K));
  }
  contender c[] = {{"OpenBLAS f32", blas.sgemm ? run_blas : NULL, f32, .threads = threads},
                   {"OpenBLAS f32, one thread", blas.sgemm ? run_blas : NULL, f32, .threads = 1},
                   {"interp f32", run_gemm, f32, plain, .threads = threads},
                   {"interp f16", run_gemm, f16, plain, .threads = threads},
                   {"checked f32", run_gemm, f32, checked, .threads = threads},
                   {"checked f16", run_gemm, f16, checked, .threads = threads},
                   {"interp f32, one thread", run_gemm, f32, plain, .threads = 1}};
  race(c, 7, check_gemm, 5, 1);
  printf("GEMM %d x %d x %d in blocks of %d\n", M, N, K, GEMM_BLOCK);
  report(&c[0], NULL, 0);
  for (int n = 2; n < 4; n++) report(&c[n], "of OpenBLAS's speed", c[0].seconds / c[n].seconds);
  for (int n = 4; n < 6; n++) report(&c[n], "times interp's time", c[n].seconds / c[n - 2].seconds);
  report(&c[1], "times its time on all", c[1].seconds / c[0].seconds);
  report(&c[6], "times its time on all", c[6].seconds / c[2].seconds);
  for (int n = 0; n < 3; n++) {
    td_array_free(&f32[n]);
    td_array_free(&f16[n]);
  }
  return c[2].seconds;
}

static double time_prelu(td_device *plain, td_device *checked, int threads) {
  td_array arrays[] = {random_array(TD_F32, TD_SHAPE(ELEMENTS)), random_array(TD_F32, TD_SHAPE(ELEMENTS))};
  contender c[] = {{"a fused OpenMP loop", run_fused, arrays, .threads = threads},
                   {"checked", run_prelu, arrays, checked, .threads = threads},
                   {"interp", run_prelu, arrays, plain, .threads = threads}};
  race(c, 3, check_prelu, 10, 10);
  printf("PReLU of %d f32 in blocks of %d\n", ELEMENTS, PRELU_BLOCK);
  report(&c[0], NULL, 0);
  report(&c[2], "of the loop's speed", c[0].seconds / c[2].seconds);
  report(&c[1], "times interp's time", c[1].seconds / c[2].seconds);
  for (int n = 0; n < 2; n++) td_array_free(&arrays[n]);
  return c[2].seconds;
}

/* Both sizes are past any cache, so that the grid alone differs. */
static void time_growth(td_device *plain, td_device *checked, int threads) {
  td_array large[2], small[2];
  for (int n = 0; n < 2; n++) {
    check(td_array_alloc(NULL, TD_F32, TD_SHAPE(40 * (int64_t)ELEMENTS), &large[n], &err));
    memset(large[n].data, 0xbc, 40 * (size_t)ELEMENTS * sizeof(float));
    small[n] = td_array_of(large[n].data, TD_F32, 4 * ELEMENTS);
  }
  contender c[] = {{"interp", run_prelu, small, plain, .threads = threads},
                   {"interp, ten times the grid", run_prelu, large, plain, .threads = threads},
                   {"checked", run_prelu, small, checked, .threads = threads},
                   {"checked, ten times the grid", run_prelu, large, checked, .threads = threads}};
  race(c, 4, check_prelu, 4, 2);
  printf("PReLU over %d blocks\n", 4 * ELEMENTS / PRELU_BLOCK);
  for (int n = 0; n < 4; n++) report(&c[n], n % 2 ? "times the time" : NULL, c[n].seconds / c[n - n % 2].seconds);
  for (int n = 0; n < 2; n++) td_array_free(&large[n]);
}

/* This process becomes the script, which finishes the table. */
static void time_peers(double gemm_seconds, double prelu_seconds, int threads) {
  char figures[3][32];
  snprintf(figures[0], sizeof *figures, "%g", gemm_seconds);
  snprintf(figures[1], sizeof *figures, "%g", prelu_seconds);
  snprintf(figures[2], sizeof *figures, "%d", threads);
  const char *python = getenv("PYTHON") ? getenv("PYTHON") : "python3";
  fflush(stdout);
  execlp(python, python, "bench/cpu/peers.py", figures[0], figures[1], figures[2], (char *)NULL);
  printf("Other interpreters: skipped, since %s cannot be run\n", python);
}

int main(int argc, char **argv) {
  const char *only = argc > 1 ? argv[1] : NULL;
  if (argc > 2 || (only && strcmp(only, "gemm") && strcmp(only, "prelu") && strcmp(only, "growth")))
    stop("usage: %s [gemm | prelu | growth]", argv[0]);
  td_device *plain, *checked;
  check(td_device_open("interp", &plain, &err));
  check(td_device_open("checked", &checked, &err));
  const td_device_info *info = td_device_describe(plain);
  open_blas();
  printf("%s, %d threads; OpenBLAS kernel: %s\n", info->name, info->units,
         blas.sgemm ? blas.core_name() : "not installed");
  double gemm_seconds = !only || !strcmp(only, "gemm") ? time_gemm(plain, checked, info->units) : 0;
  double prelu_seconds = !only || !strcmp(only, "prelu") ? time_prelu(plain, checked, info->units) : 0;
  if (!only || !strcmp(only, "growth")) time_growth(plain, checked, info->units);
  if (!only) time_peers(gemm_seconds, prelu_seconds, info->units);
  return EXIT_SUCCESS;
}
