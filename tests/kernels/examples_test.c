/* The examples' rotary embedding, cross-entropy, int4 GEMM, selective scan and sampler, against plain f64 loops. */
#include "examples/kernels/cross_entropy.h"
#include "examples/kernels/gemm_int4.h"
#include "examples/kernels/rotary.h"
#include "examples/kernels/selective_scan.h"
#include "examples/kernels/top_k_sample.h"
#include "tests/kernels/harness.h"

static double turned(const td_array *x, const td_array *cosines, const td_array *sines, int64_t k) {
  int64_t half = cosines->shape[1], d = k % (2 * half), angle = k / (2 * half) / x->shape[1] * half + d % half;
  double other = d < half ? -get_element(x, k + half) : get_element(x, k - half);
  return get_element(x, k) * get_element(cosines, angle) + other * get_element(sines, angle);
}

MODE_TEST(examples, rotary_turns_ragged_heads) {
  td_array *x = UNIFORM(LAID_OUT(INSET, TD_F16, 5, 19, 48), -1, 1), *out = LIKE(x, TD_F16);
  td_array *cosines = UNIFORM(ARRAY(TD_F32, 5, 24), -1, 1), *sines = UNIFORM(ARRAY(TD_F32, 5, 24), -1, 1);
  RUN(rotary, BIND(x), td_bind("cos", cosines), td_bind("sin", sines), BIND(out), td_bind("bt", 2));
  EXPECT_NEAR(out, turned(x, cosines, sines, k), harness_half_step(TD_F16, turned(x, cosines, sines, k)) + 0x1p-22);
}

MODE_TEST(examples, cross_entropy_survives_large_and_masked_logits) {
  enum { ROWS = 4, CLASSES = 1031 };
  td_array *logits = UNIFORM(ARRAY(TD_BF16, ROWS, CLASSES), 990, 1010), *out = LIKE(logits, TD_BF16),
           *loss = ARRAY(TD_F32, ROWS);
  td_array *targets = VALUES(ARRAY(TD_I32, ROWS), 600, -100, 0, CLASSES - 1);
  for (int n = 0; n < 512; n++) set_element(logits, n, -INFINITY);
  RUN(cross_entropy, BIND(logits), BIND(targets), BIND(loss), BIND(out), td_bind("piece", 512));
  for (int row = 0; row < ROWS; row++) {
    int target = (int)AT(targets, row);
    double total = 0;
    for (int n = 0; n < CLASSES; n++) total += exp(AT(logits, row, n) - 1000);
    CHECK_NEAR(AT(loss, row), target < 0 ? 0 : log(total) - (AT(logits, row, target) - 1000), 1e-5);
    for (int n = 0; n < CLASSES; n++) {
      double wanted = target < 0 ? 0 : exp(AT(logits, row, n) - 1000) / total - (n == target);
      CHECK_NEAR(AT(out, row, n), wanted, harness_half_step(TD_BF16, wanted) + 1e-5 * fabs(wanted));
    }
  }
}

static double int4_product(const td_array *a, const td_array *packed, const td_array *scales, int64_t i, int64_t j) {
  double sum = 0;
  for (int64_t k = 0; k < a->shape[1]; k++) {
    int byte = (int)AT(packed, j, k / INT4_GROUP * INT4_BYTES + k % INT4_BYTES),
        level = k / INT4_BYTES % 2 ? byte >> 4 : byte & 15;
    sum += AT(a, i, k) * (level - 8) * AT(scales, j, k / INT4_GROUP);
  }
  return sum;
}

/* Small integers and scales keep every sum exact in f32, whatever its order. */
MODE_TEST(examples, gemm_int4_unpacks_both_halves_of_each_byte) {
  enum { N = 70, GROUPS = 3 };
  td_array *packed = UNIFORM(ARRAY(TD_U8, N, GROUPS * INT4_BYTES), 0, 255), *scales = ARRAY(TD_F16, N, GROUPS);
  for (int n = 0; n < N * GROUPS; n++) set_element(scales, n, (double)test_random_int(-4, 4) / 4);
  for (int m = 3; m <= 19; m += 16) {
    td_array *a = ARRAY(TD_F16, m, GROUPS * INT4_GROUP), *out = ARRAY(TD_F16, m, N);
    for (int64_t n = 0; n < td_array_elements(a); n++) set_element(a, n, (double)test_random_int(-3, 3));
    RUN(gemm_int4, BIND(a), BIND(packed), BIND(scales), BIND(out));
    EXPECT_EACH(out, harness_rounded(TD_F16, int4_product(a, packed, scales, k / N, k % N)));
  }
}

MODE_TEST(examples, selective_scan_carries_its_state_over_ragged_blocks) {
  enum { BATCH = 2, CHANNELS = 5, TIME = 15, STATES = 4 };
  td_array *x = NORMAL(ARRAY(TD_F32, BATCH, CHANNELS, TIME)), *delta = NORMAL(LIKE(x, TD_F32)), *out = LIKE(x, TD_F32);
  td_array *b = NORMAL(ARRAY(TD_F32, BATCH, TIME, STATES)), *c = NORMAL(LIKE(b, TD_F32));
  td_array *a_log = NORMAL(ARRAY(TD_F32, CHANNELS, STATES));
  RUN(selective_scan, BIND(x), BIND(delta), BIND(a_log), BIND(b), BIND(c), BIND(out), td_bind("bc", 4),
      td_bind("bt", 6));
  for (int row = 0; row < BATCH * CHANNELS; row++) {
    double h[STATES] = {0};
    for (int t = 0, n = row / CHANNELS, d = row % CHANNELS; t < TIME; t++) {
      double step = log1p(exp(AT(delta, n, d, t))), sum = 0;
      for (int s = 0; s < STATES; s++) {
        h[s] = exp(-step * exp(AT(a_log, d, s))) * h[s] + step * AT(x, n, d, t) * AT(b, n, t, s);
        sum += h[s] * AT(c, n, t, s);
      }
      CHECK_NEAR(AT(out, n, d, t), sum, 1e-4);
    }
  }
}

MODE_TEST(examples, top_k_sample_draws_among_the_greatest) {
  td_array *logits = UNIFORM(ARRAY(TD_F16, 3, 75), -9, -5), *out = ARRAY(TD_I32, 3);
  td_array *noise = VALUES(ARRAY(TD_F32, 3, 3), 0, 0, 0, 0, 3, 0, 0, 0, 5);
  static const int best[] = {74, 10, 33}; /* the first two share a column */
  for (int n = 0; n < 9; n++) set_element(logits, n / 3 * 75 + best[n % 3], -1 - n % 3);
  RUN(top_k_sample, BIND(logits), BIND(noise), BIND(out), td_bind("temperature", 0.5), td_bind("columns", 16),
      td_bind("lines", 2));
  EXPECT_EACH(out, best[k]);
}
