/* Whether strided views share a byte. Views that only interleave do not. */
#ifndef TD_CORE_OVERLAP_H
#define TD_CORE_OVERLAP_H

#include "core/array.h"

/* The question is NP-complete, so both give true where a long search finds no answer. Slices and transposes of one
   dense array take a few steps. */
bool td_arrays_overlap(const td_array *a, const td_array *b, bool data_is_handle);
bool td_overlaps_itself(const td_array *array);

#endif
