/* The scalar definitions of the elementwise ops, as the host evaluates them and as text for generated code. */
#ifndef TD_CORE_IR_SCALAR_H
#define TD_CORE_IR_SCALAR_H

#include "core/base/text.h"
#include "core/ir/op.h"

/* One op at one dtype. `operand` is the dtype of the last operand. */
typedef struct td_scalar_op {
  td_op op;
  td_dtype result, operand;
} td_scalar_op;

typedef td_bits td_scalar_fn(const td_bits *args);

/* An `_approx` op, whose bits are each target's own. */
static inline bool td_is_approximate(td_op op) { return op >= TD_OP_DIV_APPROX && op <= TD_OP_TANH_APPROX; }

/* For both, `op` must be one that the op table allows. */
td_scalar_fn *td_scalar_function(td_scalar_op op);
td_bits td_scalar_eval(td_scalar_op op, const td_bits *args);
/* How far modes may differ on this op, in units of the last place; 0 for the same bits. */
int td_scalar_ulps(td_scalar_op op);
/* An absolute difference that is allowed on top of that; 0 for all but log2_approx. */
double td_scalar_absolute_error(td_scalar_op op);
/* What ADD, MUL, MIN or MAX leaves unchanged: -0 for a sum of floats. */
td_bits td_identity(td_op combine, td_dtype dtype);
/* These convert as a cast does. */
double td_bits_to_double(td_dtype dtype, td_bits bits);
td_bits td_bits_from_double(td_dtype dtype, double value);

/* In generated code each dtype is a typedef: td_i32, td_f32, td_bool (one byte), td_f16 (its bits) and so on. An op is
   a function of those, such as td_add_f16, td_lt_i64, td_cast_f32_to_f16 or td_bitcast_f32_to_u32. */
const char *td_scalar_name(td_arena *arena, td_scalar_op op);

/* A target's own text for one of the functions, tested to give the same bits or to keep the op's bound. */
typedef struct td_scalar_override {
  const char *name, *definition;
} td_scalar_override;

/* Appends the typedefs, then the named functions and those that they call, and no others. `overrides` ends with a NULL
   name. The text before it must define what core/scalar/dialect.h lists. */
void td_scalar_source(td_text *out, const char *const *names, int count, const td_scalar_override *overrides);

#endif
