/* The CPU time that the simulator takes for a first call, which generates the source, reads it and runs it. */
#include "examples/support.h"

enum { SIDE = 256, DEPTH = 512, HEADS = 4, HEAD = 128 };

static void measure(const char *mode, const char *title, const char *op, const td_arg *args) {
  td_device *device;
  td_plan plan;
  check(td_device_open(mode, &device, &err));
  check(td_operator_plan(td_operator_named(op), args, &plan, &err));
  clock_t start = clock();
  check(td_call(plan.kernel, plan.args, &err, .on = device));
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  check(td_diff(plan.kernel, plan.args, &err, .on = device));
  printf("%-11s %-44s %5.2f s\n", mode, title, seconds);
}

int main(void) {
  td_array a = random_array(TD_F16, TD_SHAPE(SIDE, DEPTH)), b = random_array(TD_F16, TD_SHAPE(SIDE, DEPTH));
  td_array product = random_array(TD_F16, TD_SHAPE(SIDE, SIDE)), heads[4];
  for (int n = 0; n < 4; n++) heads[n] = random_array(TD_F16, TD_SHAPE(1, HEADS, SIDE, HEAD));
  static const char *const modes[] = {"sim:sm_90a", "sim:sm_80"};
  printf("The simulator, in CPU time, with results that agree with the interpreter\n");
  for (int i = 0; i < 2; i++) {
    measure(modes[i], "f16 GEMM, 256 x 256 x 512", "gemm",
            td_args(td_bind("a", &a), td_bind("b", &b), td_bind("out", &product)));
    measure(
        modes[i], "f16 attention, 4 heads of 128 over 256 keys", "attention",
        td_args(td_bind("q", &heads[0]), td_bind("k", &heads[1]), td_bind("v", &heads[2]), td_bind("out", &heads[3])));
  }
  return 0;
}
