#include <stdlib.h>
#include <string.h>

#include "examples/kernels/gemm.h"
#include "tests/runtime/kernels.h"
#include "tests/support/process.h"

static const char *explained(td_body_fn *body, const td_arg *args, const char *target) {
  char *text;
  CHECK_OK(td_explain(fresh_kernel(body, "mine"), args, target, &text, ERR));
  test_defer(free, text);
  return text;
}

TEST(explain, gives_the_launch_and_what_the_compiler_reports) {
  if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer");
  td_array x = td_array_of(NULL, TD_F32, 1000);
  const char *text = explained(add_one, td_args(td_bind("x", &x)), "sm_80");
  CHECK_CONTAINS(text, "Kernel \"mine\" for sm_80");
  CHECK_CONTAINS(text, "x: f32[1000], contiguous along axis 0, aligned to 16 bytes");
  CHECK_CONTAINS(text, "tasks      32,");
  if (strstr(text, "not known")) SKIP("there is no NVRTC");
  CHECK_CONTAINS(text, " a thread\n  spills     0 bytes stored, 0 loaded");
}

TEST(explain, needs_no_compiler) {
  IN_OWN_PROCESS("TANDEM_NVRTC=/nonexistent/libnvrtc.so", "TANDEM_MODE=interp");
  td_array a = td_array_of(NULL, TD_F16, 512, 256);
  const char *text = explained(gemm_plain, td_args(td_bind("a", &a), td_bind("b", &a)), NULL);
  CHECK_CONTAINS(text, "for sm_90a");
  CHECK_CONTAINS(text, "registers  not known: TANDEM_NVRTC");
  CHECK_CONTAINS(text, "examples/kernels/gemm.h:");
}

static void sum_in_one_task(td_builder *b) {
  td_val rows = td_size(b, "rows"), row = td_parallel(b, rows), step = td_sequential(b, 1024);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(rows, 1 << 20), .block = td_dims(TD_SQUEEZED, 1024),
                      .index = td_dims(row, step));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(rows, 1024), .block = td_dims(TD_SQUEEZED, 1024),
                         .index = td_dims(row, 0));
  TD_WHEN(td_is_first(step)) td_store(out, 0);
  td_store(out, td_add(td_load(out), td_load(x)));
}

TEST(explain, reports_a_grid_that_cannot_fill_a_gpu) {
  if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer");
  td_array few = td_array_of(NULL, TD_F32, 2, 1 << 20), many = td_array_of(NULL, TD_F32, 512, 1 << 20);
  CHECK_CONTAINS(explained(sum_in_one_task, td_args(td_bind("x", &few)), "sm_90a"),
                 "the grid cannot fill a GPU: it runs as 2 blocks");
  CHECK(!strstr(explained(sum_in_one_task, td_args(td_bind("x", &many)), "sm_90a"), "cannot fill"));
}

TEST(explain, an_alias_shares_memory_even_with_no_data) {
  td_array x = td_array_of(NULL, TD_F32, 64);
  const char *text = explained(add_one, td_args(td_bind("x", &x), td_bind("in_place", 1)), "opencl");
  CHECK_CONTAINS(text, "shares memory\n  out: ");
  CHECK_CONTAINS(text, "shares memory\n\nLaunch");
}

TEST(emit, gives_each_form_with_names_and_lines) {
  static const struct {
    const char *target, *part;
  } forms[] = {{"ir", "input"},         {"lowered", "= array out"}, {"lowered:opencl", "= array out"},
               {"sm_80", "__global__"}, {"sm_90a", "add_one"},      {"sm_100", "kernels.h"},
               {"sm_120", "#line"},     {"opencl", "__kernel"},     {"opencl-intel", "add_one"}};
  td_array x = td_array_of(NULL, TD_F32, 1000);
  const td_arg *args = td_args(td_bind("x", &x));
  char *text;
  for (size_t n = 0; n < sizeof forms / sizeof *forms; n++) {
    test_note("%s", forms[n].target);
    CHECK_OK(td_emit(td_kernel_of(add_one), args, forms[n].target, &text, ERR));
    test_defer(free, text);
    CHECK_CONTAINS(text, forms[n].part);
  }
  const char *bad[] = {"sm_75", "sm_80a", "sm_", "cuda", "lowered:", NULL};
  for (size_t n = 0; n < sizeof bad / sizeof *bad; n++)
    CHECK_ERROR(td_emit(td_kernel_of(add_one), args, bad[n], &text, ERR), TD_ERR_ARGUMENT, "is no target");
  CHECK_ERROR(td_compile(td_kernel_of(add_one), args, "opencl", ERR), TD_ERR_ARGUMENT, "only a device can compile");
}
