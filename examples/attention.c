/* Attention, causal and not. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/attention.h"
#include "examples/support.h"

enum { HEADS = 2, QUERIES = 150, KEYS = 280, HEAD = 128 };

static double difference_from_loop(const td_array *q, const td_array *k, const td_array *v, const td_array *out,
                                   bool causal) {
  double difference = 0;
  for (int row = 0; row < HEADS * QUERIES; row++) {
    int first = row / QUERIES * KEYS, seen = causal ? row % QUERIES + 1 + KEYS - QUERIES : KEYS;
    double sums[HEAD] = {0}, total = 0;
    for (int key = first; key < first + seen; key++) {
      double weight = exp(dot_of_rows(q, row, k, key) / sqrt(HEAD));
      total += weight;
      for (int d = 0; d < HEAD; d++) sums[d] += weight * get_element(v, key * HEAD + d);
    }
    for (int d = 0; d < HEAD; d++) difference = worse(difference, get_element(out, row * HEAD + d), sums[d] / total);
  }
  return difference;
}

int main(void) {
  td_array q = random_array(TD_F16, TD_SHAPE(HEADS, QUERIES, HEAD)), out;
  td_array k = random_array(TD_F16, TD_SHAPE(HEADS, KEYS, HEAD)), v = random_array(TD_F16, TD_SHAPE(HEADS, KEYS, HEAD));
  int status = EXIT_SUCCESS;
  for (int causal = 0; causal <= 1; causal++) {
    check(td_call(td_kernel_of(attention),
                  td_args(td_bind("q", &q), td_bind("k", &k), td_bind("v", &v), td_bind_new("out", &out),
                          td_bind("causal", causal)),
                  &err));
    status |=
        verdict(causal ? "causal attention" : "attention", difference_from_loop(&q, &k, &v, &out, causal), 0x1p-11);
    td_array_free(&out);
  }
  td_array_free(&q), td_array_free(&k), td_array_free(&v);
  return status;
}
