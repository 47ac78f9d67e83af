/* The derived tolerance passes honest reorderings, and catches small faults. A candidate here is another trace of the
   same kernel, picked by the parameter "twist". */
#include "core/base/integer.h"
#include "tests/diff/fixtures.h"

typedef enum twist { PLAIN, BACKWARDS, DROPS_A_STEP, ONE_ELEMENT_OFF, SKIPS_A_STORE } twist;

static td_resolved *resolved(td_kernel *kernel, const td_arg *args, twist t) {
  td_arg all[8] = {td_bind("twist", (int)t)};
  for (int i = 0; args[i].name; i++) all[i + 1] = args[i];
  td_resolved *call = test_alloc(sizeof *call);
  td_call_options options = {.size = sizeof options};
  CHECK_OK(td_device_open("interp", &options.on, ERR));
  CHECK_OK(td_resolve(kernel, all, &options, TD_TO_TUNE, call, ERR));
  return call;
}

static td_reference *reference_for(td_kernel *kernel, const td_arg *args) {
  td_reference *reference;
  CHECK_OK(td_reference_new(resolved(kernel, args, PLAIN), 0, &reference, ERR));
  test_defer(free_reference, reference);
  return reference;
}

/* A reordering may differ where nothing can be bounded, but never by more than a bound.
   The kernel is a new one, since a search among thousands of traces is slow. */
static void check_reordering(td_body_fn *body, const td_arg *args) {
  td_kernel *kernel;
  td_reference *reference;
  CHECK_OK(td_kernel_create(&(td_kernel_desc){.size = sizeof(td_kernel_desc), .body = body}, &kernel, ERR));
  td_status status = td_reference_new(resolved(kernel, args, PLAIN), 0, &reference, ERR);
  if (!status) status = td_reference_check(reference, resolved(kernel, args, BACKWARDS), ERR);
  if (status && reference && td_reference_was_inconclusive(reference)) status = TD_OK;
  td_reference_free(reference);
  td_kernel_free(kernel);
  CHECK_MSG(status == TD_OK, "%s", ERR->message);
}

static td_val reversed(td_builder *b, td_ref ref, int side) {
  return td_load(td_at(ref, TD_ALL, td_sub(side - 1, td_arange(b, side))));
}

