/* Taints through reductions, scans and dots: where padding vanishes or corrupts a result, or a total wraps. */
#include <math.h>

#include "interp/check/checker.h"

/* What a line of a reduction or a scan has met so far. */
typedef struct line {
  td_taint worst;   /* of the elements that are not padding */
  td_taint padding; /* the first */
  td_taint harmful; /* the first padding that is not the identity */
  td_taint masked;  /* the first TD_MASKED */
  bool has_real, has_unmasked;
  td_bits best; /* the minimum or maximum of the real elements */
} line;

static void take(line *l, const td_node *node, const td_reader *x, int64_t n, td_bits identity) {
  td_taint taint = td_taint_at(x, n);
  td_bits bits = td_read_bits(x, n);
  td_op combine = node->attrs.combine;
  if (td_is_padding(taint)) {
    if (td_kind_of(taint) > td_kind_of(l->padding)) l->padding = taint;
    if (!l->harmful && (combine == TD_OP_ADD ? td_magnitude(x->dtype, bits) : bits != identity)) l->harmful = taint;
    return;
  }
  if (td_kind_of(taint) == TD_MASKED) l->masked = l->masked ? l->masked : taint;
  else l->has_unmasked = true;
  if (td_kind_of(taint) > td_kind_of(l->worst)) l->worst = taint;
  if (td_picks(combine))
    l->best =
        l->has_real ? td_scalar_eval((td_scalar_op){combine, x->dtype, x->dtype}, (td_bits[]){l->best, bits}) : bits;
  l->has_real = true;
}

static td_taint verdict(td_checker *checker, const line *l, const td_node *node, td_bits result) {
  td_dtype dtype = node->type.dtype;
  if (!l->has_real) return l->padding;
  td_taint taint = l->worst;
  if (td_kind_of(taint) == TD_NOT_FINITE && isfinite(td_bits_to_double(dtype, result))) taint = 0;
  bool sums = node->op == TD_OP_REDUCE && node->attrs.combine == TD_OP_ADD;
  if (!sums && !td_is_suspect(taint)) taint = 0;
  if (sums && l->has_unmasked && (l->padding || l->masked)) {
    td_lineage_of(checker, node)->padded_side = node->args[0]->type.shape[node->attrs.axis];
    taint = td_worse(taint, td_as_kind(l->padding ? l->padding : l->masked, TD_PADDED_SUM));
  }
  if (sums) taint = td_judge_divided_terms(checker, node, taint);
  if (!l->harmful || (td_picks(node->attrs.combine) && td_same_number(dtype, l->best, result))) return taint;
  return td_worse(taint, td_corrupted(checker, l->harmful, node));
}

/* A tile that is all zeros of padding is what a loop over slices of a ragged block meets at its end. */
static bool is_all_zero_padding(const td_reader *x, int64_t count) {
  for (int64_t n = 0; n < count; n++)
    if (!td_is_padding(td_taint_at(x, n)) || !td_is_zero_at(x, n)) return false;
  return true;
}

static int64_t line_start(td_around around, int64_t number) {
  return number / around.inner * around.side * around.inner + number % around.inner;
}

static void check_lines(td_checker *checker, const td_node *node) {
  const td_type *type = &node->args[0]->type;
  td_reader x = td_reader_of(checker, node->args[0], td_spare(checker->worker, 0));
  td_reader result = td_reader_of(checker, node, td_spare(checker->worker, 1));

  td_around around = td_around_axis(type, node->attrs.axis);
  td_bits identity = td_identity(node->attrs.combine, type->dtype);
  td_taint *taints = td_open_taints(checker, node);
  if (node->attrs.combine == TD_OP_ADD && is_all_zero_padding(&x, td_type_elements(type))) {
    for (int64_t n = td_type_elements(&node->type); n--;) taints[n] = td_as_kind(td_taint_at(&x, 0), TD_EMPTY_SUM);
    return;
  }
  for (int64_t n = 0; n < around.outer * around.inner; n++) {
    int64_t first = line_start(around, n), end = first + around.side * around.inner;
    td_taint any = 0;
    for (int64_t at = first; at < end; at += around.inner) any |= td_taint_at(&x, at);
    line l = {0};
    for (int64_t at = first; any && at < end; at += around.inner) {
      take(&l, node, &x, at, identity);
      if (node->op == TD_OP_SCAN) taints[at] = verdict(checker, &l, node, td_read_bits(&result, at));
    }
    if (any && node->op == TD_OP_REDUCE) taints[n] = verdict(checker, &l, node, td_read_bits(&result, n));
  }
}

