/* The ready ops give the interpreter's bits on every device, and the interpreter gives the bits that an H100 did. */
#include <stdlib.h>

#include "tandem/npy.h"
#include "tandem/ops.h"
#include "tests/diff/fixtures.h"
#include "tests/support/cleanups.h"

static void check_exact(const char *name, const char *op, const td_arg *args) {
  td_plan *plan = test_alloc(sizeof *plan);
  test_note("%s", name);
  CHECK_OK(td_operator_plan(td_operator_named(op), args, plan, ERR));
  CHECK_OK(td_diff(plan->kernel, plan->args, ERR, IN_THIS_MODE, .exact = true));
}

/* The first of `args` is the output. */
typedef void check_fn(const char *name, const char *op, const td_arg *args);

static void check_gemm(check_fn *check, td_dtype dtype, int m, int n, int k) {
  td_dtype result = td_dtype_size(dtype) == 1 ? TD_BF16 : dtype;
  td_arg out = td_bind("out", NORMAL(result, m, n)), a = td_bind("a", NORMAL(dtype, m, k));
  td_arg b = td_bind("b", NORMAL(dtype, n, k));
  const char *name = test_format("gemm_%s_%d", td_dtype_name(dtype), m);
  check(name, "gemm", td_args(out, a, b, td_bind("fast_accum", 1)));
  if (result != dtype && check == check_exact) check(test_format("%s_promoted", name), "gemm", td_args(out, a, b));
}

static void check_rows(check_fn *check, td_dtype dtype, int rows, int length) {
  td_arg out = td_bind("out", NORMAL(dtype, rows, length)), x = td_bind("x", NORMAL(dtype, rows, length));
  td_arg weight = td_bind("weight", NORMAL(dtype, length)), bias = td_bind("bias", NORMAL(dtype, length));
  check("prelu", "prelu", td_args(out, x, weight));
  check("softmax", "softmax", td_args(out, x, td_bind("exact", 1)));
  if (check == check_exact) check("default softmax", "softmax", td_args(out, x));
  check("layer_norm", "layer_norm", td_args(out, x, weight, bias));
}

static void check_attention(check_fn *check, int heads, int queries, int keys, int head) {
  td_arg out = td_bind("out", NORMAL(TD_F16, 1, heads, queries, head));
  td_arg q = td_bind("q", NORMAL(TD_F16, 1, heads, queries, head));
  td_arg k = td_bind("k", NORMAL(TD_F16, 1, heads, keys, head));
  td_arg v = td_bind("v", NORMAL(TD_F16, 1, heads, keys, head));
  check("attention", "attention", td_args(out, q, k, v, td_bind("causal", 1), td_bind("exact", 1)));
  if (check == check_exact) check("default attention", "attention", td_args(out, q, k, v));
}

static void check_small_cases(check_fn *check) {
  check_gemm(check, TD_F16, 1, 256, 4096);
  check_gemm(check, TD_F16, 17, 64, 4096);
  check_gemm(check, TD_BF16, 130, 40, 300);
  check_gemm(check, TD_E4M3, 70, 32, 512);
  check_rows(check, TD_F32, 3, 777);
  check_attention(check, 1, 70, 300, 64);
}

MODE_TEST_IN(exact_ops, at_small_sizes, IN_DEVICES) {
  skip_unless_dots_are_exact();
  check_small_cases(check_exact);
  check_rows(check_exact, TD_F16, 3, 777);
}

MODE_TEST_IN(exact_ops, of_a_language_model, IN_CUDA) {
  skip_unless_dots_are_exact();
  td_arg q = td_bind("q", NORMAL(TD_F16, 1, 2, 70, 64)), k = td_bind("k", NORMAL(TD_F16, 1, 1, 150, 64));
  td_arg v = td_bind("v", NORMAL(TD_F16, 1, 1, 150, 64)), grad = td_bind("grad", NORMAL(TD_F16, 1, 2, 70, 64));
  td_arg lse = td_bind("lse", NORMAL(TD_F32, 1, 2, 70)), delta = td_bind("delta", NORMAL(TD_F32, 1, 2, 70));
  td_arg out = td_bind("out", NORMAL(TD_F16, 1, 2, 70, 64)), parts = td_bind("parts", NORMAL(TD_F32, 3, 1, 2, 70, 64));
  td_arg part_lse = td_bind("lse", NORMAL(TD_F32, 3, 1, 2, 70));
  check_exact("invariant", "attention", td_args(q, k, v, out, td_bind("invariant", 1), td_bind("window", 99)));
  check_exact("merge", "attention_merge", td_args(parts, part_lse, out));
  check_exact(
      "dq", "attention_backward_q",
      td_args(q, k, v, td_bind("o", out.value.array), lse, grad, delta, td_bind("dq", NORMAL(TD_F16, 1, 2, 70, 64))));
  check_exact("dk and dv", "attention_backward_kv",
              td_args(q, k, v, delta, lse, grad, td_bind("dk", NORMAL(TD_F16, 1, 1, 150, 64)),
                      td_bind("dv", NORMAL(TD_F16, 1, 1, 150, 64))));
  check_exact("block scales", "scaled_gemm",
              td_args(td_bind("a", NORMAL(TD_E4M3, 70, 256)), td_bind("b", NORMAL(TD_E4M3, 64, 256)),
                      td_bind("a_scale", NORMAL(TD_F32, 70, 2)), td_bind("b_scale", NORMAL(TD_F32, 1, 2)),
                      td_bind("out", NORMAL(TD_BF16, 70, 64))));
}

LARGE_MODE_TEST_IN(exact_ops, at_full_size, IN_CUDA) {
  skip_unless_dots_are_exact();
  static const int rows[] = {1, 17, 969, 2048};
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) check_gemm(check_exact, TD_F16, rows[i], 2048, 4096);
  check_rows(check_exact, TD_F16, 1024, 4097);
  check_attention(check_exact, 4, 1024, 1024, 128);
}

/* On an sm_90a device, TEST_RECORD=FOLDER writes the files anew: do that when a change moves the order of a sum. */
static void check_recorded(const char *name, const char *op, const td_arg *args) {
  const td_array *out = args[0].value.array;
  const char *folder = getenv("TEST_RECORD"), *path = test_format("tests/diff/h100/%s.npy", name);
  test_note("%s", name);
  CHECK_OK(td_apply(td_operator_named(op), args, ERR, .like = "sm_90a"));
  if (folder && test_mode_is(IN_GPU)) {
    CHECK_OK(td_npy_save(test_format("%s/%s.npy", folder, name), out, ERR));
    return;
  }
  td_array *recorded = test_alloc(sizeof *recorded);
  test_defer(test_free_array, recorded);
  CHECK_OK(td_npy_load(path, recorded, ERR));
  CHECK_INT(td_array_elements(recorded), td_array_elements(out));
  CHECK_BYTES(out->data, recorded->data, (size_t)(td_array_elements(out) * td_dtype_size(out->dtype)));
}

MODE_TEST_IN(exact_ops, give_the_bits_recorded_from_an_h100, IN_INTERP | IN_GPU | IN_SIM90) {
  const char *target = td_device_describe(test_device())->target;
  if (target && strcmp(target, "sm_90a") != 0) SKIP("%s adds in another order", target);
  if (test_is_instrumented()) check_gemm(check_recorded, TD_F16, 1, 256, 4096);
  else check_small_cases(check_recorded);
}
