/* Replaces a division by a power of two with a shift, and one by a number that the host knows with a multiplication. */
#include "codegen/passes.h"

static bool divides(td_op op) { return op == TD_OP_FLOOR_DIV || op == TD_OP_TRUNC_DIV; }
static bool leaves_remainder(td_op op) { return op == TD_OP_MOD || op == TD_OP_REM; }

/* With s = ceil(log2 d) and m = floor(2^(31 + s) / d) + 1, every n below 2^31 has n / d = n m >> (31 + s). */
static td_node *quotient_by_multiplier(td_compiler *c, td_node *dividend, td_node *divisor) {
  td_ir *ir = c->ir;
  td_ir_cursor saved = ir->at;
  td_go_before(ir, c->kernel);
  td_node *wide = cast(ir, divisor, TD_U64), *below = with(ir, TD_OP_SUB, wide, 1);
  td_node *shift = sub(ir, number(ir, TD_U64, 64), td_make_map(ir, TD_OP_CLZ, TD_U64, 1, &below));
  td_node *power = td_make_binary(ir, TD_OP_SHL, number(ir, TD_U64, (int64_t)1 << 31), shift);
  td_node *multiplier = cast(ir, with(ir, TD_OP_ADD, td_make_binary(ir, TD_OP_TRUNC_DIV, power, wide), 1), TD_U32);
  shift = with(ir, TD_OP_AND, cast(ir, shift, TD_U32), 31);
  multiplier->name = "multiplier", shift->name = "shift";
  ir->at = saved;
  td_node *high = td_make_binary(ir, TD_OP_MUL_HIGH, with(ir, TD_OP_MUL, cast(ir, dividend, TD_U32), 2), multiplier);
  return cast(ir, td_make_binary(ir, TD_OP_SHR, high, shift), TD_I32);
}

static td_node *magnitude(td_ir *ir, td_node *x) { return cast(ir, td_make_map(ir, TD_OP_ABS, TD_I32, 1, &x), TD_U32); }

/* For operands of any sign, as a Triton kernel's are. With s = ceil(log2 d) and m = floor(2^32 (2^s - d) / d) + 1,
   every n up to 2^31 has n / d = (n + (n m >> 32)) >> s. */
static td_node *truncated_quotient(td_compiler *c, td_node *dividend, td_node *divisor) {
  td_ir *ir = c->ir;
  td_ir_cursor saved = ir->at;
  td_go_before(ir, c->kernel);
  td_node *wide = with(ir, TD_OP_MAX, cast(ir, magnitude(ir, divisor), TD_U64), 1),
          *below = with(ir, TD_OP_SUB, wide, 1);
  td_node *shift = sub(ir, number(ir, TD_U64, 64), td_make_map(ir, TD_OP_CLZ, TD_U64, 1, &below));
  td_node *excess = with(ir, TD_OP_SHL, sub(ir, td_make_binary(ir, TD_OP_SHL, number(ir, TD_U64, 1), shift), wide), 32);
  td_node *multiplier = cast(ir, with(ir, TD_OP_ADD, td_make_binary(ir, TD_OP_TRUNC_DIV, excess, wide), 1), TD_U32);
  td_node *if_zero = choose(ir, with(ir, TD_OP_EQ, divisor, 0), number(ir, TD_I32, -1), number(ir, TD_I32, 0));
  shift = with(ir, TD_OP_AND, cast(ir, shift, TD_U32), 31);
  ir->at = saved;
  td_node *n = magnitude(ir, dividend), *high = td_make_binary(ir, TD_OP_MUL_HIGH, n, multiplier);
  td_node *size = cast(ir, td_make_binary(ir, TD_OP_SHR, td_make_binary(ir, TD_OP_ADD, n, high), shift), TD_I32);
  td_node *sign = with(ir, TD_OP_SHR, td_make_binary(ir, TD_OP_XOR, dividend, divisor), 31);
  return td_make_binary(ir, TD_OP_OR, sub(ir, td_make_binary(ir, TD_OP_XOR, size, sign), sign), if_zero);
}

static td_node *divide(td_compiler *c, td_node *node, void *state) {
  td_ir *ir = c->ir;
  (void)state;
  if ((!divides(node->op) && !leaves_remainder(node->op)) || !node->region->owner) return node;
  td_dtype dtype = node->type.dtype;
  if (dtype != TD_I32 && dtype != TD_I64) return node;
  td_node *dividend = node->args[0], *divisor = node->args[1];
  bool is_natural = td_range_of(c->ranges, dividend).low >= 0,
       rounds_down = node->op == TD_OP_FLOOR_DIV || node->op == TD_OP_MOD;
  int64_t fixed;
  if (td_is_const_int(divisor, &fixed) && td_is_power_of_two(fixed) && (is_natural || rounds_down))
    return divides(node->op) ? with(ir, TD_OP_SHR, dividend, td_log2_up(fixed))
                             : with(ir, TD_OP_AND, dividend, fixed - 1);
  bool has_multiplier = dtype == TD_I32 && divisor->op != TD_OP_CONST && !divisor->region->owner;
  if (!is_natural || td_range_of(c->ranges, divisor).low < 1) {
    if (!has_multiplier || rounds_down) return node;
    td_node *quotient = truncated_quotient(c, dividend, divisor);
    return divides(node->op) ? quotient : sub(ir, dividend, mul(ir, quotient, divisor));
  }
  if (has_multiplier) {
    td_range up_to_dividend = {.high = td_range_of(c->ranges, dividend).high};
    td_node *quotient = td_assume_range(c->ranges, quotient_by_multiplier(c, dividend, divisor), up_to_dividend);
    if (divides(node->op)) return quotient;
    td_node *whole = td_assume_range(c->ranges, mul(ir, quotient, divisor), up_to_dividend);
    return td_assume_range(c->ranges, sub(ir, dividend, whole), td_range_of(c->ranges, node));
  }
  td_dtype natural = dtype == TD_I32 ? TD_U32 : TD_U64;
  td_node *left = cast(ir, dividend, natural), *right = cast(ir, divisor, natural);
  td_node *result = td_make_binary(ir, divides(node->op) ? TD_OP_TRUNC_DIV : TD_OP_REM, left, right);
  return td_assume_range(c->ranges, cast(ir, result, dtype), td_range_of(c->ranges, node));
}

void td_multiply_to_divide(td_compiler *c) { td_rewrite(c, divide, NULL); }
