/* The ops on bool, which is always 0 or 1. */
#include "core/scalar/conversions.h"

#define DTYPE BOOL
#include "core/scalar/native.h"

TD_FN T F (and)(T a, T b) { return a & b; }
TD_FN T F(or)(T a, T b) { return a | b; }
TD_FN T F (xor)(T a, T b) { return a ^ b; }
TD_FN T F(not )(T a) { return a ^ 1; }
TD_FN T F(min)(T a, T b) { return a & b; }
TD_FN T F(max)(T a, T b) { return a | b; }

TD_EACH_INTEGER(TD_DEFINE_WRAPPING_CAST, DTYPE)
TD_EACH_NARROW_FLOAT(TD_DEFINE_CAST_THROUGH_F32, DTYPE, CAST_TO(F32))

#undef DTYPE
