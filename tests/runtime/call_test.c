#include <stdlib.h>
#include <string.h>

#include "core/base/guard.h"
#include "runtime/options.h"
#include "runtime/stage.h"
#include "tests/runtime/kernels.h"
#include "tests/support/allocations.h"
#include "tests/support/process.h"

TEST(device, opens_by_name) {
  td_device *device;
  CHECK_OK(td_device_open("checked", &device, ERR));
  CHECK(device == td_device_at(1));
  CHECK_INT(td_device_describe(device)->kind, TD_DEVICE_CHECKED);
  CHECK(!td_device_at(-1));
  const char *bad[] = {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cudaa", "opencl:99999999999", "interp:0"};
  for (size_t n = 0; n < sizeof bad / sizeof *bad; n++)
    CHECK_ERROR(td_device_open(bad[n], &device, ERR), TD_ERR_ARGUMENT, "is no mode; use interp");
}

TEST(device, default_comes_from_the_environment) {
  IN_OWN_PROCESS("TANDEM_MODE=checked");
  td_device *device;
  CHECK_OK(td_device_open(NULL, &device, ERR));
  CHECK_STR(td_device_describe(device)->mode, "checked");
}

TEST(device, a_gpu_that_was_asked_for_never_becomes_the_cpu) {
  IN_OWN_PROCESS("TANDEM_MODE=opencl", "TANDEM_OPENCL_LOADER=/nonexistent/libOpenCL.so");
  td_array *x = counting(NULL, 4), *out = counting(NULL, 4);
  CHECK_ERROR(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("out", out)), ERR), TD_ERR_NO_DEVICE,
              "install one, such as ocl-icd-libopencl1");
  check_counts_from(out, 1);
}

MODE_TEST(call, takes_arrays_on_the_host_or_on_the_device) {
  for (int on_device = 0; on_device < 2; on_device++) {
    td_device *memory = on_device ? test_device() : NULL;
    td_array *x = counting(memory, 100), *out = counting(memory, 100), *made = test_alloc(sizeof *made);
    CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("out", out)), ERR));
    check_counts_from(out, 2);
    CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", out), td_bind_new("out", made)), ERR));
    test_defer(test_free_array, made);
    CHECK(made->device == x->device);
    check_counts_from(made, 3);
    check_counts_from(x, 1);
  }
}

MODE_TEST_IN(call, an_alias_works_in_place_at_an_offset, IN_ALL & ~IN_COMPILE) {
  float buffer[] = {10, 20, 30, 40};
  td_array x = td_array_of(buffer, TD_F32, 2), other = td_array_of(buffer, TD_F32, 2);
  x.offset = 8;
  td_kernel *kernel = td_kernel_of(add_one);
  CHECK_OK(td_call(kernel, td_args(td_bind("x", &x), td_bind("out", &x), td_bind("in_place", 1)), ERR));
  CHECK_OK(td_call(kernel, td_args(td_bind("x", &x), td_bind("in_place", 1)), ERR));
  CHECK_ERROR(td_call(kernel, td_args(td_bind("x", &x), td_bind("out", &other), td_bind("in_place", 1)), ERR),
              TD_ERR_ARGUMENT, "\"out\" is declared an alias of \"x\"");
  CHECK_BYTES(buffer, ((float[]){10, 20, 32, 42}), sizeof buffer);
}

MODE_TEST_IN(call, host_views_that_interleave_keep_their_places, IN_INTERP | IN_DEVICES) {
  float buffer[] = {1, -1, 7, 2, -1, 7, 3, -1, 7};
  td_array x = td_array_of(buffer, TD_F32, 3), out = td_array_of(buffer + 7, TD_F32, 3);
  x.strides[0] = 3;
  out.strides[0] = -3;
  CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", &x), td_bind("out", &out)), ERR));
  CHECK_BYTES(buffer, ((float[]){1, 4, 7, 2, 3, 7, 3, 2, 7}), sizeof buffer);
}

MODE_TEST_IN(call, empty_arrays_need_no_data, IN_ALL & ~IN_COMPILE) {
  td_array x = td_array_of(NULL, TD_F32, 0), out;
  CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", &x), td_bind_new("out", &out)), ERR));
  CHECK(out.rank == 1 && out.shape[0] == 0);
  td_array_free(&out);
}

