/* The pointwise template, and what all operators share. */
#include "tests/kernels/harness.h"
#include "tests/support/cleanups.h"

static void add(td_builder *b, const td_val *in, td_val *out, const void *user) {
  (void)b, (void)user;
  out[0] = td_add(in[0], in[1]);
}

static td_operator *make(const td_pointwise_desc *desc) {
  td_operator *op;
  CHECK_OK(td_pointwise_create(desc, &op, ERR));
  test_defer(test_free_operator, op);
  return op;
}
#define MAKE(...) make(TD_OPTIONS(td_pointwise_desc, __VA_ARGS__))

static td_operator *make_add(void) { return MAKE(.body = add, .name = "add", .inputs = {"x", "y"}); }

static td_array output_of(td_operator *op, const td_arg *args) {
  td_array out;
  CHECK_OK(td_operator_output(op, args, "out", &out, ERR));
  return out;
}

static td_array *check_add(td_operator *op, const td_array *x, const td_array *y, array_layout layout) {
  td_array wanted = output_of(op, td_args(BIND(x), BIND(y)));
  td_array *out = harness_array(wanted.dtype, layout, wanted.rank, wanted.shape);
  harness_apply(TEST_HERE, op, td_args(BIND(x), BIND(y), BIND(out)), NULL);
  EXPECT_EACH(out, harness_rounded(out->dtype, harness_broadcast_at(x, out, k) + harness_broadcast_at(y, out, k)));
  return out;
}

/* The inputs of PyTorch's own sweep. */
typedef enum kind {
  IS_DENSE,
  IS_TRANSPOSED,
  STRIDED,
  BROADCAST1,
  BROADCAST2,
  BROADCAST3,
  DOUBLE,
  INT,
  KIND_COUNT
} kind;

static td_array *sweep_input(kind which, td_dtype dtype) {
  switch (which) {
  case IS_DENSE: return NORMAL(ARRAY(dtype, 10, 10));
  case IS_TRANSPOSED: return NORMAL(LAID_OUT(TRANSPOSED, dtype, 10, 10));
  case STRIDED: return NORMAL(VIEW(ARRAY(dtype, 20, 30), 310, LIST(10, 10), LIST(30, 2)));
  case BROADCAST1: return NORMAL(ARRAY(dtype, 10));
  case BROADCAST2: return NORMAL(ARRAY(dtype, 1, 10, 1));
  case BROADCAST3: return NORMAL(ARRAY(dtype, 1));
  case DOUBLE: return NORMAL(ARRAY(TD_F64, 10, 10));
  default: return COUNTING(ARRAY(TD_I32, 10));
  }
}

static void sweep(kind first, td_dtype dtype) {
  td_operator *op = make_add();
  for (kind second = IS_DENSE; second < KIND_COUNT; second++) {
    test_note("kinds %d and %d in %s", first, second, td_dtype_name(dtype));
    td_array *x = sweep_input(first, dtype), *y = sweep_input(second, dtype), *out = check_add(op, x, y, DENSE);
    CHECK_INT(out->dtype, first == DOUBLE || second == DOUBLE ? TD_F64
                          : first == INT && second == INT     ? TD_I32
                                                              : dtype);
    CHECK_INT(out->rank, x->rank > y->rank ? x->rank : y->rank);
  }
}

