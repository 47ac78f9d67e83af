/* Small polynomials with integer coefficients, passed by value. The unknowns are numbered from 1. */
#ifndef TD_BLOCKSPEC_POLYNOMIAL_H
#define TD_BLOCKSPEC_POLYNOMIAL_H

#include <stdbool.h>
#include <stdint.h>

enum { TD_MAX_TERMS = 12, TD_MAX_DEGREE = 4 };

typedef struct td_monomial {
  int64_t coefficient;
  uint16_t factors[TD_MAX_DEGREE]; /* unknowns in descending order, then zeros */
} td_monomial;

/* Zero is the polynomial 0. The terms descend by their factors, so the first factor is the largest unknown. */
typedef struct td_poly {
  bool overflowed; /* it outgrew this struct, and says nothing; so does all that is made from it */
  int count;
  td_monomial terms[TD_MAX_TERMS];
} td_poly;

#define TD_NO_POLY ((td_poly){.overflowed = true})

td_poly td_poly_constant(int64_t value);
td_poly td_poly_unknown(int unknown);
td_poly td_poly_add(td_poly a, td_poly b);
td_poly td_poly_sub(td_poly a, td_poly b);
td_poly td_poly_mul(td_poly a, td_poly b);
static inline td_poly td_poly_plus(td_poly a, int64_t b) { return td_poly_add(a, td_poly_constant(b)); }
static inline td_poly td_poly_times(td_poly a, int64_t b) { return td_poly_mul(a, td_poly_constant(b)); }

/* Gives c and stores r, where a = c * unknown + r and r lacks the unknown. */
td_poly td_poly_factor(td_poly a, int unknown, td_poly *rest);
/* The term with no factors. */
int64_t td_poly_offset(td_poly a);
bool td_poly_is_constant(td_poly a, int64_t *value);
bool td_poly_equal(td_poly a, td_poly b);

/* Once for each factor of each term. `break` leaves only that term. */
#define TD_EACH_UNKNOWN(unknown, poly)                                                                     \
  for (int unknown##_term = 0; unknown##_term < (poly).count; unknown##_term++)                            \
    for (int unknown##_at = 0, unknown;                                                                    \
         unknown##_at < TD_MAX_DEGREE && ((unknown) = (poly).terms[unknown##_term].factors[unknown##_at]); \
         unknown##_at++)

#endif
