/* The list of all scalar functions, for code that needs a loop or a table entry for each. Define

     TD_SCALAR_FUNCTION(op, function, arity, result_dtype, operand_dtype, Result, First, Operand)

   and expand TD_SCALAR_FUNCTIONS. The last three are C types; First differs from Operand only for a select. */
#ifndef TD_CORE_IR_EACH_SCALAR_H
#define TD_CORE_IR_EACH_SCALAR_H

#include "core/ir/op.h"
#include "core/scalar/functions.h"

#define TD_SCALAR_FUNCTIONS TD_ELEMENTWISE_OPS(TD_FUNCTIONS_OF_OP)

/* clang-format off */
#define TD_FUNCTIONS_OF_OP(id, name, arity, dtypes, rule, bound) \
  TD_OVER_##dtypes(TD_FUNCTIONS_##rule, TD_OP_##id, td_##name, arity)

/* The sets that the op table names. */
#define TD_OVER_TD_INTEGER TD_EACH_INTEGER
#define TD_OVER_TD_FLOAT TD_EACH_FLOAT
#define TD_OVER_TD_NUMERIC TD_EACH_NUMERIC
#define TD_OVER_TD_LOGICAL(X, ...) X(BOOL, __VA_ARGS__) TD_EACH_INTEGER(X, __VA_ARGS__)
#define TD_OVER_TD_ANY(X, ...) X(BOOL, __VA_ARGS__) TD_EACH_NUMERIC(X, __VA_ARGS__)
#define TD_OVER_TD_ONLY_F32(X, ...) X(F32, __VA_ARGS__)
#define TD_OVER_TD_ONLY_U64(X, ...) X(U64, __VA_ARGS__)

/* Its rules for the result. */
#define TD_FUNCTIONS_TD_LIKE_OPERANDS(id, op, stem, arity) TD_FUNCTION_GIVING(id, id, op, stem, arity)
#define TD_FUNCTIONS_TD_GIVES_BOOL(id, op, stem, arity) TD_FUNCTION_GIVING(BOOL, id, op, stem, arity)
#define TD_FUNCTIONS_TD_GIVES_U32(id, op, stem, arity) TD_FUNCTION_GIVING(U32, id, op, stem, arity)
#define TD_FUNCTIONS_TD_GIVES_STATED(id, op, stem, arity) TD_TARGETS_OF_##op(id, TD_CONVERSION_GIVING, id, op, stem)

#define TD_FUNCTION_GIVING(result, id, op, stem, arity) \
  TD_FUNCTION_ROW(op, TD_PASTE(stem, TD_SUFFIX(id)), arity, result, TD_FIRST_OF_##arity(op, id), id)
#define TD_CONVERSION_GIVING(result, id, op, stem) \
  TD_FUNCTION_ROW(op, TD_CONVERSION_NAME(stem, id, result), 1, result, id, id)
#define TD_FUNCTION_ROW(op, function, arity, result, first, id) \
  TD_EXPANDED_ROW(op, function, arity, TD_##result, TD_##id, TD_TYPE(result), TD_TYPE(first), TD_TYPE(id))
#define TD_EXPANDED_ROW(...) TD_SCALAR_FUNCTION(__VA_ARGS__)

#define TD_FIRST_OF_1(op, id) id
#define TD_FIRST_OF_2(op, id) id
#define TD_FIRST_OF_3(op, id) TD_FIRST_OF_##op(id)
#define TD_FIRST_OF_TD_OP_FMA(id) id
#define TD_FIRST_OF_TD_OP_SELECT(id) BOOL

/* A list cannot be expanded inside itself, so a cast's targets come from other lists than its sources. */
#define TD_TARGETS_OF_TD_OP_BITCAST TD_EACH_AS_WIDE
#define TD_TARGETS_OF_TD_OP_CAST(id, X, ...) X(BOOL, __VA_ARGS__) \
  TD_EACH_OF_8(X, __VA_ARGS__) TD_EACH_OF_16(X, __VA_ARGS__) TD_EACH_OF_32(X, __VA_ARGS__) TD_EACH_OF_64(X, __VA_ARGS__)
/* clang-format on */

#endif