/* PyTorch repeats the sweep in f16 on GPUs. */
#define SWEEP(name, first)                         \
  MODE_TEST(sweep, name) { sweep(first, TD_F32); } \
  MODE_TEST_IN(sweep, name##_f16, IN_INTERP | IN_CHECKED | IN_CUDA) { sweep(first, TD_F16); }

SWEEP(dense, IS_DENSE)
SWEEP(transposed, IS_TRANSPOSED)
SWEEP(strided, STRIDED)
SWEEP(broadcast1, BROADCAST1)
SWEEP(broadcast2, BROADCAST2)
SWEEP(broadcast3, BROADCAST3)
SWEEP(f64, DOUBLE)
SWEEP(i32, INT)

MODE_TEST(pointwise, tiles_across_a_transpose) {
  check_add(make_add(), NORMAL(ARRAY(TD_F16, 2, 70, 136)), NORMAL(LAID_OUT(TRANSPOSED, TD_F16, 70, 136)), DENSE);
}

MODE_TEST(pointwise, eight_axes_that_do_not_merge) {
  td_array *x = NORMAL(ARRAY(TD_F32, 2, 1, 3, 1, 2, 1, 2, 1)), *y = NORMAL(ARRAY(TD_F32, 2, 1, 2, 1, 3, 1, 3));
  check_add(make_add(), x, y, DENSE);
  check_add(make_add(), x, y, INSET);
}

static td_array *random_operand(int rank, const int64_t *shape) {
  int64_t own[TD_MAX_RANK];
  int own_rank = test_random_int(0, 3) ? rank : (int)test_random_int(0, rank);
  for (int d = 0; d < own_rank; d++) own[d] = test_random_int(0, 3) ? shape[rank - own_rank + d] : 1;
  td_array *array =
      UNIFORM(harness_array(TD_I16, (array_layout)test_random_int(0, LAYOUT_COUNT - 1), own_rank, own), -999, 999);
  if (own_rank && !test_random_int(0, 5)) array->strides[test_random_int(0, own_rank - 1)] = 0;
  return array;
}

static void add_random_layouts(int count) {
  static const int64_t extents[] = {0, 1, 1, 2, 2, 3, 3, 5, 8, 16, 17};
  td_operator *op = make_add();
  for (int i = 0; i < count; i++) {
    test_note("draw %d", i);
    int64_t shape[TD_MAX_RANK];
    int rank = (int)test_random_int(0, 5);
    for (int d = 0; d < rank; d++) shape[d] = extents[test_random_int(i % 8 != 0, rank > 3 ? 8 : 10)];
    td_array *x = random_operand(rank, shape), *y = random_operand(rank, shape);
    check_add(op, x, y, test_random_int(0, 1) ? DENSE : (array_layout)test_random_int(0, LAYOUT_COUNT - 1));
  }
}

MODE_TEST_IN(pointwise, random_layouts, IN_INTERP | IN_CHECKED) {
  add_random_layouts(test_is_instrumented() ? 30 : 400);
}
LARGE_MODE_TEST_IN(pointwise, random_layouts_on_devices, IN_DEVICES) { add_random_layouts(100); }

static void pick_and_compare(td_builder *b, const td_val *in, td_val *out, const void *user) {
  (void)b;
  out[0] = td_select(in[0], td_div(in[1], in[2]), *(const double *)user);
  out[1] = td_lt(in[1], in[2]);
}

MODE_TEST(pointwise, conditions_numbers_and_two_outputs) {
  static const double otherwise = -1;
  td_operator *op = MAKE(.body = pick_and_compare, .inputs = {"pick", "x", "y"}, .outputs = {"ratio", "less"},
                         .output_dtypes = {[1] = TD_BOOL}, .unpromoted = 1, .to_float = true, .user = &otherwise);
  td_array *pick = VALUES(ARRAY(TD_BOOL, 2, 1), 1, 0), *x = VALUES(ARRAY(TD_I8, 3), 1, 4, -6);
  td_array *ratio = ARRAY(TD_F32, 2, 3), *less = ARRAY(TD_BOOL, 2, 3);
  harness_apply(TEST_HERE, op, td_args(BIND(pick), BIND(x), td_bind("y", 4), BIND(ratio), BIND(less)), NULL);
  EXPECT_VALUES(ratio, 0.25, 1, -1.5, -1, -1, -1);
  EXPECT_VALUES(less, 1, 0, 1, 1, 0, 1);
}

/* The results are those of torch.result_type. */
TEST(pointwise, promotes_as_pytorch_does) {
  static const struct {
    td_dtype x, y, with_axes, with_y_of_rank_0;
  } rows[] = {
      {TD_BOOL, TD_BOOL, TD_BOOL, TD_BOOL}, {TD_BOOL, TD_I16, TD_I16, TD_I16}, {TD_U8, TD_I8, TD_I16, TD_U8},
      {TD_I16, TD_U8, TD_I16, TD_I16},      {TD_I32, TD_I64, TD_I64, TD_I32},  {TD_I64, TD_F16, TD_F16, TD_F16},
      {TD_F16, TD_I64, TD_F16, TD_F16},     {TD_F16, TD_BF16, TD_F32, TD_F16}, {TD_BF16, TD_F64, TD_F64, TD_BF16},
      {TD_I8, TD_F64, TD_F64, TD_F64},      {TD_F32, TD_F16, TD_F32, TD_F32},
  };
  td_operator *op = make_add();
  for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
    test_note("%s and %s", td_dtype_name(rows[i].x), td_dtype_name(rows[i].y));
    td_array *x = ARRAY(rows[i].x, 2), *y = ARRAY(rows[i].y, 1);
    CHECK_INT(output_of(op, td_args(BIND(x), BIND(y))).dtype, rows[i].with_axes);
    CHECK_INT(output_of(op, td_args(td_bind("x", y), td_bind("y", x))).dtype, rows[i].with_axes);
    CHECK_INT(output_of(op, td_args(BIND(x), td_bind("y", SCALAR(rows[i].y)))).dtype, rows[i].with_y_of_rank_0);
  }
  CHECK_INT(output_of(op, td_args(td_bind("x", ARRAY(TD_I8, 2)), td_bind("y", 1))).dtype, TD_I8);
  CHECK_INT(output_of(op, td_args(td_bind("x", ARRAY(TD_BOOL, 2)), td_bind("y", 1))).dtype, TD_I64);
  CHECK_INT(output_of(op, td_args(td_bind("x", ARRAY(TD_I64, 2)), td_bind("y", 1.5))).dtype, TD_F32);
  CHECK_INT(output_of(op, td_args(td_bind("x", SCALAR(TD_F16)), td_bind("y", 1.5))).dtype, TD_F16);
}

