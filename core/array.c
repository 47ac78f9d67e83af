#include "core/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/integer.h"

/* Far past any memory, and small enough that sums of a few such counts cannot overflow. */
#define MOST_BYTES ((int64_t)1 << 59)

td_array td_array_view(void *data, td_dtype dtype, int rank, const int64_t *shape) {
  td_array array = {.data = data, .dtype = dtype, .rank = rank};
  if (rank < 0 || rank > TD_MAX_RANK) return array;
  uint64_t stride = 1; /* it wraps only for shapes that td_array_flaw refuses */
  for (int axis = rank - 1; axis >= 0; axis--) {
    array.shape[axis] = shape[axis];
    array.strides[axis] = (int64_t)stride;
    stride *= (uint64_t)td_larger(shape[axis], 1);
  }
  return array;
}

int64_t td_array_elements(const td_array *array) {
  uint64_t count = 1;
  for (int axis = 0; axis < array->rank && axis < TD_MAX_RANK; axis++) count *= (uint64_t)array->shape[axis];
  return (int64_t)count;
}

const char *td_array_flaw(const td_array *array) {
  int64_t size = td_dtype_size(array->dtype), bytes = size;
  if (!size) return "has no valid dtype";
  if (array->rank < 0 || array->rank > TD_MAX_RANK) return "has a rank outside 0 to 8";
  if (array->offset < -MOST_BYTES || array->offset > MOST_BYTES) return "has an offset past 2^59 bytes";
  bool reaches_far = false;
  for (int axis = 0; axis < array->rank; axis++) {
    int64_t extent = array->shape[axis], reach;
    if (extent < 0) return "has a negative extent";
    if (extent <= 1) continue;
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > MOST_BYTES) return "is larger than 2^59 bytes";
    reaches_far |= __builtin_mul_overflow((extent - 1) * size, array->strides[axis], &reach) || reach < -MOST_BYTES ||
                   reach > MOST_BYTES;
  }
  return reaches_far ? "has strides that reach past 2^59 bytes" : NULL;
}

td_span td_array_span(const td_array *array) {
  td_span span = {array->offset, array->offset};
  if (!td_array_elements(array)) return span;
  int64_t size = td_dtype_size(array->dtype);
  for (int axis = 0; axis < array->rank; axis++) {
    int64_t reach = (array->shape[axis] - 1) * size * array->strides[axis];
    *(reach < 0 ? &span.low : &span.high) += reach;
  }
  span.high += size;
  return span;
}

bool td_array_is_compact(const td_array *array) {
  int64_t covered = 1, elements = td_array_elements(array);
  while (covered < elements) {
    int axis = 0;
    while (axis < array->rank && (array->shape[axis] == 1 || llabs(array->strides[axis]) != covered)) axis++;
    if (axis == array->rank) return false;
    covered *= array->shape[axis];
  }
  return true;
}

bool td_same_extents(const td_array *a, const td_array *b) {
  return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape);
}

bool td_same_layout(const td_array *a, const td_array *b) {
  if (!td_same_extents(a, b)) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
  return true;
}

td_extents_text td_array_shape_text(const td_array *array) {
  td_extents_text out = {"["};
  size_t used = 1;
  for (int axis = 0; axis < array->rank; axis++)
    used +=
        (size_t)snprintf(out.text + used, sizeof out.text - used, axis ? ", %" PRId64 : "%" PRId64, array->shape[axis]);
  out.text[used] = ']';
  return out;
}

/* Called with constant sizes, so that each memcpy becomes one move. */
static inline void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                                size_t size) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

static void copy_from_axis(const td_array *to, char *to_at, const td_array *from, const char *from_at, int axis) {
  int64_t size = td_dtype_size(to->dtype), count = axis < to->rank ? to->shape[axis] : 1;
  int64_t to_step = count > 1 ? to->strides[axis] * size : size;
  int64_t from_step = count > 1 ? from->strides[axis] * size : size;
  if (axis + 1 < to->rank)
    for (int64_t i = 0; i < count; i++)
      copy_from_axis(to, to_at + i * to_step, from, from_at + i * from_step, axis + 1);
  else if (to_step == size && from_step == size) memmove(to_at, from_at, (size_t)(count * size));
  else if (size == 1) copy_strided(to_at, to_step, from_at, from_step, count, 1);
  else if (size == 2) copy_strided(to_at, to_step, from_at, from_step, count, 2);
  else if (size == 4) copy_strided(to_at, to_step, from_at, from_step, count, 4);
  else copy_strided(to_at, to_step, from_at, from_step, count, 8);
}

void td_copy_elements(const td_array *to, const td_array *from) {
  if (td_array_elements(to)) copy_from_axis(to, td_array_address(to), from, td_array_address(from), 0);
}
