/* Folding the values that one thread has. The shortcuts give the same bits as the tree. */
#include "codegen/thread/expand/expand.h"

/* Whether each value is a select between a position and one bound above them all, and the positions rise. */
static bool are_rising_candidates(const td_ir *ir, td_node *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (!values[i] || values[i]->op != TD_OP_SELECT || values[i]->type.dtype != TD_I32) return false;
    td_node *position = values[i]->args[1], *bound = values[i]->args[2];
    td_range range = td_range_of(ir->ranges, position);
    if (range.may_wrap || range.high > td_range_of(ir->ranges, bound).low) return false;
    td_offset_value own = td_as_sum(position), earlier = td_as_sum(values[i ? i - 1 : 0]->args[1]);
    if (bound != values[0]->args[2] || own.base != earlier.base || own.fixed < earlier.fixed) return false;
    if (own.base && position != own.base && position->args[0] != own.base) return false;
  }
  return true;
}

/* The least of those is the first that is picked, as an argmax wants, and that takes no comparison. */
static td_node *first_candidate(td_ir *ir, td_node *const *values, int count) {
  td_node *first = values[count - 1];
  for (int i = count - 2; i >= 0; i--) first = choose(ir, values[i]->args[0], values[i]->args[1], first);
  return first;
}

static bool is_masked(const td_node *value, td_op combine) {
  const td_node *other = value->op == TD_OP_SELECT ? value->args[2] : value;
  return other != value && other->op == TD_OP_CONST && other->attrs.bits == td_identity(combine, value->type.dtype);
}

static td_node *before_widening(td_node *value) {
  return value->op == TD_OP_CAST && value->type.dtype == TD_F32 ? value->args[0] : value;
}

/* The first of the two halves of one word, if `value` combines just those; else NULL. */
static td_node *folded_half(const td_node *value, td_op combine) {
  if (value->op != combine) return NULL;
  td_node *low = before_widening(value->args[0]), *high = before_widening(value->args[1]);
  bool are_halves = low->op == TD_OP_PART && high->op == TD_OP_PART && low->args[0] == high->args[0] &&
                    low->attrs.part != high->attrs.part && low->type.dtype == high->type.dtype;
  return are_halves ? low : NULL;
}

/* The extremes of 16-bit floats are found two at a time, and widened once. NULL if these are none. */
static td_node *fold_words(td_compiler *c, td_op combine, const td_node *a, const td_node *b) {
  td_node *x = folded_half(a, combine), *y = folded_half(b, combine), *halves[2];
  if ((combine != TD_OP_MIN && combine != TD_OP_MAX) || !x || !y || x->type.dtype != y->type.dtype) return NULL;
  td_node *word = td_on_pairs(c, combine, x->type.dtype, x->args[0], y->args[0]);
  if (!word) return NULL;
  td_unpack(c->ir, word, x->type.dtype, 2, halves);
  return td_make_binary(c->ir, combine, cast(c->ir, halves[0], a->type.dtype), cast(c->ir, halves[1], a->type.dtype));
}

/* Two values under one mask are folded first, and masked once. */
static td_node *fold_two(td_compiler *c, td_op combine, td_node *a, td_node *b) {
  if (is_masked(a, combine) && is_masked(b, combine) && a->args[0] == b->args[0])
    return choose(c->ir, a->args[0], fold_two(c, combine, a->args[1], b->args[1]), a->args[2]);
  td_node *in_pairs = fold_words(c, combine, a, b);
  return in_pairs ? in_pairs : td_make_binary(c->ir, combine, a, b);
}

td_node *td_fold_tree(td_compiler *c, td_op combine, td_node **values, int count) {
  if (combine == TD_OP_MIN && are_rising_candidates(c->ir, values, count)) return first_candidate(c->ir, values, count);
  for (int gap = 1; gap < count; gap *= 2)
    for (int i = 0; i + gap < count; i += 2 * gap)
      if (values[i + gap]) values[i] = fold_two(c, combine, values[i], values[i + gap]);
  return values[0];
}
