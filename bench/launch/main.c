/* What tandem costs besides its kernels, on the first CUDA GPU: launching, compiling, loading and tuning. */
#include <dlfcn.h>
#include <ftw.h>
#include <malloc.h>
#include <string.h>

#include "core/base/system.h"
#include "cuda/context.h"
#include "examples/kernels/gemm.h"
#include "examples/support.h"
#include "tools/tune/timing.h"

enum { ROUNDS = 101, BATCH = 100, COMPILES = 3, MOST_PARAMETERS = 64 };

static td_device *gpu;
static td_cu_stream stream;

static td_array on_gpu(td_array host) {
  td_array array;
  check(td_array_clone(gpu, &host, &array, &err));
  td_array_free(&host);
  return array;
}

/* One of tandem's own launches, kept so that the bare call can repeat exactly that. */
static struct {
  const td_program *program;
  td_cu_launch_config config;
  td_cu_launch_attribute attributes[2];
  td_cu_function function;
  td_cu_tensor_map parameters[MOST_PARAMETERS];
  void *values[MOST_PARAMETERS];
} bare;

static td_cu_result keep_launch(const td_cu_launch_config *config, td_cu_function function, void **values,
                                void **extra) {
  (void)extra;
  bare.config = *config;
  bare.config.attributes =
      memcpy(bare.attributes, config->attributes, config->attribute_count * sizeof *bare.attributes);
  bare.function = function;
  for (int n = 0; n < bare.program->parameter_count && n < MOST_PARAMETERS; n++) {
    bool is_map = bare.program->parameters[n].kind == TD_PARAMETER_TENSOR_MAP;
    bare.values[n] = memcpy(&bare.parameters[n], values[n], is_map ? sizeof(td_cu_tensor_map) : sizeof(uint64_t));
  }
  return 0;
}

/* A kernel's call, or an operator's if there is one. */
typedef struct work {
  const char *name;
  td_kernel *kernel;
  td_operator *op;
  const td_arg *args;
} work;

static void launch(const work *w) {
  if (w->op) check(td_apply(w->op, w->args, &err, .stream = stream));
  else check(td_call(w->kernel, w->args, &err, .stream = stream));
}

static void spy_on(const work *w) {
  td_plan plan;
  td_resolved call;
  const td_variant *variant;
  if (w->op) check(td_operator_plan(w->op, w->args, &plan, &err));
  check(td_resolve(w->op ? plan.kernel : w->kernel, w->op ? plan.args : w->args, NULL, TD_TO_RUN, &call, &err));
  check(td_resolved_variant(&call, NULL, TD_LOADED, &variant, &err));
  td_cuda_functions driver = td_cu;
  bare.program = &variant->program;
  td_cu.cuLaunchKernelEx = keep_launch;
  launch(w);
  td_cu = driver;
}

/* Short batches in turns, so that the queue never fills and the time is the host's. */
static void compare_with_a_bare_launch(const work *w) {
  double seconds[2][ROUNDS];
  spy_on(w);
  for (int round = 0; round < 2 * ROUNDS; round++) {
    double start = td_now();
    for (int n = 0; n < BATCH; n++)
      if (round % 2) launch(w);
      else
        check(
            td_cuda_check(gpu, td_cu.cuLaunchKernelEx(&bare.config, bare.function, bare.values, NULL), "launch", &err));
    seconds[round % 2][round / 2] = (td_now() - start) / BATCH;
    check(td_synchronize(gpu, stream, &err));
  }
  double theirs = td_median(seconds[0], ROUNDS), ours = td_median(seconds[1], ROUNDS);
  printf("warm launch, %-18s %6.2f us, cuLaunchKernelEx %.2f us: %+.2f us\n", w->name, ours * 1e6, theirs * 1e6,
         (ours - theirs) * 1e6);
}

/* The driver's own share of a launch with TMA copies, which the bare launch above does not pay. */
static void time_a_tensor_map(const td_array *matrix) {
  td_cu_tensor_map map;
  td_cu_result refusal = 0;
  double seconds[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    double start = td_now();
    for (int n = 0; n < BATCH; n++)
      refusal = td_cu.cuTensorMapEncodeTiled(
          &map, TD_CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, matrix->data, (uint64_t[]){256, 256}, (uint64_t[]){512},
          (uint32_t[]){64, 64}, (uint32_t[]){1, 1}, TD_CU_TENSOR_MAP_INTERLEAVE_NONE, TD_CU_TENSOR_MAP_SWIZZLE_128B,
          TD_CU_TENSOR_MAP_L2_PROMOTION_L2_256B, TD_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    seconds[round] = (td_now() - start) / BATCH;
  }
  if (refusal) printf("cuTensorMapEncodeTiled is not timed: it gives error %d\n", (int)refusal);
  else printf("of which, for each tensor map, cuTensorMapEncodeTiled: %.2f us\n", td_median(seconds, ROUNDS) * 1e6);
}

/* -1 if the driver does not say. */
static long long free_device_bytes(void) {
  td_cu_result (*query)(size_t *, size_t *);
  size_t available = 0, total;
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver || td_find_functions(driver, (const char *[]){"cuMemGetInfo_v2"}, 1, (void *)&query)) return -1;
  return query(&available, &total) ? -1 : (long long)available;
}

