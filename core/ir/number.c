#include "core/ir/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/ir/scalar.h"

td_val td_arg_number(const td_arg *arg) {
  if (!arg || arg->kind < TD_ARG_INT || arg->kind > TD_ARG_FLOAT) return (td_val){0};
  td_val_kind kind = arg->kind == TD_ARG_INT ? TD_VAL_INT : arg->kind == TD_ARG_UINT ? TD_VAL_UINT : TD_VAL_FLOAT;
  return (td_val){.kind = kind, .as.u = arg->value.u};
}

td_dtype td_exact_dtype(td_val number) {
  return number.kind == TD_VAL_INT ? TD_I64 : number.kind == TD_VAL_UINT ? TD_U64 : TD_F64;
}

static bool refuse(td_val number, const char *reason, td_dtype dtype, td_number_fault *fault) {
  char digits[32];
  if (number.kind == TD_VAL_INT) snprintf(digits, sizeof digits, "%" PRId64, number.as.i);
  else if (number.kind == TD_VAL_UINT) snprintf(digits, sizeof digits, "%" PRIu64, number.as.u);
  else snprintf(digits, sizeof digits, "%.15g", number.as.f);
  snprintf(fault->text, sizeof fault->text, "%s cannot be %s: %s", digits, td_dtype_name(dtype), reason);
  return false;
}

static bool as_float(td_val number, td_dtype dtype, td_bits *bits, td_number_fault *fault) {
  td_dtype exact = td_exact_dtype(number);
  *bits = exact == dtype ? number.as.u : td_scalar_eval((td_scalar_op){TD_OP_CAST, dtype, exact}, &number.as.u);
  double given = td_bits_to_double(exact, number.as.u), kept = td_bits_to_double(dtype, *bits);
  if (isinf(given) && !isinf(kept))
    return refuse(number, "that type has no infinity; cast to a wider one, and mask there with td_select", dtype,
                  fault);
  return isfinite(kept) || !isfinite(given) || refuse(number, "it is out of range", dtype, fault);
}

bool td_number_as(td_val number, td_dtype dtype, td_bits *bits, td_number_fault *fault) {
  if (td_dtype_in(dtype, TD_FLOAT)) return as_float(number, dtype, bits, fault);
  uint64_t whole = number.as.u;
  bool negative = number.kind == TD_VAL_INT && number.as.i < 0;
  if (number.kind == TD_VAL_FLOAT) {
    double x = number.as.f;
    if (x != trunc(x)) return refuse(number, "it is not a whole number", dtype, fault);
    if (x < -0x1p63 || x >= 0x1p64) return refuse(number, "it is out of range", dtype, fault);
    negative = x < 0;
    whole = negative ? (uint64_t)(int64_t)x : (uint64_t)x;
  }
  bool is_signed = td_dtype_in(dtype, TD_SIGNED);
  uint64_t most = dtype == TD_BOOL ? 1 : UINT64_MAX >> (64 - 8 * td_dtype_size(dtype) + is_signed);
  if (negative ? !is_signed || ~whole > most : whole > most) return refuse(number, "it is out of range", dtype, fault);
  *bits = td_bits_from_int(dtype, (int64_t)whole);
  return true;
}
