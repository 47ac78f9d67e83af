/* Calls of the ready operators and the examples' kernels, built a piece at a time by bench/gpu/calls.py.
   A function that can fail returns NULL or a message. */
#include "examples/kernels/attention.h"
#include "examples/kernels/cross_entropy.h"
#include "examples/kernels/gemm.h"
#include "examples/kernels/gemm_int4.h"
#include "examples/kernels/rotary.h"
#include "examples/kernels/selective_scan.h"
#include "examples/kernels/top_k_sample.h"
#include "tandem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ARGS = 24 };

typedef struct bench_call {
  td_operator *op; /* or else `kernel` */
  td_kernel *kernel;
  td_call_options options;
  td_device *home; /* of the caller's arrays */
  int count;
  td_arg args[MAX_ARGS + 1];
  td_array given[MAX_ARGS], copies[MAX_ARGS];
  char names[MAX_ARGS][32], passes_off[96];
  td_error err;
} bench_call;

static const char *outcome(bench_call *call, td_status status) { return status ? call->err.message : NULL; }

static void add(td_builder *b, const td_val *in, td_val *out, const void *user) {
  (void)b, (void)user;
  out[0] = td_add(in[0], in[1]);
}

static td_val gelu(td_builder *b, td_val z, const td_val *in, const void *user) {
  (void)b, (void)in, (void)user;
  td_val half = td_mul(z, 0.5),
         inner = td_mul(z, td_fma(td_mul(z, z), 0.044715 * M_2_SQRTPI * M_SQRT1_2, M_2_SQRTPI * M_SQRT1_2));
  return td_fma(half, td_tanh_approx(inner), half);
}

static td_operator *add_operator, *gelu_operator;

__attribute__((constructor)) static void make_operators(void) {
  td_pointwise_new(add, &add_operator, NULL, .name = "add", .inputs = {"x", "y"});
  td_gemm_new(gelu, &gelu_operator, NULL, .name = "gemm_gelu");
}

TD_API bench_call *bench_new(void) { return calloc(1, sizeof(bench_call)); }

TD_API void bench_free(bench_call *call) {
  for (int i = 0; i < call->count; i++) td_array_free(&call->copies[i]);
  free(call);
}

/* "opencl-gpu" is the first OpenCL device that is a GPU. */
static td_status open_device(const char *mode, td_device **device, td_error *err) {
  if (strcmp(mode, "opencl-gpu") != 0) return td_device_open(mode, device, err);
  for (int i = 0; (*device = td_device_at(i)); i++)
    if (td_device_describe(*device)->kind == TD_DEVICE_OPENCL && td_device_describe(*device)->is_gpu) return TD_OK;
  snprintf(err->message, sizeof err->message, "no OpenCL GPU was found");
  return TD_ERR_NO_DEVICE;
}

/* The caller's arrays are in the memory of `home`, or on the host if that is NULL. */
TD_API const char *bench_choose(bench_call *call, const char *name, const char *mode, const char *home) {
  call->op = td_operator_named(name);
  if (strcmp(name, "add") == 0) call->op = add_operator;
  if (strcmp(name, "gemm_gelu") == 0) call->op = gelu_operator;
  if (strcmp(name, "gemm_plain") == 0) call->kernel = td_kernel_of(gemm_plain);
  if (strcmp(name, "gemm_bias_relu") == 0) call->kernel = td_kernel_of(gemm_bias_relu);
  if (strcmp(name, "gemm_kn") == 0) call->kernel = td_kernel_of(gemm_kn);
  if (strcmp(name, "attention_example") == 0) call->kernel = td_kernel_of(attention);
  if (strcmp(name, "rotary") == 0) call->kernel = td_kernel_of(rotary);
  if (strcmp(name, "cross_entropy") == 0) call->kernel = td_kernel_of(cross_entropy);
  if (strcmp(name, "gemm_int4") == 0) call->kernel = td_kernel_of(gemm_int4);
  if (strcmp(name, "selective_scan") == 0) call->kernel = td_kernel_of(selective_scan);
  if (strcmp(name, "top_k_sample") == 0) call->kernel = td_kernel_of(top_k_sample);
  if (!call->op && !call->kernel) return "no kernel has this name";
  call->options.size = sizeof call->options;
  td_status status = open_device(mode, &call->options.on, &call->err);
  return outcome(call, status || !home ? status : td_device_open(home, &call->home, &call->err));
}

