/* What the examples share: stopping at an error, a clock, random arrays, and a verdict. */
#ifndef EXAMPLES_SUPPORT_H
#define EXAMPLES_SUPPORT_H

#include "examples/elements.h"
#include "tandem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static td_error err;

__attribute__((format(printf, 1, 2))) static inline _Noreturn void stop(const char *format, ...) {
  va_list values;
  va_start(values, format);
  vfprintf(stderr, format, values);
  va_end(values);
  fputc('\n', stderr);
  exit(EXIT_FAILURE);
}

static inline void check(td_status status) {
  if (status != TD_OK) stop("%s", err.message);
}

/* In seconds. */
static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* random_array(TD_F16, TD_SHAPE(rows, columns)) is on the host, and uniform from -1 to 1. */
static inline td_array random_array(td_dtype dtype, int rank, const int64_t *shape) {
  static uint64_t state = 1;
  td_array array;
  check(td_array_alloc(NULL, dtype, rank, shape, &array, &err));
  td_array flat = td_array_of(array.data, dtype, td_array_elements(&array));
  for (int64_t i = 0; i < flat.shape[0]; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    set_element(&flat, i, (double)(state >> 11) * 0x1p-52 - 1);
  }
  return array;
}

/* The larger of `so_far` and the difference. A NaN sticks. */
static inline double worse(double so_far, double got, double wanted) {
  return isnan(so_far) || fabs(got - wanted) <= so_far ? so_far : fabs(got - wanted);
}

/* The sum over k of a[i, k] b[j, k]. The last axis of each is k, and the others count as one. */
static inline double dot_of_rows(const td_array *a, int64_t i, const td_array *b, int64_t j) {
  int64_t depth = a->shape[a->rank - 1];
  double sum = 0;
  for (int64_t k = 0; k < depth; k++) sum += get_element(a, i * depth + k) * get_element(b, j * depth + k);
  return sum;
}

/* Prints the outcome, and returns an exit status. */
static inline int verdict(const char *what, double difference, double allowed) {
  bool passed = difference <= allowed;
  printf("%s: %s, at most %.2g from a plain f64 loop\n", what, passed ? "right" : "WRONG", difference);
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif
