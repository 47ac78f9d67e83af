/* Padding in elementwise ops: where it vanishes, and where it changes a fold done lane by lane, or a mean. */
#include <math.h>

#include "interp/check/elementwise.h"

static bool is_real(td_taint taint) { return td_kind_of(taint) < TD_EMPTY_SUM; }

/* The operand that the padding lies past the edge of. */
static int operand_of(const td_checker *checker, td_taint padding) {
  return td_access_memory(checker->origins[td_origin_number(padding)].node)->attrs.index;
}

/* Whether padding that meets this operand is a further step of the same fold, as in `best = min(best, x)` or
   `x[0] * x[1]`. Against another array it only extends a dot product by zeros. */
static bool continues_fold(const td_elementwise *e, int arg, td_taint padding) {
  const td_lineage *real = td_lineage_of(e->checker, e->node->args[arg]);
  if (!e->is_full[arg] || !real->terms) return false;
  return td_is_running_value(e->checker, e->node, arg) || real->arrays >> operand_of(e->checker, padding) & 1;
}

static bool keeps_value(const td_elementwise *e, int arg, int64_t n) {
  td_bits before = td_read_bits(&e->args[arg], n), after = td_read_bits(&e->result, n);
  bool ignores_sign = e->node->op == TD_OP_SUB || td_is_zero_at(&e->result, n);
  return ignores_sign ? td_magnitude(e->result.dtype, before) == td_magnitude(e->result.dtype, after) : before == after;
}

/* A zero of padding has been added to this operand. It may yet count in a mean. */
static td_taint added_to(const td_elementwise *e, int arg, int64_t n, td_taint own, td_taint padding) {
  if (own) return own;
  if (!td_lineage_of(e->checker, e->node->args[arg])->terms)
    return td_is_zero_at(&e->result, n) ? td_as_kind(padding, TD_EMPTY_SUM) : 0;
  return td_lineage_of(e->checker, e->node)->terms > 1 ? td_as_kind(padding, TD_PADDED_SUM) : 0;
}

static td_taint through_fma(const td_elementwise *e, int64_t n, const td_taint *taints, td_taint padding) {
  if (is_real(taints[0]) && is_real(taints[1])) return td_kind_of(padding) == TD_EMPTY_SUM ? 0 : padding;
  int factor = is_real(taints[0]) ? 0 : 1;
  if (is_real(taints[factor]) && !td_is_zero_at(&e->args[factor], n) && continues_fold(e, factor, taints[!factor]))
    return td_corrupted(e->checker, taints[!factor], e->node);
  bool vanishes = !td_is_suspect(taints[2]) && e->is_full[2] && keeps_value(e, 2, n);
  return vanishes ? added_to(e, 2, n, taints[2], padding) : padding;
}

td_taint td_flow_padding(const td_elementwise *e, int64_t n, const td_taint *taints, td_taint padding) {
  td_op op = e->node->op;
  if (op == TD_OP_FMA) return through_fma(e, n, taints, padding);
  int other = taints[0] == padding;
  if (!td_accumulates(op) || !e->is_full[other] || td_kind_of(taints[other]) == td_kind_of(padding)) return padding;
  if (keeps_value(e, other, n))
    return op == TD_OP_ADD || op == TD_OP_SUB ? added_to(e, other, n, taints[other], padding) : 0;
  if (!is_real(taints[other]) || (op != TD_OP_MUL && op != TD_OP_AND && !td_picks(op))) return padding;
  /* No store would report an empty sum, so one that beats real data is caught here. */
  bool beats_data =
      td_picks(op) && td_kind_of(padding) == TD_EMPTY_SUM && td_lineage_of(e->checker, e->node->args[other])->terms;
  return beats_data || continues_fold(e, other, padding) ? td_corrupted(e->checker, padding, e->node) : padding;
}

/* A minimum or a maximum that is spelt as a comparison and a select. */
static td_taint select_by_padding(const td_elementwise *e, const td_taint *taints, int chosen) {
  int rejected = 3 - chosen;
  if (td_is_running_value(e->checker, e->node, chosen)) return taints[chosen];
  if (is_real(taints[chosen]) && td_is_padding(taints[rejected]) && continues_fold(e, chosen, taints[0]))
    return taints[chosen];
  if (td_is_padding(taints[chosen]) && is_real(taints[rejected]) && continues_fold(e, rejected, taints[0]))
    return td_corrupted(e->checker, taints[chosen], e->node);
  return td_worse(taints[0], taints[chosen]);
}

td_taint td_masked(const td_elementwise *e, int64_t n, int arg, td_taint discarded) {
  bool was_padding = td_is_padding(discarded) || td_kind_of(discarded) == TD_MASKED;
  bool is_constant = !td_lineage_of(e->checker, e->node->args[arg])->terms;
  return was_padding && is_constant && td_is_zero_at(&e->result, n) ? td_as_kind(discarded, TD_MASKED) : 0;
}

td_taint td_flow_select(const td_elementwise *e, int64_t n, const td_taint *taints) {
  int chosen = td_read_bits(&e->args[0], n) ? 1 : 2;
  if (td_is_padding(taints[0])) return select_by_padding(e, taints, chosen);
  td_taint taint = td_is_suspect(taints[0]) ? td_worse(taints[0], taints[chosen]) : taints[chosen];
  return taint ? taint : td_masked(e, n, chosen, taints[3 - chosen]);
}

/* Whether a divisor is, or is the inverse of, a size or a scalar that the call gave: the true length, if anything. */
static bool is_given(const td_node *x) {
  if (x->op == TD_OP_CAST || td_is_view(x->op)) return is_given(x->args[0]);
  if (x->op == TD_OP_DIV && x->args[0]->op == TD_OP_CONST) return is_given(x->args[1]);
  return x->op == TD_OP_SIZE || x->op == TD_OP_SCALAR;
}

static double elements_of(const td_checker *checker, int operand) {
  const td_grid_run *run = checker->worker->run;
  double count = 1;
  for (int d = 0; d < run->plan->ir->signature->operands[operand].rank; d++)
    count *= (double)run->arrays[operand].shape[d];
  return count;
}

/* Whether the op divides its operand `sum` by `count`, or multiplies it by the inverse. */
static bool divides_by(const td_elementwise *e, int sum, int64_t n, double count) {
  td_op op = e->node->op;
  const td_reader *scale = &e->args[!sum];
  if (count < 2) return false;
  if (op == TD_OP_MUL || op == TD_OP_FMA)
    return td_dtype_in(scale->dtype, TD_FLOAT) &&
           td_read_bits(scale, n) == td_bits_from_double(scale->dtype, 1 / count);
  if (op == TD_OP_SHR) return sum == 0 && exp2(td_number_at(scale, n)) == count;
  bool divides = op == TD_OP_DIV || op == TD_OP_DIV_APPROX || op == TD_OP_FLOOR_DIV || op == TD_OP_TRUNC_DIV;
  return divides && sum == 0 && td_number_at(scale, n) == count;
}

static bool is_mean_over_padding(const td_elementwise *e, int sum, int64_t n, td_taint taint) {
  const td_node *scale = e->node->args[!sum];
  if (td_lineage_of(e->checker, scale)->terms || is_given(scale) || td_is_zero_at(&e->args[sum], n)) return false;
  const td_lineage *lineage = td_lineage_of(e->checker, e->node->args[sum]);
  if (!lineage->padded_side && lineage->terms <= 2) return false; /* half of an accumulator is seldom its mean */
  /* Over several blocks, the array's true size may happen to equal one block's side. */
  bool is_true_size = lineage->padded_side == elements_of(e->checker, operand_of(e->checker, taint));
  return divides_by(e, sum, n, lineage->terms) || (!is_true_size && divides_by(e, sum, n, lineage->padded_side));
}

static bool is_true_length(const td_checker *checker, int operand, double count) {
  const td_grid_run *run = checker->worker->run;
  for (int d = 0; d < run->plan->ir->signature->operands[operand].rank; d++)
    if ((double)run->arrays[operand].shape[d] == count) return true;
  return elements_of(checker, operand) == count;
}

td_taint td_judge_divided_terms(td_checker *checker, const td_node *sum, td_taint taint) {
  if (td_kind_of(taint) != TD_PADDED_SUM) return taint;
  const td_lineage *lineage = td_lineage_of(checker, sum);
  int32_t count = lineage->divisor;
  bool is_mean = count && (count == lineage->terms || count == lineage->padded_side);
  return is_mean && !is_true_length(checker, operand_of(checker, taint), count) ? td_corrupted(checker, taint, sum)
                                                                                : taint;
}

static td_taint flow_masked(const td_elementwise *e, int64_t n, td_taint masked) {
  if (td_is_zero_at(&e->result, n)) return masked;
  bool is_summed = e->node->op == TD_OP_ADD || e->node->op == TD_OP_FMA;
  return is_summed && td_lineage_of(e->checker, e->node)->terms > 1 ? td_as_kind(masked, TD_PADDED_SUM) : 0;
}

td_taint td_flow_padded_sum(const td_elementwise *e, int64_t n, const td_taint *taints) {
  td_taint kept = 0;
  for (int arg = 0; arg < e->node->arg_count; arg++) {
    bool is_addend = arg == 2, is_sum = td_kind_of(taints[arg]) == TD_PADDED_SUM;
    if (is_sum && !is_addend && e->node->arg_count > 1 && is_mean_over_padding(e, arg, n, taints[arg]))
      return td_corrupted(e->checker, taints[arg], e->node);
    if (!taints[arg] || !e->is_full[arg]) continue;
    if (!is_sum) kept = td_worse(kept, flow_masked(e, n, taints[arg]));
    else if (is_addend || td_keeps_sums(e->node)) kept = taints[arg];
  }
  return kept;
}
