/* GPT-2 at batch 1, with a key-value cache. Anything that fails ends the program. */
#ifndef EXAMPLES_GPT2_MODEL_H
#define EXAMPLES_GPT2_MODEL_H

#include "tandem.h"

enum { HEAD_SIZE = 64, MAX_LAYERS = 96 };

/* Of a layer norm, or of a linear layer, whose weight is [outputs, inputs]. */
typedef struct weights {
  td_array weight, bias;
} weights;

typedef struct layer {
  weights attention_norm, qkv, attention_out, mlp_norm, mlp_in, mlp_out;
  td_array cache; /* [context, 3 * width]: the projection stores each token's q, k and v straight here */
} layer;

typedef struct model {
  /* The caller sets these three. */
  td_call_options options;
  td_dtype dtype;
  bool exact; /* use no _approx op, so that every mode can give the same bits */

  int64_t vocabulary, context, width;
  int layer_count;
  td_array words, places;
  layer layers[MAX_LAYERS];
  weights final_norm;
  td_array stream, normed, attended, hidden; /* a row for each token */
  td_operator *gemm_with_gelu, *gemm_with_residual;
} model;

/* From FOLDER/model.safetensors; or, for "seed:N", with the smallest GPT-2's shapes and weights drawn from that seed.
 */
void model_load(model *m, const char *source);
void model_free(model *m);

/* Queues the work that feeds `count` of the i64 `tokens` from `first` on, stores the last one's `logits`, which are
   [1, vocabulary], and appends the likeliest token. The host never waits for it. */
void model_step(model *m, const td_array *tokens, int64_t first, int64_t count, const td_array *logits);

/* Some of an array along its first axis. */
static inline td_array rows_of(td_array array, int64_t first, int64_t count) {
  array.offset += first * array.strides[0] * td_dtype_size(array.dtype);
  array.shape[0] = count;
  return array;
}

#endif
