/* The geometry of strided views, and copies between them on the host. */
#ifndef TD_CORE_ARRAY_H
#define TD_CORE_ARRAY_H

#include "tandem/call.h"

/* The bytes from `low` up to `high`, counted from an array's `data`, hold all its elements. */
typedef struct td_span {
  int64_t low, high;
} td_span;

/* A shape as "[2, 3]". */
typedef struct td_extents_text {
  char text[TD_MAX_RANK * 22 + 3];
} td_extents_text;

/* What makes a view unusable, worded to follow its name; NULL if nothing does. The rest of this file needs views that
   pass. It does not look at `data`. */
const char *td_array_flaw(const td_array *array);

/* Both ends are `offset` for an empty array. */
td_span td_array_span(const td_array *array);
/* Whether the elements fill their span with no gap and no repeat, in any order of axes. */
bool td_array_is_compact(const td_array *array);
/* Whether two arrays have the same shape, and the same strides along axes longer than 1. */
bool td_same_layout(const td_array *a, const td_array *b);
bool td_same_extents(const td_array *a, const td_array *b);
td_extents_text td_array_shape_text(const td_array *array);

static inline char *td_array_address(const td_array *array) { return (char *)array->data + array->offset; }
/* The same as a number. Where `data` is a handle, it counts from the start of that buffer. */
static inline uint64_t td_array_origin(const td_array *array, bool data_is_handle) {
  return (data_is_handle ? 0 : (uintptr_t)array->data) + (uint64_t)array->offset;
}

/* Where an array's span lies. It is empty if the array has no elements or no data. */
typedef struct td_footprint {
  const void *handle;
  uint64_t begin, end;
} td_footprint;

static inline td_footprint td_footprint_of(const td_array *array, bool data_is_handle) {
  uint64_t origin = td_array_origin(array, data_is_handle), size = (uint64_t)td_dtype_size(array->dtype);
  td_footprint bytes = {data_is_handle ? array->data : NULL, origin, origin + size};
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->shape[axis] == 0) return (td_footprint){0};
    uint64_t reach = (uint64_t)(array->shape[axis] - 1) * (uint64_t)array->strides[axis] * size;
    if (array->strides[axis] < 0) bytes.begin += reach;
    else bytes.end += reach;
  }
  return array->data ? bytes : (td_footprint){0};
}

static inline bool td_footprints_meet(const td_footprint *a, const td_footprint *b) {
  return a->begin < b->end && b->begin < a->end && a->handle == b->handle;
}
/* Between host arrays of one dtype and shape. */
void td_copy_elements(const td_array *to, const td_array *from);

#endif
