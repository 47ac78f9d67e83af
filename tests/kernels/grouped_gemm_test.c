/* The grouped GEMM and the one with block scales. Small integers and scales that are powers of two make sums exact. */
#include "tests/kernels/harness.h"

#include <math.h>

typedef struct product {
  td_array *a, *b, *group_ends, *a_rows, *out_rows, *scale, *a_scale, *b_scale;
} product;

static td_array *small(td_array *array) {
  for (int64_t n = 0; n < td_array_elements(array); n++) set_element(array, n, (double)test_random_int(-2, 2));
  return array;
}

static td_array *powers(td_array *array) {
  for (int64_t n = 0; n < td_array_elements(array); n++) set_element(array, n, ldexp(1, (int)test_random_int(-2, 2)));
  return array;
}

static void check(product p, int bm) {
  int64_t m = (p.a_rows ? p.a_rows : p.a)->shape[0], n = p.b->shape[p.b->rank - 2], depth = p.a->shape[1];
  td_dtype dtype = td_dtype_size(p.a->dtype) > 1 ? p.a->dtype : TD_BF16;
  td_array *out = CONSTANT(ARRAY(dtype, m, n), 77);
  td_arg args[12] = {BIND(out)}, *next = args + 1;
  if (p.a) *next++ = td_bind("a", p.a);
  if (p.b) *next++ = td_bind("b", p.b);
  if (p.group_ends) *next++ = td_bind("group_ends", p.group_ends);
  if (p.a_rows) *next++ = td_bind("a_rows", p.a_rows);
  if (p.out_rows) *next++ = td_bind("out_rows", p.out_rows);
  if (p.scale) *next++ = td_bind("scale", p.scale);
  if (p.a_scale) *next++ = td_bind("a_scale", p.a_scale);
  if (p.b_scale) *next++ = td_bind("b_scale", p.b_scale);
  if (bm) *next++ = BIND(bm), *next++ = td_bind("bn", 128);
  double *wanted = harness_doubles(out), *a = harness_doubles(p.a), *b = harness_doubles(p.b);
  harness_apply(TEST_HERE, td_operator_named(p.group_ends ? "grouped_gemm" : "scaled_gemm"), args, NULL);

  for (int64_t i = 0, g = 0; i < m; i++) {
    while (p.group_ends && g < p.b->shape[0] && (double)i >= AT(p.group_ends, g)) g++;
    if (p.group_ends && g == p.b->shape[0]) break;
    int64_t from = p.a_rows ? (int64_t)AT(p.a_rows, i) : i, to = p.out_rows ? (int64_t)AT(p.out_rows, i) : i;
    for (int64_t j = 0; j < n; j++) {
      double sum = 0;
      for (int64_t first = 0; first < depth; first += 128) {
        double part = 0;
        for (int64_t e = first; e < first + 128 && e < depth; e++)
          part += a[from * depth + e] * b[(g * n + j) * depth + e];
        if (p.a_scale)
          part *= AT(p.a_scale, from, first / 128) *
                  AT(p.b_scale, g, p.b_scale->shape[p.b->rank - 2] == n ? j : j / 128, first / 128);
        sum += part;
      }
      wanted[to * n + j] = harness_rounded(dtype, sum * (p.scale ? AT(p.scale, to) : 1));
    }
  }
  EXPECT_EACH(out, wanted[k]);
}

MODE_TEST(scaled_gemm, blocks_of_weights) {
  check((product){.a = small(ARRAY(TD_E4M3, 140, 304)),
                  small(ARRAY(TD_E4M3, 200, 304)),
                  .a_scale = powers(ARRAY(TD_F32, 140, 3)),
                  .b_scale = powers(ARRAY(TD_F32, 2, 3))},
        128);
}

#define IN_FEW (IN_INTERP | IN_CHECKED | IN_CUDA)

MODE_TEST_IN(scaled_gemm, few_rows_and_a_scale_for_each_row_of_weights, IN_FEW) {
  check((product){.a = small(ARRAY(TD_E5M2, 3, 256)),
                  small(ARRAY(TD_E5M2, 70, 256)),
                  .a_scale = powers(LAID_OUT(TRANSPOSED, TD_F32, 3, 2)),
                  .b_scale = powers(ARRAY(TD_F32, 70, 2))},
        0);
}

MODE_TEST(grouped_gemm, gathers_and_scatters) {
  check((product){.a = small(ARRAY(TD_BF16, 50, 136)),
                  small(ARRAY(TD_BF16, 5, 72, 136)),
                  VALUES(ARRAY(TD_I32, 5), 0, 3, 3, 140, 195),
                  UNIFORM(ARRAY(TD_I32, 200), 0, 49),
                  harness_ramp(ARRAY(TD_I64, 200), 199, -1),
                  powers(ARRAY(TD_F32, 200))},
        128);
}

MODE_TEST_IN(grouped_gemm, rows_in_place, IN_FEW) {
  check((product){.a = small(ARRAY(TD_F16, 90, 64)),
                  small(ARRAY(TD_F16, 3, 130, 64)),
                  VALUES(ARRAY(TD_I64, 3), 16, 17, 90)},
        0);
}

