/* What the CPU benchmark times: two kernels with no hint of any kind, and the loop that PReLU is held against. */
#ifndef BENCH_CPU_KERNELS_H
#define BENCH_CPU_KERNELS_H

#include "tandem/kernel.h"

enum { GEMM_BLOCK = 128, PRELU_BLOCK = 1024 };

#define WEIGHT 0.25f

/* out[M, N] = a[M, K] b[N, K]^T */
static inline void gemm(td_builder *b) {
  int side = GEMM_BLOCK;
  td_dtype dtype = td_operand_dtype(b, "a");
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, side));
  td_val j = td_parallel(b, td_cdiv(n, side));
  td_val step = td_sequential(b, td_cdiv(k, side));
  td_dims block = td_dims(side, side);
  td_ref lhs = td_input(b, "a", dtype, .shape = td_dims(m, k), .block = block, .index = td_dims(i, step));
  td_ref rhs = td_input(b, "b", dtype, .shape = td_dims(n, k), .block = block, .index = td_dims(j, step));
  td_ref out = td_output(b, "out", dtype, .shape = td_dims(m, n), .block = block, .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = block);

  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_cast(td_load(acc), dtype));
}

static inline void prelu(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, PRELU_BLOCK));
  td_ref in = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(PRELU_BLOCK), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(PRELU_BLOCK), .index = td_dims(i));
  td_val x = td_load(in);
  td_store(out, td_select(td_ge(x, 0), x, td_mul(td_scalar(b, "weight", TD_F32), x)));
}

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
fused_range(const float *x, float *out, int64_t count) {
#pragma omp simd
  for (int64_t n = 0; n < count; n++) out[n] = x[n] >= 0 ? x[n] : WEIGHT * x[n];
}

static inline void fused_prelu(const float *x, float *out, int64_t count, int threads) {
#pragma omp parallel for num_threads(threads)
  for (int part = 0; part < threads; part++) {
    int64_t first = count * part / threads, end = count * (part + 1) / threads;
    fused_range(x + first, out + first, end - first);
  }
}

#endif
