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
/* The same, and that its elements have an address, aligned to their size. */
const char *td_array_memory_flaw(const td_array *array);

/* Both ends are `offset` for an empty array. */
td_span td_array_span(const td_array *array);
/* Whether the elements fill their span with no gap and no repeat, in any order of axes. */
bool td_array_is_compact(const td_array *array);
/* Whether two arrays have the same shape, and the same strides along axes longer than 1. */
bool td_same_layout(const td_array *a, const td_array *b);
bool td_same_extents(const td_array *a, const td_array *b);
td_extents_text td_array_shape_text(const td_array *array);

static inline char *td_array_address(const td_array *array) { return (char *)array->data + array->offset; }
/* Between host arrays of one dtype and shape. */
void td_copy_elements(const td_array *to, const td_array *from);

#endif
