#include "blockspec/binding.h"

static td_formula_step step_of(const td_node *node, const int *places) {
  td_formula_step s = {.op = {node->op, node->type.dtype, TD_NO_DTYPE},
                       .bits = node->attrs.bits,
                       .index = node->attrs.index,
                       .axis = node->attrs.axis};
  for (int i = 0; i < td_ops[node->op].arity; i++) {
    s.args[i] = places[node->args[i]->id] - 1;
    s.op.operand = node->args[i]->type.dtype;
  }
  if (td_is_elementwise(node->op)) s.function = td_scalar_function(s.op);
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
  int *places = TD_NEW(arena, int, ir->node_count); /* by id: 1 + the number of its step */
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

/* The generator may have narrowed a size or a stride. */
static td_bits integer(const td_formula_step *s, int64_t value) {
  return s->op.result == TD_I64 ? (td_bits)value : td_bits_from_int(s->op.result, value);
}

void td_formula_eval_phase(const td_formula *formula, const td_binding *binding, int phase, td_bits *results) {
  td_bits values[formula->step_count + 1];
  for (int i = 0; i < formula->step_count; i++) {
    const td_formula_step *s = &formula->steps[i];
    if (s->op.op == TD_OP_SIZE) values[i] = integer(s, binding->sizes[s->index]);
    else if (s->op.op == TD_OP_CONST) values[i] = s->bits;
    else if (s->op.op == TD_OP_SCALAR) values[i] = binding->scalars[s->index];
    else if (s->op.op == TD_OP_STRIDE) values[i] = integer(s, binding->arrays[s->index]->strides[s->axis]);
    else if (s->op.op == TD_OP_PHASE) values[i] = integer(s, phase);
    else values[i] = s->function((td_bits[]){values[s->args[0]], values[s->args[1]], values[s->args[2]]});
  }
  for (int i = 0; i < formula->result_count; i++) results[i] = values[formula->results[i]];
}