MODE_TEST_IN(call, refuses_a_mix_of_places, IN_OPENCL | IN_CUDA) {
  td_array *x = counting(test_device(), 4), *out = counting(NULL, 4);
  CHECK_ERROR(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("out", out)), ERR), TD_ERR_ARGUMENT,
              test_format("\"out\" is on the host but \"x\" is on %s", td_device_describe(test_device())->mode));
  CHECK_ERROR(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("out", x)), ERR, .on = td_device_at(0)),
              TD_ERR_ARGUMENT, "but the call is on interp");
  CHECK_ERROR(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("out", x)), ERR, .like = "sm_1"),
              TD_ERR_ARGUMENT, "`like` needs the interpreter");
}

MODE_TEST_IN(call, errors_name_the_operand, IN_INTERP) {
  td_kernel *kernel = td_kernel_of(add_one);
  td_array *x = counting(NULL, 4), half = *x, matrix = td_array_of(x->data, TD_F32, 2, 2), no_data = *x, shifted = *x;
  half.dtype = TD_F16;
  no_data.data = NULL;
  shifted.offset = 2;
  const td_array *bad[] = {&half, &matrix, counting(NULL, 5), &no_data, &shifted, NULL};
  for (size_t n = 0; n < sizeof bad / sizeof *bad; n++) {
    test_note("array %zu", n);
    CHECK_ERROR(td_call(kernel, td_args(td_bind("x", x), td_bind("out", bad[n])), ERR), TD_ERR_ARGUMENT, "\"out\"");
  }
  CHECK_ERROR(td_call(kernel, td_args(td_bind("x", x)), ERR), TD_ERR_ARGUMENT,
              "\"out\" has no array; bind one of f32[4]");
  CHECK_ERROR(td_call(kernel, NULL, ERR), TD_ERR_ARGUMENT, "\"x\"");
  CHECK_ERROR(td_call(NULL, NULL, ERR), TD_ERR_MEMORY, "the kernel is NULL");
  CHECK_INT(td_call(kernel, NULL, NULL), TD_ERR_ARGUMENT);
  check_counts_from(x, 1);
}

TEST(call, options_are_checked_and_can_grow) {
  td_kernel *kernel = td_kernel_of(add_one);
  td_array *x = counting(NULL, 4), *out = counting(NULL, 4);
  const td_arg *args = td_args(td_bind("x", x), td_bind("out", out));
  CHECK_ERROR(td_call(kernel, args, ERR, .warps = 3), TD_ERR_ARGUMENT, "power of two");
  CHECK_ERROR(td_call(kernel, args, ERR, .stages = -1), TD_ERR_ARGUMENT, "`stages` is -1");
  CHECK_ERROR(td_call(kernel, args, ERR, .passes_off = "peel, emit"), TD_ERR_ARGUMENT, "\"emit\" is no pass");
  CHECK_ERROR(td_call(kernel, args, ERR, .passes_off = "peel emit"), TD_ERR_ARGUMENT, "\"emit\" is no pass");
  CHECK_ERROR(td_prepare(kernel, args, NULL, ERR, .on = td_device_at(0), .like = "sm_70"), TD_ERR_ARGUMENT,
              "no target");
  CHECK_ERROR(td_call(kernel, args, ERR, .on = td_device_at(0), .like = "sm_70"), TD_ERR_ARGUMENT, "is no target");
  CHECK_ERROR(td_call_with(kernel, args, &(td_call_options){.warps = 4}, ERR), TD_ERR_ARGUMENT, "set it to sizeof");

  td_call_options older = {.size = offsetof(td_call_options, warps), .on = td_device_at(0), .warps = 3};
  CHECK_OK(td_call_with(kernel, args, &older, ERR));
  struct {
    td_call_options known;
    int64_t added;
  } newer = {{.size = sizeof newer, .on = td_device_at(0)}, 0};
  CHECK_OK(td_call_with(kernel, args, &newer.known, ERR));
  newer.added = 1;
  CHECK_ERROR(td_call_with(kernel, args, &newer.known, ERR), TD_ERR_ARGUMENT, "this version of tandem lacks");
}