TEST(pointwise, merges_axes_and_copies_nothing) {
  td_array *x = VIEW(ARRAY(TD_F32, 4, 5, 8), 0, LIST(8, 4, 5), LIST(1, 40, 8));
  td_array *out = VIEW(ARRAY(TD_F32, 4, 5, 8), 0, 3, x->shape, 3, x->strides);
  td_plan plan;
  CHECK_OK(td_operator_plan(make_add(), td_args(BIND(x), td_bind("y", x), BIND(out)), &plan, ERR));
  for (int i = 0; i < 3; i++) {
    CHECK_INT(plan.views[i].rank, 1);
    CHECK_INT(plan.views[i].shape[0], 160);
    CHECK_INT(plan.views[i].strides[0], 1);
    CHECK(plan.views[i].data == (i < 2 ? x : out)->data);
  }
}

MODE_TEST_IN(pointwise, a_recalled_plan_follows_the_call, IN_INTERP | IN_CHECKED) {
  td_operator *op = make_add();
  for (int round = 0; round < 2; round++) {
    td_array *x = COUNTING(ARRAY(TD_I32, 2, 3)), *y = CONSTANT(LIKE(x, TD_I32), 10 + round);
    check_add(op, x, y, DENSE);
    check_add(op, x, COUNTING(LAID_OUT(TRANSPOSED, TD_I32, 2, 3)), DENSE);
    harness_apply(TEST_HERE, op, td_args(BIND(x), BIND(y), td_bind("out", x)), NULL);
    harness_apply(TEST_HERE, op, td_args(BIND(x), BIND(y), td_bind("out", y), td_bind("block_columns", 4)), NULL);
    harness_apply(TEST_HERE, op, td_args(BIND(x), td_bind("y", round), td_bind("out", x)), NULL);
    EXPECT_EACH(x, (double)k + 10 + 2 * round);
    EXPECT_EACH(y, (double)k + 20 + 2 * round);
    CHECK_ERROR(td_apply(op, td_args(BIND(x), td_bind("y", 0.5), td_bind("out", x)), ERR), TD_ERR_ARGUMENT, "give f32");
  }
}

