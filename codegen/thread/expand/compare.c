/* Comparisons of indices. A thread's indices differ by constants, so one subtraction serves all its registers, and each
   is then compared with a constant in 32 bits. */
#include "codegen/thread/expand/expand.h"

enum { LEAST_REGISTERS = 8, DEEPEST_SUM = 4, LARGEST_INDEX = 1 << 29 };

static bool is_small(td_ir *ir, const td_node *value) {
  td_range range = td_range_of(ir->ranges, value);
  return !range.may_wrap && range.low >= -LARGEST_INDEX && range.high <= LARGEST_INDEX;
}

/* The base is an i64. */
static td_offset_value without_constants(td_ir *ir, td_node *value, int depth) {
  int64_t fixed;
  if (!is_small(ir, value) || !depth) return (td_offset_value){cast(ir, value, TD_I64), 0};
  if (td_is_const_int(value, &fixed)) return (td_offset_value){i64(ir, 0), fixed};
  if (value->op == TD_OP_CAST && td_dtype_in(value->args[0]->type.dtype, TD_SIGNED))
    return without_constants(ir, value->args[0], depth - 1);
  if (value->op != TD_OP_ADD) return (td_offset_value){cast(ir, value, TD_I64), 0};
  td_offset_value a = without_constants(ir, value->args[0], depth - 1),
                  b = without_constants(ir, value->args[1], depth - 1);
  return (td_offset_value){add(ir, a.base, b.base), a.fixed + b.fixed};
}

/* A bound that lies far outside the indices may as well lie just outside. */
static td_node *brought_near(td_ir *ir, td_node *bound) {
  bound = with(ir, TD_OP_MIN, cast(ir, bound, TD_I64), LARGEST_INDEX + 1);
  return with(ir, TD_OP_MAX, bound, -LARGEST_INDEX - 1);
}

/* Which operand of a comparison counts along the registers, while the other is one value; -1 if neither. */
static int index_operand(td_expander *e, const td_node *node) {
  bool compares = node->op == TD_OP_EQ || node->op == TD_OP_NE || node->op == TD_OP_LT || node->op == TD_OP_LE;
  if (!compares || !td_dtype_in(node->args[0]->type.dtype, TD_SIGNED)) return -1;
  if (td_register_count(node) < LEAST_REGISTERS) return -1;
  for (int i = 0; i < 2; i++) {
    if (td_element(e, node->args[i], 0) == td_element(e, node->args[i], 1) || !td_element(e, node->args[i], 1))
      continue;
    bool is_uniform = td_element(e, node->args[1 - i], 0) == td_element(e, node->args[1 - i], 1);
    if (is_uniform && without_constants(e->c->ir, td_element(e, node->args[i], 1), DEEPEST_SUM).fixed) return i;
  }
  return -1;
}

bool td_expand_comparison(td_expander *e, const td_node *node) {
  td_ir *ir = e->c->ir;
  int side = index_operand(e, node);
  if (side < 0) return false;
  td_expanded *tile = td_expanded_new(e, node);
  int axis = node->layout->threads[0].axis;
  int run = axis == TD_REPLICATED ? 1 : td_mask_run(e->c, node, axis, td_register_run(&tile->registers, axis));
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (run > 1 && coord.at[axis] % run) {
      coord.at[axis] &= -run;
      tile->at[r] = tile->at[td_register_at(&tile->registers, &coord)];
      continue;
    }
    td_node *args[] = {td_element(e, node->args[0], r), td_element(e, node->args[1], r)};
    if (is_small(ir, args[side])) {
      td_offset_value index = without_constants(ir, args[side], DEEPEST_SUM);
      args[1 - side] = sub(ir, brought_near(ir, args[1 - side]), index.base);
      args[side] = i64(ir, index.fixed);
    }
    tile->at[r] = td_make_binary(ir, node->op, args[0], args[1]);
  }
  return true;
}
