/* A GEMM with 4-bit weights. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/gemm_int4.h"
#include "examples/support.h"

enum { M = 5, N = 200, GROUPS = 3, K = GROUPS * INT4_GROUP };

int main(void) {
  td_array a = random_array(TD_F16, TD_SHAPE(M, K)), weights = random_array(TD_F16, TD_SHAPE(N, K)), out;
  td_array scales = random_array(TD_F16, TD_SHAPE(N, GROUPS));
  static uint8_t bytes[N * K / 2];

  /* Quantises each group by its largest magnitude, and leaves in `weights` what the kernel will see. */
  for (int group = 0; group < N * GROUPS; group++) {
    double largest = 0;
    for (int n = 0; n < INT4_GROUP; n++) largest = fmax(largest, fabs(get_element(&weights, group * INT4_GROUP + n)));
    set_element(&scales, group, largest / 7);
    for (int n = 0; n < INT4_GROUP; n++) {
      double scale = get_element(&scales, group), level = rint(get_element(&weights, group * INT4_GROUP + n) / scale);
      bytes[group * INT4_BYTES + n % INT4_BYTES] |= (uint8_t)((int)(level + 8) << n / INT4_BYTES * 4);
      set_element(&weights, group * INT4_GROUP + n, level * scale);
    }
  }
  td_array packed = td_array_of(bytes, TD_U8, N, K / 2);
  check(td_call(
      td_kernel_of(gemm_int4),
      td_args(td_bind("a", &a), td_bind("packed", &packed), td_bind("scales", &scales), td_bind_new("out", &out)),
      &err));

  double difference = 0;
  for (int n = 0; n < M * N; n++)
    difference = worse(difference, get_element(&out, n), dot_of_rows(&a, n / N, &weights, n % N));
  td_array_free(&a), td_array_free(&weights), td_array_free(&scales), td_array_free(&out);
  return verdict("int4 gemm", difference, 0x1.1p-7);
}
