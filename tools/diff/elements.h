/* Visiting the elements of a host array in row-major order. */
#ifndef TD_TOOLS_DIFF_ELEMENTS_H
#define TD_TOOLS_DIFF_ELEMENTS_H

#include <string.h>

#include "core/array.h"
#include "core/base/dtype.h"
#include "tandem/debug.h"

typedef struct td_array_cursor {
  int64_t position, count; /* in row-major order, and of all the elements */
  int64_t offset;          /* in elements, by the array's strides */
  td_coords index;
} td_array_cursor;

static inline td_array_cursor td_cursor_at(const td_array *array, int64_t position) {
  td_array_cursor at = {position, td_array_elements(array), 0, {.rank = array->rank}};
  for (int axis = array->rank - 1; axis >= 0 && position; position /= array->shape[axis--]) {
    at.index.at[axis] = position % array->shape[axis];
    at.offset += at.index.at[axis] * array->strides[axis];
  }
  return at;
}

static inline int64_t td_offset_of(const td_array *array, const td_coords *index) {
  int64_t offset = 0;
  for (int axis = 0; axis < array->rank; axis++) offset += index->at[axis] * array->strides[axis];
  return offset;
}

static inline void td_advance_cursor(const td_array *array, td_array_cursor *at) {
  at->position++;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    if (++at->index.at[axis] < array->shape[axis]) {
      at->offset += array->strides[axis];
      return;
    }
    at->offset -= (array->shape[axis] - 1) * array->strides[axis];
    at->index.at[axis] = 0;
  }
}

#define TD_EACH_ELEMENT(at, array) \
  for (td_array_cursor at = td_cursor_at(array, 0); at.position < at.count; td_advance_cursor(array, &at))

static inline td_bits td_bits_at(const td_array *array, int64_t offset) {
  const void *first = td_array_address(array);
  switch (td_dtype_size(array->dtype)) {
  case 1: return ((const uint8_t *)first)[offset];
  case 2: return ((const uint16_t *)first)[offset];
  case 4: return ((const uint32_t *)first)[offset];
  default: return ((const uint64_t *)first)[offset];
  }
}

static inline void td_set_bits_at(const td_array *array, int64_t offset, td_bits bits) {
  memcpy(td_array_address(array) + offset * td_dtype_size(array->dtype), &bits, (size_t)td_dtype_size(array->dtype));
}

/* An entry of a td_comparison's `allowed`. */
static inline double td_allowed_at(const td_array *allowed, int64_t position) {
  if (!allowed->data) return 0;
  return allowed->dtype == TD_F32 ? ((const float *)allowed->data)[position]
                                  : ((const double *)allowed->data)[position];
}

#endif
