/* A GEMM with a bias row and an activation in its body. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/gemm.h"
#include "examples/support.h"

int main(void) {
  int64_t m = 150, n = 264, k = 200;
  td_array a = random_array(TD_F16, TD_SHAPE(m, k)), b = random_array(TD_F16, TD_SHAPE(n, k));
  td_array bias = random_array(TD_F16, TD_SHAPE(n)), out;
  check(td_call(td_kernel_of(gemm_bias_relu),
                td_args(td_bind("a", &a), td_bind("b", &b), td_bind("bias", &bias), td_bind_new("out", &out)), &err));

  double difference = 0;
  for (int64_t i = 0; i < m; i++)
    for (int64_t j = 0; j < n; j++) {
      double wanted = fmax(dot_of_rows(&a, i, &b, j) + get_element(&bias, j), 0);
      difference = worse(difference, get_element(&out, i * n + j), wanted);
    }

  td_array_free(&a), td_array_free(&b), td_array_free(&bias), td_array_free(&out);
  return verdict("relu(a b^T + bias)", difference, 0.01); /* f16 steps by 1/64 below 32 */
}
