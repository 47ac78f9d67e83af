/* Rules that replace an elementwise op by something simpler with the same bits. */
#include "codegen/build.h"

static td_node *fold_constants(td_compiler *c, const td_node *node) {
  td_bits bits[3];
  for (int i = 0; i < node->arg_count; i++) {
    if (node->args[i]->op != TD_OP_CONST) return NULL;
    bits[i] = node->args[i]->attrs.bits;
  }
  td_scalar_op op = {node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype};
  return td_make_constant(c, node->type.dtype, td_scalar_eval(op, bits));
}

static td_node *fold_cast(td_compiler *c, const td_node *node) {
  td_node *from = node->args[0];
  if (from->type.dtype == node->type.dtype) return from;
  if (from->op != node->op) return NULL;
  td_node *source = from->args[0];
  if (node->op == TD_OP_BITCAST) return td_make_map(c, TD_OP_BITCAST, node->type.dtype, 1, &source);
  bool integers = td_dtype_in(source->type.dtype, TD_INTEGER) && td_dtype_in(from->type.dtype, TD_INTEGER);
  return integers && !td_range_of(c, from).may_wrap ? cast(c, source, node->type.dtype) : NULL;
}

/* For an op that commutes, `b` is the operand that may be a constant. */
static td_node *fold_identity(td_compiler *c, td_op op, td_node *a, td_node *b) {
  td_node *ones = number(c, a->type.dtype, a->type.dtype == TD_BOOL ? 1 : -1);
  switch (op) {
  case TD_OP_ADD:
  case TD_OP_XOR: return is_number(b, 0) ? a : NULL;
  case TD_OP_MUL: return is_number(b, 1) ? a : is_number(b, 0) ? b : NULL;
  case TD_OP_AND: return b == ones || a == b ? a : is_number(b, 0) ? b : NULL;
  case TD_OP_OR: return is_number(b, 0) || a == b ? a : b == ones ? b : NULL;
  default: return NULL;
  }
}

static td_node *fold_integers(td_compiler *c, td_op op, td_node *a, td_node *b) {
  td_node *simpler = fold_identity(c, op, a, b);
  if (simpler || (simpler = fold_identity(c, op, b, a))) return simpler;
  td_range x = td_range_of(c, a), y = td_range_of(c, b);
  if (!td_range_fits(x, a->type.dtype) || !td_range_fits(y, a->type.dtype)) return NULL;
  switch (op) {
  case TD_OP_SUB:
  case TD_OP_SHL:
  case TD_OP_SHR: return is_number(b, 0) ? a : NULL;
  case TD_OP_FLOOR_DIV:
  case TD_OP_TRUNC_DIV:
  case TD_OP_CDIV: return is_number(b, 1) ? a : NULL;
  case TD_OP_MOD:
  case TD_OP_REM: return x.low >= 0 && x.high < y.low ? a : NULL;
  case TD_OP_MIN: return a == b || x.high <= y.low ? a : y.high <= x.low ? b : NULL;
  case TD_OP_MAX: return a == b || x.low >= y.high ? a : y.low >= x.high ? b : NULL;
  case TD_OP_LT: return a == b || td_is_below(c, a, b) ? truth(c, a != b) : NULL;
  case TD_OP_LE:
  case TD_OP_EQ: return a == b ? truth(c, true) : NULL;
  default: return NULL;
  }
}

td_node *td_fold(td_compiler *c, const td_node *node) {
  td_node *const *args = node->args, *simpler = fold_constants(c, node);
  if (simpler) return simpler;
  td_range range = td_range_of(c, node);
  if (range.low == range.high) return number(c, node->type.dtype, range.low);
  if (node->op == TD_OP_SELECT) {
    if (args[0]->op == TD_OP_CONST) return args[args[0]->attrs.bits ? 1 : 2];
    return args[1] == args[2] ? args[1] : NULL;
  }
  if (node->op == TD_OP_CAST || node->op == TD_OP_BITCAST) return fold_cast(c, node);
  if (node->op == TD_OP_NOT && args[0]->op == TD_OP_NOT) return args[0]->args[0];
  if (node->arg_count == 2 && td_dtype_in(args[0]->type.dtype, TD_LOGICAL))
    return fold_integers(c, node->op, args[0], args[1]);
  return NULL;
}
