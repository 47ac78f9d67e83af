/* The caches in memory are bounded, and a fork is survived. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/call.h"
#include "tests/runtime/kernels.h"

static int traces_kept(const td_kernel *kernel) {
  int count = 0;
  for (const td_instance *instance = kernel->instances; instance; instance = instance->older) count++;
  return count;
}

static td_status add_one_in_blocks(td_kernel *kernel, int block) {
  float x[3] = {1, 2, 3}, out[3] = {0};
  td_array arrays[] = {td_array_of(x, TD_F32, 3), td_array_of(out, TD_F32, 3)};
  td_status status =
      td_call(kernel, td_args(td_bind("x", &arrays[0]), td_bind("out", &arrays[1]), td_bind("block", block)), ERR,
              .on = td_device_at(0), .threads = 1);
  CHECK(out[0] == 2 && out[2] == 4);
  return status;
}

static atomic_int traced;

static void add_one_and_count(td_builder *b) {
  traced++;
  add_one(b);
}

TEST(traces, are_bounded_and_those_in_use_stay) {
  td_kernel *kernel = fresh_kernel(add_one_and_count, "add_one");
  td_operand_info operand;
  int count, others = 2 * TD_MOST_TRACES;
  CHECK_OK(td_kernel_operands(kernel, td_args(td_bind("x", counting(NULL, 3)), td_bind("block", 2)), &operand, 1,
                              &count, ERR));
  traced = 0;
  for (int n = 0; n < others; n++) {
    CHECK_OK(add_one_in_blocks(kernel, 1));
    CHECK_OK(add_one_in_blocks(kernel, 3 + n));
  }
  CHECK_INT(traced, 1 + others);
  CHECK(traces_kept(kernel) <= TD_MOST_TRACES + 1);
  CHECK_STR(operand.name, "x"); /* its trace is long gone */
}

static void *use_many_traces(void *kernel) {
  static atomic_int threads;
  int step = 2 * threads++ + 1;
  for (int n = 0; n < 2 * TD_MOST_TRACES; n++) CHECK_OK(add_one_in_blocks(kernel, n % 2 ? 1 : 1 + n / 2 * step % 401));
  return NULL;
}

TEST(traces, are_dropped_safely_under_threads) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  pthread_t threads[4];
  for (int n = 0; n < 4; n++) CHECK(!pthread_create(&threads[n], NULL, use_many_traces, kernel));
  for (int n = 0; n < 4; n++) pthread_join(threads[n], NULL);
  CHECK(traces_kept(kernel) <= 2 * TD_MOST_TRACES);
}

static td_status count_plans(void *plans, const td_arg **args, td_error *err) {
  (void)args, (void)err;
  ++*(int *)plans;
  return TD_OK;
}

TEST(warm_calls, skip_their_plan_at_any_address) {
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  int plans = 0;
  for (int n = 0; n < 12; n++) {
    td_array *x = counting(NULL, 10 + n % 3), *out = counting(NULL, 10 + n % 3);
    CHECK_OK(td_call_planned(kernel, td_args(td_bind("x", x), td_bind("out", out)),
                             TD_OPTIONS(td_call_options, .on = td_device_at(0)), &(td_planner){count_plans, &plans},
                             ERR));
    check_counts_from(out, 2);
  }
  CHECK_INT(plans, 3);
}

MODE_TEST_IN(fork, a_child_gets_an_error_from_opencl, IN_OPENCL) {
  if (test_is_instrumented()) SKIP("a child that ends at once would be reported for its leaks");
  td_kernel *kernel = fresh_kernel(add_one, "add_one");
  td_array *x = counting(test_device(), 8), made;
  const td_arg *args = td_args(td_bind("x", x), td_bind("in_place", 1));
  CHECK_OK(td_call(kernel, args, ERR));
  pid_t child = fork();
  if (!child) {
    alarm(20);
    bool refuses = td_call(kernel, args, ERR) == TD_ERR_NO_DEVICE &&
                   td_array_clone(NULL, x, &made, ERR) == TD_ERR_NO_DEVICE &&
                   td_synchronize(test_device(), NULL, ERR) == TD_ERR_NO_DEVICE;
    td_kernel_free(kernel);
    td_array_free(x);
    _exit(!refuses);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK_INT(status, 0);
  check_counts_from(x, 2);
}
