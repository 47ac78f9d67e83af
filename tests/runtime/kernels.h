/* Small kernels for the tests of the runtime. */
#ifndef TESTS_RUNTIME_KERNELS_H
#define TESTS_RUNTIME_KERNELS_H

#include "tandem/kernel.h"
#include "tests/support/cleanups.h"
#include "tests/support/modes.h"

/* out = x + 1, for f32 arrays of one axis. With `in_place`, out is an alias of x. */
static inline void add_one(td_builder *b) {
  int block = td_param(b, "block", 32);
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, block));
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(block), .index = td_dims(i));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(block), .index = td_dims(i),
                         .alias = td_param(b, "in_place", 0) ? "x" : NULL);
  td_store(out, td_add(td_load(x), 1));
}

/* Adds 1 to out, f32 [1]. */
static inline void count_calls(td_builder *b) {
  td_atomic_add(td_output(b, "out", TD_F32, .shape = td_dims(1), .partial = true), 1);
}

/* A kernel that has traced nothing, and lasts until the case ends. */
static inline td_kernel *fresh_kernel(td_body_fn *body, const char *name) {
  td_kernel *kernel;
  CHECK_OK(td_kernel_new(body, &kernel, ERR, .name = name));
  test_defer(test_free_kernel, kernel);
  return kernel;
}

/* 1, 2, 3 and so on, on `device` or for NULL on the host, until the case ends. */
static inline td_array *counting(td_device *device, int count) {
  float *values = test_alloc((size_t)count * sizeof *values + 1);
  for (int n = 0; n < count; n++) values[n] = (float)(n + 1);
  td_array host = td_array_of(values, TD_F32, count), *array = test_alloc(sizeof *array);
  CHECK_OK(td_array_clone(device, &host, array, ERR));
  test_defer(test_free_array, array);
  return array;
}

/* Checks that an array anywhere counts up from `first`. */
static inline void check_counts_from(const td_array *array, float first) {
  td_array host;
  CHECK_OK(td_array_clone(NULL, array, &host, ERR));
  int64_t n = 0;
  while (n < host.shape[0] && ((float *)host.data)[n] == first + (float)n) n++;
  float found = n < host.shape[0] ? ((float *)host.data)[n] : 0;
  td_array_free(&host);
  CHECK_MSG(n == array->shape[0], "element %d is %g, not %g", (int)n, found, first + (float)n);
}

#endif
