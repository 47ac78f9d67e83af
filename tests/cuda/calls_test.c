/* Whole calls on the mock driver: what is asked of it, and what never is. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "examples/kernels/gemm.h"
#include "runtime/launch.h"
#include "tandem.h"
#include "tests/cuda/fixture.h"
#include "tests/runtime/failing.h"

static const td_arg *add_one_args(td_device *gpu, int count) {
  td_arg args[] = {td_bind("x", counting(gpu, count)), td_bind("out", counting(gpu, count)), {0}};
  return memcpy(test_alloc(sizeof args), args, sizeof args);
}

TEST(cuda_calls, each_gpu_gets_its_own_module_and_all_is_given_back) {
  WITH_A_MOCK_COMPILER();
  mock_state *mock = test_mock();
  mock->keeps_launches = true;
  td_cu_stream stream = test_own_stream(test_open_gpu("cuda:0"));
  td_kernel *kernel;
  CHECK_OK(td_kernel_new(add_one, &kernel, ERR));
  for (int n = 0; n < 4; n++) {
    td_device *gpu = test_open_gpu(n % 2 ? "cuda:1" : "cuda:0");
    CHECK_OK(td_call(kernel, add_one_args(NULL, 64), ERR, .on = gpu, .stream = n % 2 ? NULL : stream));
    CHECK(mock->latest.gpu == n % 2 && mock->latest.stream == (n % 2 ? NULL : stream));
  }
  CHECK_INT(mock->loads, 2);
  CHECK_INT(mock->bytes, 0);
  td_kernel_free(kernel);
  CHECK_INT(mock->modules, 0);
}

/* Views of one buffer, few enough that most calls repeat an earlier one's layout at another address. */
TEST(cuda_calls, a_recalled_program_is_the_one_that_the_arrays_need) {
  WITH_A_MOCK_COMPILER();
  const td_array *buffer = counting(test_open_gpu("cuda"), 256);
  for (int round = 0; round < 500; round++) {
    td_array views[2] = {*buffer, *buffer};
    for (int n = 0; n < 2; n++) {
      views[n].shape[0] = 8;
      views[n].strides[0] = test_random_int(1, 2);
      views[n].offset = 16 * test_random_int(0, 8) + 4 * test_random_int(0, 1);
    }
    td_resolved call;
    const td_variant *needed;
    const td_arg *args = td_args(td_bind("x", &views[0]), td_bind("out", &views[1]));
    CHECK_OK(td_resolve(td_kernel_of(add_one), args, NULL, TD_TO_RUN, &call, ERR));
    CHECK_OK(td_resolved_variant(&call, NULL, TD_NOT_BUILT, &needed, ERR));
    CHECK(call.variant == needed);
  }
}

TEST(cuda_calls, a_million_launches_allocate_nothing) {
  WITH_A_MOCK_COMPILER();
  const td_arg *args = add_one_args(test_open_gpu("cuda"), 64);
  CHECK_OK(td_prepare(td_kernel_of(add_one), args, NULL, ERR));
  mock_state *mock = test_mock();
  int64_t on_host = test_allocation_count(), on_gpu = mock->allocations;
  size_t heap = mallinfo2().uordblks;
  for (int n = 0; n < 1000000; n++) CHECK_OK(td_call(td_kernel_of(add_one), args, ERR));
  CHECK_INT(mock->launches, 1000000);
  CHECK_INT(test_allocation_count(), on_host);
  CHECK_INT(mallinfo2().uordblks, heap);
  CHECK_INT(mock->allocations, on_gpu);
}

TEST(cuda_calls, a_gemm_keeps_the_drivers_rules_at_any_size) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  mock_state *mock = test_mock();
  mock->keeps_launches = true;
  const int rows[] = {1, 17, 969, 16294};
  for (int n = 0; n < 4; n++) {
    test_note("%d rows", rows[n]);
    td_array *a = test_matrix(gpu, rows[n], 4096), *b = test_matrix(gpu, 2048, 4096),
             *out = test_matrix(gpu, rows[n], 2048);
    CHECK_OK(td_call(td_kernel_of(gemm_plain), td_args(td_bind("a", a), td_bind("b", b), td_bind("out", out)), ERR,
                     .overlap = TD_ON));
    CHECK_INT(mock->launches, n + 1);
    CHECK(mock->latest.blocks <= (unsigned)(rows[n] + 255) / 128 * 8);
  }
}

