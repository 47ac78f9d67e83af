/* Three GEMMs as a user would write them. Nothing in them asks for TMA, tensor cores or a pipeline. */
#ifndef EXAMPLES_KERNELS_GEMM_H
#define EXAMPLES_KERNELS_GEMM_H

#include "tandem/kernel.h"

/* out[M, N] = a[M, K] b[N, K]^T */
static inline void gemm_plain(td_builder *b) {
  int bm = td_param(b, "bm", 128), bn = td_param(b, "bn", 256), bk = td_param(b, "bk", 64);
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, bm));
  td_val j = td_parallel(b, td_cdiv(n, bn));
  td_val step = td_sequential(b, td_max(td_cdiv(k, bk), 1));

  td_ref lhs = td_input(b, "a", TD_F16, .shape = td_dims(m, k), .block = td_dims(bm, bk), .index = td_dims(i, step));
  td_ref rhs = td_input(b, "b", TD_F16, .shape = td_dims(n, k), .block = td_dims(bn, bk), .index = td_dims(j, step));
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(m, n), .block = td_dims(bm, bn), .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bm, bn));

  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_cast(td_load(acc), TD_F16));
}

/* out[M, N] = relu(a[M, K] b[N, K]^T + bias[N]) */
static inline void gemm_bias_relu(td_builder *b) {
  int bm = td_param(b, "bm", 128), bn = td_param(b, "bn", 256), bk = td_param(b, "bk", 64);
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, bm));
  td_val j = td_parallel(b, td_cdiv(n, bn));
  td_val step = td_sequential(b, td_max(td_cdiv(k, bk), 1));

  td_ref lhs = td_input(b, "a", TD_F16, .shape = td_dims(m, k), .block = td_dims(bm, bk), .index = td_dims(i, step));
  td_ref rhs = td_input(b, "b", TD_F16, .shape = td_dims(n, k), .block = td_dims(bn, bk), .index = td_dims(j, step));
  td_ref bias = td_input(b, "bias", TD_F16, .shape = td_dims(n), .block = td_dims(bn), .index = td_dims(j));
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(m, n), .block = td_dims(bm, bn), .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bm, bn));

  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) {
    td_val biased = td_add(td_load(acc), td_cast(td_load(bias), TD_F32));
    td_store(out, td_cast(td_max(biased, 0), TD_F16));
  }
}

/* out[M, N] = a[M, K] b[K, N] */
static inline void gemm_kn(td_builder *b) {
  int bm = td_param(b, "bm", 128), bn = td_param(b, "bn", 256), bk = td_param(b, "bk", 64);
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, bm));
  td_val j = td_parallel(b, td_cdiv(n, bn));
  td_val step = td_sequential(b, td_max(td_cdiv(k, bk), 1));

  td_ref lhs = td_input(b, "a", TD_F16, .shape = td_dims(m, k), .block = td_dims(bm, bk), .index = td_dims(i, step));
  td_ref rhs = td_input(b, "b", TD_F16, .shape = td_dims(k, n), .block = td_dims(bk, bn), .index = td_dims(step, j));
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(m, n), .block = td_dims(bm, bn), .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(bm, bn));

  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_load(rhs), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_cast(td_load(acc), TD_F16));
}

#endif