TEST(call, the_environment_overrides_the_config) {
  IN_OWN_PROCESS("TANDEM_CONFIG= portable stages=3  off=peel,roles watchdog");
  td_resolved call;
  CHECK_OK(td_resolve(td_kernel_of(add_one), td_args(td_bind("x", counting(NULL, 4))),
                      TD_OPTIONS(td_call_options, .warps = 2, .stages = 5, .passes_off = "version"), TD_TO_LOOK, &call,
                      ERR));
  td_config expected = {.warps = 2,
                        .stages = 3,
                        .portable = 1,
                        .watchdog = 1,
                        .passes_off = 1 << TD_PASS_PEEL | 1 << TD_PASS_ROLES | 1 << TD_PASS_VERSION};
  CHECK_BYTES(&call.config, &expected, sizeof expected);
}

TEST(call, a_misspelt_environment_is_an_error) {
  IN_OWN_PROCESS("TANDEM_CONFIG=protable");
  CHECK_ERROR(td_call(td_kernel_of(add_one), NULL, ERR), TD_ERR_ARGUMENT, "TANDEM_CONFIG: cannot read \"protable\"");
}

static td_status write_and_read_a_config(td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_config config = {.stages = 3, .passes_off = 1 << TD_PASS_PEEL | 1 << TD_PASS_ROLES, .overlap = TD_OFF}, read = {0};
  td_text text = {.arena = arena};
  td_append_config(&text, &config);
  CHECK_STR(text.data, " stages=3 overlap=0 off=peel,roles");
  CHECK_OK(td_read_config(text.data, "text", &read, err));
  CHECK_BYTES(&read, &config, sizeof config);
  return TD_OK;
}

/* Tuning files hold this text, so it may not depend on how passes are numbered. */
TEST(call, a_config_as_text_names_its_passes) {
  CHECK_OK(write_and_read_a_config(ERR));
  const char *wrong[] = {"stages=", "stages=-1", "stages=2x", "stages=9999999999", "=2", "passes_off=1"};
  for (size_t n = 0; n < sizeof wrong / sizeof *wrong; n++)
    CHECK_ERROR(td_read_config(wrong[n], "text", &(td_config){0}, ERR), TD_ERR_ARGUMENT, wrong[n]);
}

static void counted_add_one(td_builder *b) {
  ++*(int *)td_user(b);
  add_one(b);
}

MODE_TEST_IN(call, traces_once_for_each_set_of_answers, IN_INTERP) {
  int traces = 0;
  td_kernel *kernel;
  CHECK_OK(td_kernel_new(counted_add_one, &kernel, ERR, .user = &traces));
  test_defer(test_free_kernel, kernel);
  for (int n = 1; n <= 12; n++) {
    td_array *x = counting(NULL, 7 * n), *out = counting(NULL, 7 * n);
    CHECK_OK(td_call(kernel, td_args(td_bind("x", x), td_bind("out", out), td_bind("block", 8 << n % 3)), ERR));
    check_counts_from(out, 2);
  }
  CHECK_INT(traces, 3);
}

static void scale_and_shift(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, n);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(1), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(1), .index = td_dims(i));
  td_val scaled = td_mul(td_load(x), td_scalar(b, "a_long_name_1", TD_F32));
  td_store(out, td_add(td_add(scaled, td_scalar(b, "a_long_name_2", TD_F32)), td_param(b, "more", 0)));
}