TEST(cuda_calls, a_fault_or_a_full_gpu_leaves_host_outputs_alone) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  const td_arg *args = add_one_args(NULL, 64);
  td_array ballast;
  CHECK_OK(td_array_alloc(gpu, TD_U8, TD_SHAPE(MOCK_MEMORY - 300), &ballast, ERR));
  CHECK_ERROR(td_call(td_kernel_of(add_one), args, ERR, .on = gpu), TD_ERR_MEMORY, "cuda:0: could not allocate");
  td_array_free(&ballast);
  CHECK_OK(td_call(td_kernel_of(add_one), args, ERR, .on = gpu));
  test_mock()->kernel_fault = TD_CUDA_ERROR_LAUNCH_FAILED;
  CHECK_ERROR(td_call(td_kernel_of(add_one), args, ERR, .on = gpu), TD_ERR_DEVICE, "some kernel failed");
  CHECK_INT(test_mock()->bytes, 0);
  check_counts_from(args[1].value.array, 1);
}

TEST(cuda_calls, nothing_breaks_a_capture) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  const td_arg *args = add_one_args(gpu, 64), *host_args = add_one_args(NULL, 64);
  td_cu_stream stream = test_own_stream(gpu);
  td_kernel *kernel = td_kernel_of(add_one);
  double seconds;
  test_begin_capture(stream);
  CHECK_OK(td_call(kernel, args, ERR, .stream = stream));
  CHECK_ERROR(td_call(kernel, host_args, ERR, .on = gpu, .stream = stream), TD_ERR_ARGUMENT, "cannot take host arrays");
  CHECK_ERROR(td_tune(kernel, args, ERR, .space = "block=64", .file = test_path("t"),
                      .call = TD_OPTIONS(td_call_options, .stream = stream)),
              TD_ERR_ARGUMENT, "do it before the capture begins");
  CHECK_ERROR(td_time(kernel, args, &seconds, ERR, .stream = stream), TD_ERR_ARGUMENT, "before the capture");
  test_end_capture(stream);
  CHECK_INT(test_mock()->launches, 1);
  CHECK_INT(test_mock()->broken_captures, 0);
}

TEST(cuda_calls, timing_replays_a_graph_and_frees_it) {
  WITH_A_MOCK_COMPILER();
  double seconds;
  CHECK_OK(td_time(td_kernel_of(add_one), add_one_args(NULL, 1 << 16), &seconds, ERR, .on = test_open_gpu("cuda")));
  CHECK_NEAR(seconds, 5e-6, 1e-9);
  CHECK_INT(test_mock()->allocations, 2 * 6); /* sets of half a megabyte, for three times a cache of one */
  CHECK_INT(test_mock()->bytes + test_mock()->objects, 0);
}

/* A real program, altered to need a workspace, since the mock runs nothing. */
TEST(cuda_calls, workspaces_belong_to_a_stream_a_graph_or_the_caller) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  td_kernel *kernel = td_kernel_of(add_one);
  const td_arg *args = add_one_args(gpu, 1 << 16);
  td_resolved call;
  const td_variant *variant;
  CHECK_OK(td_resolve(kernel, args, NULL, TD_TO_RUN, &call, ERR));
  CHECK_OK(td_resolved_variant(&call, NULL, TD_LOADED, &variant, ERR));
  ((td_variant *)variant)->program.workspace_bytes = 1 << 20;
  int64_t wanted;
  CHECK_OK(td_prepare(kernel, args, &wanted, ERR));
  CHECK_INT(wanted, 256 << 20);

  mock_state *mock = test_mock();
  mock->keeps_launches = true;
  td_cu_stream stream = test_own_stream(gpu);
  long before = mock->allocations;
  for (int n = 0; n < 4; n++) CHECK_OK(td_call(kernel, args, ERR, .stream = n % 2 ? stream : NULL));
  CHECK_INT(mock->latest.blocks, 256);
  CHECK_INT(mock->allocations, before + 2);

  test_begin_capture(stream);
  CHECK_OK(td_call(kernel, args, ERR, .stream = stream));
  test_end_capture(stream);
  CHECK(mock->captured_allocations == 1 && !mock->broken_captures);

  td_array *own = test_matrix(gpu, 3, 1 << 19);
  CHECK_OK(td_call(kernel, args, ERR, .workspace = own));
  CHECK_INT(mock->latest.blocks, 3);
  CHECK_ERROR(td_call(kernel, args, ERR, .workspace = test_matrix(gpu, 1, 8)), TD_ERR_ARGUMENT,
              "has 16 bytes and needs 1048576");
  CHECK_ERROR(td_call(kernel, args, ERR, .workspace = counting(NULL, 4)), TD_ERR_ARGUMENT,
              "is not on the call's device");
}

static long allocations_for_a_call(const td_arg *args, td_cu_stream stream) {
  long before = test_mock()->allocations;
  CHECK_OK(td_call(td_kernel_of(add_one), args, ERR, .stream = stream));
  return test_mock()->allocations - before;
}

