/* Where ptxas 13.0 would draw a wrong conclusion from a value, it gets a copy that no compiler knows for that value. */
#include "codegen/thread/expand/expand.h"

/* Equalities. In a branch on x == c, ptxas puts c for x, and loses a NOT of x that it had folded into a logic
   instruction. nvcc makes such a NOT of (x + 1) & 1 and the like. So where x may meet one, the test compares a copy. */

/* The one argument of an integer op that is no constant, or NULL. */
static td_node *lone_variable(const td_node *node) {
  bool is_simple = node->op == TD_OP_ADD || node->op == TD_OP_SUB || node->op == TD_OP_MUL || node->op == TD_OP_XOR ||
                   node->op == TD_OP_NOT || node->op == TD_OP_NEG || node->op == TD_OP_CAST;
  if (!is_simple || !td_dtype_in(node->type.dtype, TD_INTEGER)) return NULL;
  if (node->arg_count == 1 || node->args[1]->op == TD_OP_CONST) return node->args[0];
  return node->args[0]->op == TD_OP_CONST ? node->args[1] : NULL;
}

/* Only an odd constant, or a NOT itself, can flip the lowest bit. */
static bool may_invert(const td_node *node) {
  int64_t fixed;
  if (node->op == TD_OP_MUL) return false;
  for (int i = 0; i < node->arg_count; i++)
    if (td_is_const_int(node->args[i], &fixed) && fixed & 1) return true;
  return node->op == TD_OP_NOT;
}

static bool is_logic(const td_node *node) {
  bool is_remainder = node->op == TD_OP_MOD || node->op == TD_OP_REM;
  return node->op == TD_OP_AND || node->op == TD_OP_OR || node->op == TD_OP_XOR || is_remainder;
}

static td_node *without_casts(td_node *value) {
  while (value->op == TD_OP_CAST && td_dtype_in(value->args[0]->type.dtype, TD_INTEGER)) value = value->args[0];
  return value;
}

static void note_inverted(td_compiler *c, td_table *inverted, td_node *value) {
  enum { DEEPEST = 6 };
  bool inverts = false;
  for (int depth = 0; depth < DEEPEST && lone_variable(value); depth++) {
    inverts |= may_invert(value);
    value = lone_variable(value);
    if (inverts) td_remember(c->arena, inverted, without_casts(value), value);
  }
}

static td_node *conceal_equality(td_compiler *c, td_node *test, void *inverted) {
  td_ir *ir = c->ir;
  if ((test->op != TD_OP_EQ && test->op != TD_OP_NE) || !test->region->owner) return test;
  int side = test->args[0]->op == TD_OP_CONST;
  td_node *x = test->args[side], *fixed = test->args[1 - side];
  bool is_integer = td_dtype_in(x->type.dtype, TD_INTEGER);
  if (fixed->op != TD_OP_CONST || !is_integer || !td_lookup(inverted, without_casts(x))) return test;
  td_node *copy = td_compute(ir, TD_DO_OPAQUE_WORD, TD_U32, TD_NODES(cast(ir, x, TD_U32)));
  td_node *is_equal = td_make_binary(ir, TD_OP_EQ, copy, cast(ir, fixed, TD_U32));
  if (td_dtype_size(x->type.dtype) > TD_WORD_BYTES)
    is_equal =
        both(ir, is_equal, td_make_binary(ir, TD_OP_EQ, with(ir, TD_OP_SHR, x, 32), with(ir, TD_OP_SHR, fixed, 32)));
  return test->op == TD_OP_EQ ? is_equal : negation(ir, is_equal);
}

/* Integers of 16 bits. ptxas computes `neg.s16` and `abs.s16` in 32 bits and takes the result for extended already, so
   -32768 becomes 32768. nvcc makes those of other arithmetic too, and of wider arithmetic that is cast down. */

static bool may_become_a_negation(const td_node *node) {
  if (node->type.dtype == TD_I16) return td_is_elementwise(node->op);
  bool is_arithmetic = node->op == TD_OP_ADD || node->op == TD_OP_SUB || node->op == TD_OP_MUL || node->op == TD_OP_NEG;
  return node->type.dtype == TD_U16 && is_arithmetic;
}

static td_node *conceal_short(td_compiler *c, td_node *node, void *state) {
  td_ir *ir = c->ir;
  (void)state;
  if (!node->region->owner || !may_become_a_negation(node)) return node;
  td_node *bits = td_place(ir, td_node_copy(ir, node));
  if (node->type.dtype == TD_I16) bits = td_make(ir, TD_OP_CAST, td_scalar_type(TD_U16), 1, &bits);
  bits = td_make(ir, TD_OP_CAST, td_scalar_type(TD_U32), 1, &bits);
  return cast(ir, td_compute(ir, TD_DO_OPAQUE_WORD, TD_U32, 1, &bits), node->type.dtype);
}

void td_conceal(td_compiler *c) {
  if (!td_target_has(c->target, TD_DO_OPAQUE_WORD)) return;
  td_table inverted = {0};
  TD_WALK(node, c->kernel->body)
    for (int i = 0; is_logic(node) && i < node->arg_count; i++) note_inverted(c, &inverted, node->args[i]);
  td_rewrite(c, conceal_equality, &inverted);
  td_rewrite(c, conceal_short, NULL);
}
