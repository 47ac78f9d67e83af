/* The binding by itself, with a program made by hand. */
#include <stdio.h>
#include <stdlib.h>

#include "codegen/codegen.h"
#include "core/base/guard.h"
#include "opencl/context.h"
#include "tests/runtime/kernels.h"

static td_parameter parameters[] = {{TD_PARAMETER_SCALAR, .index = 1, .dtype = TD_I16},
                                    {TD_PARAMETER_ARRAY, .index = 0},
                                    {.kind = TD_PARAMETER_WORKSPACE}};
static const td_program by_hand = {
    .entry = "add",
    .source = "kernel void add(short amount, global char *data, long offset, global float *workspace) {\n"
              "  size_t i = get_global_id(0);\n"
              "  ((global float *)(data + offset))[i] += amount + workspace[i];\n"
              "}\n",
    .parameters = parameters,
    .parameter_count = 3,
    .threads = 4};

/* Through a stored binary, as on a device that keeps no cache of its own. */
static td_status compile_and_run(const td_program *program, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_device *device = test_device();
  td_device_compiler compiler;
  td_binary binary;
  td_module *module;
  CHECK_OK(device->driver->compiler(device, &compiler, ERR));
  snprintf(compiler.identity, sizeof compiler.identity, "stored");
  td_status status = compiler.compile(&compiler, arena, program, &binary, err);
  if (status) return status;
  CHECK(binary.size > 0);
  td_program without_source = *program;
  without_source.source = "";
  if ((status = device->driver->load(device, &without_source, &binary, &module, err))) return status;

  td_array x = *counting(device, 13), *ones = counting(device, 12), one = td_array_of((float[]){1}, TD_F32, 12);
  one.strides[0] = 0;
  CHECK_OK(td_array_copy(ones, &one, ERR));
  x.offset = 4;
  x.shape[0] = 12;
  td_launch launch = {program, &(td_binding){.arrays = {&x}}, (const td_bits[]){3, 0xfffb}, 3,
                      .workspace = {ones->data, 0}};
  CHECK_OK(device->driver->launch(device, module, &launch, ERR));
  check_counts_from(&x, 2 - 5 + 1);
  device->driver->unload(device, module);
  return TD_OK;
}

MODE_TEST_IN(opencl_driver, runs_a_stored_binary_with_its_parameters, IN_OPENCL) {
  CHECK_OK(compile_and_run(&by_hand, ERR));
  td_program too_wide = by_hand;
  too_wide.threads = 1 << 20;
  CHECK_ERROR(compile_and_run(&too_wide, ERR), TD_ERR_UNSUPPORTED, "use fewer warps");
}

MODE_TEST_IN(opencl_driver, a_device_without_f64_says_so, IN_OPENCL) {
  td_device device = {.info = test_device()->info, .driver = test_device()->driver, .state = &(td_opencl_state){0}};
  td_program program = by_hand;
  td_module *module;
  program.uses_f64 = true;
  CHECK_ERROR(device.driver->load(&device, &program, &(td_binary){0}, &module, ERR), TD_ERR_UNSUPPORTED,
              "needs f64 (cl_khr_fp64), which opencl:");
}

MODE_TEST_IN(opencl_driver, inexact_f32_runs_only_on_request, IN_OPENCL) {
  td_opencl_state *state = test_device()->state;
  bool *abilities[] = {&state->has_subnormals, &state->rounds_division};
  td_array *x = counting(test_device(), 100);
  for (int i = 0; i < 2; i++) {
    td_kernel *kernel;
    CHECK_OK(td_kernel_new(add_one, &kernel, ERR));
    bool had = *abilities[i];
    *abilities[i] = false;
    td_status refused = td_call(kernel, td_args(td_bind("x", x), td_bind("in_place", 1)), ERR);
    setenv("TANDEM_OPENCL_INEXACT", "1", 1);
    td_status accepted = td_call(kernel, td_args(td_bind("x", x), td_bind("in_place", 1)), ERR);
    unsetenv("TANDEM_OPENCL_INEXACT");
    *abilities[i] = had;
    td_kernel_free(kernel);
    CHECK_INT(refused, TD_ERR_UNSUPPORTED);
    CHECK_OK(accepted);
  }
  check_counts_from(x, 3);
}

MODE_TEST_IN(opencl_driver, runs_on_the_callers_queue, IN_OPENCL) {
  td_cl_context context;
  int32_t result;
  CHECK_OK(td_device_context(test_device(), &context, ERR));
  td_cl_queue queue =
      td_cl.clCreateCommandQueue(context, ((td_opencl_state *)test_device()->state)->handle, 0, &result);
  CHECK_INT(result, 0);
  td_array *x = counting(test_device(), 100);
  for (int n = 0; n < 3; n++)
    CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("in_place", 1)), ERR, .stream = queue));
  CHECK_OK(td_synchronize(test_device(), queue, ERR));
  td_cl.clReleaseCommandQueue(queue);
  check_counts_from(x, 4);
}
