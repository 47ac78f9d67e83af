/* Cross-entropy with its gradient. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/cross_entropy.h"
#include "examples/support.h"

enum { ROWS = 4, CLASSES = 50257 };

int main(void) {
  int32_t classes[ROWS] = {0, 31337, -1, CLASSES - 1};
  td_array logits = random_array(TD_F32, TD_SHAPE(ROWS, CLASSES)), targets = td_array_of(classes, TD_I32, ROWS), loss,
           gradient;
  check(td_call(td_kernel_of(cross_entropy),
                td_args(td_bind("logits", &logits), td_bind("targets", &targets), td_bind_new("loss", &loss),
                        td_bind_new("out", &gradient)),
                &err));

  double loss_difference = 0, gradient_difference = 0;
  for (int row = 0; row < ROWS; row++) {
    int first = row * CLASSES, target = classes[row];
    double total = 0;
    for (int n = 0; n < CLASSES; n++) total += exp(get_element(&logits, first + n));
    loss_difference = worse(loss_difference, get_element(&loss, row),
                            target < 0 ? 0 : log(total) - get_element(&logits, first + target));
    for (int n = 0; n < CLASSES; n++)
      gradient_difference = worse(gradient_difference, get_element(&gradient, first + n),
                                  target < 0 ? 0 : exp(get_element(&logits, first + n)) / total - (n == target));
  }
  td_array_free(&logits), td_array_free(&loss), td_array_free(&gradient);
  int status = verdict("cross-entropy", loss_difference, 1e-5);
  return status | verdict("its gradient", gradient_difference, 0x1p-24);
}