/* A line's exact total so far, or one that no dtype can hold. */
__extension__ typedef __int128 exact;

static exact combined(td_op combine, exact total, int64_t term) {
  if (combine == TD_OP_ADD) return total + term;
  return total == (int64_t)total || !term ? total * term : total;
}

void td_check_index_sum(td_checker *checker, const td_node *node) {
  td_op combine = node->attrs.combine;
  if (td_picks(combine)) return;
  td_reader x = td_reader_of(checker, node->args[0], td_spare(checker->worker, 0));
  td_reader result = td_reader_of(checker, node, td_spare(checker->worker, 1));
  td_around around = td_around_axis(&node->args[0]->type, node->attrs.axis);
  for (int64_t n = 0, origin = -1; n < around.outer * around.inner; n++) {
    exact total = combine == TD_OP_MUL;
    for (int64_t k = 0, at = line_start(around, n); k < around.side; k++, at += around.inner) {
      total = combined(combine, total, td_signed_at(&x, at));
      int64_t to = node->op == TD_OP_SCAN ? at : n;
      if ((node->op == TD_OP_REDUCE && k + 1 < around.side) || total == td_signed_at(&result, to)) continue;
      if (origin < 0) origin = td_new_origin(checker, node, -1);
      td_taint *taints = td_open_taints(checker, node);
      if (!td_is_suspect(taints[to])) taints[to] = td_taint_of(TD_WRAPPED, (int)origin, to);
    }
  }
}

/* One operand of one product in a batch, as lines along k: the rows of `a`, or the columns of `b`. */
typedef struct factor {
  const td_node *node;
  char *spare; /* NULL once `seen` has the elements, which a clean factor seldom needs */
  td_reader reader;
  int64_t first, lines, line_step, k_step;
  int64_t result_step; /* from one line's results to the next's */
} factor;

static void read_elements(const td_checker *checker, factor *f) {
  if (f->spare) f->reader = td_reader_of(checker, f->node, f->spare);
  f->spare = NULL;
}

static int64_t element_of(const factor *f, int64_t number, int64_t k) {
  return f->first + number * f->line_step + k * f->k_step;
}

typedef struct product {
  td_checker *checker;
  const td_node *node;
  int64_t depth;
  td_taint *results;
} product;

static void taint_results(const product *p, const factor *own, const factor *other, int64_t number, td_taint taint) {
  td_taint *results = &p->results[number * own->result_step];
  for (int64_t n = 0, step = other->result_step, end = other->lines * step; n < end; n += step)
    results[n] = td_worse(results[n], taint);
}

/* Padding corrupts a result only through a term whose other factor is not zero. */
static void corrupt_results(const product *p, const factor *own, factor *other, int64_t number) {
  read_elements(p->checker, other);
  int64_t left = other->lines;
  for (int64_t k = 0; k < p->depth && left; k++) {
    int64_t at = element_of(own, number, k);
    td_taint taint = td_taint_at(&own->reader, at);
    if (!td_is_from_padding(taint) || (td_kind_of(taint) == TD_PADDING && td_is_zero_at(&own->reader, at))) continue;
    bool is_finite = isfinite(td_bits_to_double(own->reader.dtype, td_read_bits(&own->reader, at)));
    taint = td_corrupted(p->checker, taint, p->node);
    left = 0;
    for (int64_t n = 0; n < other->lines; n++) {
      td_taint *result = &p->results[number * own->result_step + n * other->result_step];
      if (!is_finite || !td_is_zero_at(&other->reader, element_of(other, n, k))) *result = td_worse(*result, taint);
      left += td_kind_of(*result) < TD_CORRUPTED;
    }
  }
}