static void forgets_its_output(td_builder *b, const td_val *in, td_val *out, const void *user) {
  (void)b, (void)in, (void)out, (void)user;
}

TEST(pointwise, errors) {
  td_operator *op = make_add(), *none = op;
  td_array *x = ARRAY(TD_F32, 2, 3), *y = x, *out = LIKE(x, TD_F32);
  CHECK_ERROR(td_apply(op, td_args(BIND(x), td_bind("y", ARRAY(TD_F32, 2)), BIND(out)), ERR), TD_ERR_ARGUMENT,
              "add: \"y\" has the shape [2], which does not broadcast with [2, 3]");
  CHECK_ERROR(td_apply(op, td_args(td_bind("x", ARRAY(TD_U64, 1)), td_bind("y", ARRAY(TD_I8, 1)), BIND(out)), ERR),
              TD_ERR_ARGUMENT, "no integer holds both");
  CHECK_ERROR(td_apply(op, td_args(BIND(x), BIND(y), td_bind("out", VIEW(out, 0, LIST(2, 3), LIST(0, 1)))), ERR),
              TD_ERR_ARGUMENT, "\"out\" has a stride of 0 along axis 0");
  CHECK_ERROR(td_apply(MAKE(.body = forgets_its_output, .inputs = {"x"}), td_args(BIND(x), BIND(out)), ERR),
              TD_ERR_ARGUMENT, "did not set the output \"out\"");
  CHECK_ERROR(td_pointwise_new(add, &none, ERR, .inputs = {"x", "x"}), TD_ERR_ARGUMENT, "two operands are named \"x\"");
  CHECK(!none);
  CHECK_ERROR(td_pointwise_new(add, &none, ERR), TD_ERR_ARGUMENT, "the name of an input");
  CHECK_ERROR(td_pointwise_create(NULL, &none, ERR), TD_ERR_ARGUMENT, "the descriptor is NULL");
}

TEST(operators, refuse_bad_arguments) {
  td_operator *op = td_operator_named("softmax");
  td_array *x = ARRAY(TD_F32, 2, 3), *out = LIKE(x, TD_F32), bad = *x, made;
  CHECK_ERROR(td_apply(td_operator_named("softmin"), td_args(BIND(x)), ERR), TD_ERR_ARGUMENT, "unknown name");
  CHECK_ERROR(td_apply(op, td_args(BIND(out)), ERR), TD_ERR_ARGUMENT, "\"x\" is missing; it takes x=");
  CHECK_ERROR(td_apply(op, td_args(BIND(x)), ERR), TD_ERR_ARGUMENT, "\"out\" is missing");
  CHECK_ERROR(td_apply(op, td_args(BIND(x), BIND(x), BIND(out)), ERR), TD_ERR_ARGUMENT, "\"x\" is given twice");
  CHECK_ERROR(td_apply(op, td_args(BIND(x), td_bind("y", out)), ERR), TD_ERR_ARGUMENT, "no operand \"y\"");
  CHECK_ERROR(td_apply(op, td_args(BIND(x), BIND(out), td_bind("axes", 1)), ERR), TD_ERR_ARGUMENT, "axes");
  CHECK_ERROR(td_apply(op, td_args(BIND(x), BIND(out), td_bind("axis", 0.5)), ERR), TD_ERR_ARGUMENT,
              "must be an integer");
  CHECK_ERROR(td_apply(op, td_args(td_bind("x", 1), BIND(out)), ERR), TD_ERR_ARGUMENT, "must be an array");
  CHECK_ERROR(td_apply(op, td_args(td_bind_new("x", &made), BIND(out)), ERR), TD_ERR_ARGUMENT, "is an input");
  CHECK_ERROR(td_softmax((td_array *)NULL, out, ERR), TD_ERR_ARGUMENT, "\"x\" is a null pointer");
  CHECK_ERROR(td_operator_output(op, td_args(BIND(x)), "x", &made, ERR), TD_ERR_ARGUMENT, "no output \"x\"");
  bad.shape[0] = INT64_MAX;
  CHECK_ERROR(td_softmax(&bad, out, ERR), TD_ERR_ARGUMENT, "which no array can have");
  bad.rank = 9;
  CHECK_ERROR(td_softmax(&bad, out, ERR), TD_ERR_ARGUMENT, "has rank 9");
  CHECK_INT(td_softmax(&bad, out, NULL), TD_ERR_ARGUMENT);
}