static void twisted_gemm(td_builder *b) {
  twist t = (twist)td_param(b, "twist", PLAIN);
  td_dtype dtype = td_operand_dtype(b, "a");
  td_val m = td_size(b, "m"), k = td_size(b, "k"), steps = td_cdiv(k, 64);
  td_val i = td_parallel(b, td_cdiv(m, 32)), j = td_parallel(b, td_cdiv(m, 32)), step = td_sequential(b, steps);
  td_val at = t == BACKWARDS ? td_sub(td_sub(steps, 1), step) : step;
  td_ref lhs = td_input(b, "a", dtype, .shape = td_dims(m, k), .block = td_dims(32, 64), .index = td_dims(i, at));
  td_ref rhs = td_input(b, "b", dtype, .shape = td_dims(m, k), .block = td_dims(32, 64), .index = td_dims(j, at));
  td_ref out = td_output(b, "out", dtype, .shape = td_dims(m, m), .block = td_dims(32, 32), .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(32, 32));
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  TD_WHEN(td_ne(step, t == DROPS_A_STEP ? 17 : -1))
    td_store(acc, td_dot(td_load(lhs), td_transpose(td_load(rhs)), .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) {
    td_val tenth_of_rms = td_mul(td_sqrt(td_cast(k, TD_F32)), 0.1);
    if (t == ONE_ELEMENT_OFF) {
      TD_WHEN(td_eq(td_add(i, j), 0)) td_store(td_at(acc, 3, 5), td_add(td_load(td_at(acc, 3, 5)), tenth_of_rms));
    }
    td_store(out, td_cast(td_load(acc), dtype));
  }
}

static void check_gemm(td_dtype dtype, int m) {
  td_kernel *kernel = td_kernel_of(twisted_gemm);
  const td_arg *args = td_args(td_bind("a", NORMAL(dtype, m, 4096)), td_bind("b", NORMAL(dtype, m, 4096)));
  td_reference *reference = reference_for(kernel, args);
  test_note("%s", td_dtype_name(dtype));
  CHECK_OK(td_reference_check(reference, resolved(kernel, args, BACKWARDS), ERR));
  CHECK_ERROR(td_reference_check(reference, resolved(kernel, args, DROPS_A_STEP), ERR), TD_ERR_DIFFERENT, "all over");
  CHECK_ERROR(td_reference_check(reference, resolved(kernel, args, ONE_ELEMENT_OFF), ERR), TD_ERR_DIFFERENT,
              test_format(" 1 of %d elements are wrong", m * m));
  CHECK_CONTAINS(ERR->message, "[3, 5] is");
}

TEST(tolerance, of_a_gemm_passes_reordering_and_catches_small_faults) {
  check_gemm(TD_F16, 8);
  if (test_is_instrumented()) return;
  check_gemm(TD_BF16, 64);
  check_gemm(TD_F32, 64);
}

LARGE_TEST(tolerance, catches_one_element_in_a_million) { check_gemm(TD_F16, 1024); }

enum { ROWS = 8, SIDE = 500 };

/* Everything here depends on a sum whose order the twist reverses. */
static td_val after_a_sum(int which, td_val x, td_val sum) {
  td_val centred = td_sub(x, td_div(sum, SIDE));
  switch (which) {
  case 0: return td_div(td_exp(centred), td_sum(td_exp(centred), .axes = td_axes(1), .keep_dims = true));
  case 1: return td_mul(centred, td_rsqrt(td_sum(td_mul(centred, centred), .axes = td_axes(1), .keep_dims = true)));
  case 2: return td_cast(td_cast(centred, TD_BF16), TD_F32);
  case 3: return td_cast(td_cast(td_mul(centred, 1000), TD_I32), TD_F32);
  case 4: return td_select(td_lt(td_mul(td_div(x, sum), sum), x), td_add(centred, 0.001), centred);
  case 5: return td_cumsum(centred, 1);
  case 6: return td_cummax(td_floor(td_mul(centred, 4096)), 1);
  case 7: return td_cumprod(td_fma(td_sin(centred), 0.01, 1), 1);
  case 8: return td_mod(td_mul(centred, 100), 0.75);
  default: return td_log(td_add(td_abs(td_tanh(centred)), 1));
  }
}

static void twisted_rows(td_builder *b) {
  twist t = (twist)td_param(b, "twist", PLAIN);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(ROWS, SIDE), .block = td_dims(ROWS, SIDE));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(ROWS, SIDE), .block = td_dims(ROWS, SIDE));
  td_val terms = t == BACKWARDS ? reversed(b, x, SIDE) : td_load(x);
  td_val sum = td_sum(terms, .axes = td_axes(1), .keep_dims = true);
  if (t == DROPS_A_STEP) sum = td_sub(sum, td_expand(td_load(td_at(x, TD_ALL, 0)), 1));
  td_store(out, after_a_sum(td_param(b, "which", 0), td_load(x), sum));
}

TEST(tolerance, carries_through_every_kind_of_op) {
  td_kernel *kernel = td_kernel_of(twisted_rows);
  for (int which = 0; which < 10; which++) {
    test_note("case %d", which);
    const td_arg *args = td_args(td_bind("x", normal_array(TD_F32, 3, TD_SHAPE(ROWS, SIDE))), td_bind("which", which));
    td_reference *reference = reference_for(kernel, args);
    CHECK_OK(td_reference_check(reference, resolved(kernel, args, BACKWARDS), ERR));
    /* A softmax does not depend on its shift. */
    CHECK_ERROR(td_reference_check(reference, resolved(kernel, args, DROPS_A_STEP), ERR),
                which ? TD_ERR_DIFFERENT : TD_OK, "");
  }
}

enum { VALUES = 2048 };

/* Sums of three terms, two of which are large and cancel, so that the order moves them by many ULPs. */
static td_val unsteady(td_builder *b, td_ref x, int which, bool backwards) {
  td_val row = td_load(td_at(x, which)), large = td_mul(td_load(td_at(x, 3)), td_param(b, "large", 0));
  td_val pair[] = {td_expand(row, 1), td_expand(large, 1)};
  td_val terms = td_concat(td_concat(pair[backwards], pair[!backwards], 1), td_neg(pair[1]), 1);
  return td_cast(td_sum(terms, .axes = td_axes(1)), (td_dtype)td_param(b, "dtype", 0));
}

