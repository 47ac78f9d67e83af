/* What each value was computed from, which tells a fold or a mean over padding from other arithmetic. */
#include <math.h>

#include "interp/check/checker.h"

static td_lineage merged(td_lineage a, td_lineage b) {
  int32_t divisor = !a.terms ? b.divisor : !b.terms || a.divisor == b.divisor ? a.divisor : 0;
  return (td_lineage){a.arrays | b.arrays, a.terms > b.terms ? a.terms : b.terms,
                      a.padded_side ? a.padded_side : b.padded_side, divisor};
}

static td_lineage no_longer_a_sum(td_lineage x) { return (td_lineage){.arrays = x.arrays, .terms = x.terms > 0}; }

bool td_is_running_value(const td_checker *checker, const td_node *user, int arg) {
  const td_node *x = user->args[arg];
  return x->op == TD_OP_READ && td_access_memory(x) == checker->worker->run->shadows->stored_to[user->id];
}

/* A factor below a half may be the inverse of the true length. */
static bool is_coefficient(const td_node *x) {
  return x->op == TD_OP_CONST && fabs(td_bits_to_double(x->type.dtype, x->attrs.bits)) >= 0.5;
}

bool td_keeps_sums(const td_node *node) {
  td_op op = node->op;
  if (op == TD_OP_MUL) return is_coefficient(node->args[0]) || is_coefficient(node->args[1]);
  return op == TD_OP_ADD || op == TD_OP_SUB || op == TD_OP_NEG || op == TD_OP_CAST || op == TD_OP_SELECT ||
         op == TD_OP_CONCAT || td_is_view(op);
}

/* The whole number that an op divides its operand by, or whose inverse it multiplies it by; else 0. */
static int32_t constant_divisor(const td_node *node, int operand) {
  bool multiplies = node->op == TD_OP_MUL || node->op == TD_OP_FMA;
  bool divides = (node->op == TD_OP_DIV || node->op == TD_OP_DIV_APPROX) && operand == 0;
  if (!multiplies && !divides) return 0;
  const td_node *scale = node->args[!operand];
  while (td_is_view(scale->op)) scale = scale->args[0];
  td_dtype dtype = scale->type.dtype;
  if (scale->op != TD_OP_CONST || !td_dtype_in(dtype, TD_FLOAT)) return 0;
  double value = td_bits_to_double(dtype, scale->attrs.bits), count = round(divides ? value : 1 / value);
  bool is_count = count > 2 && count <= INT32_MAX; /* a half is seldom a mean */
  return is_count && scale->attrs.bits == td_bits_from_double(dtype, divides ? count : 1 / count) ? (int32_t)count : 0;
}

/* A sum that is divided by the number of its own terms is a finished mean, and no term of a later one. */
static td_lineage new_term(const td_node *node, td_lineage operands) {
  td_lineage term = no_longer_a_sum(operands);
  for (int arg = 0; arg < 2 && !term.divisor; arg++) term.divisor = constant_divisor(node, arg);
  if (term.divisor == operands.terms) term.divisor = 0;
  return term;
}

/* Terms add up in an accumulator, and between partial sums. A plain `x + y` is one term of whatever sums it later. */
static td_lineage of_addition(const td_checker *checker, const td_node *node) {
  int last = node->arg_count - 1;
  td_lineage a = *td_lineage_of(checker, node->args[0]), b = *td_lineage_of(checker, node->args[last]);
  if (node->op == TD_OP_FMA) a = new_term(node, merged(a, *td_lineage_of(checker, node->args[1])));
  td_lineage sum = merged(a, b);
  if ((a.terms > 1 && b.terms > 1) || td_is_running_value(checker, node, 0) || td_is_running_value(checker, node, last))
    sum.terms = a.terms + b.terms;
  return sum;
}

static td_lineage of_value(const td_checker *checker, const td_node *node) {
  if (node->op == TD_OP_ADD || node->op == TD_OP_FMA) return of_addition(checker, node);
  td_lineage all = {0};
  for (int n = 0; n < node->arg_count; n++) all = merged(all, *td_lineage_of(checker, node->args[n]));
  if (node->op == TD_OP_REDUCE && node->attrs.combine == TD_OP_ADD) {
    int32_t side = node->args[0]->type.shape[node->attrs.axis];
    return side > 1 ? (td_lineage){.terms = all.terms * side, .divisor = all.divisor} : all;
  }
  bool masks_by_index = node->op == TD_OP_SELECT && !td_lineage_of(checker, node->args[0])->terms;
  if (masks_by_index || td_is_reduction(node->op)) all.arrays = 0;
  return td_keeps_sums(node) ? all : new_term(node, all);
}

static void follow_access(td_checker *checker, const td_node *node) {
  const td_node *memory = td_access_memory(node);
  td_lineage *own = td_lineage_of(checker, node), *contents = td_lineage_of(checker, memory);
  bool is_masked = node->args[TD_ACCESS_MASK] != NULL;
  const td_grid_run *run = checker->worker->run;
  if (memory->op == TD_OP_ARRAY && !run->plan->ir->signature->operands[memory->attrs.index].is_output) {
    *own = (td_lineage){.terms = 1};
    bool may_be_padded = is_masked ? td_masks_with_padding(run, node) : !(node->attrs.flags & TD_FLAG_FILL_STATED);
    if (may_be_padded) own->arrays = run->arrays[memory->attrs.index].shares;
    return;
  }
  *own = *contents;
  if (node->op == TD_OP_READ) return;
  td_lineage stored = *td_lineage_of(checker, node->args[TD_ACCESS_VALUE]);
  bool is_covered = memory->op == TD_OP_ARRAY || td_type_elements(&node->type) == td_type_elements(&memory->type);
  bool replaces = node->op == TD_OP_WRITE && !is_masked && is_covered;
  *contents = replaces ? stored : merged(*contents, stored);
}

void td_follow_lineage(td_checker *checker, const td_node *node) {
  td_op op = node->op;
  if (td_is_access(node)) follow_access(checker, node);
  else if (op == TD_OP_SCRATCH) *td_lineage_of(checker, node) = (td_lineage){0};
  else if (td_is_elementwise(op) || td_is_view(op) || td_is_reduction(op) || op == TD_OP_CONCAT)
    *td_lineage_of(checker, node) = of_value(checker, node);
}
