/* The speed of the bit-exact model of the tensor cores on one core, against the plain loop that it replaces. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/ir/scalar.h"
#include "interp/tensor_core.h"

enum { M = 128, N = 256, K = 64, CALLS = 20, ROUNDS = 10 };
static float a[M * K], b[K * N], acc[M * N];

static void fill(float *values, int count, td_dtype dtype, td_bits key) {
  for (int i = 0; i < count; i++) {
    td_bits bits = td_scalar_eval((td_scalar_op){TD_OP_RANDOM_BITS, TD_U32, TD_U64}, (td_bits[]){key, (td_bits)i});
    values[i] = (float)td_bits_to_double(dtype, td_bits_from_double(dtype, (double)bits * 0x1p-30 - 2));
  }
}

/* With vectors as wide as the model's. Unless it is unrolled, its speed halves where it straddles a cache line. */
#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
plain_dot(void) {
  for (int i = 0; i < M; i++)
    for (int k = 0; k < K; k++)
#ifndef __clang__ /* which unrolls by itself, and with this would not vectorise */
#pragma GCC unroll 8
#endif
      for (int j = 0; j < N; j++) acc[i * N + j] += a[i * K + k] * b[k * N + j];
}

/* The tests hold the model to a card's bits. This shows that both contenders do the same work, within what tf32 drops:
   2^-9 of each product, which is below 4. */
static bool agree(td_dtype dtype, void *workspace) {
  static float modelled[M * N];
  memset(modelled, 0, sizeof modelled);
  memset(acc, 0, sizeof acc);
  td_tensor_core_dot(td_isa_chosen(), TD_UNIT_HOPPER, dtype, a, b, modelled, M, N, K, workspace);
  plain_dot();
  for (int i = 0; i < M * N; i++)
    if (!(fabsf(modelled[i] - acc[i]) <= K * 4 * 0x1p-9f)) return false;
  return true;
}

/* In G multiply-adds a second of CPU time, at best. With no workspace it times the plain loop. */
static double speed(td_dtype dtype, void *workspace) {
  double best = 0;
  for (int round = 0; round < ROUNDS; round++) {
    clock_t start = clock();
    for (int call = 0; call < CALLS; call++)
      if (workspace) td_tensor_core_dot(td_isa_chosen(), TD_UNIT_HOPPER, dtype, a, b, acc, M, N, K, workspace);
      else plain_dot();
    double rate = 1e-9 * CALLS * M * N * K * CLOCKS_PER_SEC / (double)(clock() - start);
    if (rate > best) best = rate;
  }
  return best;
}

int main(void) {
  static const td_dtype dtypes[] = {TD_F16, TD_BF16, TD_F32, TD_E4M3, TD_E5M2};
  void *workspace = malloc(td_tensor_core_workspace(M, K));
  if (!workspace) return 1;
  printf("Hopper's tensor core on one core, blocks of %d x %d x %d\n", M, N, K);
  for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
    fill(a, M * K, dtypes[i], 1);
    fill(b, K * N, dtypes[i], 2);
    const char *name = dtypes[i] == TD_F32 ? "tf32" : td_dtype_name(dtypes[i]);
    if (!agree(dtypes[i], workspace)) {
      fprintf(stderr, "%s: the model and the plain loop give different sums\n", name);
      free(workspace);
      return 1;
    }
    double model = speed(dtypes[i], workspace);
    printf("%-5s %5.1f G multiply-adds a second, %.2f of a plain f32 loop\n", name, model,
           model / speed(dtypes[i], NULL));
  }
  free(workspace);
  return 0;
}
