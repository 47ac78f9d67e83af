/* The same bits as another type of the same width. Only f32 and f64 are not held as integers. */

#define BITCAST(to, from, value) \
  TD_FN TD_TYPE(to) TD_BITCAST_NAME(from, to)(TD_TYPE(from) a) { return (TD_TYPE(to))value; }
#define AMONG_SMALL(from) TD_EACH_AS_WIDE(from, BITCAST, from, a)
/* clang-format off */
#define AMONG_LARGE(I, U, REAL, BITS, FLOAT) \
  BITCAST(I, I, a)          BITCAST(U, I, a)          BITCAST(REAL, I, FLOAT((TD_TYPE(U))a)) \
  BITCAST(I, U, a)          BITCAST(U, U, a)          BITCAST(REAL, U, FLOAT(a)) \
  BITCAST(I, REAL, BITS(a)) BITCAST(U, REAL, BITS(a)) BITCAST(REAL, REAL, a)

AMONG_SMALL(I8) AMONG_SMALL(U8) AMONG_SMALL(E4M3) AMONG_SMALL(E5M2)
AMONG_SMALL(I16) AMONG_SMALL(U16) AMONG_SMALL(F16) AMONG_SMALL(BF16)
AMONG_LARGE(I32, U32, F32, TD_BITS32, TD_FLOAT32)
AMONG_LARGE(I64, U64, F64, TD_BITS64, TD_FLOAT64)
/* clang-format on */

#undef BITCAST
#undef AMONG_SMALL
#undef AMONG_LARGE
