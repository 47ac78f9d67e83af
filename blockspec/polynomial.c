#include "blockspec/polynomial.h"

#include <string.h>

#include "core/base/integer.h"

static int compare_factors(const td_monomial *a, const td_monomial *b) {
  for (int i = 0; i < TD_MAX_DEGREE; i++)
    if (a->factors[i] != b->factors[i]) return td_compare(a->factors[i], b->factors[i]);
  return 0;
}

static void add_term(td_poly *sum, td_monomial term) {
  if (sum->overflowed || !term.coefficient) return;
  td_monomial *at = sum->terms, *end = at + sum->count;
  while (at < end && compare_factors(at, &term) > 0) at++;
  if (at < end && compare_factors(at, &term) == 0) {
    if (__builtin_add_overflow(at->coefficient, term.coefficient, &at->coefficient)) *sum = TD_NO_POLY;
    else if (!at->coefficient) memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at), sum->count--;
  } else if (sum->count == TD_MAX_TERMS) {
    *sum = TD_NO_POLY;
  } else {
    memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    *at = term;
    sum->count++;
  }
}

td_poly td_poly_constant(int64_t value) { return (td_poly){.count = value != 0, .terms = {{value, {0}}}}; }

td_poly td_poly_unknown(int unknown) { return (td_poly){.count = 1, .terms = {{1, {(uint16_t)unknown}}}}; }

td_poly td_poly_add(td_poly a, td_poly b) {
  if (b.overflowed) return b;
  for (int i = 0; i < b.count; i++) add_term(&a, b.terms[i]);
  return a;
}

td_poly td_poly_sub(td_poly a, td_poly b) { return td_poly_add(a, td_poly_times(b, -1)); }

static bool multiply(const td_monomial *a, const td_monomial *b, td_monomial *product) {
  int i = 0, j = 0;
  for (int n = 0; n < TD_MAX_DEGREE; n++)
    product->factors[n] = a->factors[i] >= b->factors[j] ? a->factors[i++] : b->factors[j++];
  bool has_more = (i < TD_MAX_DEGREE && a->factors[i]) || (j < TD_MAX_DEGREE && b->factors[j]);
  return !has_more && !__builtin_mul_overflow(a->coefficient, b->coefficient, &product->coefficient);
}

td_poly td_poly_mul(td_poly a, td_poly b) {
  td_poly product = {.overflowed = a.overflowed || b.overflowed};
  for (int i = 0; i < a.count; i++)
    for (int j = 0; j < b.count; j++) {
      td_monomial term;
      if (!multiply(&a.terms[i], &b.terms[j], &term)) return TD_NO_POLY;
      add_term(&product, term);
    }
  return product;
}

td_poly td_poly_factor(td_poly a, int unknown, td_poly *rest) {
  td_poly quotient = *rest = (td_poly){.overflowed = a.overflowed};
  for (int i = 0; i < a.count; i++) {
    td_monomial term = {a.terms[i].coefficient, {0}};
    int kept = 0;
    for (int n = 0; n < TD_MAX_DEGREE; n++)
      if (kept < n || a.terms[i].factors[n] != unknown) term.factors[kept++] = a.terms[i].factors[n];
    add_term(kept < TD_MAX_DEGREE ? &quotient : rest, term);
  }
  return quotient;
}

int64_t td_poly_offset(td_poly a) {
  return a.count && !a.terms[a.count - 1].factors[0] ? a.terms[a.count - 1].coefficient : 0;
}

bool td_poly_is_constant(td_poly a, int64_t *value) {
  *value = td_poly_offset(a);
  return !a.overflowed && a.count == (*value != 0);
}

bool td_poly_equal(td_poly a, td_poly b) {
  return !a.overflowed && !b.overflowed && a.count == b.count &&
         memcmp(a.terms, b.terms, (size_t)a.count * sizeof *a.terms) == 0;
}
