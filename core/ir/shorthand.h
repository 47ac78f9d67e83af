/* Short names for the builder, so that a pass reads like the arithmetic that it makes. */
#ifndef TD_CORE_IR_SHORTHAND_H
#define TD_CORE_IR_SHORTHAND_H

#include "core/ir/build.h"

static inline td_node *number(td_ir *ir, td_dtype dtype, int64_t value) {
  return td_make_constant(ir, dtype, td_bits_from_int(dtype, value));
}
static inline td_node *i32(td_ir *ir, int64_t value) { return number(ir, TD_I32, value); }
static inline td_node *i64(td_ir *ir, int64_t value) { return number(ir, TD_I64, value); }
static inline td_node *truth(td_ir *ir, bool value) { return number(ir, TD_BOOL, value); }
/* An op between a node and a number. */
static inline td_node *with(td_ir *ir, td_op op, td_node *a, int64_t b) {
  return td_make_binary(ir, op, a, number(ir, a->type.dtype, b));
}
static inline td_node *add(td_ir *ir, td_node *a, td_node *b) { return td_make_binary(ir, TD_OP_ADD, a, b); }
static inline td_node *sub(td_ir *ir, td_node *a, td_node *b) { return td_make_binary(ir, TD_OP_SUB, a, b); }
static inline td_node *mul(td_ir *ir, td_node *a, td_node *b) { return td_make_binary(ir, TD_OP_MUL, a, b); }
static inline td_node *less(td_ir *ir, td_node *a, td_node *b) { return td_make_binary(ir, TD_OP_LT, a, b); }
static inline td_node *at_most(td_ir *ir, td_node *a, td_node *b) { return td_make_binary(ir, TD_OP_LE, a, b); }
static inline td_node *both(td_ir *ir, td_node *a, td_node *b) { return td_make_binary(ir, TD_OP_AND, a, b); }
static inline td_node *negation(td_ir *ir, td_node *a) { return td_make_map(ir, TD_OP_NOT, TD_BOOL, 1, &a); }
static inline td_node *cast(td_ir *ir, td_node *a, td_dtype to) { return td_make_map(ir, TD_OP_CAST, to, 1, &a); }
static inline td_node *choose(td_ir *ir, td_node *condition, td_node *yes, td_node *no) {
  return td_make_map(ir, TD_OP_SELECT, yes->type.dtype, TD_NODES(condition, yes, no));
}
static inline bool is_number(const td_node *node, int64_t wanted) {
  int64_t value;
  return td_is_const_int(node, &value) && value == wanted;
}

#endif