TEST(cuda_calls, workspaces_are_bounded_and_never_follow_a_reused_handle) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  const td_arg *args = add_one_args(gpu, 32);
  td_resolved call;
  CHECK_OK(td_prepare(td_kernel_of(add_one), args, NULL, ERR));
  CHECK_OK(td_resolve(td_kernel_of(add_one), args, NULL, TD_TO_RUN, &call, ERR));
  ((td_variant *)call.variant)->program.workspace_bytes = 1024;
  td_cu_stream busy = test_own_stream(gpu), passing;
  long before = test_mock()->bytes;
  for (int n = 0; n < 3 * TD_MOST_WORKSPACES; n++) {
    CHECK_INT(allocations_for_a_call(args, busy), n == 0);
    CHECK_INT(td_cu.cuStreamCreate(&passing, 0), 0);
    CHECK_INT(allocations_for_a_call(args, passing), 1);
    CHECK_INT(allocations_for_a_call(args, passing), 0);
    td_cu.cuStreamDestroy(passing);
  }
  CHECK_INT(test_mock()->bytes - before, TD_MOST_WORKSPACES * 1024);
}

TEST(cuda_calls, a_module_outlasts_its_kernel_for_a_graph_or_queued_work) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  const td_arg *args = add_one_args(gpu, 64);
  td_cu_stream stream = test_own_stream(gpu);
  mock_state *mock = test_mock();
  td_kernel *queued, *captured;
  CHECK_OK(td_kernel_new(add_one, &queued, ERR));
  CHECK_OK(td_kernel_new(add_one, &captured, ERR));
  CHECK_OK(td_call(queued, args, ERR, .stream = stream));
  test_begin_capture(stream);
  CHECK_OK(td_call(captured, args, ERR, .stream = stream));
  td_kernel_free(captured);
  td_kernel_free(queued);
  td_cu_graph graph;
  td_cu_graph_exec runnable;
  CHECK_INT(td_cu.cuStreamEndCapture(stream, &graph), 0);
  CHECK_INT(td_cu.cuGraphInstantiateWithFlags(&runnable, graph, 0), 0);
  td_cu.cuGraphDestroy(graph);
  CHECK_OK(td_call(td_kernel_of(add_one), args, ERR));
  CHECK_INT(mock->modules, 2);
  td_cu.cuGraphExecDestroy(runnable);
  CHECK_INT(mock->modules, 2); /* a graph's destructor may make no CUDA call */
  CHECK_OK(td_call(td_kernel_of(add_one), args, ERR, .warps = 1));
  CHECK_INT(mock->modules, 2);
  CHECK(mock->loads == 4 && !mock->early_unloads && !mock->broken_captures);
}

TEST(cuda_calls, programs_of_one_trace_are_bounded) {
  WITH_A_MOCK_COMPILER();
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  const td_arg *args = add_one_args(test_open_gpu("cuda"), 64);
  for (int stages = 1; stages <= (test_is_instrumented() ? 2 : 3 * TD_MOST_GROWTH); stages++) {
    CHECK_OK(td_call(kernel, args, ERR, .stages = stages));
    CHECK(test_mock()->modules <= 2 * TD_MOST_GROWTH);
  }
  CHECK_INT(test_mock()->early_unloads, 0);
}

TEST(cuda_calls, only_a_new_output_that_is_not_fully_written_is_filled) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  const char *out[] = {"out", NULL};
  CHECK_OK(td_call(td_kernel_of(add_one), add_one_args(gpu, 70), ERR, .new_outputs = out));
  td_array *x = test_matrix(gpu, 100, 100), made;
  const char *operators[] = {"softmax", "sum", "rms_norm", "layer_norm", "argmax"};
  for (size_t n = 0; n < sizeof operators / sizeof *operators; n++) {
    CHECK_OK(td_apply(td_operator_named(operators[n]), td_args(td_bind("x", x), td_bind_new("out", &made)), ERR));
    td_array_free(&made);
  }
  CHECK_OK(
      td_apply(td_operator_named("gemm"), td_args(td_bind("a", x), td_bind("b", x), td_bind_new("out", &made)), ERR));
  td_array_free(&made);
  CHECK_INT(test_mock()->fills, 0);

  td_cu_stream stream = test_own_stream(gpu);
  test_begin_capture(stream);
  td_array sum = *x;
  sum.dtype = TD_F32, sum.rank = 1, sum.shape[0] = sum.strides[0] = 1;
  CHECK_OK(
      td_call(td_kernel_of(count_calls), td_args(td_bind("out", &sum)), ERR, .stream = stream, .new_outputs = out));
  test_end_capture(stream);
  CHECK(test_mock()->captured_fills == 1 && !test_mock()->broken_captures);
}