static long long heap_bytes(void) { return (long long)mallinfo2().uordblks + (long long)mallinfo2().hblkhd; }

static void launch_many(const work *w, int count) {
  for (int n = 0; n < count; n++) launch(w);
  check(td_synchronize(gpu, stream, &err));
}

static void watch_a_million_launches(const work *w) {
  launch_many(w, 20000);
  long long device = free_device_bytes(), host = heap_bytes();
  launch_many(w, 1000000);
  host = heap_bytes() - host;
  long long left = free_device_bytes();
  printf("a million launches: the heap grew by %lld bytes, and the GPU's memory ", host);
  if (device < 0 || left < 0) printf("could not be measured\n");
  else printf("by %lld\n", device - left);
}

/* From a body that was never traced to a loaded kernel. */
static double seconds_to_prepare(const td_arg *args) {
  double seconds[COMPILES];
  for (int n = 0; n < COMPILES; n++) {
    td_kernel *kernel;
    double start = td_now();
    check(td_kernel_new(gemm_plain, &kernel, &err));
    check(td_prepare(kernel, args, NULL, &err));
    seconds[n] = td_now() - start;
    td_kernel_free(kernel);
  }
  return td_median(seconds, COMPILES);
}

/* 0 where Triton cannot run. */
static double seconds_for_triton(void) {
  char line[64] = "";
  FILE *peer = popen("${PYTHON:-python3} -m bench.launch.triton_compile 2>/dev/null", "r"); // NOLINT(cert-env33-c)
  double seconds = peer && fgets(line, sizeof line, peer) ? strtod(line, NULL) : 0;
  if (peer) pclose(peer);
  return seconds;
}

static void compile_load_and_tune(const td_arg *args) {
  setenv("TANDEM_CACHE_MIB", "0", 1);
  double cold = seconds_to_prepare(args), triton = seconds_for_triton();
  if (triton > 0) printf("cold compile of the GEMM: %.3f s, Triton %.3f s: %.2f\n", cold, triton, cold / triton);
  else printf("cold compile of the GEMM: %.3f s; bench/launch/triton_compile.py could not run\n", cold);

  unsetenv("TANDEM_CACHE_MIB");
  seconds_to_prepare(args);
  printf("tracing the GEMM and loading it from the disk cache: %.2f ms\n", seconds_to_prepare(args) * 1e3);

  setenv("TANDEM_CACHE_MIB", "0", 1);
  td_tune_report *tuning;
  double start = td_now();
  check(td_tune(td_kernel_of(gemm_plain), args, &err, .space = "bm=64,128 bn=64,128,256 cluster=1,2", .key = "m",
                .report = &tuning));
  printf("tuning one bucket of the GEMM, %d configs, empty cache: %.2f s\n%s", tuning->trial_count, td_now() - start,
         tuning->text);
  td_tune_report_free(tuning);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
  (void)file, (void)kind, (void)place;
  return remove(path);
}

static char cache[] = "/tmp/tandem-bench-XXXXXX";
static void remove_cache(void) { nftw(cache, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

int main(void) {
  if (td_device_open("cuda", &gpu, &err)) {
    printf("The launch benchmark is skipped: %s\n", err.message);
    return 0;
  }
  if (!mkdtemp(cache) || atexit(remove_cache) || setenv("TANDEM_CACHE_DIR", cache, 1)) return EXIT_FAILURE;
  unsetenv("TANDEM_TUNING");
  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("Overheads on %s\n", td_device_describe(gpu)->name);
  td_cu_context context;
  check(td_device_context(gpu, &context, &err));
  td_cu.cuCtxPushCurrent(context);
  check(td_cuda_check(gpu, td_cu.cuStreamCreate(&stream, TD_CU_STREAM_NON_BLOCKING), "make a stream", &err));

  td_array x = on_gpu(random_array(TD_F16, TD_SHAPE(256, 256))), y = on_gpu(random_array(TD_F16, TD_SHAPE(256, 256)));
  td_array weight = on_gpu(random_array(TD_F16, TD_SHAPE(256)));
  const td_arg *product = td_args(td_bind("a", &x), td_bind("b", &x), td_bind("out", &y));
  const work works[] = {{"ready prelu", .op = td_operator_named("prelu"),
                         .args = td_args(td_bind("x", &x), td_bind("weight", &weight), td_bind("out", &y))},
                        {"a user's GEMM", td_kernel_of(gemm_plain), .args = product},
                        {"ready gemm", .op = td_operator_named("gemm"), .args = product}};
  for (size_t n = 0; n < sizeof works / sizeof *works; n++) compare_with_a_bare_launch(&works[n]);
  time_a_tensor_map(&x);
  watch_a_million_launches(&works[0]);

  td_array a = on_gpu(random_array(TD_F16, TD_SHAPE(1024, 4096))),
           b = on_gpu(random_array(TD_F16, TD_SHAPE(2048, 4096)));
  compile_load_and_tune(td_args(td_bind("a", &a), td_bind("b", &b)));
  return 0;
}
