/* A GEMM that reads B as [K, N]. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/gemm.h"
#include "examples/support.h"

int main(void) {
  int64_t m = 150, n = 264, k = 200;
  td_array a = random_array(TD_F16, TD_SHAPE(m, k)), b = random_array(TD_F16, TD_SHAPE(k, n)), out;
  check(td_call(td_kernel_of(gemm_kn), td_args(td_bind("a", &a), td_bind("b", &b), td_bind_new("out", &out)), &err));

  double difference = 0;
  for (int64_t i = 0; i < m; i++)
    for (int64_t j = 0; j < n; j++) {
      double wanted = 0;
      for (int64_t l = 0; l < k; l++) wanted += get_element(&a, i * k + l) * get_element(&b, l * n + j);
      difference = worse(difference, get_element(&out, i * n + j), wanted);
    }

  td_array_free(&a), td_array_free(&b), td_array_free(&out);
  return verdict("a b, with b as [K, N]", difference, 0.01); /* f16 steps by 1/64 below 32 */
}
