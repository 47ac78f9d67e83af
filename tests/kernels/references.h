/* Plain f64 loops that check the results of the operators and the examples. */
#ifndef TESTS_KERNELS_REFERENCES_H
#define TESTS_KERNELS_REFERENCES_H

#include "tests/kernels/harness.h"

/* For each element of `out`: the sum over k of a[.., m, k] b[.., n, k], and how far a sum in another order, in the
   accumulator's precision, may be from it. */
typedef struct product {
  double *values, *errors;
} product;
product reference_product(const td_array *a, const td_array *b, const td_array *out);
/* A view with the last two axes swapped. */
td_array *reference_transposed(const td_array *array);

void reference_check_gemm(td_loc at, const td_array *a, const td_array *b, const td_array *out);
void reference_check_prelu(td_loc at, const td_array *x, const td_array *weight, const td_array *out);
void reference_check_softmax(td_loc at, const td_array *x, int axis, const td_array *out);
/* q and out are [.., heads, queries, head]. k and v may have fewer heads, each shared by a group. */
void reference_check_attention(td_loc at, const td_array *q, const td_array *k, const td_array *v, bool causal,
                               const td_array *out);
#define EXPECT_GEMM(...) reference_check_gemm(TEST_HERE, __VA_ARGS__)
#define EXPECT_PRELU(...) reference_check_prelu(TEST_HERE, __VA_ARGS__)
#define EXPECT_SOFTMAX(...) reference_check_softmax(TEST_HERE, __VA_ARGS__)
#define EXPECT_ATTENTION(...) reference_check_attention(TEST_HERE, __VA_ARGS__)

/* Where the elements of row number `row` along an axis are, in row-major order. */
typedef struct row_places {
  int64_t first, step, length, row_count;
} row_places;
row_places reference_row(const td_array *array, int axis, int64_t row);

#endif
