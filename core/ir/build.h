/* The IR builder: making nodes at an IR's cursor. Elementwise ops are folded as they are made. */
#ifndef TD_CORE_IR_BUILD_H
#define TD_CORE_IR_BUILD_H

#include "core/ir/ir.h"

/* Stands for the two parameters `int count, td_node *const *args`. */
#define TD_NODES(...) \
  (int)(sizeof((td_node *[]){__VA_ARGS__}) / sizeof(td_node *)), (td_node *[]) { __VA_ARGS__ }

/* These move the cursor. New nodes take the source line and the origin of `node`. */
void td_go_before(td_ir *ir, td_node *node);
void td_go_after(td_ir *ir, td_node *node);
/* These keep the line and the origin. */
void td_go_into(td_ir *ir, td_region *region);
void td_go_past(td_ir *ir, td_node *node);

td_node *td_place(td_ir *ir, td_node *node);
td_node *td_make(td_ir *ir, td_op op, td_type type, int count, td_node *const *args);
td_node *td_make_statement(td_ir *ir, td_op op, int count, td_node *const *args);
td_node *td_make_like(td_ir *ir, const td_node *node);
/* A node with the value of `model`, which must be well typed: what it folds to, an equal node that the cursor can see,
   or else a copy. Those that are made in this way must come in program order within each region. */
td_node *td_make_shared(td_ir *ir, const td_node *model);
/* Constants live in the top region, one of each. */
td_node *td_make_constant(td_ir *ir, td_dtype dtype, td_bits bits);
/* An elementwise op whose result has `dtype`. Where it folds, it may have rank 0 though its operands have not. */
td_node *td_make_map(td_ir *ir, td_op op, td_dtype dtype, int count, td_node *const *args);
td_node *td_make_binary(td_ir *ir, td_op op, td_node *a, td_node *b);
/* A simpler node with the value of this elementwise one, or NULL. It may have rank 0. */
td_node *td_fold(td_ir *ir, const td_node *node);
/* A value's bits as an unsigned integer of its width, and back from the low bits of a wider one. */
td_node *td_as_unsigned(td_ir *ir, td_node *value);
td_node *td_from_unsigned(td_ir *ir, td_node *bits, td_dtype dtype);
td_dtype td_unsigned_of(int bytes);
/* Each element's place in row-major order; i64. */
td_node *td_make_position(td_ir *ir, const td_type *shape);
/* `value`, broadcast if it has rank 0 and `shape` has not. */
td_node *td_make_full(td_ir *ir, td_node *value, const td_type *shape);
td_node *td_make_iota(td_ir *ir, td_dtype dtype, const td_type *shape, int axis);
/* `value` in a tile with a longer side along `axis`, the new elements being `fill`. */
td_node *td_make_padded(td_ir *ir, td_node *value, int axis, int32_t side, td_node *fill);

td_node *td_make_var(td_ir *ir, td_type type, const char *name);
td_node *td_make_get(td_ir *ir, td_node *var);
td_node *td_make_set(td_ir *ir, td_node *var, td_node *value);

/* Each makes a node with a body and moves the cursor into that; td_go_past moves it out again. */
td_node *td_open_node(td_ir *ir, td_op op, td_dtype dtype, int count, td_node *const *args);
td_node *td_open_if(td_ir *ir, td_node *condition);
td_node *td_open_for(td_ir *ir, td_node *begin, td_node *end, td_node *step);
void td_open_else(td_ir *ir, td_node *branch);

#endif
