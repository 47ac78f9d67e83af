/* Ranges, folding, narrowing and division by multipliers, against plain evaluation of random expressions. */
#include "codegen/passes.h"
#include "tests/support/cleanups.h"

enum { LEAVES = 4, SIZES = 2 };

/* The first leaves are sizes on the host, and the others numbers in a range that only the kernel knows. */
typedef struct bench {
  td_arena arena;
  td_facts facts;
  td_compiler c;
  td_node *leaves[LEAVES];
  int64_t values[LEAVES];
} bench;

static bench *bench_new(void) {
  bench *b = test_alloc(sizeof *b);
  test_defer(test_free_arena, &b->arena);
  return b;
}

static int64_t near_a_power_of_two(int most_bits) {
  return td_larger(((int64_t)1 << test_random_int(0, most_bits)) + test_random_int(-2, 1), 0);
}

static void start_kernel(bench *b) {
  static const td_signature signature = {.name = "integers"};
  td_compiler *c = &b->c;
  td_arena_free(&b->arena);
  *c = (td_compiler){.arena = &b->arena, .facts = &b->facts, .ir = td_ir_new(&b->arena, &signature)};
  c->ranges = c->ir->ranges = td_ranges_new(c->arena);
  c->ranges->least_size = 1, c->ranges->largest_size = TD_LARGE_SIZE;
  for (int i = 0; i < LEAVES; i++) {
    if (i == SIZES) c->kernel = td_open_node(c->ir, TD_OP_KERNEL, TD_NO_DTYPE, 0, NULL);
    td_node *leaf =
        td_make(c->ir, i < SIZES ? TD_OP_SIZE : TD_OP_ID, td_scalar_type(i < SIZES ? TD_I64 : TD_I32), 0, NULL);
    leaf->attrs.index = i;
    td_range range = {.low = i == SIZES ? 0 : -near_a_power_of_two(30)};
    range.high = td_smaller(near_a_power_of_two(31), INT32_MAX);
    if (i >= SIZES) td_assume_range(c->ranges, leaf, range);
    b->leaves[i] = leaf;
  }
}

static void draw_leaves(bench *b) {
  for (int i = 0; i < LEAVES; i++) {
    td_range range = td_range_of(b->c.ranges, b->leaves[i]);
    int64_t low = range.low, high = range.high - (i < SIZES);
    int64_t choices[] = {low, high, test_random_int(low, high),
                         td_larger(low, td_smaller(near_a_power_of_two(30), high))};
    b->values[i] = choices[test_random_int(0, 3)];
  }
}

static td_bits evaluate(const bench *b, const td_node *node) {
  if (node->op == TD_OP_CONST) return node->attrs.bits;
  if (!td_is_elementwise(node->op)) return td_bits_from_int(node->type.dtype, b->values[node->attrs.index]);
  td_bits args[3];
  for (int i = 0; i < node->arg_count; i++) args[i] = evaluate(b, node->args[i]);
  return td_scalar_eval((td_scalar_op){node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype}, args);
}

static td_dtype random_dtype(void) {
  static const td_dtype dtypes[] = {TD_I64, TD_I64, TD_I64, TD_I32, TD_I32, TD_U32, TD_U64, TD_I8, TD_U16};
  return dtypes[test_random_int(0, TD_COUNT(dtypes) - 1)];
}

