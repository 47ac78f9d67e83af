/* Streams and graphs on a real GPU. */
#include "tandem/tune.h"
#include "tests/cuda/fixture.h"
#include "tests/runtime/kernels.h"

/* Takes milliseconds, and then fills out with 5, 6, 7 and so on. */
static void fill_slowly(td_builder *b) {
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(32));
  td_ref x = td_var(b, "x", td_full(b, TD_F32, td_dims(32), 0));
  TD_FOR(b, step, 0, td_scalar(b, "steps", TD_I64)) td_store(x, td_min(td_add(td_load(x), 1), 5));
  td_store(out, td_add(td_load(x), td_cast(td_arange(b, 32), TD_F32)));
}

static void fill_then_add_one(td_array *x, td_cu_stream stream, td_switch overlap) {
  CHECK_OK(td_call(td_kernel_of(fill_slowly), td_args(td_bind("out", x), td_bind("steps", 2000000)), ERR,
                   .stream = stream, .overlap = overlap));
  CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("in_place", 1)), ERR, .stream = stream,
                   .overlap = overlap));
}

MODE_TEST_IN(streams, work_is_ordered_on_the_callers_stream_and_in_its_graph, IN_GPU) {
  td_cu_stream stream = test_own_stream(test_device());
  for (int round = 0; round < 6; round++) {
    td_switch overlap = round % 2 ? TD_ON : TD_OFF;
    bool is_captured = round >= 4; /* the first two rounds compile, which hides any race */
    test_note("round %d", round);
    td_array *x = counting(test_device(), 32);
    if (is_captured) test_begin_capture(stream);
    fill_then_add_one(x, stream, overlap);
    if (is_captured) CHECK_INT(td_cu.cuGraphLaunch(test_end_capture(stream), stream), 0);
    CHECK_OK(td_synchronize(test_device(), stream, ERR));
    check_counts_from(x, 6);
  }
}

MODE_TEST_IN(streams, a_first_call_during_a_capture_uses_the_default_config, IN_GPU) {
  td_cu_stream stream = test_own_stream(test_device());
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  td_array *x = counting(test_device(), 1);
  const td_arg *args = td_args(td_bind("x", x), td_bind("in_place", 1));
  test_begin_capture(stream);
  CHECK_ERROR(td_tune(kernel, args, ERR, .space = "block=64", .file = test_path("tuning.txt"),
                      .call = TD_OPTIONS(td_call_options, .stream = stream)),
              TD_ERR_ARGUMENT, "do it before the capture begins");
  CHECK_OK(td_call(kernel, args, ERR, .stream = stream));
  td_cu_graph_exec graph = test_end_capture(stream);
  for (int n = 0; n < 3; n++) CHECK_INT(td_cu.cuGraphLaunch(graph, stream), 0);
  CHECK_OK(td_synchronize(test_device(), stream, ERR));
  check_counts_from(x, 1 + 3);
}

MODE_TEST_IN(streams, the_gpu_works_on_after_running_out_of_memory, IN_GPU) {
  td_array huge, *x = counting(test_device(), 8);
  CHECK_ERROR(td_array_alloc(test_device(), TD_U8, TD_SHAPE(1LL << 42), &huge, ERR), TD_ERR_MEMORY,
              "could not allocate");
  CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", x), td_bind("in_place", 1)), ERR));
  check_counts_from(x, 2);
}

static td_kernel *kernel_to_free(td_body_fn *body) {
  td_kernel *kernel;
  CHECK_OK(td_kernel_new(body, &kernel, ERR));
  return kernel;
}

MODE_TEST_IN(streams, queued_work_and_graphs_outlive_their_kernels, IN_GPU) {
  td_cu_stream stream = test_own_stream(test_device());
  td_array *x = counting(test_device(), 32);
  const td_arg *in_place = td_args(td_bind("x", x), td_bind("in_place", 1));
  td_kernel *queued = kernel_to_free(add_one), *captured = kernel_to_free(add_one), *slow = kernel_to_free(fill_slowly);
  CHECK_OK(td_prepare(queued, in_place, NULL, ERR));
  CHECK_OK(td_prepare(captured, in_place, NULL, ERR));
  CHECK_OK(td_call(slow, td_args(td_bind("out", x), td_bind("steps", 20000000)), ERR, .stream = stream));
  CHECK_OK(td_call(queued, in_place, ERR, .stream = stream));
  td_kernel_free(queued);

  test_begin_capture(stream);
  CHECK_OK(td_call(captured, in_place, ERR, .stream = stream));
  td_kernel_free(captured);
  td_kernel_free(slow); /* no graph holds it, so it is unloaded in the middle of the capture */
  td_cu_graph_exec graph = test_end_capture(stream);
  CHECK_OK(td_prepare(fresh_kernel(add_one, "another"), in_place, NULL, ERR));
  for (int n = 0; n < 3; n++) CHECK_INT(td_cu.cuGraphLaunch(graph, stream), 0);
  CHECK_OK(td_synchronize(test_device(), stream, ERR));
  check_counts_from(x, 5 + 1 + 3);
}

MODE_TEST_IN(streams, a_graph_zeroes_a_new_output_and_copies_an_overlapped_input_at_each_replay, IN_GPU) {
  td_cu_stream stream = test_own_stream(test_device());
  td_array *buffer = counting(test_device(), 4097), x = *buffer, shifted, *sum = counting(test_device(), 1);
  x.shape[0] = 4096;
  shifted = x;
  shifted.offset = sizeof(float);
  test_begin_capture(stream);
  CHECK_OK(td_call(td_kernel_of(add_one), td_args(td_bind("x", &x), td_bind("out", &shifted)), ERR, .stream = stream));
  CHECK_OK(td_call(td_kernel_of(count_calls), td_args(td_bind("out", sum)), ERR, .stream = stream,
                   .new_outputs = (const char *[]){"out", NULL}));
  td_cu_graph_exec graph = test_end_capture(stream);
  for (int n = 0; n < 3; n++) CHECK_INT(td_cu.cuGraphLaunch(graph, stream), 0);
  CHECK_OK(td_synchronize(test_device(), stream, ERR));
  check_counts_from(buffer, 1);
  check_counts_from(sum, 1);
}
