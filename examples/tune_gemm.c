/* Tunes a user's GEMM over the seven configs of a well-known Triton kernel, and checks the call that follows. */
#include "examples/kernels/gemm.h"
#include "examples/support.h"

static const char space[] = "bm=64  bn=128 bk=32 stages=2 warps=4;"
                            "bm=128 bn=64  bk=32 stages=2 warps=4;"
                            "bm=128 bn=128 bk=64 stages=3 warps=8;"
                            "bm=128 bn=256 bk=32 stages=3 warps=8;"
                            "bm=256 bn=128 bk=32 stages=3 warps=8;"
                            "bm=64  bn=256 bk=64 stages=4 warps=4;"
                            "bm=128 bn=128 bk=32 stages=5 warps=4";

int main(void) {
  td_device *device;
  check(td_device_open(NULL, &device, &err));
  bool is_gpu = td_device_describe(device)->is_gpu;
  int64_t m = is_gpu ? 969 : 200, n = is_gpu ? 2048 : 256, k = is_gpu ? 4096 : 256;
  td_array a = random_array(TD_F16, TD_SHAPE(m, k)), b = random_array(TD_F16, TD_SHAPE(n, k)), out;
  const td_arg *args = td_args(td_bind("a", &a), td_bind("b", &b), td_bind_new("out", &out));

  /* A second run finds the timings in the cache's tuning file, and times nothing. */
  td_tune_report *tuning;
  check(td_tune(td_kernel_of(gemm_plain), args, &err, .space = space, .key = "m", .report = &tuning));
  fputs(tuning->text, stdout);
  td_tune_report_free(tuning);

  check(td_call(td_kernel_of(gemm_plain), args, &err));
  double difference = 0;
  for (int64_t i = 0; i < m * n; i += 997)
    difference = worse(difference, get_element(&out, i), dot_of_rows(&a, i / n, &b, i % n));
  td_array_free(&a);
  td_array_free(&b);
  td_array_free(&out);
  return verdict("tuned gemm", difference, 0.05);
}