static const char *append(bench_call *call, td_arg arg) {
  if (call->count == MAX_ARGS) return "too many arguments";
  snprintf(call->names[call->count], sizeof call->names[0], "%s", arg.name);
  arg.name = call->names[call->count];
  call->args[call->count++] = arg;
  return NULL;
}

/* An OpenCL device works on a copy, which bench_finish brings back. */
TD_API const char *bench_array(bench_call *call, const char *name, void *data, const char *dtype, int rank,
                               const int64_t *shape, const int64_t *strides) {
  if (call->count == MAX_ARGS || rank > TD_MAX_RANK) return "too many arguments or axes";
  td_array *array = &call->given[call->count], *copy = &call->copies[call->count];
  *array = td_array_view(data, td_dtype_named(dtype), rank, shape);
  memcpy(array->strides, strides, (size_t)rank * sizeof strides[0]);
  array->device = call->home;
  if (td_device_describe(call->options.on)->kind != TD_DEVICE_OPENCL) return append(call, td_bind(name, array));
  if (td_array_clone(call->options.on, array, copy, &call->err)) return call->err.message;
  return append(call, td_bind(name, copy));
}

/* An option of the call, or else a number for the kernel. */
TD_API const char *bench_setting(bench_call *call, const char *name, const char *text) {
  td_call_options *options = &call->options;
  char *end;
  int value = (int)strtol(text, &end, 10);
  if (strcmp(name, "off") == 0) {
    snprintf(call->passes_off, sizeof call->passes_off, "%s", text);
    options->passes_off = call->passes_off;
  } else if (*end) return "a setting must be an integer";
  else if (strcmp(name, "warps") == 0) options->warps = value;
  else if (strcmp(name, "stages") == 0) options->stages = value;
  else if (strcmp(name, "cluster") == 0) options->cluster = value;
  else if (strcmp(name, "split") == 0) options->split = value;
  else if (strcmp(name, "portable") == 0) options->portable = value;
  else if (strcmp(name, "overlap") == 0) options->overlap = value ? TD_ON : TD_OFF;
  else if (strcmp(name, "watchdog") == 0) options->watchdog = value;
  else return append(call, td_bind(name, value));
  return NULL;
}

/* Fills the disk cache. The arrays need no data. */
TD_API const char *bench_compile(bench_call *call) {
  const char *target = td_device_describe(call->options.on)->target;
  if (!call->op) return outcome(call, td_compile_with(call->kernel, call->args, target, &call->options, &call->err));
  td_plan plan;
  td_status status = td_operator_plan(call->op, call->args, &plan, &call->err);
  return outcome(call, status ? status : td_compile_with(plan.kernel, plan.args, target, &call->options, &call->err));
}

TD_API const char *bench_run(bench_call *call, void *stream) {
  call->options.stream = stream;
  return outcome(call, call->op ? td_apply_with(call->op, call->args, &call->options, &call->err)
                                : td_call_with(call->kernel, call->args, &call->options, &call->err));
}

TD_API const char *bench_wait(bench_call *call) {
  return outcome(call, td_synchronize(call->options.on, call->options.stream, &call->err));
}

TD_API const char *bench_finish(bench_call *call) {
  for (int i = 0; i < call->count; i++)
    if (call->copies[i].data && strcmp(call->names[i], "out") == 0)
      return outcome(call, td_array_copy(&call->given[i], &call->copies[i], &call->err));
  return NULL;
}