/* Nothing is folded as it is made. */
static td_node *random_expression(bench *b, td_dtype dtype, int depth) {
  static const td_op ops[] = {TD_OP_ADD,       TD_OP_SUB, TD_OP_MUL,  TD_OP_FLOOR_DIV, TD_OP_MOD,
                              TD_OP_TRUNC_DIV, TD_OP_REM, TD_OP_CDIV, TD_OP_MIN,       TD_OP_MAX,
                              TD_OP_AND,       TD_OP_OR,  TD_OP_XOR,  TD_OP_SHL,       TD_OP_SHR,
                              TD_OP_NEG,       TD_OP_NOT, TD_OP_CAST, TD_OP_SELECT,    TD_OP_MUL_HIGH};
  static const td_op tests[] = {TD_OP_LT, TD_OP_LE, TD_OP_EQ, TD_OP_NE};
  td_ir *ir = b->c.ir;
  td_type type = td_scalar_type(dtype);
  if (depth == 0 || test_random_int(0, 4) == 0) {
    if (test_random_int(0, 1)) return td_make(ir, TD_OP_CAST, type, 1, &b->leaves[test_random_int(0, LEAVES - 1)]);
    return number(ir, dtype, near_a_power_of_two(test_random_int(0, 3) ? 5 : 62) * (test_random_int(0, 5) ? 1 : -1));
  }
  td_op op = ops[test_random_int(0, TD_COUNT(ops) - 1)];
  td_node *args[3] = {0};
  for (int i = 0; i < td_ops[op].arity; i++)
    args[i] = random_expression(b, op == TD_OP_CAST ? random_dtype() : dtype, depth - 1);
  if (op == TD_OP_SELECT) args[0] = td_make(ir, tests[test_random_int(0, 3)], td_scalar_type(TD_BOOL), 2, args);
  return td_make(ir, op, type, td_ops[op].arity, args);
}

TEST(integers, lie_in_their_ranges) {
  bench *b = bench_new();
  for (int round = 0; round < (test_is_instrumented() ? 200 : 5000); round++) {
    test_note("round %d", round);
    start_kernel(b);
    random_expression(b, random_dtype(), 3);
    for (int draw = 0; draw < 8; draw++) {
      draw_leaves(b);
      TD_EACH(node, b->c.kernel->body) {
        td_range range = td_range_of(b->c.ranges, node);
        int64_t value = td_bits_to_int(node->type.dtype, evaluate(b, node));
        CHECK_MSG(range.low <= value && value <= range.high &&
                      (!value || __builtin_ctzll((uint64_t)value) >= range.zeros),
                  "a %s gives %lld, outside its range", td_ops[node->op].name, (long long)value);
      }
    }
  }
}

/* Gives what stands for `value` after the passes on a thread's scalars. */
static td_node *check_passes(bench *b, td_node *value, int draws) {
  td_compiler *c = &b->c;
  td_node *use = td_make_statement(c->ir, TD_OP_PRINT, 1, &value);
  int64_t(*leaves)[LEAVES] = td_arena_alloc(c->arena, (size_t)draws, sizeof *leaves);
  td_bits *wanted = TD_NEW(c->arena, td_bits, draws);
  for (int draw = 0; draw < draws; draw++) {
    draw_leaves(b);
    for (int i = 0; i < LEAVES; i++) leaves[draw][i] = b->values[i];
    wanted[draw] = evaluate(b, value);
  }
  td_narrow(c);
  td_simplify_thread(c);
  td_multiply_to_divide(c);
  td_simplify_thread(c);
  for (int draw = 0; draw < draws; draw++) {
    for (int i = 0; i < LEAVES; i++) b->values[i] = leaves[draw][i];
    CHECK_BITS(evaluate(b, use->args[0]), wanted[draw]);
  }
  return use->args[0];
}

TEST(integers, keep_their_values_through_the_passes) {
  bench *b = bench_new();
  for (int round = 0; round < (test_is_instrumented() ? 200 : 5000); round++) {
    test_note("round %d", round);
    start_kernel(b);
    check_passes(b, random_expression(b, random_dtype(), 3), 8);
  }
}

static bool uses(const td_node *value, td_op op) {
  bool found = value->op == op;
  for (int i = 0; i < value->arg_count; i++) found |= uses(value->args[i], op);
  return found;
}

TEST(integers, are_divided_by_multipliers) {
  bench *b = bench_new();
  for (int round = 0; round < 2; round++) {
    td_op op = round ? TD_OP_MOD : TD_OP_FLOOR_DIV;
    start_kernel(b);
    td_assume_range(b->c.ranges, b->leaves[SIZES], (td_range){.high = INT32_MAX});
    td_node *value = td_make_binary(b->c.ir, op, cast(b->c.ir, b->leaves[SIZES], TD_I64), b->leaves[0]);
    value = check_passes(b, value, test_is_instrumented() ? 200 : 20000);
    CHECK(uses(value, TD_OP_MUL_HIGH) && !uses(value, op));
  }
}