static bool is_padding_line(const product *p, const factor *f, int64_t number) {
  const td_taint *taints = &f->reader.taints[element_of(f, number, 0)];
  int64_t k = 0;
  while (k < p->depth && td_kind_of(taints[k * f->k_step]) == TD_PADDING) k++;
  return k == p->depth;
}

/* As a factor is that a mask has wholly replaced. */
static bool is_all_zero(const product *p, factor *f) {
  read_elements(p->checker, f);
  for (int64_t n = 0; n < f->lines * p->depth; n++)
    if (!td_is_zero_at(&f->reader, f->first + n)) return false;
  return true;
}

static void check_factor(const product *p, const factor *own, factor *other) {
  bool meets_zeros = own->reader.taint_step && is_all_zero(p, other);
  for (int64_t number = 0; own->reader.taint_step && number < own->lines; number++) {
    if (!meets_zeros && is_padding_line(p, own, number)) {
      taint_results(p, own, other, number, td_taint_at(&own->reader, element_of(own, number, 0)));
      continue;
    }
    td_taint worst = 0;
    bool may_corrupt = false;
    for (int64_t k = 0; k < p->depth; k++) {
      int64_t at = element_of(own, number, k);
      td_taint taint = own->reader.taints[at];
      if (!td_is_suspect(taint)) continue;
      if (td_is_from_padding(taint))
        may_corrupt |= td_kind_of(taint) == TD_CORRUPTED || !td_is_zero_at(&own->reader, at);
      else if (td_kind_of(taint) > td_kind_of(worst)) worst = taint;
    }
    if (may_corrupt) corrupt_results(p, own, other, number);
    if (worst) taint_results(p, own, other, number, worst);
  }
}

static void check_dot(td_checker *checker, const td_node *node) {
  const td_node *a = node->args[0], *b = node->args[1];
  int last = node->type.rank - 1;
  int64_t m = node->type.shape[last - 1], n = node->type.shape[last], k = a->type.shape[last];
  int64_t count = td_type_elements(&node->type);
  if (td_is_tainted(checker, node->args[2])) td_copy_taints(checker, node, node->args[2]);
  td_taint *results = td_open_taints(checker, node);
  for (int64_t at = td_is_tainted(checker, node->args[2]) ? count : 0; at--;)
    if (!td_is_suspect(results[at])) results[at] = 0;

  if (!td_is_tainted(checker, a) && !td_is_tainted(checker, b)) return;
  factor rows = {a, td_spare(checker->worker, 0), td_reader_of(checker, a, NULL), 0, m, k, 1, n};
  factor columns = {b, td_spare(checker->worker, 1), td_reader_of(checker, b, NULL), 0, n, 1, n, 1};
  if (td_is_tainted(checker, a)) read_elements(checker, &rows);
  if (td_is_tainted(checker, b)) read_elements(checker, &columns);
  if (is_all_zero_padding(&rows.reader, td_type_elements(&a->type)) ||
      is_all_zero_padding(&columns.reader, td_type_elements(&b->type)))
    return;
  for (int64_t batch = 0; batch < count / (m * n); batch++, rows.first += m * k, columns.first += k * n) {
    product p = {checker, node, k, results + batch * m * n};
    check_factor(&p, &rows, &columns);
    check_factor(&p, &columns, &rows);
  }
}

void td_check_reduction(td_checker *checker, const td_node *node) {
  if (node->op == TD_OP_DOT) check_dot(checker, node);
  else check_lines(checker, node);
  td_settle_taints(checker, node);
}
