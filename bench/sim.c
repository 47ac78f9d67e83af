/* The CPU time that the simulator takes for a first call, which generates the source, reads it and runs it. */
#include <stdio.h>
#include <time.h>

#include "core/ir/scalar.h"
#include "tandem/diff.h"
#include "tandem/ops.h"

enum { SIDE = 256, DEPTH = 512, HEADS = 4, HEAD = 128, ARRAYS = 4 };
static uint16_t data[ARRAYS][SIDE * DEPTH];

static td_status measure(const char *mode, const char *title, const char *op, const td_arg *args, td_error *err) {
  td_device *device;
  td_plan plan;
  td_status status = td_device_open(mode, &device, err);
  if (status || (status = td_operator_plan(td_operator_named(op), args, &plan, err))) return status;
  clock_t start = clock();
  status = td_call(plan.kernel, plan.args, err, .on = device);
  double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
  if (status || (status = td_diff(plan.kernel, plan.args, err, .on = device))) return status;
  printf("%-11s %-44s %5.2f s\n", mode, title, seconds);
  return TD_OK;
}

int main(void) {
  td_array matrices[ARRAYS], heads[ARRAYS];
  for (int n = 0; n < ARRAYS; n++) {
    for (int i = 0; i < SIDE * DEPTH; i++) {
      td_bits bits =
          td_scalar_eval((td_scalar_op){TD_OP_RANDOM_BITS, TD_U32, TD_U64}, (td_bits[]){(td_bits)n, (td_bits)i});
      data[n][i] = (uint16_t)td_bits_from_double(TD_F16, (double)bits * 0x1p-31 - 1);
    }
    matrices[n] = td_array_of(data[n], TD_F16, SIDE, n < ARRAYS - 1 ? DEPTH : SIDE);
    heads[n] = td_array_of(data[n], TD_F16, 1, HEADS, SIDE, HEAD);
  }
  const td_arg *gemm = td_args(td_bind("a", &matrices[0]), td_bind("b", &matrices[1]), td_bind("out", &matrices[3]));
  const td_arg *attention =
      td_args(td_bind("q", &heads[0]), td_bind("k", &heads[1]), td_bind("v", &heads[2]), td_bind("out", &heads[3]));
  static const char *const modes[] = {"sim:sm_90a", "sim:sm_80"};
  td_error err;
  printf("The simulator, in CPU time, with results that agree with the interpreter\n");
  for (int i = 0; i < 2; i++)
    if (measure(modes[i], "f16 GEMM, 256 x 256 x 512", "gemm", gemm, &err) ||
        measure(modes[i], "f16 attention, 4 heads of 128 over 256 keys", "attention", attention, &err)) {
      fprintf(stderr, "%s\n", err.message);
      return 1;
    }
  return 0;
}
