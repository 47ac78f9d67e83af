/* Cheaper integers: 32 bits wherever the values are known to fit, and no division by a number that the host knows. */
#include "codegen/passes.h"

static bool fits(td_compiler *c, const td_node *node) {
  return node->type.dtype != TD_I64 || td_range_fits(td_range_of(c->ranges, node), TD_I32);
}

static bool divides(td_op op) { return op == TD_OP_FLOOR_DIV || op == TD_OP_TRUNC_DIV; }
static bool leaves_remainder(td_op op) { return op == TD_OP_MOD || op == TD_OP_REM; }

/* Whether an op gives the same number at any width that holds its operands and its result. */
static bool ignores_width(td_compiler *c, const td_node *node) {
  switch (node->op) {
  case TD_OP_SHL:
  case TD_OP_SHR:
    return td_range_of(c->ranges, node->args[1]).low >= 0 && td_range_of(c->ranges, node->args[1]).high < 32;
  case TD_OP_MUL_HIGH:
  case TD_OP_CLZ:
  case TD_OP_POPCOUNT:
  case TD_OP_CAST:
  case TD_OP_BITCAST: return false;
  default: return td_is_elementwise(node->op);
  }
}

static td_node *narrowed(td_ir *ir, td_node *value) {
  return value->type.dtype == TD_I64 ? cast(ir, value, TD_I32) : value;
}

static td_node *narrow(td_compiler *c, td_node *node, void *state) {
  (void)state;
  if (node->op == TD_OP_POINTER && fits(c, node->args[1])) node->args[1] = narrowed(c->ir, node->args[1]);
  if (!node->region->owner || !td_is_elementwise(node->op)) return node;
  td_node *args[3], *simpler = td_fold(c->ir, node);
  if (simpler) return simpler;
  if (node->args[node->arg_count - 1]->type.dtype != TD_I64 || !ignores_width(c, node) || !fits(c, node)) return node;
  for (int i = 0; i < node->arg_count; i++)
    if (!fits(c, node->args[i])) return node;
  for (int i = 0; i < node->arg_count; i++) args[i] = narrowed(c->ir, node->args[i]);
  td_dtype dtype = node->type.dtype;
  return cast(c->ir, td_make_map(c->ir, node->op, dtype == TD_I64 ? TD_I32 : dtype, node->arg_count, args), dtype);
}

static void narrow_loop(td_compiler *c, td_node *loop) {
  td_ir *ir = c->ir;
  if (!fits(c, loop->args[0]) || !fits(c, loop->args[1]) || !fits(c, loop->args[2])) return;
  if (td_range_of(c->ranges, loop).high + td_range_of(c->ranges, loop->args[2]).high > INT32_MAX) return;
  td_go_before(ir, loop);
  td_node *begin = narrowed(ir, loop->args[0]), *end = narrowed(ir, loop->args[1]), *step = narrowed(ir, loop->args[2]);
  td_node *narrower = td_open_for(ir, begin, end, step);
  narrower->attrs = loop->attrs;
  narrower->name = loop->name;
  td_remember(c->arena, &c->replacements, loop, cast(ir, narrower, TD_I64));
  td_splice_here(ir, loop->body);
  td_remove(loop);
}

void td_narrow(td_compiler *c) {
  int count;
  td_node **nodes = td_nodes_in_order(c->ir, &count);
  for (int i = 0; i < count; i++) {
    /* An inner loop's bounds may be an outer loop's old index, whose range is still known. */
    if (nodes[i]->op == TD_OP_FOR) narrow_loop(c, nodes[i]);
  }
  td_rewrite(c, narrow, NULL);
}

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
  if (!is_natural || td_range_of(c->ranges, divisor).low < 1) return node;
  if (dtype == TD_I32 && divisor->op != TD_OP_CONST && !divisor->region->owner) {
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
