#include "core/ir/scalar.h"

#include "core/ir/each_scalar.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "An element's bytes are taken to be the first ones of its td_bits."
#endif

#define ARGUMENTS_1 a
#define ARGUMENTS_2 a, rest[0]
#define ARGUMENTS_3 a, rest[0], rest[1]
#define TD_SCALAR_FUNCTION(op, function, arity, result_dtype, operand_dtype, Result, First, Operand) \
  static td_bits evaluate_##function(const td_bits *args) {                                          \
    First a;                                                                                         \
    Operand rest[2];                                                                                 \
    memcpy(&a, &args[0], sizeof a);                                                                  \
    for (int i = 1; i < (arity); i++) memcpy(&rest[i - 1], &args[i], sizeof *rest);                  \
    Result result = function(ARGUMENTS_##arity);                                                     \
    td_bits bits = 0;                                                                                \
    memcpy(&bits, &result, sizeof result);                                                           \
    return bits;                                                                                     \
  }
TD_SCALAR_FUNCTIONS
#undef TD_SCALAR_FUNCTION

/* A row for each op, where the operand decides the result; then one for each result of a cast, and of a bitcast. */
enum { OP_ROWS = TD_OP_CONST };
#define ROW(op, result) \
  ((op) == TD_OP_CAST ? OP_ROWS + (result) : (op) == TD_OP_BITCAST ? OP_ROWS + TD_DTYPE_COUNT + (result) : (op))

static td_scalar_fn *const functions[OP_ROWS + 2 * TD_DTYPE_COUNT][TD_DTYPE_COUNT] = {
#define TD_SCALAR_FUNCTION(id, function, arity, result, operand, ...) [ROW(id, result)][operand] = evaluate_##function,
    TD_SCALAR_FUNCTIONS
#undef TD_SCALAR_FUNCTION
};

td_scalar_fn *td_scalar_function(td_scalar_op op) { return functions[ROW(op.op, op.result)][op.operand]; }

td_bits td_scalar_eval(td_scalar_op op, const td_bits *args) { return td_scalar_function(op)(args); }

int td_scalar_ulps(td_scalar_op op) {
  return op.operand == TD_F64 || td_is_approximate(op.op) ? td_ops[op.op].ulps : 0;
}

double td_scalar_absolute_error(td_scalar_op op) { return op.op == TD_OP_LOG2_APPROX ? 0x1p-22 : 0; }

double td_bits_to_double(td_dtype dtype, td_bits bits) {
  return TD_FLOAT64(td_scalar_eval((td_scalar_op){TD_OP_CAST, TD_F64, dtype}, &bits));
}

td_bits td_bits_from_double(td_dtype dtype, double value) {
  td_bits bits = TD_BITS64(value);
  return td_scalar_eval((td_scalar_op){TD_OP_CAST, dtype, TD_F64}, &bits);
}

td_bits td_identity(td_op combine, td_dtype dtype) {
  double most = dtype == TD_E4M3 ? 448 : INFINITY; /* a cast to an integer saturates */
  switch (combine) {
  case TD_OP_MUL: return td_bits_from_double(dtype, 1);
  case TD_OP_MIN: return td_bits_from_double(dtype, most);
  case TD_OP_MAX: return dtype == TD_BOOL ? 0 : td_bits_from_double(dtype, -most);
  case TD_OP_FMIN:
  case TD_OP_FMAX: return td_bits_from_double(dtype, NAN);
  case TD_OP_AND: return dtype == TD_BOOL ? 1 : td_bits_from_int(dtype, -1);
  default: return td_bits_from_double(dtype, -0.0);
  }
}
