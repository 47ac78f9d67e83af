/* A program with an exported GEMM, the CUDA driver and nothing else. It multiplies small whole numbers, so each result
   is exact, for aligned and unaligned operands. With an argument it only launches. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gemm.h>

enum { N = 200, K = 136, MOST_ROWS = 969, ELEMENTS = (MOST_ROWS + 1) * N };

static _Noreturn void quit(const char *why) {
  puts(why);
  exit(EXIT_FAILURE);
}

static void (*function_named(const char *name))(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY), *found = driver ? dlsym(driver, name) : NULL;
  void (*function)(void);
  if (!found) quit(name);
  memcpy(&function, &found, sizeof found);
  return function;
}

#define DRIVER(name, types, ...) \
  if (((int(*) types)function_named(#name))(__VA_ARGS__)) quit(#name " failed")

/* A whole number under 2048, as an f16. */
static uint16_t half(int value) {
  int magnitude = abs(value), exponent = 0;
  if (!value) return 0;
  while (magnitude >> (exponent + 1)) exponent++;
  return (uint16_t)((value < 0) << 15 | (exponent + 15) << 10 | (magnitude << (10 - exponent) & 1023));
}

static int value_at(int64_t index) { return (int)((uint64_t)index * 2654435761u >> 13 & 3) - 1; }

static uint16_t host[ELEMENTS];

static int count_wrong(const gemm_array *a, int64_t skip, const gemm_array *out) {
  int wrong = 0;
  DRIVER(cuMemcpyDtoHAsync_v2, (void *, void *, size_t, void *), host, out->data, sizeof host, NULL);
  DRIVER(cuStreamSynchronize, (void *), NULL);
  for (int64_t at = 0; at < a->shape[0] * N; at++) {
    int sum = 0;
    for (int k = 0; k < K; k++) sum += value_at(skip + at / N * a->strides[0] + k) * value_at(at % N * K + k);
    wrong += host[at] != half(sum) && (sum || host[at] != 0x8000);
  }
  return wrong;
}

/* The output lies over the first operand, which is read as it was. */
static void multiply_over_an_input(uint16_t *inputs, uint16_t *outputs, bool checks) {
  gemm_array a = {outputs, {MOST_ROWS, K}, {K, 1}}, b = {inputs, {N, K}, {K, 1}},
             out = {outputs, {MOST_ROWS, N}, {N, 1}};
  DRIVER(cuMemcpyDtoDAsync_v2, (void *, void *, size_t, void *), outputs, inputs, sizeof host, NULL);
  const char *failure = gemm(&a, &b, &out, NULL);
  if (failure) quit(failure);
  if (checks && count_wrong(&a, 0, &out)) quit("wrong results over an input");
}

int main(int count, char **words) {
  (void)words;
  void *context;
  uint16_t *inputs, *outputs;
  DRIVER(cuInit, (unsigned), 0);
  DRIVER(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
  DRIVER(cuCtxPushCurrent_v2, (void *), context);
  DRIVER(cuMemAlloc_v2, (uint16_t **, size_t), &inputs, sizeof host);
  DRIVER(cuMemAlloc_v2, (uint16_t **, size_t), &outputs, sizeof host);
  for (int at = 0; at < ELEMENTS; at++) host[at] = half(value_at(at));
  DRIVER(cuMemcpyHtoDAsync_v2, (void *, void *, size_t, void *), inputs, host, sizeof host, NULL);

  const int rows[] = {MOST_ROWS, 17, 1, 0};
  for (int round = 0; round < 8; round++) {
    int m = rows[round / 2], skip = round % 2;
    gemm_array a = {inputs + skip, {m, K}, {K + skip, 1}}, b = {inputs, {N, K}, {K, 1}},
               out = {outputs, {m, N}, {N, 1}};
    const char *failure = gemm(&a, &b, &out, NULL);
    if (failure) quit(failure);
    if (count == 1 && count_wrong(&a, skip, &out)) quit(skip ? "wrong results when unaligned" : "wrong results");
  }
  multiply_over_an_input(inputs, outputs, count == 1);
  gemm_unload();
  puts("done");
  return 0;
}
