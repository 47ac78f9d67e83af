/* Giving a dtype to a number from a kernel's body, a call or a text. */
#ifndef TD_CORE_IR_NUMBER_H
#define TD_CORE_IR_NUMBER_H

#include "core/base/dtype.h"
#include "tandem/call.h"
#include "tandem/trace.h"

static inline bool td_is_number(td_val x) {
  return x.kind == TD_VAL_INT || x.kind == TD_VAL_UINT || x.kind == TD_VAL_FLOAT;
}
static inline td_val td_int_number(int64_t x) { return (td_val){.kind = TD_VAL_INT, .as.i = x}; }
/* TD_VAL_NONE if `arg` is NULL or an array. */
td_val td_arg_number(const td_arg *arg);
/* i64, u64 or f64: the dtype that holds a number exactly, in the bits that it already has. */
td_dtype td_exact_dtype(td_val number);

typedef struct td_number_fault {
  char text[160];
} td_number_fault;

/* Floats round to nearest even. A fraction as an integer, or a number out of range, gives false and the reason. */
bool td_number_as(td_val number, td_dtype dtype, td_bits *bits, td_number_fault *fault);

#endif
