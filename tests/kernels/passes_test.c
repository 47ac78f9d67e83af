/* The optional passes only add speed: the four main kernels are right with any of them off. */
#include "examples/kernels/attention.h"
#include "tests/kernels/references.h"

static void four_kernels(const td_call_options *options) {
  test_note("gemm");
  td_array *a = NORMAL(ARRAY(TD_F16, 130, 328)), *b = NORMAL(ARRAY(TD_F16, 72, 328)), *out = ARRAY(TD_F16, 130, 72);
  harness_apply(TEST_HERE, td_operator_named("gemm"), td_args(BIND(a), BIND(b), BIND(out), td_bind("bm", 128)),
                options);
  EXPECT_GEMM(a, b, out);

  test_note("prelu");
  td_array *x = NORMAL(ARRAY(TD_F16, 5, 37, 7, 7)), *weight = NORMAL(ARRAY(TD_F16, 37));
  out = LIKE(x, TD_F16);
  harness_apply(TEST_HERE, td_operator_named("prelu"), td_args(BIND(x), BIND(weight), BIND(out)), options);
  EXPECT_PRELU(x, weight, out);

  test_note("softmax");
  x = NORMAL(ARRAY(TD_F16, 5, 1001)), out = LIKE(x, TD_F16);
  harness_apply(TEST_HERE, td_operator_named("softmax"), td_args(BIND(x), BIND(out)), options);
  EXPECT_SOFTMAX(x, -1, out);

  test_note("attention");
  td_array *q = NORMAL(ARRAY(TD_F16, 1, 140, 128)), *k = NORMAL(ARRAY(TD_F16, 1, 300, 128)),
           *v = NORMAL(LIKE(k, TD_F16));
  out = LIKE(q, TD_F16);
  harness_run(TEST_HERE, td_kernel_of(attention), td_args(BIND(q), BIND(k), BIND(v), BIND(out), td_bind("causal", 1)),
              options);
  EXPECT_ATTENTION(q, k, v, true, out);
}

#define WITHOUT(pass)                                               \
  MODE_TEST_IN(passes, without_##pass, IN_DEVICES | IN_COMPILE) {   \
    four_kernels(TD_OPTIONS(td_call_options, .passes_off = #pass)); \
  }

WITHOUT(peel)
WITHOUT(promote)
WITHOUT(simplify)
WITHOUT(version)
WITHOUT(pipeline)
WITHOUT(roles)
WITHOUT(all)
