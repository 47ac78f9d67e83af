/* The elements of host arrays as doubles, in plain C: to make inputs, and to check results with no help from tandem. */
#ifndef EXAMPLES_ELEMENTS_H
#define EXAMPLES_ELEMENTS_H

#include "tandem/call.h"

#include <math.h>
#include <string.h>

typedef struct narrow_format {
  int exponent_bits, fraction_bits;
  bool has_infinity;
} narrow_format;

static inline narrow_format narrow_format_of(td_dtype dtype) {
  if (dtype == TD_F16) return (narrow_format){5, 10, true};
  if (dtype == TD_BF16) return (narrow_format){8, 7, true};
  return dtype == TD_E5M2 ? (narrow_format){5, 2, true} : (narrow_format){4, 3, false};
}

static inline double narrow_to_double(narrow_format format, unsigned bits) {
  unsigned one = 1u << format.fraction_bits, top = (1u << format.exponent_bits) - 1;
  unsigned fraction = bits % one, exponent = bits / one & top;
  double value = ldexp(exponent ? one + fraction : 2 * fraction, (int)exponent - (int)top / 2 - format.fraction_bits);
  if (exponent == top && (format.has_infinity || fraction == one - 1)) value = fraction ? NAN : INFINITY;
  return bits / one > top ? -value : value;
}

/* Rounds to nearest, ties to even. */
static inline unsigned narrow_from_double(narrow_format format, double value) {
  unsigned one = 1u << format.fraction_bits, top = (1u << format.exponent_bits) - 1;
  unsigned sign = signbit(value) ? (top + 1) * one : 0, not_a_number = (top + 1) * one - 1;
  unsigned overflow = format.has_infinity ? top * one : not_a_number;
  if (!isfinite(value)) return sign | (isnan(value) ? not_a_number : overflow);
  int lowest = 1 - (int)top / 2, exponent = value == 0 || ilogb(value) < lowest ? lowest : ilogb(value);
  unsigned bits =
      (unsigned)(exponent - lowest) * one + (unsigned)rint(ldexp(fabs(value), format.fraction_bits - exponent));
  return sign | (bits < overflow ? bits : overflow);
}

/* Here and below, `index` counts in row-major order, whatever the strides. */
static inline char *element_address(const td_array *array, int64_t index) {
  int64_t place = 0;
  for (int d = array->rank - 1; d > 0; index /= array->shape[d--]) place += index % array->shape[d] * array->strides[d];
  if (array->rank) place += index * array->strides[0];
  return (char *)array->data + array->offset + place * td_dtype_size(array->dtype);
}

// clang-format off
#define ELEMENT_C_TYPES(X) \
  X(TD_BOOL, bool) X(TD_I8, int8_t) X(TD_I16, int16_t) X(TD_I32, int32_t) X(TD_I64, int64_t) X(TD_U8, uint8_t) \
  X(TD_U16, uint16_t) X(TD_U32, uint32_t) X(TD_U64, uint64_t) X(TD_F32, float) X(TD_F64, double)
// clang-format on

static inline double get_element(const td_array *array, int64_t index) {
  const void *at = element_address(array, index);
  switch (array->dtype) {
#define X(dtype, type) \
  case dtype: return (double)*(const type *)at;
    ELEMENT_C_TYPES(X)
#undef X
  case TD_F16:
  case TD_BF16: return narrow_to_double(narrow_format_of(array->dtype), *(const uint16_t *)at);
  default: return narrow_to_double(narrow_format_of(array->dtype), *(const uint8_t *)at);
  }
}

/* For an integer dtype, the value must be in range. */
static inline void set_element(const td_array *array, int64_t index, double value) {
  void *at = element_address(array, index);
  switch (array->dtype) {
#define X(dtype, type) \
  case dtype: *(type *)at = (type)value; break;
    ELEMENT_C_TYPES(X)
#undef X
  case TD_F16:
  case TD_BF16: *(uint16_t *)at = (uint16_t)narrow_from_double(narrow_format_of(array->dtype), value); break;
  default: *(uint8_t *)at = (uint8_t)narrow_from_double(narrow_format_of(array->dtype), value);
  }
}

#endif