static void twisted_op(td_builder *b) {
  td_op op = (td_op)td_param(b, "op", 0);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(4, VALUES), .block = td_dims(4, VALUES));
  td_val args[3];
  for (int i = 0; i < 3; i++) args[i] = unsteady(b, x, i, td_param(b, "twist", PLAIN) == BACKWARDS);
  if (op == TD_OP_SELECT) args[0] = td_lt(args[0], args[1]);
  td_val result = op == TD_OP_CAST      ? td_cast(td_mul(args[0], 16), TD_I8)
                  : op == TD_OP_BITCAST ? td_cast(td_bitcast(td_cast(args[0], TD_F16), TD_U16), TD_F32)
                                        : td_trace_op(TEST_HERE, td_ops[op].name, args, td_ops[op].arity);
  td_store(td_output(b, "out", td_dtype_of(result), .shape = td_dims(VALUES), .block = td_dims(VALUES)), result);
}

/* Else the two tests below would prove nothing. */
TEST(tolerance, the_unsteady_sum_depends_on_its_order) {
  td_array *x = NORMAL(TD_F32, 4, VALUES), *sums[] = {NORMAL(TD_F32, VALUES), NORMAL(TD_F32, VALUES)};
  for (int t = PLAIN; t <= BACKWARDS; t++) {
    const td_arg *args = td_args(td_bind("x", x), td_bind("out", sums[t]), td_bind("op", (int)TD_OP_NEG),
                                 td_bind("dtype", (int)TD_F32), td_bind("large", 1 << 10), td_bind("twist", t));
    CHECK_OK(td_call(td_kernel_of(twisted_op), args, ERR, .on = td_device_at(0)));
  }
  int moved = 0;
  for (int i = 0; i < VALUES; i++) moved += get_element(sums[PLAIN], i) != get_element(sums[BACKWARDS], i);
  CHECK(moved > VALUES / 2);
}

TEST(tolerance, covers_what_each_op_makes_of_a_difference) {
  static const td_dtype dtypes[] = {TD_F32, TD_F16, TD_E5M2, TD_F64, TD_I32};
  td_array *x = NORMAL(TD_F32, 4, VALUES);
  for (td_op op = TD_OP_NONE; op < TD_OP_COUNT; op++)
    for (int i = 0; i < (test_is_instrumented() ? 1 : 3 * TD_COUNT(dtypes)); i++) {
      td_dtype dtype = dtypes[i / 3];
      if (!td_dtype_in(dtype, td_ops[op].dtypes)) continue;
      const td_arg *args = td_args(td_bind("x", x), td_bind("op", (int)op), td_bind("dtype", (int)dtype),
                                   td_bind("large", 4 << i % 3 * 11));
      test_note("%s of %s, round %d", td_ops[op].name, td_dtype_name(dtype), i % 3);
      check_reordering(twisted_op, args);
    }
}

TEST(tolerance, does_not_pass_a_difference_that_it_cannot_bound) {
  td_kernel *kernel = td_kernel_of(twisted_op);
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 4, VALUES)), td_bind("op", (int)TD_OP_BITCAST),
                               td_bind("dtype", (int)TD_F32), td_bind("large", 1 << 15));
  td_reference *reference = reference_for(kernel, args);
  CHECK_ERROR(td_reference_check(reference, resolved(kernel, args, BACKWARDS), ERR), TD_ERR_UNSUPPORTED, "");
  CHECK(td_reference_was_inconclusive(reference));
  CHECK_OK(td_reference_check(reference, resolved(kernel, args, PLAIN), ERR));
  CHECK(!td_reference_was_inconclusive(reference));
}

static td_dtype any_dtype_in(unsigned set) {
  td_dtype dtype;
  do dtype = (td_dtype)test_random_int(TD_BOOL, TD_DTYPE_COUNT - 1);
  while (!td_dtype_in(dtype, set));
  return dtype;
}

