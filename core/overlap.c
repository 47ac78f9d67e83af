#include "core/overlap.h"

#include "core/strided.h"

static td_strided_bytes strided(const td_array *array, td_footprint bytes) {
  return (td_strided_bytes){bytes.begin, bytes.end,    td_dtype_size(array->dtype),
                            array->rank, array->shape, array->strides};
}

bool td_arrays_overlap(const td_array *a, const td_array *b, bool data_is_handle) {
  td_footprint first = td_footprint_of(a, data_is_handle), second = td_footprint_of(b, data_is_handle);
  td_strided_bytes x = strided(a, first), y = strided(b, second);
  return first.handle == second.handle && td_strided_meet(&x, &y);
}

bool td_overlaps_itself(const td_array *array) {
  /* Where it lies does not matter, only that it is not empty. */
  td_strided_bytes view = strided(array, (td_footprint){.end = td_array_elements(array) > 0});
  return !td_array_is_compact(array) && td_strided_meets_itself(&view);
}
