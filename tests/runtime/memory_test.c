#include <stdio.h>
#include <stdlib.h>

#include "examples/kernels/gemm.h"
#include "tandem.h"
#include "tests/runtime/failing.h"

static td_status call_for_a_new_array(td_kernel *kernel, const td_arg *args) {
  td_array out = {0};
  td_status status = td_call(kernel, td_args(args[0], td_bind_new("out", &out)), ERR);
  for (int n = 0; !status && n < out.shape[0]; n++) CHECK_FLOAT(((float *)out.data)[n], n + 2);
  td_array_free(&out);
  return status;
}

MODE_TEST_IN(out_of_memory, in_a_call, IN_INTERP | IN_CHECKED | IN_OPENCL | IN_CUDA) {
  fail_each_allocation((scenario){add_one, td_args(td_bind("x", counting(NULL, 70))), call_for_a_new_array,
                                  .may_succeed = test_mode_is(IN_DEVICES)});
}

static td_status emit_each_form(td_kernel *kernel, const td_arg *args) {
  const char *targets[] = {"ir", "sm_90a", "lowered", "opencl"};
  td_status status = TD_OK;
  for (int n = 0; n < (test_is_instrumented() ? 2 : 4) && !status; n++) {
    char *text;
    status = td_emit(kernel, args, targets[n], &text, ERR);
    CHECK(!status == !!text);
    free(text);
  }
  return status;
}

TEST(out_of_memory, in_the_generator) {
  td_array a = td_array_of(NULL, TD_F16, 100, 256);
  fail_each_allocation((scenario){gemm_plain,
                                  td_args(td_bind("a", &a), td_bind("b", &a), td_bind("bm", 64), td_bind("bn", 16)),
                                  .use = emit_each_form});
}

static const char *file;

static td_status save_and_load(td_kernel *kernel, const td_arg *args) {
  td_kernel *loaded = NULL;
  td_status status = td_kernel_save(kernel, args, file, ERR);
  if (!status) status = td_kernel_load(file, &loaded, ERR);
  td_kernel_free(loaded);
  return status;
}

TEST(out_of_memory, in_files) {
  file = test_path("k.td");
  fail_each_allocation((scenario){add_one, td_args(td_bind("x", counting(NULL, 70))), .use = save_and_load});
}

static td_status tune_afresh(td_kernel *kernel, const td_arg *args) {
  td_tune_report *tuning;
  remove(file);
  td_status status = td_tune(kernel, args, ERR, .on = td_device_at(0), .space = "block=16", .file = file,
                             .budget = 1e-9, .report = &tuning);
  td_tune_report_free(tuning);
  return status;
}

TEST(out_of_memory, in_the_tuner) {
  file = test_path("tuning.txt");
  fail_each_allocation(
      (scenario){add_one, td_args(td_bind("x", counting(NULL, 16))), tune_afresh, .may_succeed = true});
}

static td_status write_and_read_an_array(td_kernel *kernel, const td_arg *args) {
  (void)kernel;
  td_array strided = *args[0].value.array, loaded = {0};
  strided.shape[0] /= 2, strided.strides[0] = 2;
  td_status status = td_npy_save(file, &strided, ERR);
  if (!status) status = td_npy_load(file, &loaded, ERR);
  if (!status) CHECK_FLOAT(((float *)loaded.data)[1], 3);
  td_array_free(&loaded);
  return status;
}

TEST(out_of_memory, in_array_files) {
  file = test_path("x.npy");
  fail_each_allocation((scenario){add_one, td_args(td_bind("x", counting(NULL, 70))), .use = write_and_read_an_array});
}

static td_status draw(td_kernel *kernel, const td_arg *args) {
  char *html;
  td_status status = td_view(kernel, args, &html, ERR);
  CHECK(!status == !!html);
  free(html);
  return status;
}

TEST(out_of_memory, in_a_view) {
  const td_arg *args = td_args(td_bind("x", counting(NULL, 70)), td_bind("out", counting(NULL, 70)));
  fail_each_allocation((scenario){add_one, args, .use = draw});
}

static void doubled(td_builder *b, const td_val *inputs, td_val *outputs, const void *user) {
  (void)b, (void)user;
  outputs[0] = td_mul(inputs[0], 2);
}

static td_status make_and_apply(td_kernel *kernel, const td_arg *args) {
  (void)kernel;
  td_operator *op;
  td_array out = {0};
  td_status status = td_pointwise_new(doubled, &op, ERR, .inputs = {"x"});
  if (!status) status = td_apply(op, td_args(args[0], td_bind_new("out", &out)), ERR, .on = td_device_at(0));
  if (!status) CHECK_FLOAT(((float *)out.data)[69], 140);
  td_array_free(&out);
  td_operator_free(op);
  return status;
}

TEST(out_of_memory, in_an_operator) {
  fail_each_allocation((scenario){add_one, td_args(td_bind("x", counting(NULL, 70))), .use = make_and_apply});
}