/* One op on `x`, and on `other` if it takes more. Both are [n, 4]. */
static td_val any_step(td_val x, td_val other) {
  static const char *const scans[] = {"sum", "prod", "max"};
  td_op op;
  do op = (td_op)test_random_int(TD_OP_NONE + 1, TD_OP_COUNT - 1);
  while (op != TD_OP_SCAN && op != TD_OP_DOT && !td_is_elementwise(op));
  if (op == TD_OP_SCAN) return td_trace_scan(TEST_HERE, scans[test_random() % 3], x, 1);
  if (op == TD_OP_DOT) {
    td_dtype dtype = any_dtype_in(1u << TD_F16 | 1u << TD_F32 | 1u << TD_I8);
    return td_dot(td_cast(x, dtype), td_cast(td_slice(other, td_ds(0, 4), TD_ALL), dtype));
  }
  if (op == TD_OP_BITCAST) return td_bitcast(td_cast(x, TD_F16), TD_I16);
  if (op == TD_OP_CAST || test_random() % 4 == 0) return td_cast(x, any_dtype_in(TD_ANY));
  td_dtype dtype = td_dtype_in(td_dtype_of(x), td_ops[op].dtypes) ? td_dtype_of(x) : any_dtype_in(td_ops[op].dtypes);
  td_val args[] = {td_cast(other, dtype), td_cast(other, dtype), td_cast(other, dtype)};
  args[test_random_int(0, td_ops[op].arity - 1)] = td_cast(x, dtype);
  if (op == TD_OP_SELECT) args[0] = td_cast(args[0], TD_BOOL);
  return td_trace_op(TEST_HERE, td_ops[op].name, args, td_ops[op].arity);
}

static void twisted_chain(td_builder *b) {
  test_seed((uint64_t)td_param(b, "seed", 0));
  td_ref in = td_input(b, "x", TD_F32, .shape = td_dims(4, VALUES), .block = td_dims(4, VALUES));
  td_val x = td_reshape(unsteady(b, in, 0, td_param(b, "twist", PLAIN) == BACKWARDS), td_dims(-1, 4));
  td_val other = td_reshape(td_mul(td_load(td_at(in, 1)), 50), td_dims(-1, 4));
  x = td_mul(x, test_random() % 2 ? 1 : 100);
  for (int steps = 0; steps < 3; steps++) x = any_step(x, other);
  td_store(td_output(b, "out", td_dtype_of(x), .shape = td_shape_of(x), .block = td_shape_of(x)), x);
}

/* Some differences show only a few ops later: an integer wraps around, or a zero has the other sign. */
TEST(tolerance, covers_chains_of_ops) {
  td_array *x = NORMAL(TD_F32, 4, VALUES);
  for (int seed = 0; seed < (test_is_instrumented() ? 10 : 2500); seed++) {
    const td_arg *args = td_args(td_bind("x", x), td_bind("seed", seed), td_bind("dtype", (int)TD_F32),
                                 td_bind("large", 1 << (10 + seed % 3 * 5)));
    test_note("seed %d", seed);
    check_reordering(twisted_chain, args);
  }
}

static void twisted_folds(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(1, 4), .block = td_dims(1, 4));
  td_val terms = td_load(x);
  /* Not reversed, since the interpreter's tree on four terms is its own mirror image. */
  if (td_param(b, "twist", PLAIN) == BACKWARDS)
    terms = td_reshape(td_transpose(td_reshape(terms, td_dims(2, 2))), td_dims(1, 4));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(3), .block = td_dims(3));
  td_store(td_at(out, 0), td_sum(terms));
  td_store(td_at(out, 1), td_prod(terms));
  td_store(td_at(out, 2), td_sum(td_dot(terms, td_full(b, TD_F32, td_dims(4, 1), 1))));
}

TEST(tolerance, allows_for_orders_that_overflow_or_underflow) {
  static float rows[][4] = {{3e38f, 3e38f, -3e38f, -1e38f},
                            {1e-30f, 1e-30f, 1e30f, 1},
                            {1e30f, 1e30f, 1e-30f, 0},
                            {1e-30f, 1e-30f, 1, INFINITY},
                            {-3e38f, -3e38f, 1, INFINITY}};
  for (int i = 0; i < TD_COUNT(rows); i++) {
    td_array x = td_array_of(rows[i], TD_F32, 1, 4);
    const td_arg *args = td_args(td_bind("x", &x));
    test_note("row %d", i);
    check_reordering(twisted_folds, args);
  }
}

