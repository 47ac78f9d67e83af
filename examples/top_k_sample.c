/* A top-k sampler. It runs on a GPU if there is one, or where TANDEM_MODE says. */
#include "examples/kernels/top_k_sample.h"
#include "examples/support.h"

enum { ROWS = 4, TOKENS = 50257, K = 40 };

/* Takes the row's greatest logit K times over, which spoils the row. */
static int plain_sample(float *logits, const float *noise, float temperature) {
  int winner = 0;
  float best_score = -INFINITY;
  for (int rank = 0; rank < K; rank++) {
    int best = 0;
    for (int token = 1; token < TOKENS; token++)
      if (logits[token] > logits[best]) best = token;
    float score = logits[best] / temperature + noise[rank];
    if (score > best_score) best_score = score, winner = best;
    logits[best] = -INFINITY;
  }
  return winner;
}

int main(void) {
  td_array logits = random_array(TD_F32, TD_SHAPE(ROWS, TOKENS)), noise = random_array(TD_F32, TD_SHAPE(ROWS, K)), out;
  float(*rows)[TOKENS] = logits.data, (*gumbel)[K] = noise.data;
  for (int row = 0; row < ROWS; row++)
    for (int rank = 0; rank < K; rank++) gumbel[row][rank] = -logf(-logf(fabsf(gumbel[row][rank])));
  check(td_call(td_kernel_of(top_k_sample),
                td_args(td_bind("logits", &logits), td_bind("noise", &noise), td_bind("temperature", 0.5),
                        td_bind_new("out", &out)),
                &err));

  double difference = 0;
  for (int row = 0; row < ROWS; row++)
    difference = worse(difference, get_element(&out, row), plain_sample(rows[row], gumbel[row], 0.5f));
  td_array_free(&logits), td_array_free(&noise), td_array_free(&out);
  return verdict("top-k sampler", difference, 0);
}
