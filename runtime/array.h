/* Memory on any device, and moving an array's elements between it and the host. */
#ifndef TD_RUNTIME_ARRAY_H
#define TD_RUNTIME_ARRAY_H

#include "core/array.h"
#include "device/driver.h"

/* Of every allocation, on the host as on a GPU. */
enum { TD_MEMORY_ALIGNMENT = 256 };

/* td_array_flaw, and that its elements have an address, aligned to their size. */
const char *td_array_memory_flaw(const td_array *array);

/* `device` is NULL for the host, or has a driver. No bytes give NULL. */
td_status td_memory_alloc(td_device *device, int64_t bytes, void **data, td_error *err);
void td_memory_free(td_device *device, void *data);
/* Memory for the work that is queued on `stream` between the two. A graph can capture them. */
td_status td_memory_borrow(td_device *device, void *stream, int64_t bytes, void **data, td_error *err);
void td_memory_give_back(td_device *device, void *stream, void *data);

/* Queues a copy, in borrowed memory and with the same strides and alignment, of an array that has elements. */
td_status td_array_snapshot(const td_array *from, void *stream, td_array *copy, td_error *err);
/* Queues the zeroing of a compact array. */
td_status td_array_zero(const td_array *array, void *stream, td_error *err);
/* td_array_copy for arrays that are known to match, after the work on `stream`. Only one device may be involved. */
td_status td_array_move(const td_array *to, const td_array *from, void *stream, td_error *err);

#endif
