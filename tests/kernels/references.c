#include "tests/kernels/references.h"

/* Which matrix of `array` goes with matrix number `batch` of `out`. */
static int64_t matrix_of(const td_array *array, const td_array *out, int64_t batch) {
  int64_t matrix = 0, step = 1;
  for (int d = 3; d <= array->rank; d++) {
    int64_t extent = array->shape[array->rank - d];
    matrix += batch % out->shape[out->rank - d] % extent * step;
    batch /= out->shape[out->rank - d], step *= extent;
  }
  return matrix;
}

/* Tensor cores truncate where others round, and Hopper's keep about 14 bits of a sum of 8-bit floats. */
static double relative_error_of_sum(td_dtype dtype) {
  if (dtype == TD_I8 || dtype == TD_U8) return 0;
  return dtype == TD_F64 ? 0x1p-49 : td_dtype_size(dtype) == 1 ? 0x1p-11 : 0x1p-20;
}

product reference_product(const td_array *a, const td_array *b, const td_array *out) {
  int64_t count = td_array_elements(out), depth = a->shape[a->rank - 1];
  int64_t m = a->shape[a->rank - 2], n = b->shape[b->rank - 2];
  size_t bytes = (size_t)(count + 1) * sizeof(double);
  product result = {test_alloc(bytes), test_alloc(bytes)};
  const double *lhs = harness_doubles(a), *rhs = harness_doubles(b);
  for (int64_t i = 0; i < count; i++) {
    const double *row = lhs + (matrix_of(a, out, i / n / m) * m + i / n % m) * depth;
    const double *column = rhs + (matrix_of(b, out, i / n / m) * n + i % n) * depth;
    double sum = 0, magnitude = 0;
    for (int64_t k = 0; k < depth; k++) sum += row[k] * column[k], magnitude += fabs(row[k] * column[k]);
    result.values[i] = sum;
    result.errors[i] = magnitude * relative_error_of_sum(a->dtype);
  }
  return result;
}

td_array *reference_transposed(const td_array *array) {
  td_array *view = VIEW(array, 0, array->rank, array->shape, array->rank, array->strides);
  for (int d = 1; d <= 2; d++) {
    view->shape[view->rank - d] = array->shape[view->rank - 3 + d];
    view->strides[view->rank - d] = array->strides[view->rank - 3 + d];
  }
  return view;
}

void reference_check_gemm(td_loc at, const td_array *a, const td_array *b, const td_array *out) {
  product p = reference_product(a, b, out);
  for (int64_t k = 0, count = td_array_elements(out); k < count; k++)
    harness_expect(at, "out", out, k, p.values[k], p.errors[k] + harness_half_step(out->dtype, p.values[k]));
}

void reference_check_prelu(td_loc at, const td_array *x, const td_array *weight, const td_array *out) {
  int64_t plane = reference_row(x, x->rank > 1, 0).step, weights = td_array_elements(weight);
  for (int64_t k = 0, count = td_array_elements(x); k < count; k++) {
    double value = get_element(x, k);
    if (value < 0)
      value = harness_rounded(x->dtype, value * harness_rounded(x->dtype, get_element(weight, k / plane % weights)));
    harness_expect(at, "out", out, k, value, 0);
  }
}

row_places reference_row(const td_array *array, int axis, int64_t row) {
  row_places places = {.step = 1, .length = 1, .row_count = 1};
  if (axis < 0) axis += array->rank;
  for (int d = 0; d < array->rank; d++) {
    if (d == axis) places.length = array->shape[d];
    else places.row_count *= array->shape[d];
    if (d > axis) places.step *= array->shape[d];
  }
  if (places.step) places.first = row / places.step * places.step * places.length + row % places.step;
  return places;
}

void reference_check_softmax(td_loc at, const td_array *x, int axis, const td_array *out) {
  const double *values = harness_doubles(x), precision = x->dtype == TD_F64 ? 0x1p-53 : 0x1p-24;
  for (int64_t r = 0; r < reference_row(x, axis, 0).row_count; r++) {
    row_places row = reference_row(x, axis, r);
    int64_t end = row.first + row.length * row.step;
    double top = -INFINITY, total = 0;
    for (int64_t k = row.first; k < end; k += row.step) top = fmax(top, values[k]);
    for (int64_t k = row.first; k < end; k += row.step) total += exp(values[k] - top);
    for (int64_t k = row.first; k < end; k += row.step) {
      /* Rounding x - top costs a step for each unit of it; the rest is for exp, the sum and the division. */
      double wanted = exp(values[k] - top) / total, steps = fmin(top - values[k], 800) + 8 + sqrt((double)row.length);
      harness_expect(at, "out", out, k, wanted, wanted * steps * precision + harness_half_step(out->dtype, wanted));
    }
  }
}

void reference_check_attention(td_loc at, const td_array *q, const td_array *k, const td_array *v, bool causal,
                               const td_array *out) {
  int64_t head = q->shape[q->rank - 1], queries = q->shape[q->rank - 2], keys = k->shape[k->rank - 2];
  int64_t group = q->rank > 2 ? q->shape[q->rank - 3] / k->shape[k->rank - 3] : 1;
  const double *qs = harness_doubles(q), *ks = harness_doubles(k), *vs = harness_doubles(v);
  double *weights = test_alloc((size_t)(keys + 1) * sizeof *weights);
  for (int64_t row = 0; row < td_array_elements(q) / head; row++) {
    int64_t first = row / queries / group * keys * head, seen = causal ? row % queries + 1 + keys - queries : keys;
    double total = 0;
    for (int64_t key = 0; key < seen; key++) {
      double score = 0;
      for (int64_t d = 0; d < head; d++) score += qs[row * head + d] * ks[first + key * head + d];
      total += weights[key] = exp(score / sqrt((double)head));
    }
    for (int64_t d = 0; d < head; d++) {
      double sum = 0, magnitude = 0;
      for (int64_t key = 0; key < seen; key++) {
        double term = weights[key] / total * vs[first + key * head + d];
        sum += term, magnitude += fabs(term);
      }
      /* Each weight is rounded to the dtype of v. */
      double error = harness_half_step(v->dtype, magnitude) + magnitude * 0x1p-17;
      harness_expect(at, "out", out, row * head + d, sum, error + harness_half_step(out->dtype, sum));
    }
  }
}
