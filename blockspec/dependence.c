/* Dependence analysis: which steps of the loops around two accesses can touch one element. Two runs that do have equal
   coordinates, and from those more and more unknowns are shown to be equal in both, digit by digit. */
#include "blockspec/symbolic.h"
#include "core/base/integer.h"

typedef struct meeting {
  td_prover *prover;
  const td_symbolic_element *elements;
  int count;
  td_loops in_step;
  bool *is_equal; /* by unknown */
} meeting;

static bool is_equal_term(const meeting *m, const td_monomial *term) {
  for (int i = 0; i < TD_MAX_DEGREE; i++)
    if (term->factors[i] && !m->is_equal[term->factors[i]]) return false;
  return true;
}

static td_poly equal_part(const meeting *m, td_poly value) {
  int kept = 0;
  for (int i = 0; i < value.count; i++)
    if (is_equal_term(m, &value.terms[i])) value.terms[kept++] = value.terms[i];
  value.count = kept;
  return value;
}

static bool is_equal(const meeting *m, td_poly value) { return td_poly_equal(equal_part(m, value), value); }

/* A number that is the same in both runs. Each access has its own polynomial for it, or all share one. */
typedef struct equation {
  const td_poly *shared;
  int dim; /* where `shared` is NULL, it is this coordinate */
} equation;

static td_poly side_of(const meeting *m, equation e, int n) {
  return e.shared ? *e.shared : m->elements[n].coordinates[e.dim];
}

/* Whether every side is coefficient * unknown + base + something from 0 up to below `width`. */
static bool rest_fits(const meeting *m, equation e, td_poly term, td_poly base, td_poly width) {
  for (int n = 0; n < m->count; n++) {
    td_poly rest = td_poly_sub(td_poly_sub(side_of(m, e, n), term), base);
    const td_inequalities *known = &m->elements[n].known;
    if (!td_proves_natural(m->prover, rest, known) || !td_proves_below(m->prover, rest, width, known)) return false;
  }
  return true;
}

/* Whether the other terms vary by less than one step of this unknown. */
static bool is_leading_digit(const meeting *m, equation e, int unknown) {
  td_poly rest, coefficient = td_poly_factor(side_of(m, e, 0), unknown, &rest);
  if (!coefficient.count || !is_equal(m, coefficient)) return false;
  td_poly term = td_poly_mul(coefficient, td_poly_unknown(unknown));
  td_poly width = td_poly_times(coefficient, coefficient.terms[0].coefficient < 0 ? -1 : 1);
  int64_t least = INT64_MAX;
  for (int n = 0; n < m->count; n++) least = td_smaller(least, td_poly_offset(side_of(m, e, n)));
  td_poly base = td_poly_sub(equal_part(m, rest), td_poly_constant(td_poly_offset(rest)));
  return rest_fits(m, e, term, td_poly_plus(base, least), width) || (least && rest_fits(m, e, term, base, width)) ||
         (base.count && rest_fits(m, e, term, td_poly_constant(0), width));
}

static bool note_equal(meeting *m, int unknown) {
  const td_unknown *u = m->prover->unknowns[unknown];
  if (u->kind == TD_COUNTER) m->in_step |= td_loop_bit(u->node);
  return m->is_equal[unknown] = true;
}

static bool solve(meeting *m, equation e) {
  td_poly first = side_of(m, e, 0);
  bool has_news = false;
  TD_EACH_UNKNOWN(u, first)
    if (!m->is_equal[u] && is_leading_digit(m, e, u)) has_news = note_equal(m, u);
  return has_news;
}

static bool all_prove_equal(const meeting *m, td_poly a, td_poly b) {
  for (const td_symbolic_element *e = m->elements; e < m->elements + m->count; e++)
    if (!td_proves_at_most(m->prover, a, b, &e->known) || !td_proves_at_most(m->prover, b, a, &e->known)) return false;
  return true;
}

