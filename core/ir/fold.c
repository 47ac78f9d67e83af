/* The constant folder: rules that replace an elementwise op by something simpler with the same bits.

   An IR with no range analysis gets only the plain rules. The checked mode must see the ops that a kernel's author
   wrote, and the text of a trace is the key of its stored tunings. */
#include "core/ir/numbering.h"
#include "core/ir/range.h"
#include "core/ir/scalar.h"
#include "core/ir/shorthand.h"

static td_node *fold_constants(td_ir *ir, const td_node *node) {
  if (td_is_approximate(node->op)) return NULL;
  td_bits bits[TD_MAX_ARITY];
  for (int i = 0; i < node->arg_count; i++) {
    if (node->args[i]->op != TD_OP_CONST) return NULL;
    bits[i] = node->args[i]->attrs.bits;
  }
  td_scalar_op op = {node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype};
  return td_make_constant(ir, node->type.dtype, td_scalar_eval(op, bits));
}

/* The argument that an op leaves unchanged, or NULL. Floats have few such identities, so they get none. */
static td_node *unchanged_argument(const td_node *node) {
  td_node *x = node->args[0], *y = node->args[node->arg_count - 1];
  if (node->op == TD_OP_CAST || node->op == TD_OP_BITCAST) return x->type.dtype == node->type.dtype ? x : NULL;
  if (node->op == TD_OP_SELECT) return is_number(x, true) ? node->args[1] : is_number(x, false) ? y : NULL;
  if (!td_dtype_in(node->type.dtype, TD_INTEGER)) return NULL;
  switch (node->op) {
  case TD_OP_ADD: return is_number(y, 0) ? x : is_number(x, 0) ? y : NULL;
  case TD_OP_SUB: return is_number(y, 0) ? x : NULL;
  case TD_OP_MUL: return is_number(y, 1) || is_number(x, 0) ? x : is_number(x, 1) || is_number(y, 0) ? y : NULL;
  case TD_OP_FLOOR_DIV:
  case TD_OP_TRUNC_DIV:
  case TD_OP_CDIV: return is_number(y, 1) ? x : NULL;
  case TD_OP_MIN:
  case TD_OP_MAX: return x == y ? x : NULL;
  default: return NULL;
  }
}

static td_node *fold_cast_of_cast(td_ir *ir, const td_node *node) {
  td_node *from = node->args[0], *source = from->args[0];
  if (node->op == TD_OP_BITCAST) return td_make_map(ir, TD_OP_BITCAST, node->type.dtype, 1, &source);
  bool integers = td_dtype_in(source->type.dtype, TD_INTEGER) && td_dtype_in(from->type.dtype, TD_INTEGER);
  return integers && !td_range_of(ir->ranges, from).may_wrap ? cast(ir, source, node->type.dtype) : NULL;
}

/* These commute, and `b` is the operand that may be a constant. */
static td_node *fold_logic(td_ir *ir, td_op op, td_node *a, td_node *b) {
  td_node *ones = number(ir, a->type.dtype, a->type.dtype == TD_BOOL ? 1 : -1);
  switch (op) {
  case TD_OP_XOR: return is_number(b, 0) ? a : NULL;
  case TD_OP_AND: return b == ones || a == b ? a : is_number(b, 0) ? b : NULL;
  case TD_OP_OR: return is_number(b, 0) || a == b ? a : b == ones ? b : NULL;
  default: return NULL;
  }
}

static td_node *fold_integers(td_ir *ir, td_op op, td_node *a, td_node *b) {
  td_node *simpler = fold_logic(ir, op, a, b);
  if (simpler || (simpler = fold_logic(ir, op, b, a))) return simpler;
  td_range x = td_range_of(ir->ranges, a), y = td_range_of(ir->ranges, b);
  if (!td_range_fits(x, a->type.dtype) || !td_range_fits(y, a->type.dtype)) return NULL;
  switch (op) {
  case TD_OP_SHL:
  case TD_OP_SHR: return is_number(b, 0) ? a : NULL;
  case TD_OP_MOD:
  case TD_OP_REM: return x.low >= 0 && x.high < y.low ? a : NULL;
  case TD_OP_MIN: return a == b || x.high <= y.low ? a : y.high <= x.low ? b : NULL;
  case TD_OP_MAX: return a == b || x.low >= y.high ? a : y.low >= x.high ? b : NULL;
  case TD_OP_LT: return a == b || td_is_below(ir->ranges, a, b) ? truth(ir, a != b) : NULL;
  case TD_OP_LE:
  case TD_OP_EQ: return a == b ? truth(ir, true) : NULL;
  default: return NULL;
  }
}

/* A select between two integers by their own order is a minimum or a maximum, which a target may have to spell with
   care. Left as it is, the device's compiler would find that out by itself. */
static td_node *fold_select(td_ir *ir, td_node *test, td_node *yes, td_node *no) {
  if (yes == no) return yes;
  if (test->op == TD_OP_NOT) return fold_select(ir, test->args[0], no, yes);
  if ((test->op != TD_OP_LT && test->op != TD_OP_LE) || !td_dtype_in(yes->type.dtype, TD_INTEGER)) return NULL;
  if (test->args[0] == yes && test->args[1] == no) return td_make_binary(ir, TD_OP_MIN, yes, no);
  return test->args[0] == no && test->args[1] == yes ? td_make_binary(ir, TD_OP_MAX, yes, no) : NULL;
}

static td_node *fold_with_ranges(td_ir *ir, const td_node *node) {
  td_node *const *args = node->args, *simpler = fold_constants(ir, node);
  if (simpler) return simpler;
  td_range range = td_range_of(ir->ranges, node);
  if (range.low == range.high) return number(ir, node->type.dtype, range.low);
  if ((simpler = unchanged_argument(node))) return simpler;
  if (node->op == TD_OP_SELECT) return fold_select(ir, args[0], args[1], args[2]);
  bool repeats = args[0]->op == node->op;
  if (repeats && (node->op == TD_OP_CAST || node->op == TD_OP_BITCAST)) return fold_cast_of_cast(ir, node);
  if (repeats && node->op == TD_OP_NOT) return args[0]->args[0];
  if (node->arg_count == 2 && td_dtype_in(args[0]->type.dtype, TD_LOGICAL))
    return fold_integers(ir, node->op, args[0], args[1]);
  return NULL;
}

td_node *td_fold(td_ir *ir, const td_node *node) {
  if (ir->ranges) return fold_with_ranges(ir, node);
  if (node->attrs.flags) return NULL;
  td_node *unchanged = unchanged_argument(node);
  return unchanged || node->type.rank || td_may_divide_by_zero(node) ? unchanged : fold_constants(ir, node);
}
