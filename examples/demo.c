/* What `make run` runs: PReLU and a GEMM in the interpreter and on every GPU, compared and timed. */
#include "examples/support.h"

enum { SAMPLES = 1000, GPU_CALLS = 50 };

typedef struct job {
  const char *title, *op;
  td_array inputs[2];
  double (*expected)(const td_array *inputs, int64_t index);
  double allowed;     /* between any two results */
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

/* Prints the time of a warm call, and returns the result on the host. */
static td_array run(const job *j, td_device *device, int calls) {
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
  double seconds = (now() - start) / calls;
  printf("  %-9s %9.3f ms %9.1f %-7s  ", td_device_describe(device)->mode, seconds * 1e3, j->work / seconds * 1e-9,
         j->a_rate);

  check(td_array_clone(NULL, &out, &result, &err));
  td_array_free(&in[0]), td_array_free(&in[1]), td_array_free(&out);
  return result;
}

static bool report(const job *j, double difference, const char *from) {
  printf("largest difference from %s %.2g%s\n", from, difference, difference <= j->allowed ? "" : ": TOO LARGE");
  return difference <= j->allowed;
}

static bool run_everywhere(job j, td_device *interpreter) {
  printf("%s\n", j.title);
  td_array reference = run(&j, interpreter, 1);
  int64_t count = td_array_elements(&reference);
  double difference = 0;
  for (int64_t i = 0; i < count; i += count / SAMPLES | 1)
    difference = worse(difference, get_element(&reference, i), j.expected(j.inputs, i));
  bool passed = report(&j, difference, "a sampled f64 loop");

  td_device *device;
  for (int n = 0; (device = td_device_at(n)); n++) {
    if (!td_device_describe(device)->is_gpu) continue;
    td_array result = run(&j, device, GPU_CALLS);
    difference = 0;
    for (int64_t i = 0; i < count; i++)
      difference = worse(difference, get_element(&result, i), get_element(&reference, i));
    passed &= report(&j, difference, "the interpreter");
    td_array_free(&result);
  }
  td_array_free(&reference), td_array_free(&j.inputs[0]), td_array_free(&j.inputs[1]);
  return passed;
}

int main(void) {
  td_device *interpreter, *device;
  check(td_device_open("interp", &interpreter, &err));
  int gpus = 0;
  for (int n = 0; (device = td_device_at(n)); n++) {
    const td_device_info *info = td_device_describe(device);
    if (info->is_gpu) printf("%s is %s\n", info->mode, info->name), gpus++;
  }
  if (!gpus) printf("No GPU was found, so the interpreter runs alone.\n");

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
  bool passed = run_everywhere(prelu, interpreter);
  passed &= run_everywhere(gemm, interpreter);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