/* Few enough kinds of call that most repeat an earlier one, and enough that they share slots. */
MODE_TEST_IN(call, is_never_taken_for_a_recent_one_that_differs, IN_INTERP | IN_OPENCL | IN_CUDA) {
  td_kernel *kernel = fresh_kernel(scale_and_shift, "scale_and_shift");
  td_array *x = counting(NULL, 4), *out = counting(NULL, 4);
  char names[2][16] = {"a_long_name_?", "a_long_name_?"};
  for (int round = 0; round < 1000; round++) {
    test_note("round %d", round);
    int swap = (int)test_random_int(0, 1), first = (int)test_random_int(1, 2), more = (int)test_random_int(0, 1);
    int at = (int)test_random_int(0, 1), last = (int)test_random_int(1, 3);
    x->shape[0] = out->shape[0] = last + 1;
    x->strides[0] = test_random_int(0, 1);
    names[swap][12] = '1';
    names[!swap][12] = '2';
    td_arg args[6] = {[2] = td_bind(names[0], first), td_bind(names[1], 5), td_bind(more ? "more" : NULL, 100)};
    args[at] = td_bind("x", x);
    args[!at] = td_bind("out", out);
    CHECK_OK(td_call(kernel, args, ERR));
    int64_t element = 1 + last * x->strides[0];
    CHECK_FLOAT(((float *)out->data)[last], (double)((swap ? element * 5 + first : element * first + 5) + 100L * more));
  }
}

MODE_TEST_IN(call, a_warm_launch_allocates_nothing, IN_OPENCL | IN_GPU) {
  td_array *x = counting(test_device(), 100), *out = counting(test_device(), 100);
  const td_arg *args = td_args(td_bind("x", x), td_bind("out", out));
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  CHECK_OK(td_prepare(kernel, args, NULL, ERR));
  check_counts_from(out, 1);
  int64_t before = test_allocation_count();
  CHECK_OK(td_call(kernel, args, ERR));
  CHECK_INT(test_allocation_count(), before);
  check_counts_from(out, 2);
}

MODE_TEST_IN(call, a_saved_kernel_loads_and_runs, IN_INTERP | IN_OPENCL) {
  td_array *x = counting(NULL, 50), *out = counting(NULL, 50);
  td_kernel *loaded;
  CHECK_OK(td_kernel_save(td_kernel_of(add_one), td_args(td_bind("x", counting(NULL, 3))), test_path("k.td"), ERR));
  CHECK_OK(td_kernel_load(test_path("k.td"), &loaded, ERR));
  test_defer(test_free_kernel, loaded);
  CHECK_OK(td_call(loaded, td_args(td_bind("x", x), td_bind("out", out)), ERR));
  check_counts_from(out, 2);
  CHECK_ERROR(td_kernel_load(test_path("absent.td"), &loaded, ERR), TD_ERR_FILE, "absent.td");
  CHECK(!loaded);
}

TEST(call, reports_the_shapes_of_outputs) {
  td_array x = td_array_of(NULL, TD_F32, 1LL << 40);
  td_operand_info operands[2];
  int count;
  CHECK_OK(td_kernel_operands(td_kernel_of(add_one), td_args(td_bind("x", &x)), operands, 2, &count, ERR));
  CHECK_INT(count, 2);
  CHECK_STR(operands[1].name, "out");
  CHECK(operands[1].is_output && operands[1].alias == -1 && operands[1].array.dtype == TD_F32);
  CHECK_INT(operands[1].array.shape[0], 1LL << 40);
}

TEST(stage, keeps_alignment_and_interleaving) {
  td_array x = *counting(NULL, 64), out = x;
  x.shape[0] = out.shape[0] = 20;
  x.strides[0] = out.strides[0] = 2;
  x.offset = 4;
  out.offset = 4 + 21 * 4;
  td_resolved call;
  td_stage stage;
  CHECK_OK(td_resolve(td_kernel_of(add_one), td_args(td_bind("x", &x), td_bind("out", &out)),
                      TD_OPTIONS(td_call_options, .on = td_device_at(0)), TD_TO_RUN, &call, ERR));
  CHECK_OK(td_stage_arrays(&call, NULL, &stage, ERR));
  CHECK_INT(stage.buffer_count, 1);
  CHECK_INT(stage.bytes, 60 * 4);
  CHECK_INT((uintptr_t)td_array_address(&stage.arrays[0]) % 256, 4);
  CHECK_INT(td_array_address(&stage.arrays[1]) - td_array_address(&stage.arrays[0]), 21 * 4);
  CHECK_FLOAT(((float *)td_array_address(&stage.arrays[1]))[38], 61);
  td_stage_free(&stage);
}
