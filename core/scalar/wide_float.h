/* Template: the ops on f32 and f64. */
#include "core/scalar/conversions.h"
#include "core/scalar/native.h"

#define WIDTH TD_WIDTH(DTYPE)
#define MATH TD_PASTE(TD_MATH, WIDTH)
#define BITS TD_PASTE(TD_BITS, WIDTH)
#define FLOAT TD_PASTE(TD_FLOAT, WIDTH)

TD_FN T F(add)(T a, T b) { return a + b; }
TD_FN T F(sub)(T a, T b) { return a - b; }
TD_FN T F(mul)(T a, T b) { return a * b; }
TD_FN T F(div)(T a, T b) { return a / b; }
TD_FN T F(fma)(T a, T b, T c) { return MATH(fma)(a, b, c); }
TD_FN T F(neg)(T a) { return -a; }
TD_FN T F(abs)(T a) { return MATH(fabs)(a); }
/* One ordered test: gcc merges two into an unordered compare, which Valgrind gets wrong for NaN. */
TD_FN T F(sign)(T a) { return F(abs)(a) > 0 ? MATH(copysign)((T)1, a) : a; }
TD_FN T F(floor)(T a) { return MATH(floor)(a); }
TD_FN T F(ceil)(T a) { return MATH(ceil)(a); }
TD_FN T F(trunc)(T a) { return MATH(trunc)(a); }
TD_FN T F(round)(T a) { return MATH(rint)(a); }
TD_FN T F(sqrt)(T a) { return MATH(sqrt)(a); }
TD_FN T F(rsqrt)(T a) { return 1 / F(sqrt)(a); }

/* The sign of a NaN differs between devices, so it counts as positive. */
TD_FN T F(copysign)(T a, T b) { return MATH(copysign)(a, b != b ? (T)1 : b); }

/* The OR of the bits keeps a NaN, and prefers -0 to +0. */
TD_FN T F(min)(T a, T b) { return FLOAT(BITS(a < b ? a : b) | BITS(b < a ? b : a)); }
TD_FN T F(max)(T a, T b) { return -F(min)(-a, -b); }
TD_FN T F(fmin)(T a, T b) { return F(min)(a != a ? b : a, b != b ? a : b); }
TD_FN T F(fmax)(T a, T b) { return -F(fmin)(-a, -b); }

TD_FN T F(trunc_div)(T a, T b) { return F(trunc)(a / b); }
TD_FN T F(rem)(T a, T b) { return MATH(fmod)(a, b); }

TD_FN T F(mod)(T a, T b) {
  T rest = F(rem)(a, b);
  return rest == 0 ? F(copysign)(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

/* The floor of the exact quotient, to agree with mod: a / b may have been rounded up to an integer. */
TD_FN T F(floor_div)(T a, T b) {
  T rest = F(rem)(a, b);
  T nearly = (a - rest) / b - (T)((rest != 0) & ((rest < 0) != (b < 0)));
  T below = F(floor)(nearly), whole = below + (T)(nearly - below > (T)0.5f);
  return b == 0 ? a / b : nearly == 0 ? F(copysign)(0, a / b) : whole;
}

#if WIDTH == 64
#define FROM_LIBRARY(name) \
  TD_FN T F(name)(T a) { return MATH(name)(a); }
FROM_LIBRARY(exp)
FROM_LIBRARY(exp2)
FROM_LIBRARY(log)
FROM_LIBRARY(log2)
FROM_LIBRARY(tanh)
FROM_LIBRARY(erf)
FROM_LIBRARY(expm1)
FROM_LIBRARY(log1p)
FROM_LIBRARY(sin)
FROM_LIBRARY(cos)
FROM_LIBRARY(tan)
FROM_LIBRARY(asin)
FROM_LIBRARY(acos)
FROM_LIBRARY(sinh)
FROM_LIBRARY(cosh)
FROM_LIBRARY(erfc)
TD_FN T F(atan2)(T a, T b) { return MATH(atan2)(a, b); }
/* Libraries disagree on these two cases when the other operand is a signalling NaN. */
TD_FN T F(pow)(T a, T b) { return MATH(pow)(b == 0 ? (T)1 : a, a == 1 ? (T)0 : b); }
#undef FROM_LIBRARY

TD_FN td_f32 F(odd_f32)(T a) {
  td_f32 nearest = (td_f32)a;
  return td_round_to_odd(nearest, (T)nearest != a, F(abs)((T)nearest) > F(abs)(a));
}

TD_EACH_NARROW_FLOAT(TD_DEFINE_CAST_THROUGH_F32, DTYPE, F(odd_f32))
#endif

/* To an integer: toward zero, saturating, and NaN gives 0. Both limits are exact in T. */
#define TO_INTEGER(to, least, most)                                       \
  TD_FN TD_TYPE(to) CAST_TO(to)(T a) {                                    \
    T low = (T)(least), high = 2 * (T)((most) / 2 + 1);                   \
    TD_TYPE(to) inside = (TD_TYPE(to))(((a > low) & (a < high)) ? a : 0); \
    return (TD_TYPE(to))(a >= high ? most : a <= low ? least : inside);   \
  }
TO_INTEGER(I8, -0x80, 0x7f)
TO_INTEGER(I16, -0x8000, 0x7fff)
TO_INTEGER(I32, -0x7fffffff - 1, 0x7fffffff)
TO_INTEGER(I64, -0x7fffffffffffffff - 1, 0x7fffffffffffffff)
TO_INTEGER(U8, 0, 0xff)
TO_INTEGER(U16, 0, 0xffff)
TO_INTEGER(U32, 0u, 0xffffffffu)
TO_INTEGER(U64, 0u, 0xffffffffffffffffu)

#undef TO_INTEGER
#undef WIDTH
#undef MATH
#undef BITS
#undef FLOAT
#undef DTYPE