TEST(cuda_calls, a_warm_operator_or_call_in_place_allocates_nothing) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  td_array *a = test_matrix(gpu, 256, 256), *out = test_matrix(gpu, 256, 256), *x = counting(gpu, 100);
  int64_t on_host = 0, on_gpu = test_mock()->allocations;
  for (int n = 0; n < 4; n++) {
    if (n == 2) on_host = test_allocation_count();
    CHECK_OK(td_apply(td_operator_named("gemm"), td_args(td_bind("a", a), td_bind("b", a), td_bind("out", out)), ERR,
                      .new_outputs = (const char *[]){"out", NULL}));
    CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("out", x)), ERR));
  }
  CHECK_INT(test_allocation_count(), on_host);
  CHECK_INT(test_mock()->allocations, on_gpu);
}

static void add_one_with_preferences(td_builder *b) {
  td_prefer(b, "warps", 2);
  td_prefer(b, "overlap", 1);
  td_prefer(b, "split", 4); /* it has no reduction axis */
  add_one(b);
}

TEST(cuda_calls, a_kernels_preferences_fill_what_the_call_leaves_open) {
  WITH_A_MOCK_COMPILER();
  td_kernel *kernel = td_kernel_of(add_one_with_preferences);
  const td_arg *args = add_one_args(test_open_gpu("cuda"), 64);
  mock_state *mock = test_mock();
  mock->keeps_launches = true;
  CHECK_OK(td_call(kernel, args, ERR));
  CHECK(mock->latest.threads == 64 && mock->latest.overlaps);
  CHECK_OK(td_call(kernel, args, ERR, .warps = 4, .overlap = TD_OFF));
  CHECK(mock->latest.threads == 128 && !mock->latest.overlaps);
  CHECK_ERROR(td_call(kernel, args, ERR, .overlap = 3), TD_ERR_ARGUMENT, "give TD_DEFAULT, TD_ON or TD_OFF");
}

/* Unaligned arrays are loaded with no ring, so any number of stages fits them. */
TEST(cuda_calls, a_tuned_config_that_these_arrays_do_not_fit_gives_way_to_the_default) {
  WITH_A_MOCK_COMPILER();
  td_device *gpu = test_open_gpu("cuda");
  td_kernel *kernel = td_kernel_of(gemm_plain);
  td_array *a = test_matrix(gpu, 512, 256), *b = test_matrix(gpu, 65, 256), *out = test_matrix(gpu, 512, 64);
  b->shape[0] = 64;
  const td_arg *args = td_args(td_bind("a", a), td_bind("b", b), td_bind("out", out), td_bind("bn", 64));
  test_use_as_fastest(kernel, args, "bm=256 stages=7");
  mock_state *mock = test_mock();
  mock->keeps_launches = true;
  for (int n = 0; n < 4; n++) {
    bool is_aligned = n % 2;
    a->strides[0] = b->strides[0] = is_aligned ? 256 : 255;
    int64_t before = test_allocation_count();
    CHECK_OK(td_call(kernel, args, ERR));
    CHECK_INT(mock->latest.blocks, is_aligned ? 512 / 128 : 512 / 256);
    if (n >= 2) CHECK_INT(test_allocation_count(), before);
  }
  const td_arg *untuned = td_args(args[0], args[1], args[2], args[3], td_bind("bm", 256));
  for (int n = 0; n < 2; n++) CHECK_ERROR(td_call(kernel, untuned, ERR, .stages = 7), TD_ERR_UNSUPPORTED, "7 stages");
}

static const char *file, *export_path;

static td_status use_the_gpu_in_every_way(td_kernel *kernel, const td_arg *args) {
  td_device *gpu = test_open_gpu("cuda");
  double seconds;
  char *text = NULL;
  remove(file);
  td_status status = td_call(kernel, args, ERR, .on = gpu);
  if (!status) status = td_time(kernel, args, &seconds, ERR, .on = gpu);
  if (!status) status = td_explain(kernel, args, NULL, &text, ERR, .on = gpu);
  if (!status) status = td_tune(kernel, args, ERR, .on = gpu, .space = "block=64", .file = file, .jobs = 1);
  if (!status) status = td_export(kernel, args, export_path, ERR, .targets = "sm_90a");
  free(text);
  return status;
}

TEST(cuda_calls, a_failed_allocation_leaves_nothing_on_the_gpu) {
  WITH_A_MOCK_COMPILER();
  file = test_path("tuning.txt"), export_path = test_path("copy");
  fail_each_allocation(
      (scenario){test_copy_in_place, td_args(td_bind("x", counting(NULL, 64))), use_the_gpu_in_every_way, true});
  CHECK_INT(test_mock()->bytes + test_mock()->modules + test_mock()->objects, 0);
}
