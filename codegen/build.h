/* Making nodes at the compiler's cursor. Elementwise ops are folded as they are made. */
#ifndef TD_CODEGEN_BUILD_H
#define TD_CODEGEN_BUILD_H

#include "codegen/analysis/range.h"

/* Stands for the two parameters `int count, td_node *const *args`. */
#define TD_NODES(...) \
  (int)(sizeof((td_node *[]){__VA_ARGS__}) / sizeof(td_node *)), (td_node *[]) { __VA_ARGS__ }

/* These move the cursor. New nodes take the source line and the origin of `node`. */
void td_go_before(td_compiler *c, td_node *node);
void td_go_after(td_compiler *c, td_node *node);
/* These keep the line and the origin. */
void td_go_into(td_compiler *c, td_region *region);
void td_go_past(td_compiler *c, td_node *node);

td_node *td_place(td_compiler *c, td_node *node);
td_node *td_make(td_compiler *c, td_op op, td_type type, int count, td_node *const *args);
td_node *td_make_statement(td_compiler *c, td_op op, int count, td_node *const *args);
td_node *td_make_like(td_compiler *c, const td_node *node);
/* Constants live in the top region, one of each. */
td_node *td_make_constant(td_compiler *c, td_dtype dtype, td_bits bits);
/* An elementwise op whose result has `dtype`. Where it folds, it may have rank 0 though its operands have not. */
td_node *td_make_map(td_compiler *c, td_op op, td_dtype dtype, int count, td_node *const *args);
td_node *td_make_binary(td_compiler *c, td_op op, td_node *a, td_node *b);
/* A simpler node with the value of this elementwise one, or NULL. It may have rank 0. */
td_node *td_fold(td_compiler *c, const td_node *node);
/* A value's bits as an unsigned integer of its width, and back from the low bits of a wider one. */
td_node *td_as_unsigned(td_compiler *c, td_node *value);
td_node *td_from_unsigned(td_compiler *c, td_node *bits, td_dtype dtype);
static inline td_dtype td_unsigned_of(int bytes) { return (td_dtype)(TD_U8 + td_log2_up(bytes)); }
/* Each element's place in row-major order; i64. */
td_node *td_make_position(td_compiler *c, const td_type *shape);
/* `value`, broadcast if it has rank 0 and `shape` has not. */
td_node *td_make_full(td_compiler *c, td_node *value, const td_type *shape);
td_node *td_make_iota(td_compiler *c, td_dtype dtype, const td_type *shape, int axis);
/* `value` in a tile with a longer side along `axis`, the new elements being `fill`. */
td_node *td_make_padded(td_compiler *c, td_node *value, int axis, int32_t side, td_node *fill);

td_node *td_make_var(td_compiler *c, td_type type, const char *name);
td_node *td_make_get(td_compiler *c, td_node *var);
td_node *td_make_set(td_compiler *c, td_node *var, td_node *value);
td_node *td_make_instruction(td_compiler *c, td_instruction instruction, int count, td_node *const *args);
/* THREAD, WARP, BLOCK or BLOCK_COUNT, read once at the kernel's start. */
td_node *td_make_id(td_compiler *c, td_instruction instruction);

/* Each makes a node with a body and moves the cursor into that; td_go_past moves it out again. */
td_node *td_open_node(td_compiler *c, td_op op, td_dtype dtype, int count, td_node *const *args);
td_node *td_open_if(td_compiler *c, td_node *condition);
td_node *td_open_leader(td_compiler *c); /* a branch that only thread 0 takes */
td_node *td_open_for(td_compiler *c, td_node *begin, td_node *end, td_node *step);
void td_open_else(td_compiler *c, td_node *branch);

/* Shorthands, for passes that read like the arithmetic they make. */
static inline td_node *number(td_compiler *c, td_dtype dtype, int64_t value) {
  return td_make_constant(c, dtype, td_bits_from_int(dtype, value));
}
static inline td_node *i32(td_compiler *c, int64_t value) { return number(c, TD_I32, value); }
static inline td_node *i64(td_compiler *c, int64_t value) { return number(c, TD_I64, value); }
static inline td_node *truth(td_compiler *c, bool value) { return number(c, TD_BOOL, value); }
/* An op between a node and a number. */
static inline td_node *with(td_compiler *c, td_op op, td_node *a, int64_t b) {
  return td_make_binary(c, op, a, number(c, a->type.dtype, b));
}
static inline td_node *add(td_compiler *c, td_node *a, td_node *b) { return td_make_binary(c, TD_OP_ADD, a, b); }
static inline td_node *sub(td_compiler *c, td_node *a, td_node *b) { return td_make_binary(c, TD_OP_SUB, a, b); }
static inline td_node *mul(td_compiler *c, td_node *a, td_node *b) { return td_make_binary(c, TD_OP_MUL, a, b); }
static inline td_node *less(td_compiler *c, td_node *a, td_node *b) { return td_make_binary(c, TD_OP_LT, a, b); }
static inline td_node *at_most(td_compiler *c, td_node *a, td_node *b) { return td_make_binary(c, TD_OP_LE, a, b); }
static inline td_node *both(td_compiler *c, td_node *a, td_node *b) { return td_make_binary(c, TD_OP_AND, a, b); }
static inline td_node *negation(td_compiler *c, td_node *a) { return td_make_map(c, TD_OP_NOT, TD_BOOL, 1, &a); }
static inline td_node *cast(td_compiler *c, td_node *a, td_dtype to) { return td_make_map(c, TD_OP_CAST, to, 1, &a); }
static inline td_node *choose(td_compiler *c, td_node *condition, td_node *yes, td_node *no) {
  return td_make_map(c, TD_OP_SELECT, yes->type.dtype, TD_NODES(condition, yes, no));
}
static inline bool is_number(const td_node *node, int64_t wanted) {
  int64_t value;
  return td_is_const_int(node, &value) && value == wanted;
}

#endif
