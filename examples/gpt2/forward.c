/* The model's arithmetic. */
#include "examples/gpt2/kernels.h"
#include "examples/gpt2/model.h"
#include "examples/support.h"

#define APPLY(m, op, ...) check(td_apply_with(op, td_args(__VA_ARGS__), &(m)->options, &err))
#define CALL(m, body, ...) check(td_call_with(td_kernel_of(body), td_args(__VA_ARGS__), &(m)->options, &err))
#define LINEAR(w, in, out) \
  td_bind("a", in), td_bind("b", &(w)->weight), td_bind("bias", &(w)->bias), td_bind("out", out)

static td_array normalise(model *m, const weights *norm, const td_array *x) {
  td_array out = rows_of(m->normed, 0, x->shape[0]);
  APPLY(m, td_operator_named("layer_norm"), td_bind("x", x), td_bind("weight", &norm->weight),
        td_bind("bias", &norm->bias), td_bind("out", &out));
  return out;
}

/* out = linear(layer_norm(x)), and then GELU if asked. */
static void project(model *m, const weights *norm, const weights *w, bool activates, const td_array *x,
                    const td_array *out) {
  td_arg exact = activates ? td_bind("exact", m->exact) : (td_arg){0}; /* an empty argument ends the list */
  if (x->shape[0] == 1) {
    CALL(m, linear_for_one_token, LINEAR(w, x, out), td_bind("gain", &norm->weight), td_bind("shift", &norm->bias),
         td_bind("gelu", activates), exact);
    return;
  }
  td_array normed = normalise(m, norm, x);
  APPLY(m, activates ? m->gemm_with_gelu : td_operator_named("gemm"), LINEAR(w, &normed, out), exact);
}

/* stream += linear(x) */
static void add_projection(model *m, const weights *w, const td_array *x, const td_array *stream) {
  if (x->shape[0] == 1) CALL(m, linear_for_one_token, LINEAR(w, x, stream), td_bind("residual", stream));
  else APPLY(m, m->gemm_with_residual, LINEAR(w, x, stream), td_bind("residual", stream));
}

/* Views `width` columns of [tokens, ...], from number `part * width` on, as [1, heads, tokens, head size]. */
static td_array heads_of(const model *m, td_array rows, int part) {
  td_array view = td_array_of(rows.data, rows.dtype, 1, m->width / HEAD_SIZE, rows.shape[0], HEAD_SIZE);
  view.device = rows.device;
  view.offset = rows.offset + part * m->width * td_dtype_size(rows.dtype);
  view.strides[1] = HEAD_SIZE, view.strides[2] = rows.strides[0];
  return view;
}

static void run_layer(model *m, const layer *l, int64_t first, const td_array *stream) {
  int64_t count = stream->shape[0];
  td_array fresh = rows_of(l->cache, first, count), seen = rows_of(l->cache, 0, first + count);
  td_array attended = rows_of(m->attended, 0, count), hidden = rows_of(m->hidden, 0, count);
  td_array q = heads_of(m, fresh, 0), k = heads_of(m, seen, 1), v = heads_of(m, seen, 2),
           out = heads_of(m, attended, 0);

  project(m, &l->attention_norm, &l->qkv, false, stream, &fresh);
  APPLY(m, td_operator_named("attention"), td_bind("q", &q), td_bind("k", &k), td_bind("v", &v), td_bind("out", &out),
        td_bind("causal", 1), td_bind("exact", m->exact));
  add_projection(m, &l->attention_out, &attended, stream);
  project(m, &l->mlp_norm, &l->mlp_in, true, stream, &hidden);
  add_projection(m, &l->mlp_out, &hidden, stream);
}

void model_step(model *m, const td_array *tokens, int64_t first, int64_t count, const td_array *logits) {
  td_array fed = rows_of(*tokens, first, count), places = rows_of(m->places, first, count),
           stream = rows_of(m->stream, 0, count);
  CALL(m, embed, td_bind("tokens", &fed), td_bind("words", &m->words), td_bind("places", &places),
       td_bind("out", &stream));
  for (int i = 0; i < m->layer_count; i++) run_layer(m, &m->layers[i], first, &stream);

  td_array last = rows_of(stream, count - 1, 1), normed = normalise(m, &m->final_norm, &last);
  td_array next = rows_of(*tokens, first + count, 1);
  CALL(m, linear_for_one_token, td_bind("a", &normed), td_bind("b", &m->words), td_bind("out", logits),
       td_bind("rows", 16));
  APPLY(m, td_operator_named("argmax"), td_bind("x", logits), td_bind("out", &next));
}
