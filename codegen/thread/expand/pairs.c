/* Elementwise ops that do better on several of a thread's registers together, with the same bits as one at a time. */
#include "codegen/thread/expand/expand.h"

enum { LEAST_TO_SHARE = 4, MOST_TO_SHARE = 8 };

td_node *td_compute(td_ir *ir, td_instruction instruction, td_dtype dtype, int count, td_node *const *args) {
  td_node *node = td_make(ir, TD_OP_COMPUTE, td_scalar_type(dtype), count, args);
  node->attrs.instruction = (int32_t)instruction;
  return node;
}

static td_node *f32(td_ir *ir, double value) {
  return td_make_constant(ir, TD_F32, td_bits_from_double(TD_F32, value));
}

static td_node *unary(td_ir *ir, td_op op, td_node *a) { return td_make_map(ir, op, a->type.dtype, 1, &a); }

/* Pairs */

/* These two give TD_INSTRUCTION_COUNT if there is none. */
static td_instruction arithmetic_on_pairs(td_op op, td_dtype dtype) {
  switch (dtype == TD_F16 || dtype == TD_BF16 ? op : TD_OP_NONE) {
  case TD_OP_ADD: return dtype == TD_F16 ? TD_DO_ADD_F16X2 : TD_DO_ADD_BF16X2;
  case TD_OP_SUB: return dtype == TD_F16 ? TD_DO_SUB_F16X2 : TD_DO_SUB_BF16X2;
  case TD_OP_MUL: return dtype == TD_F16 ? TD_DO_MUL_F16X2 : TD_DO_MUL_BF16X2;
  case TD_OP_FMA: return dtype == TD_F16 ? TD_DO_FMA_F16X2 : TD_DO_FMA_BF16X2;
  case TD_OP_MIN: return dtype == TD_F16 ? TD_DO_MIN_F16X2 : TD_DO_MIN_BF16X2;
  case TD_OP_MAX: return dtype == TD_F16 ? TD_DO_MAX_F16X2 : TD_DO_MAX_BF16X2;
  default: return TD_INSTRUCTION_COUNT;
  }
}

static td_instruction instruction_for_pairs(const td_node *node) {
  td_dtype dtype = node->type.dtype, from = node->args[0]->type.dtype;
  if (node->op == TD_OP_CAST) {
    bool is_exact_in_f32 = from == TD_F32 || from == TD_F16 || from == TD_BF16;
    if (is_exact_in_f32 && dtype == TD_E4M3) return TD_DO_PAIR_E4M3;
    if (is_exact_in_f32 && dtype == TD_E5M2) return TD_DO_PAIR_E5M2;
    return from == TD_E4M3 && td_dtype_in(dtype, TD_FLOAT) ? TD_DO_WIDEN_E4M3X2 : TD_INSTRUCTION_COUNT;
  }
  return arithmetic_on_pairs(node->op, dtype);
}

td_node *td_on_pairs(td_compiler *c, td_op op, td_dtype dtype, td_node *a, td_node *b) {
  td_instruction instruction = arithmetic_on_pairs(op, dtype);
  if (instruction == TD_INSTRUCTION_COUNT || !td_target_has(c->target, instruction)) return NULL;
  return td_compute(c->ir, instruction, TD_U32, TD_NODES(a, b));
}

/* Whether clipping keeps `value` from passing `limit` on that side of 0. */
static bool is_clipped(const td_node *value, double limit, int depth) {
  if (value->op == TD_OP_CONST) return td_bits_to_double(value->type.dtype, value->attrs.bits) / limit <= 1;
  if (!depth || (value->op != TD_OP_MIN && value->op != TD_OP_MAX)) return false;
  bool first = is_clipped(value->args[0], limit, depth - 1), second = is_clipped(value->args[1], limit, depth - 1);
  return (value->op == TD_OP_MIN) == (limit > 0) ? first || second : first && second;
}

/* The instruction saturates, so a magnitude that should overflow takes the next code: NaN or infinity. */
static td_node *narrow_to_fp8(td_ir *ir, td_instruction instruction, td_node *const *elements) {
  bool is_e4m3 = instruction == TD_DO_PAIR_E4M3;
  double largest = is_e4m3 ? 448 : 57344;
  td_node *wide[] = {cast(ir, elements[0], TD_F32), cast(ir, elements[1], TD_F32)};
  td_node *pair = td_compute(ir, instruction, TD_U16, 2, wide);
  for (int i = 0; i < 2; i++) {
    if (is_clipped(elements[i], largest, 2) && is_clipped(elements[i], -largest, 2)) continue;
    td_node *magnitude = unary(ir, TD_OP_ABS, wide[i]);
    td_node *overflows = is_e4m3 ? less(ir, f32(ir, 464), magnitude) : at_most(ir, f32(ir, 61440), magnitude);
    pair = add(ir, pair, choose(ir, overflows, number(ir, TD_U16, 1 << 8 * i), number(ir, TD_U16, 0)));
  }
  return pair;
}

