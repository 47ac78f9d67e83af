/* What a dialect defines before the scalar ops, here as the host's C spells it. cuda/dialect.c and opencl/dialect.c
   define the same names. Every dialect rounds to nearest even, keeps subnormals and never contracts a * b + c. */
#ifndef TD_CORE_SCALAR_DIALECT_H
#define TD_CORE_SCALAR_DIALECT_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

/* What stands before each function. */
#define TD_FN static inline __attribute__((always_inline, unused))

typedef int64_t td_i64;
typedef uint64_t td_u64;
typedef double td_f64;

/* The bits of a float, and the float with those bits. */
#define TD_DEFINE_REINTERPRET(name, From, To) \
  TD_FN To name(From a) {                     \
    To result;                                \
    memcpy(&result, &a, sizeof result);       \
    return result;                            \
  }
TD_DEFINE_REINTERPRET(TD_BITS32, float, uint32_t)
TD_DEFINE_REINTERPRET(TD_BITS64, double, uint64_t)
TD_DEFINE_REINTERPRET(TD_FLOAT32, uint32_t, float)
TD_DEFINE_REINTERPRET(TD_FLOAT64, uint64_t, double)
#undef TD_DEFINE_REINTERPRET

/* The math library's function of that name. fma, sqrt, fabs, fmod, floor, ceil, trunc and rint are correctly rounded,
   as is the operator `/`; the others keep the bounds of core/ir/elementwise_ops.h. */
#define TD_MATH32(name) name##f
#define TD_MATH64(name) name

/* Of unsigned integers. The count of leading zeros in 0 is the width. */
#define TD_CLZ32(a) ((a) ? __builtin_clz(a) : 32)
#define TD_CLZ64(a) ((a) ? __builtin_clzll(a) : 64)
#define TD_POPCOUNT32(a) __builtin_popcount(a)
#define TD_POPCOUNT64(a) __builtin_popcountll(a)
#define TD_MUL_HIGH64(a, b) ((uint64_t)(__extension__(unsigned __int128)(a) * (b) >> 64))

#endif
