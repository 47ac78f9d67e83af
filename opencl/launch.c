/* Building, loading and launching OpenCL programs. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "codegen/codegen.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "opencl/context.h"

/* OpenCL has no query for occupancy; these fill a compute unit. */
enum { GROUPS_ON_A_GPU_UNIT = 8, GROUPS_ON_A_CPU_UNIT = 2 };

typedef struct opencl_module {
  td_module base;
  td_cl_program program;
  td_cl_kernel kernel;
  pthread_mutex_t arguments; /* they are set on the kernel object, one launch at a time */
} opencl_module;

static const char *build_options(const td_opencl_state *state) {
  return state->rounds_division ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
}

static td_status report_build_log(td_device *device, const td_program *program, td_cl_program built, td_error *err) {
  const td_opencl_state *state = device->state;
  size_t size = 0;
  td_cl.clGetProgramBuildInfo(built, state->handle, TD_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  if (!log) return td_out_of_memory(err);
  td_cl.clGetProgramBuildInfo(built, state->handle, TD_CL_PROGRAM_BUILD_LOG, size, log, NULL);
  td_fail(err, TD_ERR_INTERNAL, "%s refused the code generated for \"%s\" (TANDEM_DUMP=DIR keeps it): %s",
          device->info.mode, program->entry, log);
  free(log);
  return TD_ERR_INTERNAL;
}

static td_status check_limits(const td_device *device, const td_program *program, td_error *err) {
  const td_opencl_state *state = device->state;
  const char *lacks = program->uses_f64 && !state->has_f64                         ? "f64 (cl_khr_fp64)"
                      : program->uses_64_bit_atomics && !state->has_64_bit_atomics ? "64-bit atomics"
                                                                                   : NULL;
  if (lacks)
    return td_fail(err, TD_ERR_UNSUPPORTED, "\"%s\" needs %s, which %s (%s) lacks; use 32-bit types or another device",
                   program->entry, lacks, device->info.mode, device->info.name);
  bool is_exact = !program->uses_f32 || (state->has_subnormals && state->rounds_division);
  if (is_exact || getenv("TANDEM_OPENCL_INEXACT")) return TD_OK;
  return td_fail(err, TD_ERR_UNSUPPORTED,
                 "\"%s\" computes in f32, but %s (%s) %s; use another device, or set TANDEM_OPENCL_INEXACT=1 to accept "
                 "its results",
                 program->entry, device->info.mode, device->info.name,
                 state->has_subnormals ? "does not round division correctly" : "takes subnormals for zero");
}

/* From the binary if it has any bytes, else from the source. */
static td_status build(td_device *device, const td_program *program, const td_binary *binary, td_cl_program *built,
                       td_error *err) {
  const td_opencl_state *state = device->state;
  td_cl_queue queue;
  TD_TRY(check_limits(device, program, err));
  TD_TRY(td_opencl_queue(device, NULL, &queue, err));
  const char *source = program->source;
  const unsigned char *bytes = binary->data;
  int32_t result;
  *built = binary->size ? td_cl.clCreateProgramWithBinary(state->context, 1, &state->handle, &binary->size, &bytes,
                                                          NULL, &result)
                        : td_cl.clCreateProgramWithSource(state->context, 1, &source, NULL, &result);
  if (result) return td_opencl_check(device, result, "take the kernel's code", err);
  result = td_cl.clBuildProgram(*built, 1, &state->handle, build_options(state), NULL, NULL);
  td_status status = result == TD_CL_BUILD_PROGRAM_FAILURE ? report_build_log(device, program, *built, err)
                                                           : td_opencl_check(device, result, "build the kernel", err);
  if (status) td_cl.clReleaseProgram(*built);
  return status;
}

/* A device that gives no binary leaves it empty. */
static td_status keep_binary(td_arena *arena, td_cl_program built, td_binary *binary, td_error *err) {
  TD_GUARD(arena, err);
  size_t size = 0;
  td_cl.clGetProgramInfo(built, TD_CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
  unsigned char *bytes = TD_NEW(arena, unsigned char, size);
  if (size && !td_cl.clGetProgramInfo(built, TD_CL_PROGRAM_BINARIES, sizeof bytes, (void *)&bytes, NULL))
    *binary = (td_binary){bytes, size, ""};
  return TD_OK;
}

static td_status compile(const td_device_compiler *compiler, td_arena *arena, const td_program *program,
                         td_binary *binary, td_error *err) {
  *binary = (td_binary){.log = ""};
  if (!compiler->identity[0]) return TD_OK; /* loading builds it */
  td_cl_program built = NULL;
  TD_TRY(build((td_device *)compiler->state, program, binary, &built, err));
  td_status status = keep_binary(arena, built, binary, err);
  td_cl.clReleaseProgram(built);
  return status;
}

td_status td_opencl_compiler(td_device *device, td_device_compiler *compiler, td_error *err) {
  (void)err;
  const td_opencl_state *state = device->state;
  *compiler = (td_device_compiler){.state = device, .compile = compile};
  if (!state->caches_programs)
    snprintf(compiler->identity, sizeof compiler->identity, "opencl %s %s %s", state->name, state->driver_version,
             build_options(state));
  return TD_OK;
}

static td_status make_kernel(td_device *device, const td_program *program, opencl_module *m, td_error *err) {
  const td_opencl_state *state = device->state;
  int32_t result;
  size_t most = 0;
  m->kernel = td_cl.clCreateKernel(m->program, program->entry, &result);
  if (result) return td_opencl_check(device, result, "find the kernel in its program", err);
  td_cl.clGetKernelWorkGroupInfo(m->kernel, state->handle, TD_CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
  if ((size_t)program->threads <= most) return TD_OK;
  td_cl.clReleaseKernel(m->kernel);
  return td_fail(err, TD_ERR_UNSUPPORTED, "\"%s\" needs groups of %d work-items, and %s allows it %zu; use fewer warps",
                 program->entry, program->threads, device->info.mode, most);
}

td_status td_opencl_load(td_device *device, const td_program *program, const td_binary *binary, td_module **module,
                         td_error *err) {
  opencl_module *m = calloc(1, sizeof *m);
  if (!m) return td_out_of_memory(err);
  td_status status = build(device, program, binary, &m->program, err);
  if (!status && (status = make_kernel(device, program, m, err))) td_cl.clReleaseProgram(m->program);
  if (status) {
    free(m);
    return status;
  }
  pthread_mutex_init(&m->arguments, NULL);
  m->base.resident_clusters =
      (int64_t)device->info.units * (device->info.is_gpu ? GROUPS_ON_A_GPU_UNIT : GROUPS_ON_A_CPU_UNIT);
  *module = &m->base;
  return TD_OK;
}

void td_opencl_unload(td_device *device, td_module *module) {
  (void)device;
  opencl_module *m = (opencl_module *)module;
  if (!td_opencl_was_forked) {
    td_cl.clReleaseKernel(m->kernel);
    td_cl.clReleaseProgram(m->program);
  }
  pthread_mutex_destroy(&m->arguments);
  free(m);
}

static int32_t set_arguments(td_cl_kernel kernel, const td_launch *launch) {
  int32_t result = 0;
  uint32_t at = 0;
  for (int n = 0; n < launch->program->parameter_count && !result; n++) {
    const td_parameter *p = &launch->program->parameters[n];
    if (p->kind == TD_PARAMETER_SCALAR) {
      result = td_cl.clSetKernelArg(kernel, at++, (size_t)td_dtype_size(p->dtype), &launch->scalars[p->index]);
    } else if (p->kind == TD_PARAMETER_ARRAY) {
      const td_array *array = launch->binding->arrays[p->index];
      result = td_cl.clSetKernelArg(kernel, at++, sizeof array->data, (const void *)&array->data);
      if (!result) result = td_cl.clSetKernelArg(kernel, at++, sizeof array->offset, &array->offset);
    } else {
      const td_pointer *memory = p->kind == TD_PARAMETER_LOG ? &launch->log : &launch->workspace;
      result = td_cl.clSetKernelArg(kernel, at++, sizeof memory->data, (const void *)&memory->data);
    }
  }
  return result;
}

td_status td_opencl_launch(td_device *device, td_module *module, const td_launch *launch, td_error *err) {
  opencl_module *m = (opencl_module *)module;
  td_cl_queue queue;
  TD_TRY(td_opencl_queue(device, launch->stream, &queue, err));
  /* Some devices count work-items in 32 bits. */
  int threads = launch->program->threads;
  size_t local = (size_t)threads, global = local * (size_t)td_smaller(launch->clusters, INT32_MAX / threads);
  pthread_mutex_lock(&m->arguments);
  int32_t result = set_arguments(m->kernel, launch);
  if (!result) result = td_cl.clEnqueueNDRangeKernel(queue, m->kernel, 1, NULL, &global, &local, 0, NULL, NULL);
  pthread_mutex_unlock(&m->arguments);
  return td_opencl_check(device, result, "launch the kernel", err);
}
