/* Fails each allocation in turn. Valgrind and AddressSanitizer see what that leaks. */
#include <stdio.h>
#include <stdlib.h>

#include "examples/kernels/gemm.h"
#include "tandem/tune.h"
#include "tests/runtime/kernels.h"
#include "tests/support/allocations.h"

typedef struct scenario {
  td_body_fn *body;
  const td_arg *args;
  td_status (*use)(td_kernel *kernel, const td_arg *args);
  bool may_succeed; /* it can do without some of its allocations, such as the cache's */
} scenario;

/* After each failure the same kernel must still work. */
static void fail_each_allocation(scenario s) {
  for (int64_t ahead = 0;; ahead++) {
    test_note("allocation %d", (int)ahead);
    td_kernel *kernel;
    int64_t before = test_allocation_count();
    test_fail_allocation(ahead);
    td_status status = td_kernel_new(s.body, &kernel, ERR);
    if (!status) status = s.use(kernel, s.args);
    bool reached = test_allocation_count() > before + ahead;
    test_fail_allocation(-1);
    td_error first = *ERR;
    td_status again = kernel && status ? s.use(kernel, s.args) : TD_OK;
    td_kernel_free(kernel);
    CHECK_MSG(status == (reached ? TD_ERR_MEMORY : TD_OK) || (!status && s.may_succeed), "status %d: %s", status,
              status ? first.message : "no error");
    CHECK_MSG(!again, "the next try failed: %s", ERR->message);
    if (reached) continue;
    CHECK(ahead > 2);
    return;
  }
}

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
