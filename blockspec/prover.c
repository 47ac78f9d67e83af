/* Proves that a polynomial is at least 0, by putting a bound in place of its latest unknown until a number is left. */
#include "blockspec/symbolic.h"

enum { MOST_STEPS = 400, DEEPEST = 24 };

typedef struct proof {
  const td_prover *prover;
  int steps, depth;
} proof;

/* The claim that coefficient * unknown + rest >= 0. */
typedef struct claim {
  td_poly coefficient, rest;
} claim;

static bool holds(proof *s, td_poly value);

static bool holds_at(proof *s, const claim *c, td_poly bound) {
  return holds(s, td_poly_add(td_poly_mul(c->coefficient, bound), c->rest));
}

/* With `bound` for scale * unknown. An integer is at least 0 if `scale` times it is above -scale. */
static bool holds_at_fraction(proof *s, const claim *c, td_poly bound, td_poly scale) {
  return holds_at(s, &(claim){c->coefficient, td_poly_plus(td_poly_mul(td_poly_plus(c->rest, 1), scale), -1)}, bound);
}

static bool holds_at_least(proof *s, const claim *c, const td_unknown *u) {
  if (u->is_natural && holds_at(s, c, td_poly_constant(u->is_positive))) return true;
  switch (u->kind) {
  case TD_QUOTIENT: return holds_at_fraction(s, c, td_poly_plus(td_poly_sub(u->x, u->y), 1), u->y);
  case TD_LESSER: return holds_at(s, c, u->x) && holds_at(s, c, u->y);
  case TD_GREATER: return holds_at(s, c, u->x) || holds_at(s, c, u->y);
  default: return false;
  }
}

static bool holds_at_most(proof *s, const claim *c, const td_unknown *u) {
  int64_t x, y;
  switch (u->kind) {
  case TD_COUNTER:
  case TD_LANE:
  case TD_QUOTIENT:
    if (td_poly_is_constant(u->x, &x) && td_poly_is_constant(u->y, &y) && x >= 0)
      return holds_at(s, c, td_poly_constant(x / y));
    return holds_at_fraction(s, c, u->x, u->y);
  case TD_REMAINDER: return holds_at(s, c, td_poly_plus(u->y, -1));
  case TD_LESSER: return holds_at(s, c, u->x) || holds_at(s, c, u->y);
  case TD_GREATER: return holds_at(s, c, u->x) && holds_at(s, c, u->y);
  default: return false;
  }
}

static bool holds_without_latest(proof *s, td_poly value) {
  int latest = value.terms[0].factors[0];
  const td_unknown *u = s->prover->unknowns[latest];
  claim c;
  c.coefficient = td_poly_factor(value, latest, &c.rest);
  if (holds(s, c.coefficient) ? holds_at_least(s, &c, u)
                              : holds(s, td_poly_times(c.coefficient, -1)) && holds_at_most(s, &c, u))
    return true;
  return u->kind == TD_REMAINDER && holds_at(s, &c, td_poly_sub(u->x, td_poly_mul(u->y, td_poly_unknown((int)u->tag))));
}

/* Among integers, 52 - 8x >= 0 says no less than 6 - x >= 0. */
static td_poly in_lowest_terms(td_poly value) {
  int64_t divisor = 0;
  for (int i = 0; i < value.count && value.terms[i].factors[0]; i++)
    for (int64_t other = value.terms[i].coefficient, rest; other; divisor = other, other = rest)
      rest = other == -1 ? 0 : divisor % other;
  if (divisor == INT64_MIN) return value;
  divisor = divisor < 0 ? -divisor : divisor;
  int64_t offset = td_poly_offset(value);
  value.count -= offset != 0;
  for (int i = 0; i < value.count; i++) value.terms[i].coefficient /= divisor;
  return td_poly_plus(value, offset / divisor - (offset % divisor < 0));
}

static bool holds(proof *s, td_poly value) {
  int64_t number;
  if (td_poly_is_constant(value, &number)) return number >= 0;
  if (value.overflowed || s->depth == DEEPEST || ++s->steps > MOST_STEPS) return false;
  s->depth++;
  bool result = holds_without_latest(s, in_lowest_terms(value));
  s->depth--;
  return result;
}

/* One step of Fourier-Motzkin elimination: `value` less as much of `fact` as cancels the fact's latest unknown. */
static bool follows_from(const td_prover *p, td_poly value, td_poly fact) {
  if (holds(&(proof){.prover = p}, td_poly_sub(value, fact))) return true;
  if (!fact.count || !fact.terms[0].factors[0]) return false;
  int64_t in_fact, in_value;
  td_poly rest;
  if (!td_poly_is_constant(td_poly_factor(fact, fact.terms[0].factors[0], &rest), &in_fact) ||
      !td_poly_is_constant(td_poly_factor(value, fact.terms[0].factors[0], &rest), &in_value) || !in_value ||
      in_fact == in_value || (in_fact < 0) != (in_value < 0))
    return false;
  td_poly scaled = td_poly_sub(td_poly_times(td_poly_plus(value, 1), in_fact), td_poly_times(fact, in_value));
  return holds(&(proof){.prover = p}, td_poly_plus(td_poly_times(scaled, in_fact < 0 ? -1 : 1), -1));
}

bool td_proves_natural(const td_prover *p, td_poly value, const td_inequalities *known) {
  if (holds(&(proof){.prover = p}, value)) return true;
  for (int i = 0; known && i < known->count; i++)
    if (follows_from(p, value, known->items[i])) return true;
  return false;
}

bool td_proves_all(const td_prover *p, const td_inequalities *claims, const td_inequalities *known) {
  for (int i = 0; i < claims->count; i++)
    if (!td_proves_natural(p, claims->items[i], known)) return false;
  return true;
}

td_poly td_at_first_step(int counter) { return td_poly_times(td_poly_unknown(counter), -1); }

td_poly td_at_last_step(const td_prover *p, int counter) {
  const td_unknown *u = p->unknowns[counter];
  return td_poly_plus(td_poly_sub(td_poly_mul(td_poly_plus(td_poly_unknown(counter), 1), u->y), u->x), -1);
}