static void dot_of_subnormals(td_builder *b) {
  td_dims square = td_dims(16, 16);
  td_val x = td_load(td_input(b, "x", TD_F16, .shape = square, .block = square));
  td_val sums = td_load(td_input(b, "sums", TD_F32, .shape = square, .block = square));
  td_val least = td_cast(td_full(b, TD_F32, square, 0x1p-24), TD_F16);
  td_store(td_output(b, "out", TD_F32, .shape = square, .block = square),
           td_dot(least, x, .acc = td_mul(sums, 0x1p-24)));
}

/* The products place the tensor core's grid 2^10 above their own size, so the accumulator loses that much more. */
TEST(tolerance, allows_for_subnormals_on_tensor_cores) {
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F16, 16, 16)), td_bind("sums", NORMAL(TD_F32, 16, 16)),
                               td_bind("out", NORMAL(TD_F32, 16, 16)));
  td_device *device;
  CHECK_OK(td_device_open("interp", &device, ERR));
  CHECK_OK(td_diff(td_kernel_of(dot_of_subnormals), args, ERR, .skip_cause = true,
                   .call = TD_OPTIONS(td_call_options, .on = device, .like = "sm_90a")));
}

static void twisted_alias(td_builder *b) {
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(ROWS, SIDE), .block = td_dims(ROWS, SIDE));
  td_ref y = td_output(b, "y", TD_F32, .shape = td_dims(ROWS, SIDE), .block = td_dims(ROWS, SIDE), .alias = "x");
  td_val terms = td_param(b, "twist", PLAIN) == BACKWARDS ? reversed(b, x, SIDE) : td_load(x);
  td_store(y, td_sum(terms, .axes = td_axes(1), .keep_dims = true));
  td_store(y, td_neg(td_load(x)));
}

TEST(tolerance, follows_a_value_through_an_alias) {
  check_reordering(twisted_alias, td_args(td_bind("x", NORMAL(TD_F32, ROWS, SIDE))));
}

static void twisted_relu(td_builder *b) {
  twist t = (twist)td_param(b, "twist", PLAIN);
  td_val n = td_size(b, "n"), i = td_parallel(b, td_cdiv(n, 16));
  td_val x = td_load(td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(16), .index = td_dims(i)));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(n), .block = td_dims(16), .index = td_dims(i));
  td_val y = t == ONE_ELEMENT_OFF ? td_mul(td_max(x, 0), 1 + 0x1p-23) : td_max(x, 0);
  TD_WHEN(td_ne(i, t == SKIPS_A_STORE ? 6 : -1)) td_store(out, y);
}

TEST(tolerance, is_zero_where_nothing_can_differ) {
  td_kernel *kernel = td_kernel_of(twisted_relu);
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, 100)));
  CHECK_ERROR(td_reference_check(reference_for(kernel, args), resolved(kernel, args, ONE_ELEMENT_OFF), ERR),
              TD_ERR_DIFFERENT, "ULPs");
}

TEST(tolerance, a_missed_store_shows_though_the_output_held_the_right_values) {
  td_kernel *kernel = td_kernel_of(twisted_relu);
  td_array zeros = td_array_of(test_alloc(400), TD_F32, 100);
  const td_arg *args = td_args(td_bind("x", normal_array(TD_F32, -100, TD_SHAPE(100))), td_bind("out", &zeros));
  CHECK_ERROR(td_reference_check(reference_for(kernel, args), resolved(kernel, args, SKIPS_A_STORE), ERR),
              TD_ERR_DIFFERENT,
              "never stored by the device; only in blocks that hang over the array's edge; only at 96 to 99");
}

TEST(tolerance, a_missed_store_shows_outside_the_sample) {
  td_kernel *kernel = td_kernel_of(twisted_relu);
  td_array zeros = td_array_of(test_alloc(4000), TD_F32, 1000);
  const td_arg *args = td_args(td_bind("x", normal_array(TD_F32, -100, TD_SHAPE(1000))), td_bind("out", &zeros));
  td_reference *reference;
  CHECK_OK(td_reference_new(resolved(kernel, args, PLAIN), 2, &reference, ERR));
  test_defer(free_reference, reference);
  CHECK_OK(td_reference_check(reference, resolved(kernel, args, PLAIN), ERR));
  CHECK_ERROR(td_reference_check(reference, resolved(kernel, args, SKIPS_A_STORE), ERR), TD_ERR_DIFFERENT, "96 to 111");
}