/* What is saved or exported has no planner in front of it. */
static void expect_saved_kernel_refuses(const char *name, const td_arg *args, td_arg misfit) {
  td_plan plan;
  td_kernel *kernel;
  test_note("%s with another %s", name, misfit.name);
  CHECK_OK(td_operator_plan(td_operator_named(name), args, &plan, ERR));
  CHECK_OK(td_kernel_save(plan.kernel, plan.args, test_path("op.td"), ERR));
  CHECK_OK(td_kernel_load(test_path("op.td"), &kernel, ERR));
  test_defer(test_free_kernel, kernel);
  td_arg arrays[TD_MAX_INPUTS + 1] = {0};
  int count = 0;
  for (const td_arg *arg = plan.args; arg->name; arg++)
    if (arg->kind == TD_ARG_ARRAY && strcmp(arg->name, "out") != 0) arrays[count++] = *arg;
  CHECK_OK(td_kernel_operands(kernel, arrays, NULL, 0, &count, ERR));
  for (int i = 0; arrays[i].name; i++)
    if (strcmp(arrays[i].name, misfit.name) == 0) arrays[i] = misfit;
  CHECK_INT(td_kernel_operands(kernel, arrays, NULL, 0, &count, ERR), TD_ERR_ARGUMENT);
}

TEST(operators, check_shapes_in_their_kernels_too) {
  td_array *a = ARRAY(TD_F16, 3, 5, 8), *b = ARRAY(TD_F16, 3, 4, 8), *bias = ARRAY(TD_F16, 4);
  const td_arg *args = td_args(BIND(a), BIND(b), BIND(bias));
  expect_saved_kernel_refuses("gemm", args, td_bind("b", ARRAY(TD_F16, 3, 4, 9)));
  expect_saved_kernel_refuses("gemm", args, td_bind("b", ARRAY(TD_F16, 2, 4, 8)));
  expect_saved_kernel_refuses("gemm", args, td_bind("bias", ARRAY(TD_F16, 3)));

  td_array *q = ARRAY(TD_F16, 2, 4, 5, 8), *k = ARRAY(TD_F16, 2, 2, 7, 8);
  args = td_args(BIND(q), BIND(k), td_bind("v", k));
  expect_saved_kernel_refuses("attention", args, td_bind("q", ARRAY(TD_F16, 3, 4, 5, 8)));
  expect_saved_kernel_refuses("attention", args, td_bind("q", ARRAY(TD_F16, 2, 3, 5, 8)));

  td_array *x = ARRAY(TD_F32, 3, 64), *weight = ARRAY(TD_F32, 64);
  expect_saved_kernel_refuses("prelu", td_args(BIND(x), BIND(weight)), td_bind("weight", ARRAY(TD_F32, 1, 63)));
}

TEST(operators, are_listed_by_name) {
  int count = 0;
  for (td_operator *op; (op = td_operator_at(count)); count++) {
    const td_operator_info *info = td_operator_describe(op);
    CHECK(td_operator_named(info->name) == op);
    for (int i = 0; i < info->operand_count; i++) CHECK_CONTAINS(info->usage, test_format("%s=", info->operands[i]));
  }
  CHECK(count >= 3);
}
