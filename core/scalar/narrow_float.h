/* Template: the ops on a narrow float. Each computes in f32, which has over twice the precision, so that rounding
   twice gives the correctly rounded sum, product, quotient or root. */
#include "core/scalar/conversions.h"

#define WIDEN CAST_TO(F32)
#define NARROW TD_CAST_NAME(F32, DTYPE)
#if TD_WIDTH(DTYPE) == 8
#define SIGN 0x80
#else
#define SIGN 0x8000
#endif

TD_FN T F(neg)(T a) { return a ^ SIGN; }
TD_FN T F(abs)(T a) { return a & (SIGN - 1); }
TD_FN T F(select)(td_bool condition, T a, T b) { return condition ? a : b; }

/* The product is exact in f32 wherever it matters, and `error` is what the sum lost. */
TD_FN T F(fma)(T a, T b, T c) {
  td_f32 product = WIDEN(a) * WIDEN(b), addend = WIDEN(c), sum = td_fma_f32(WIDEN(a), WIDEN(b), addend);
  td_f32 added = sum - product, error = (product - (sum - added)) + (addend - added);
  return NARROW(td_round_to_odd(sum, td_abs_f32(error) > 0, (error < 0) != (sum < 0)));
}

#define UNARY(name) \
  TD_FN T F(name)(T a) { return NARROW(td_##name##_f32(WIDEN(a))); }
#define BINARY(name) \
  TD_FN T F(name)(T a, T b) { return NARROW(td_##name##_f32(WIDEN(a), WIDEN(b))); }
#define COMPARISON(name) \
  TD_FN td_bool F(name)(T a, T b) { return td_##name##_f32(WIDEN(a), WIDEN(b)); }

/* clang-format off */
BINARY(add) BINARY(sub) BINARY(mul) BINARY(div) BINARY(floor_div) BINARY(mod) BINARY(trunc_div) BINARY(rem)
BINARY(copysign) BINARY(min) BINARY(max) BINARY(fmin) BINARY(fmax) BINARY(atan2) BINARY(pow)
COMPARISON(eq) COMPARISON(ne) COMPARISON(lt) COMPARISON(le)
UNARY(sign) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(sqrt) UNARY(rsqrt)
UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2) UNARY(tanh) UNARY(erf) UNARY(erfc) UNARY(expm1) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(sinh) UNARY(cosh)

TD_DEFINE_CAST_THROUGH_F32(BOOL, DTYPE, WIDEN)
TD_DEFINE_CAST_THROUGH_F32(F64, DTYPE, WIDEN)
TD_EACH_INTEGER(TD_DEFINE_CAST_THROUGH_F32, DTYPE, WIDEN)
TD_EACH_NARROW_FLOAT(TD_DEFINE_CAST_THROUGH_F32, DTYPE, WIDEN)
/* clang-format on */

#undef UNARY
#undef BINARY
#undef COMPARISON
#undef WIDEN
#undef NARROW
#undef SIGN
#undef DTYPE