static void expand_pair(td_expander *e, const td_node *node, td_instruction instruction, const int *numbers,
                        td_node **results) {
  td_ir *ir = e->c->ir;
  td_node *words[TD_MAX_ARITY], *elements[2];
  for (int arg = 0; arg < node->arg_count; arg++) {
    for (int i = 0; i < 2; i++) elements[i] = td_element(e, node->args[arg], numbers[i]);
    bool narrows = instruction == TD_DO_PAIR_E4M3 || instruction == TD_DO_PAIR_E5M2;
    if (narrows) {
      td_unpack(ir, narrow_to_fp8(ir, instruction, elements), node->type.dtype, 2, results);
      return;
    }
    words[arg] = td_pack(e->c, elements, 2);
  }
  td_node *word = td_compute(ir, instruction, TD_U32, node->arg_count, words);
  td_unpack(ir, word, node->op == TD_OP_CAST ? TD_F16 : node->type.dtype, 2, results);
  for (int i = 0; i < 2; i++) results[i] = cast(ir, results[i], node->type.dtype);
}

bool td_expand_in_pairs(td_expander *e, const td_node *node) {
  td_instruction instruction = instruction_for_pairs(node);
  if (instruction == TD_INSTRUCTION_COUNT || !td_target_has(e->c->target, instruction)) return false;
  td_registers registers = td_registers_of(&node->type, node->layout);
  /* Neighbours in memory share a word, and the first lanes follow them along their axis. */
  int axis = node->layout->threads[0].axis;
  if (axis == TD_REPLICATED || td_register_run(&registers, axis) < 2 || node->type.shape[axis] % 2) return false;
  td_expanded *tile = td_expanded_new(e, node);
  TD_EACH_REGISTER(r, coord, &registers) {
    if (coord.at[axis] % 2) continue;
    int numbers[2];
    td_node *results[2];
    td_run_of(&registers, coord, axis, 2, numbers);
    expand_pair(e, node, instruction, numbers, results);
    for (int i = 0; i < 2; i++) tile->at[numbers[i]] = results[i];
  }
  return true;
}

/* Division */

/* With r the rounded reciprocal of b, and q = a r, the rounded a / b is q - (b q - a) r, each bracket being one FMA
   (Markstein). That holds unless something underflows or overflows, so other operands take the division itself. A
   positive b keeps the sign of a zero. */
static void divide_by_one(td_ir *ir, td_node **quotients, td_node *const *dividends, int count, td_node *b) {
  td_node *r = td_make_binary(ir, TD_OP_DIV, f32(ir, 1), b), *vars[MOST_TO_SHARE];
  td_node *least = td_make_binary(ir, TD_OP_MAX, mul(ir, b, f32(ir, 0x1p-120)), f32(ir, 0x1p-100));
  td_node *most = mul(ir, b, f32(ir, 0x1p120));
  td_node *is_safe = both(ir, less(ir, f32(ir, 0x1p-120), b), less(ir, b, f32(ir, 0x1p120)));
  for (int i = 0; i < count; i++) {
    td_node *a = dividends[i], *q = mul(ir, a, r), *magnitude = unary(ir, TD_OP_ABS, a);
    td_node *excess = td_make_map(ir, TD_OP_FMA, TD_F32, TD_NODES(b, q, unary(ir, TD_OP_NEG, a)));
    vars[i] = td_make_var(ir, a->type, "quotient");
    td_make_set(ir, vars[i], td_make_map(ir, TD_OP_FMA, TD_F32, TD_NODES(unary(ir, TD_OP_NEG, excess), r, q)));
    td_node *is_zero = td_make_binary(ir, TD_OP_EQ, a, f32(ir, 0));
    is_safe = both(ir, is_safe, td_make_binary(ir, TD_OP_OR, is_zero, at_most(ir, least, magnitude)));
    is_safe = both(ir, is_safe, less(ir, magnitude, most));
  }
  td_node *branch = td_open_if(ir, negation(ir, is_safe));
  for (int i = 0; i < count; i++) td_make_set(ir, vars[i], td_make_binary(ir, TD_OP_DIV, dividends[i], b));
  td_go_past(ir, branch);
  for (int i = 0; i < count; i++) quotients[i] = td_make_get(ir, vars[i]);
}

/* The registers from `first` on that are divided by one value and by no earlier group, at most MOST_TO_SHARE. */
static int find_group(const td_expander *e, const td_node *node, const td_expanded *tile, int first, int *numbers) {
  int count = 0;
  td_node *divisor = td_element(e, node->args[1], first);
  TD_EACH_REGISTER(r, coord, &tile->registers)
    if (r >= first && count < MOST_TO_SHARE && td_element(e, node->args[1], r) == divisor) numbers[count++] = r;
  return count;
}

bool td_expand_division(td_expander *e, const td_node *node) {
  if (node->op != TD_OP_DIV || node->type.dtype != TD_F32 || !node->args[0]->type.rank ||
      e->c->target->loops_over_threads)
    return false;
  td_expanded *tile = td_expanded_new(e, node);
  int numbers[MOST_TO_SHARE];
  if (find_group(e, node, tile, 0, numbers) < LEAST_TO_SHARE) return false;
  if (td_element(e, node->args[0], 0) == td_element(e, node->args[0], numbers[1])) return false;
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (tile->at[r]) continue;
    td_node *dividends[MOST_TO_SHARE], *quotients[MOST_TO_SHARE];
    int count = find_group(e, node, tile, r, numbers);
    for (int i = 0; i < count; i++) dividends[i] = td_element(e, node->args[0], numbers[i]);
    divide_by_one(e->c->ir, quotients, dividends, count, td_element(e, node->args[1], r));
    for (int i = 0; i < count; i++) tile->at[numbers[i]] = quotients[i];
  }
  return true;
}