MODE_TEST_IN(grouped_gemm, with_block_scales, IN_FEW) {
  check((product){.a = small(ARRAY(TD_E4M3, 30, 256)),
                  small(ARRAY(TD_E4M3, 2, 136, 256)),
                  VALUES(ARRAY(TD_I32, 2), 70, 100),
                  UNIFORM(ARRAY(TD_I32, 100), 0, 29),
                  .a_scale = powers(ARRAY(TD_F32, 30, 2)),
                  .b_scale = powers(ARRAY(TD_F32, 2, 2, 2))},
        64);
}

MODE_TEST_IN(grouped_gemm, many_groups_and_none, IN_INTERP | IN_CHECKED | IN_CUDA) {
  check((product){.a = small(ARRAY(TD_F32, 210, 9)),
                  small(ARRAY(TD_F32, 70, 5, 9)),
                  harness_ramp(ARRAY(TD_I32, 70), 3, 3)},
        0);
  check((product){.a = small(ARRAY(TD_F32, 20, 9)), ARRAY(TD_F32, 0, 5, 9), ARRAY(TD_I32, 0)}, 0);
  check((product){.a = ARRAY(TD_F32, 0, 9), small(ARRAY(TD_F32, 1, 5, 9)), CONSTANT(ARRAY(TD_I32, 1), 0)}, 0);
  check((product){.a = ARRAY(TD_F32, 4, 0), ARRAY(TD_F32, 1, 5, 0), CONSTANT(ARRAY(TD_I32, 1), 4)}, 0);
}

TEST(grouped_gemm, indices_on_the_host_are_checked_at_each_call) {
  td_array *a = small(ARRAY(TD_F32, 4, 8)), *b = small(ARRAY(TD_F32, 3, 5, 8)), *out = ARRAY(TD_F32, 4, 5);
  td_array *group_ends = VALUES(ARRAY(TD_I32, 3), 1, 2, 3), *rows = VALUES(ARRAY(TD_I64, 4), 2, 0, 3, -1);
#define WITH(name, ...) td_apply(td_operator_named(name), td_args(BIND(a), BIND(b), BIND(group_ends), __VA_ARGS__), ERR)
  CHECK_OK(WITH("gemm", BIND(out)));
  CHECK_OK(WITH("grouped_gemm", BIND(out), td_bind("out_rows", rows)));
  set_element(rows, 2, 2);
  CHECK_ERROR(WITH("grouped_gemm", BIND(out), td_bind("out_rows", rows)), TD_ERR_ARGUMENT, "out_rows[2] is 2");
  CHECK_OK(WITH("grouped_gemm", BIND(out), td_bind("a_rows", rows)));
  set_element(group_ends, 2, 4);
  CHECK_ERROR(WITH("grouped_gemm", BIND(out), td_bind("a_rows", rows)), TD_ERR_ARGUMENT, "a_rows[3] is -1");
  set_element(group_ends, 2, 5);
  CHECK_ERROR(WITH("grouped_gemm", BIND(out)), TD_ERR_ARGUMENT, "group_ends[2] is 5");
  set_element(group_ends, 2, 1);
  CHECK_ERROR(WITH("grouped_gemm", BIND(out)), TD_ERR_ARGUMENT, "running sums");
  CHECK_ERROR(WITH("gemm", BIND(out)), TD_ERR_ARGUMENT, "running sums");
}

/* Nothing refuses them on a device, so the plan is made of good ends. The checked mode would report a race. */
MODE_TEST_IN(grouped_gemm, ends_out_of_order_give_each_row_one_group, IN_CHECKED) {
  td_array *a = CONSTANT(ARRAY(TD_F32, 90, 1), 1), *b = harness_ramp(ARRAY(TD_F32, 5, 1, 1), 1, 1);
  td_array *group_ends = CONSTANT(ARRAY(TD_I32, 5), 0), *out = CONSTANT(ARRAY(TD_F32, 90, 1), 0);
  td_plan plan;
  CHECK_OK(td_operator_plan(td_operator_named("grouped_gemm"), td_args(BIND(a), BIND(b), BIND(group_ends), BIND(out)),
                            &plan, ERR));
  VALUES(group_ends, 70, 20, 100, 40, 80);
  CHECK_OK(td_call(plan.kernel, plan.args, ERR, .on = test_device()));
  EXPECT_EACH(out, k < 20 ? 1 : k < 40 ? 3 : k < 80 ? 5 : 0);
}

TEST(grouped_gemm, errors) {
  td_array *a = ARRAY(TD_E4M3, 4, 256), *b = ARRAY(TD_E4M3, 300, 256), *out = ARRAY(TD_BF16, 4, 300),
           *a_scale = ARRAY(TD_F32, 4, 2);
  CHECK_ERROR(td_scaled_gemm(a, b, a_scale, ARRAY(TD_F32, 2, 2), out, ERR), TD_ERR_ARGUMENT, "[3, 2]");
  CHECK_ERROR(td_scaled_gemm(a, b, ARRAY(TD_F16, 4, 2), ARRAY(TD_F32, 3, 2), out, ERR), TD_ERR_ARGUMENT,
              "\"a_scale\" is f16");
  CHECK_ERROR(td_grouped_gemm(a, b, ARRAY(TD_I32, 1), out, ERR), TD_ERR_ARGUMENT, "[groups, N, K]");
  CHECK_ERROR(td_grouped_gemm(a, ARRAY(TD_E4M3, 2, 300, 256), ARRAY(TD_I32, 1), out, ERR), TD_ERR_ARGUMENT,
              "\"group_ends\" is i32[1]");
}
