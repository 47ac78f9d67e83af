/* Rotary position embedding. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/rotary.h"
#include "examples/support.h"

enum { TOKENS = 50, HEADS = 12, HALF = 40 };

int main(void) {
  td_array x = random_array(TD_F16, TD_SHAPE(TOKENS, HEADS, 2 * HALF)), out;
  static float cosines[TOKENS][HALF], sines[TOKENS][HALF];
  for (int token = 0; token < TOKENS; token++)
    for (int d = 0; d < HALF; d++) {
      double angle = token * pow(10000, -(double)d / HALF);
      cosines[token][d] = (float)cos(angle);
      sines[token][d] = (float)sin(angle);
    }
  td_array c = td_array_of(cosines, TD_F32, TOKENS, HALF), s = td_array_of(sines, TD_F32, TOKENS, HALF);
  check(td_call(td_kernel_of(rotary),
                td_args(td_bind("x", &x), td_bind("cos", &c), td_bind("sin", &s), td_bind_new("out", &out)), &err));

  double difference = 0;
  for (int head = 0; head < TOKENS * HEADS; head++)
    for (int d = 0, at = head * 2 * HALF; d < HALF; d++, at++) {
      double re = get_element(&x, at), im = get_element(&x, at + HALF);
      difference =
          worse(difference, get_element(&out, at), re * cosines[head / HEADS][d] - im * sines[head / HEADS][d]);
      difference =
          worse(difference, get_element(&out, at + HALF), im * cosines[head / HEADS][d] + re * sines[head / HEADS][d]);
    }
  td_array_free(&x), td_array_free(&out);
  return verdict("rotary embedding", difference, 0x1.01p-11);
}
