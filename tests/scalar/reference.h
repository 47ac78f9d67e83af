/* What each scalar op should give, worked out from its definition with doubles, 128-bit integers and libm. It shares no
   code with core/scalar/. */
#ifndef TESTS_SCALAR_REFERENCE_H
#define TESTS_SCALAR_REFERENCE_H

#include "core/ir/scalar.h"

double reference_value(td_dtype dtype, td_bits bits);
/* The float nearest to `value`, ties to even. */
td_bits reference_round(td_dtype dtype, double value);
/* The gap between floats of this dtype at `value`. */
double reference_ulp(td_dtype dtype, double value);

/* The result of an op that has only one right answer. */
td_bits reference_exact(td_scalar_op op, const td_bits *args);
/* Whether the op approximates a real function, whose value is then stored. */
bool reference_real(td_scalar_op op, const td_bits *args, double *value);

/* The same bits, or NaN both. */
bool reference_same(td_dtype dtype, td_bits a, td_bits b);
/* How many ULPs lie between a result and a real value. Overflow counts as the next float after the greatest. */
double reference_error(td_dtype dtype, td_bits result, double value);

#endif
