/* The elementwise ops. Each has one scalar definition, in core/scalar/, that serves every mode. */
#ifndef TD_CORE_IR_ELEMENTWISE_OPS_H
#define TD_CORE_IR_ELEMENTWISE_OPS_H

/* How far two modes may differ on an op: in f64, where functions are each vendor's, or if it is approximate. */
#define TD_SAME_BITS 0
#define TD_ULPS(n) (n)

#define TD_ONLY_F32 (1u << TD_F32)
#define TD_ONLY_U64 (1u << TD_U64)

/* The result's dtype. */
typedef enum td_result_rule {
  TD_LIKE_OPERANDS, /* of the last operand; all have that dtype, but for the condition of a select */
  TD_GIVES_BOOL,
  TD_GIVES_U32,
  TD_GIVES_STATED
} td_result_rule;

/* id, name (also of its scalar definition), arity, operand dtypes, result, how far modes may differ */
/* clang-format off */
#define TD_ELEMENTWISE_OPS(X) \
  X(ADD,          add,          2, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(SUB,          sub,          2, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(MUL,          mul,          2, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(MUL_HIGH,     mul_high,     2, TD_INTEGER, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(DIV,          div,          2, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(FMA,          fma,          3, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(FLOOR_DIV,    floor_div,    2, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(MOD,          mod,          2, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(TRUNC_DIV,    trunc_div,    2, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(REM,          rem,          2, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(CDIV,         cdiv,         2, TD_INTEGER, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(NEG,          neg,          1, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(ABS,          abs,          1, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(SIGN,         sign,         1, TD_NUMERIC, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(COPYSIGN,     copysign,     2, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(MIN,          min,          2, TD_ANY,     TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(MAX,          max,          2, TD_ANY,     TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(FMIN,         fmin,         2, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(FMAX,         fmax,         2, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(EQ,           eq,           2, TD_ANY,     TD_GIVES_BOOL,    TD_SAME_BITS) \
  X(NE,           ne,           2, TD_ANY,     TD_GIVES_BOOL,    TD_SAME_BITS) \
  X(LT,           lt,           2, TD_ANY,     TD_GIVES_BOOL,    TD_SAME_BITS) \
  X(LE,           le,           2, TD_ANY,     TD_GIVES_BOOL,    TD_SAME_BITS) \
  X(AND,          and,          2, TD_LOGICAL, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(OR,           or,           2, TD_LOGICAL, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(XOR,          xor,          2, TD_LOGICAL, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(NOT,          not,          1, TD_LOGICAL, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(SHL,          shl,          2, TD_INTEGER, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(SHR,          shr,          2, TD_INTEGER, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(CLZ,          clz,          1, TD_INTEGER, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(POPCOUNT,     popcount,     1, TD_INTEGER, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(SELECT,       select,       3, TD_ANY,     TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(CAST,         cast,         1, TD_ANY,     TD_GIVES_STATED,  TD_SAME_BITS) \
  X(BITCAST,      bitcast,      1, TD_NUMERIC, TD_GIVES_STATED,  TD_SAME_BITS) \
  X(RANDOM_BITS,  random_bits,  2, TD_ONLY_U64, TD_GIVES_U32,    TD_SAME_BITS) \
  X(RANDOM_BITS64, random_bits64, 2, TD_ONLY_U64, TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(FLOOR,        floor,        1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(CEIL,         ceil,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(TRUNC,        trunc,        1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(ROUND,        round,        1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(SQRT,         sqrt,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(RSQRT,        rsqrt,        1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_SAME_BITS) \
  X(EXP,          exp,          1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(EXP2,         exp2,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(LOG,          log,          1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(LOG2,         log2,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(TANH,         tanh,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(6))   \
  X(ERF,          erf,          1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(16))  \
  X(EXPM1,        expm1,        1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(LOG1P,        log1p,        1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(SIN,          sin,          1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(COS,          cos,          1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(4))   \
  X(TAN,          tan,          1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(5))   \
  X(ASIN,         asin,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(5))   \
  X(ACOS,         acos,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(5))   \
  X(SINH,         sinh,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(6))   \
  X(COSH,         cosh,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(6))   \
  X(ERFC,         erfc,         1, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(16))  \
  X(ATAN2,        atan2,        2, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(6))   \
  X(POW,          pow,          2, TD_FLOAT,   TD_LIKE_OPERANDS, TD_ULPS(16))  \
  X(DIV_APPROX,   div_approx,   2, TD_ONLY_F32, TD_LIKE_OPERANDS, TD_ULPS(3)) \
  X(RSQRT_APPROX, rsqrt_approx, 1, TD_ONLY_F32, TD_LIKE_OPERANDS, TD_ULPS(3)) \
  X(EXP2_APPROX,  exp2_approx,  1, TD_ONLY_F32, TD_LIKE_OPERANDS, TD_ULPS(3)) \
  X(LOG2_APPROX,  log2_approx,  1, TD_ONLY_F32, TD_LIKE_OPERANDS, TD_ULPS(3)) \
  X(TANH_APPROX,  tanh_approx,  1, TD_ONLY_F32, TD_LIKE_OPERANDS, TD_ULPS(8192))
/* clang-format on */

#endif
