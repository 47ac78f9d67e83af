/* What `make run` runs: PReLU and a GEMM, timed in the interpreter and on every GPU. Then the interpreter predicts each
   bit that a GPU computes. */
#include "examples/support.h"

enum { SAMPLES = 1000, GPU_CALLS = 50 };

typedef struct job {
  const char *title, *op;
  td_array inputs[2];
  double (*expected)(const td_array *inputs, int64_t index);
  double allowed;     /* from the f64 loop */
  double work;        /* in a call */
  const char *a_rate; /* the unit of a billion of that each second */
} job;

static double expected_prelu(const td_array *in, int64_t index) {
  double x = get_element(&in[0], index);
  return x >= 0 ? x : x * get_element(&in[1], index / in[0].strides[1] % in[0].shape[1]);
}

static double expected_gemm(const td_array *in, int64_t index) {
  return dot_of_rows(&in[0], index / in[1].shape[0], &in[1], index % in[1].shape[0]);
}

/* Prints the time of a warm call, and how far a sample of its result is from a plain loop. */
static bool time_on(const job *j, td_device *device, int calls) {
  td_operator *op = td_operator_named(j->op);
  const char *const *names = td_operator_describe(op)->operands;
  td_array in[2], out, result;
  for (int i = 0; i < 2; i++) check(td_array_clone(device, &j->inputs[i], &in[i], &err));
  td_arg first = td_bind(names[0], &in[0]), second = td_bind(names[1], &in[1]);

  check(td_apply(op, td_args(first, second, td_bind_new("out", &out)), &err, .on = device));
  check(td_synchronize(device, NULL, &err));
  double start = now();
  for (int i = 0; i < calls; i++) check(td_apply(op, td_args(first, second, td_bind("out", &out)), &err, .on = device));
  check(td_synchronize(device, NULL, &err));
  double seconds = (now() - start) / calls, difference = 0;

  check(td_array_clone(NULL, &out, &result, &err));
  for (int64_t i = 0, count = td_array_elements(&result); i < count; i += count / SAMPLES | 1)
    difference = worse(difference, get_element(&result, i), j->expected(j->inputs, i));
  printf("  %-9s %9.3f ms %9.1f %-7s  %s\n", td_device_describe(device)->mode, seconds * 1e3, j->work / seconds * 1e-9,
         j->a_rate, difference <= j->allowed ? "within f16's rounding of an f64 loop" : "WRONG");
  td_array_free(&in[0]), td_array_free(&in[1]), td_array_free(&out), td_array_free(&result);
  return difference <= j->allowed;
}

/* Runs the op on the device, and in the interpreter in the device's order of sums. */
static bool predict(const job *j, td_device *device) {
  td_operator *op = td_operator_named(j->op);
  const char *const *names = td_operator_describe(op)->operands;
  td_arg first = td_bind(names[0], &j->inputs[0]), second = td_bind(names[1], &j->inputs[1]);
  td_array like, out;
  td_plan plan;
  check(td_operator_output(op, td_args(first, second), "out", &like, &err));
  check(td_array_alloc(NULL, like.dtype, like.rank, like.shape, &out, &err));
  check(td_operator_plan(op, td_args(first, second, td_bind("out", &out)), &plan, &err));

  td_diff_report *report;
  td_status status = td_diff(plan.kernel, plan.args, &err, .on = device, .exact = true, .report = &report);
  /* Some tensor cores have no model of their rounding. */
  if (status == TD_ERR_UNSUPPORTED) status = td_diff(plan.kernel, plan.args, &err, .on = device, .report = &report);
  if (status != TD_ERR_DIFFERENT) check(status);
  fputs(report->text, stdout);
  td_diff_report_free(report);
  td_array_free(&out);
  return status == TD_OK;
}

static td_device *gpu_at(int index) {
  td_device *device;
  for (int n = 0; (device = td_device_at(n)); n++)
    if (td_device_describe(device)->is_gpu && index-- == 0) break;
  return device;
}

/* The simulator is slow, so it gets the first rows alone. */
static td_device *stand_in_for_a_gpu(job *prelu, job *gemm) {
  td_device *device;
  check(td_device_open("sim:sm_90a", &device, &err));
  puts("No GPU was found, so a simulated H100 runs that code, on smaller arrays.");
  prelu->inputs[0].shape[0] = 1;
  gemm->inputs[0].shape[0] = gemm->inputs[1].shape[0] = 128;
  return device;
}

int main(void) {
  td_device *interpreter, *gpu;
  check(td_device_open("interp", &interpreter, &err));
  for (int n = 0; (gpu = gpu_at(n)); n++)
    printf("%s is %s\n", td_device_describe(gpu)->mode, td_device_describe(gpu)->name);

  /* Each allowance is one step of f16 at the largest results. */
  job prelu = {.title = "PReLU, f16, 32 x 64 x 56 x 56",
               .op = "prelu",
               .inputs = {random_array(TD_F16, TD_SHAPE(32, 64, 56, 56)), random_array(TD_F16, TD_SHAPE(64))},
               .expected = expected_prelu,
               .allowed = 0x1p-11,
               .work = 4.0 * 32 * 64 * 56 * 56,
               .a_rate = "GB/s"};
  job gemm = {.title = "GEMM, f16, M = 1024, N = 2048, K = 4096",
              .op = "gemm",
              .inputs = {random_array(TD_F16, TD_SHAPE(1024, 4096)), random_array(TD_F16, TD_SHAPE(2048, 4096))},
              .expected = expected_gemm,
              .allowed = 0x1p-4,
              .work = 2.0 * 1024 * 2048 * 4096,
              .a_rate = "GFLOP/s"};
  job *jobs[] = {&prelu, &gemm};
  bool passed = true;
  for (int i = 0; i < 2; i++) {
    puts(jobs[i]->title);
    passed &= time_on(jobs[i], interpreter, 1);
    for (int n = 0; (gpu = gpu_at(n)); n++) passed &= time_on(jobs[i], gpu, GPU_CALLS);
  }

  puts("\nThe interpreter predicts the bits of the generated code.");
  gpu = gpu_at(0) ? gpu_at(0) : stand_in_for_a_gpu(&prelu, &gemm);
  for (int n = 1; gpu; gpu = gpu_at(n++))
    for (int i = 0; i < 2; i++) passed &= predict(jobs[i], gpu);
  for (int i = 0; i < 2; i++) td_array_free(&jobs[i]->inputs[0]), td_array_free(&jobs[i]->inputs[1]);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