/* Whether all the accesses run at just one step of a loop, as under `when(i == 0)`. */
static bool has_one_step(const meeting *m, int counter) {
  const td_node *loop = m->prover->unknowns[counter]->node;
  for (int n = 0; n < m->count; n++)
    if (loop->op != TD_OP_POINT && !td_is_inside(m->elements[n].access, loop)) return false;
  const td_inequalities *conditions = &m->elements[0].conditions;
  for (int i = 0; i < conditions->count; i++) {
    td_poly rest, coefficient = td_poly_factor(conditions->items[i], counter, &rest);
    if (td_poly_equal(coefficient, td_poly_constant(-1)) && is_equal(m, rest) &&
        all_prove_equal(m, td_poly_unknown(counter), rest))
      return true;
  }
  return all_prove_equal(m, td_poly_unknown(counter), td_poly_constant(0));
}

static bool follows_from_operands(const meeting *m, int unknown) {
  const td_unknown *u = m->prover->unknowns[unknown];
  if (u->kind == TD_COUNTER && u->node->op == TD_OP_POINT && td_loop_bit(u->node) & m->in_step) return true;
  if (u->kind == TD_LANE) return false;
  if (!(u->varies_with & ~m->in_step)) return true;
  if (u->kind == TD_COUNTER) return has_one_step(m, unknown);
  return u->kind != TD_OPAQUE && is_equal(m, u->x) && is_equal(m, u->y);
}

/* A remainder gives its dividend away if the quotient is known too, or if the dividend varies by less than the divisor.
 */
static bool fixes_dividend(const meeting *m, const td_unknown *u) {
  if (u->kind != TD_REMAINDER || !is_equal(m, u->y)) return false;
  return m->is_equal[u->tag] ||
         rest_fits(m, (equation){.shared = &u->x}, td_poly_constant(0), equal_part(m, u->x), u->y);
}

static bool lies_below(const meeting *m, const td_symbolic_element *low, const td_symbolic_element *high, int dim) {
  td_poly border = equal_part(m, high->coordinates[dim]);
  return td_proves_below(m->prover, low->coordinates[dim], border, &low->known) &&
         td_proves_at_most(m->prover, border, high->coordinates[dim], &high->known);
}

static meeting meet(td_prover *p, const td_symbolic_element *elements, int count, td_loops given) {
  TD_EACH(node, p->grid->body)
    if (node->op == TD_OP_POINT) td_counter_of(p, node);
  for (const td_node *loop = elements->access; loop; loop = loop->region->owner)
    if (loop->op == TD_OP_FOR) td_counter_of(p, loop);
  meeting m = {p, elements, count, given, TD_NEW(p->arena, bool, p->unknown_count)};
  for (bool has_news = true; has_news;) {
    has_news = false;
    for (int u = 1; u < p->unknown_count; u++) {
      if (!m.is_equal[u] && follows_from_operands(&m, u)) has_news = note_equal(&m, u);
      const td_unknown *unknown = p->unknowns[u];
      if (m.is_equal[u] && !is_equal(&m, unknown->x) && fixes_dividend(&m, unknown))
        has_news |= solve(&m, (equation){.shared = &unknown->x});
    }
    for (int d = 0; d < elements->rank; d++) has_news |= solve(&m, (equation){.dim = d});
  }
  return m;
}

td_loops td_loops_in_step(td_prover *p, const td_symbolic_element *elements, int count, td_loops given) {
  return meet(p, elements, count, given).in_step;
}

td_loops td_pair_in_step(td_prover *p, const td_symbolic_element *a, const td_symbolic_element *b, td_loops given) {
  td_symbolic_element pair[] = {*a, *b};
  meeting m = meet(p, pair, 2, given);
  for (int d = 0; d < a->rank; d++)
    if (lies_below(&m, a, b, d) || lies_below(&m, b, a, d)) return TD_ALL_LOOPS;
  return m.in_step;
}
