/* Template: one instruction set's elementwise loops, stamped out from the scalar definitions, and its td_isa.
   The including file defines ISA, ISA_NAME and what interp/dot_loops.h asks for. */
#include "core/ir/each_scalar.h"
#include "interp/isa.h"

/* A loop that calls the math library or divides integers has no vector form. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

enum { HOLDS_NONE, HOLDS_FIRST, HOLDS_SECOND };
#define DEFINE_LOOP(name, may_hold)                                                                            \
  static inline __attribute__((unused)) void name##_loop(void *out, const td_loop_operand *in, int64_t groups, \
                                                         const td_fetch *fetch) {                              \
    if ((may_hold) && !in[0].advance) name##_holding(out, in, groups, *fetch, HOLDS_FIRST);                    \
    else if ((may_hold) && !in[1].advance) name##_holding(out, in, groups, *fetch, HOLDS_SECOND);              \
    else name##_holding(out, in, groups, *fetch, HOLDS_NONE);                                                  \
  }

#define OPERANDS_1 held == HOLDS_FIRST ? first : a[n]
#define OPERANDS_2 OPERANDS_1, held == HOLDS_SECOND ? second : b[n]
#define OPERANDS_3 OPERANDS_2, c[n]
#define EACH_IN_GROUP _Pragma("omp simd") for (int n = 0; n < TD_GROUP; n++)

/* A set that has no mask registers may say how a group of bools goes to lanes of 32 bits and back. */
#ifndef MOVES_BOOLS
#define MOVES_BOOLS false
#define spread_bools(lanes, bools) memset(lanes, 0, sizeof(lanes))
#define pack_bools(bools, lanes) (void)0
#endif

