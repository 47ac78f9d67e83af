/* Template: the ops on an integer type. Arithmetic wraps, by way of an unsigned WORD that C does not promote. */
#include "core/scalar/conversions.h"
#include "core/scalar/native.h"

#define WIDTH TD_WIDTH(DTYPE)
#define UNSIGNED TD_UNSIGNED_TYPE(DTYPE)
#if WIDTH == 64
#define WORD_WIDTH 64
#else
#define WORD_WIDTH 32
#endif
#define WORD TD_PASTE(td_u, WORD_WIDTH)

TD_FN T F(add)(T a, T b) { return (T)((WORD)a + (WORD)b); }
TD_FN T F(sub)(T a, T b) { return (T)((WORD)a - (WORD)b); }
TD_FN T F(mul)(T a, T b) { return (T)((WORD)a * (WORD)b); }
TD_FN T F(neg)(T a) { return (T)(0 - (WORD)a); }
TD_FN T F(min)(T a, T b) { return a < b ? a : b; }
TD_FN T F(max)(T a, T b) { return a > b ? a : b; }
TD_FN T F (and)(T a, T b) { return a & b; }
TD_FN T F(or)(T a, T b) { return a | b; }
TD_FN T F (xor)(T a, T b) { return a ^ b; }
TD_FN T F(not )(T a) { return (T)~a; }
TD_FN T F(shl)(T a, T count) { return (UNSIGNED)count < WIDTH ? (T)((WORD)a << (count & (WIDTH - 1))) : (T)0; }
TD_FN T F(clz)(T a) { return (T)(TD_PASTE(TD_CLZ, WORD_WIDTH)((WORD)(UNSIGNED)a) - (WORD_WIDTH - WIDTH)); }
TD_FN T F(popcount)(T a) { return (T)TD_PASTE(TD_POPCOUNT, WORD_WIDTH)((WORD)(UNSIGNED)a); }

#if WIDTH < 64
TD_FN T F(mul_high)(T a, T b) { return (T)((td_u64)a * (td_u64)b >> WIDTH); }
#elif TD_IS_SIGNED(DTYPE)
TD_FN T F(mul_high)(T a, T b) {
  return (T)(TD_MUL_HIGH64((WORD)a, (WORD)b) - (WORD)(a >> 63 & b) - (WORD)(b >> 63 & a));
}
#else
TD_FN T F(mul_high)(T a, T b) { return TD_MUL_HIGH64(a, b); }
#endif

/* C's own division, which a target may replace. */
TD_FN T F(quotient)(T a, T b) { return (T)(a / b); }

/* A division by zero gives all ones; its remainder is the dividend, and its modulus is zero. */
#if TD_IS_SIGNED(DTYPE)
TD_FN T F(abs)(T a) { return a < 0 ? F(neg)(a) : a; }
TD_FN T F(sign)(T a) { return (T)((a > 0) - (a < 0)); }
TD_FN T F(shr)(T a, T count) { return (T)(a >> ((UNSIGNED)count < WIDTH ? count : WIDTH - 1)); }

TD_FN T F(trunc_div)(T a, T b) {
  T quotient = F(quotient)(a, ((b == 0) | (b == -1)) ? 1 : b);
  return b == 0 ? (T)-1 : b == -1 ? F(neg)(a) : quotient;
}

TD_FN T F(rem)(T a, T b) { return F(sub)(a, F(mul)(F(trunc_div)(a, b), b)); }

TD_FN T F(floor_div)(T a, T b) {
  T rest = F(rem)(a, b);
  return F(sub)(F(trunc_div)(a, b), (T)(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))));
}

TD_FN T F(cdiv)(T a, T b) {
  T rest = F(rem)(a, b);
  return F(add)(F(trunc_div)(a, b), (T)(((rest > 0) & (b > 0)) | ((rest < 0) & (b < 0))));
}
#else
TD_FN T F(abs)(T a) { return a; }
TD_FN T F(sign)(T a) { return a != 0; }
TD_FN T F(shr)(T a, T count) { return count < WIDTH ? (T)(a >> (count & (WIDTH - 1))) : (T)0; }
TD_FN T F(trunc_div)(T a, T b) { return F(quotient)(a, b == 0 ? 1 : b) | (b == 0 ? (T)-1 : (T)0); }
TD_FN T F(rem)(T a, T b) { return F(sub)(a, F(mul)(F(trunc_div)(a, b), b)); }
TD_FN T F(floor_div)(T a, T b) { return F(trunc_div)(a, b); }
TD_FN T F(cdiv)(T a, T b) { return F(add)(F(trunc_div)(a, b), (T)((F(rem)(a, b) != 0) & (b != 0))); }
#endif

TD_FN T F(mod)(T a, T b) { return b == 0 ? (T)0 : F(sub)(a, F(mul)(F(floor_div)(a, b), b)); }

TD_EACH_INTEGER(TD_DEFINE_WRAPPING_CAST, DTYPE)

#if WIDTH < 32
TD_EACH_NARROW_FLOAT(TD_DEFINE_CAST_THROUGH_F32, DTYPE, CAST_TO(F32))
#else
/* Keeps 24 bits, and sets the last of them if any below it was set. */
TD_FN td_f32 F(odd_f32)(T a) {
  T excess = WIDTH - 24 - F(clz)(F(abs)(a) | 0xffffff);
  WORD below = ((WORD)1 << excess) - 1;
  return (td_f32)(T)(((WORD)a | (((WORD)a & below) + below)) & ~below);
}

TD_DEFINE_CAST_THROUGH_F32(BF16, DTYPE, F(odd_f32))
/* These overflow long before f32 has to round. */
TD_DEFINE_CAST_THROUGH_F32(E4M3, DTYPE, CAST_TO(F32))
TD_DEFINE_CAST_THROUGH_F32(E5M2, DTYPE, CAST_TO(F32))
TD_DEFINE_CAST_THROUGH_F32(F16, DTYPE, CAST_TO(F32))
#endif

#undef WIDTH
#undef UNSIGNED
#undef WORD_WIDTH
#undef WORD
#undef DTYPE
