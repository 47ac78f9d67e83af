/* Mamba's selective scan. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/selective_scan.h"
#include "examples/support.h"

enum { CHANNELS = 40, TIME = 100, STATES = 16 };

int main(void) {
  td_array x = random_array(TD_F32, TD_SHAPE(1, CHANNELS, TIME)),
           delta = random_array(TD_F32, TD_SHAPE(1, CHANNELS, TIME));
  td_array b = random_array(TD_F32, TD_SHAPE(1, TIME, STATES)), c = random_array(TD_F32, TD_SHAPE(1, TIME, STATES));
  td_array a_log = random_array(TD_F32, TD_SHAPE(CHANNELS, STATES)), out;
  check(td_call(td_kernel_of(selective_scan),
                td_args(td_bind("x", &x), td_bind("delta", &delta), td_bind("a_log", &a_log), td_bind("b", &b),
                        td_bind("c", &c), td_bind_new("out", &out)),
                &err));

  double difference = 0;
  for (int d = 0; d < CHANNELS; d++) {
    double h[STATES] = {0};
    for (int t = 0; t < TIME; t++) {
      double step = log1p(exp(get_element(&delta, d * TIME + t))), sum = 0;
      for (int n = 0; n < STATES; n++) {
        h[n] *= exp(-step * exp(get_element(&a_log, d * STATES + n)));
        h[n] += step * get_element(&x, d * TIME + t) * get_element(&b, t * STATES + n);
        sum += h[n] * get_element(&c, t * STATES + n);
      }
      difference = worse(difference, get_element(&out, d * TIME + t), sum);
    }
  }
  td_array_free(&x), td_array_free(&delta), td_array_free(&a_log), td_array_free(&b), td_array_free(&c),
      td_array_free(&out);
  return verdict("selective scan", difference, 1e-5);
}
