#include "blockspec/binding.h"
#include "core/scalar.h"
#include "core/scalar/functions.h"

static td_formula_step step_of(const td_node *node, const int *places) {
  td_formula_step s = {
      {node->op, node->type.dtype, TD_NO_DTYPE}, node->attrs.bits, node->attrs.index, node->attrs.axis, {0}};
  for (int i = 0; i < td_ops[node->op].arity; i++) {
    s.args[i] = places[node->args[i]->id] - 1;
    s.op.operand = node->args[i]->type.dtype;
  }
  return s;
}

static const td_node *unplaced_argument(const td_node *node, const int *places) {
  for (int i = 0; i < td_ops[node->op].arity; i++)
    if (!places[node->args[i]->id]) return node->args[i];
  return NULL;
}

td_formula *td_formula_new(td_arena *arena, const td_ir *ir, td_node *const *results, int count) {
  td_formula *formula = TD_NEW(arena, td_formula, 1);
  formula->results = TD_NEW(arena, int, count);
  formula->result_count = count;
  int *places = TD_NEW(arena, int, ir->node_count); /* by id: 1 + its td_formula_step */
  const td_node **path = TD_NEW(arena, const td_node *, ir->node_count);
  for (int i = 0; i < count; i++) {
    int depth = 0;
    if (!places[results[i]->id]) path[depth++] = results[i];
    while (depth) {
      const td_node *node = path[depth - 1], *needed = unplaced_argument(node, places);
      if (needed) {
        path[depth++] = needed;
        continue;
      }
      TD_PUSH(arena, formula->steps, formula->step_count) = step_of(node, places);
      places[node->id] = formula->step_count;
      depth--;
    }
    formula->results[i] = places[results[i]->id] - 1;
  }
  return formula;
}

/* Nearly every step is one of these on i64, and a warm call should not pay for a table of functions. */
static td_bits apply(const td_formula_step *s, const td_bits *values) {
  td_i64 x = (td_i64)values[s->args[0]], y = (td_i64)values[s->args[1]];
  switch (s->op.operand == TD_I64 ? s->op.op : TD_OP_NONE) {
  case TD_OP_ADD: return (td_bits)td_add_i64(x, y);
  case TD_OP_SUB: return (td_bits)td_sub_i64(x, y);
  case TD_OP_MUL: return (td_bits)td_mul_i64(x, y);
  case TD_OP_CDIV: return (td_bits)td_cdiv_i64(x, y);
  case TD_OP_MIN: return (td_bits)td_min_i64(x, y);
  case TD_OP_MAX: return (td_bits)td_max_i64(x, y);
  case TD_OP_EQ: return td_eq_i64(x, y);
  case TD_OP_LT: return td_lt_i64(x, y);
  case TD_OP_LE: return td_le_i64(x, y);
  default: return td_scalar_eval(s->op, (td_bits[]){(td_bits)x, (td_bits)y, values[s->args[2]]});
  }
}

/* The generator may have narrowed a size or a stride. */
static td_bits integer(const td_formula_step *s, int64_t value) {
  return s->op.result == TD_I64 ? (td_bits)value : td_bits_from_int(s->op.result, value);
}

void td_formula_eval(const td_formula *formula, const td_binding *binding, td_bits *results) {
  td_bits values[formula->step_count + 1];
  for (int i = 0; i < formula->step_count; i++) {
    const td_formula_step *s = &formula->steps[i];
    if (s->op.op == TD_OP_SIZE) values[i] = integer(s, binding->sizes[s->index]);
    else if (s->op.op == TD_OP_CONST) values[i] = s->bits;
    else if (s->op.op == TD_OP_SCALAR) values[i] = binding->scalars[s->index];
    else if (s->op.op == TD_OP_STRIDE) values[i] = integer(s, binding->arrays[s->index]->strides[s->axis]);
    else values[i] = apply(s, values);
  }
  for (int i = 0; i < formula->result_count; i++) results[i] = values[formula->results[i]];
}