/* Only those that find_loop can return are ever compiled. */
#define TD_SCALAR_FUNCTION(op, function, arity, result_dtype, operand_dtype, Result, First, Operand)               \
  static inline __attribute__((always_inline)) void function##_holding(void *out, const td_loop_operand *in,       \
                                                                       int64_t groups, td_fetch lines, int held) { \
    Result *to = out;                                                                                              \
    td_loop_operand x = in[0], y = in[(arity) > 1], z = in[(arity)-1];                                             \
    First first = *(const First *)x.data;                                                                          \
    Operand second = *(const Operand *)y.data;                                                                     \
    for (; groups; groups--, to += TD_GROUP, x.data += x.advance, y.data += y.advance, z.data += z.advance) {      \
      const First *a = (const First *)x.data;                                                                      \
      const Operand *b = (const Operand *)y.data, *c = (const Operand *)z.data;                                    \
      int32_t lanes[TD_GROUP];                                                                                     \
      td_fetch_lines(&lines);                                                                                      \
      (void)b, (void)c, (void)second;                                                                              \
      if (MOVES_BOOLS && sizeof(Operand) == 4 && (result_dtype) == TD_BOOL) {                                      \
        EACH_IN_GROUP lanes[n] = (int32_t)function(OPERANDS_##arity);                                              \
        pack_bools(to, lanes);                                                                                     \
      } else if (MOVES_BOOLS && sizeof(Operand) == 4 && (op) == TD_OP_SELECT) {                                    \
        spread_bools(lanes, a);                                                                                    \
        EACH_IN_GROUP {                                                                                            \
          Operand yes = b[n], no = c[n];                                                                           \
          to[n] = (Result)(lanes[n] ? yes : no);                                                                   \
        }                                                                                                          \
      } else {                                                                                                     \
        EACH_IN_GROUP to[n] = function(OPERANDS_##arity);                                                          \
      }                                                                                                            \
    }                                                                                                              \
  }                                                                                                                \
  DEFINE_LOOP(function, TD_HOLDS_OPERAND(op, operand_dtype))
TD_SCALAR_FUNCTIONS

/* No vector instruction divides integers, but a quotient of doubles has the same whole part as one of 32 bits. */
static inline td_i32 quick_trunc_div(td_i32 a, td_i32 b) {
  td_i32 quotient = (td_i32)((double)a / (double)(b == 0 || b == -1 ? 1 : b));
  return b == 0 ? -1 : b == -1 ? td_neg_i32(a) : quotient;
}
static inline td_i32 quick_rem(td_i32 a, td_i32 b) { return td_sub_i32(a, td_mul_i32(quick_trunc_div(a, b), b)); }
TD_SCALAR_FUNCTION(TD_OP_TRUNC_DIV, quick_trunc_div, 2, TD_I32, TD_I32, td_i32, td_i32, td_i32)
TD_SCALAR_FUNCTION(TD_OP_REM, quick_rem, 2, TD_I32, TD_I32, td_i32, td_i32, td_i32)
#undef TD_SCALAR_FUNCTION

#define DEFINE_SELECT_BY(comparison)                                                         \
  static inline __attribute__((always_inline)) void select_by_##comparison##_holding(        \
      void *out, const td_loop_operand *in, int64_t groups, td_fetch lines, int held) {      \
    td_loop_operand w = in[0], x = in[1], y = in[2], z = in[3];                              \
    td_f32 first = *(const td_f32 *)w.data, second = *(const td_f32 *)x.data;                \
    for (td_u32 *to = out; groups; groups--, to += TD_GROUP) {                               \
      const td_f32 *a = (const td_f32 *)w.data, *b = (const td_f32 *)x.data;                 \
      const td_u32 *yes = (const td_u32 *)y.data, *no = (const td_u32 *)z.data;              \
      td_fetch_lines(&lines);                                                                \
      EACH_IN_GROUP to[n] = td_select_u32(td_##comparison##_f32(OPERANDS_2), yes[n], no[n]); \
      w.data += w.advance, x.data += x.advance, y.data += y.advance, z.data += z.advance;    \
    }                                                                                        \
  }                                                                                          \
  DEFINE_LOOP(select_by_##comparison, true)
DEFINE_SELECT_BY(lt)
DEFINE_SELECT_BY(le)

/* Narrow floats borrow the loops of f32, and a select those of the unsigned integer of its size. */
#define BIT(dtype) (1u << (dtype))
#define IS_IN(dtype, set) ((BIT(dtype) & (set)) != 0)
#define USUAL (BIT(TD_BOOL) | BIT(TD_I32) | BIT(TD_I64) | BIT(TD_U32) | BIT(TD_F32) | BIT(TD_F64))
#define CASTS_OFTEN(result, operand)                                         \
  ((result) != (operand) &&                                                  \
   ((IS_IN(result, USUAL) && IS_IN(operand, USUAL)) || (result) == TD_F32 || \
    ((operand) == TD_F32 && IS_IN(result, TD_FLOAT | BIT(TD_I8))) ||         \
    ((result) == TD_I32 && IS_IN(operand, TD_INTEGER)) || ((result) == TD_U64 && IS_IN(operand, TD_SIGNED & USUAL))))
#define HAS_LOOP(op, result, operand)                    \
  ((op) == TD_OP_CAST     ? CASTS_OFTEN(result, operand) \
   : (op) == TD_OP_SELECT ? IS_IN(operand, TD_UNSIGNED)  \
   : (op) == TD_OP_NEG || (op) == TD_OP_ABS              \
       ? IS_IN(operand, USUAL | TD_FLOAT)                \
       : (op) == TD_OP_RANDOM_BITS || (op) == TD_OP_RANDOM_BITS64 || ((op) != TD_OP_BITCAST && IS_IN(operand, USUAL)))

static td_loop *find_loop(td_op op, td_dtype result, td_dtype operand) {
  if (op == TD_OP_TRUNC_DIV && operand == TD_I32) return quick_trunc_div_loop;
  if (op == TD_OP_REM && operand == TD_I32) return quick_rem_loop;
#ifdef WIDEN_F16
  if (op == TD_OP_CAST && result == TD_F32 && operand == TD_F16) return WIDEN_F16;
  if (op == TD_OP_CAST && result == TD_F16 && operand == TD_F32) return NARROW_F16;
#endif
#define TD_SCALAR_FUNCTION(id, function, arity, result_dtype, operand_dtype, ...)            \
  if (HAS_LOOP(id, result_dtype, operand_dtype) && op == (id) && result == (result_dtype) && \
      operand == (operand_dtype))                                                            \
    return function##_loop;
  TD_SCALAR_FUNCTIONS
#undef TD_SCALAR_FUNCTION
  return NULL;
}

#define DOT(name) name##_f32
#define ELEMENT float
#include "interp/dot_loops.h"
#define DOT(name) name##_f64
#define ELEMENT double
#include "interp/dot_loops.h"
#define DOT(name) name##_i32
#define ELEMENT uint32_t
#include "interp/dot_loops.h"

#include "interp/row_loops.h"

#define DOT_LOOPS(suffix, Element) \
  { DOT_ROWS, 2 * VECTOR_BYTES / sizeof(Element), multiply_##suffix, transpose_##suffix }

const td_isa ISA = {ISA_NAME,
                    find_loop,
                    select_by_lt_loop,
                    select_by_le_loop,
                    DOT_LOOPS(f32, float),
                    DOT_LOOPS(f64, double),
                    DOT_LOOPS(i32, uint32_t),
                    fold_add,
                    pick_min,
                    pick_max,
                    pick_fmax,
                    {[TD_F16] = pack_f16, [TD_BF16] = pack_bf16, [TD_F32] = pack_f32}};
