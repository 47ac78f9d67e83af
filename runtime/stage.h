/* Copies of a call's arrays in other memory, with their strides, their alignment and their overlaps as they were. */
#ifndef TD_RUNTIME_STAGE_H
#define TD_RUNTIME_STAGE_H

#include "core/array.h"
#include "runtime/call.h"

/* Operands whose spans overlap share one allocation, but for inputs that the call must read from a snapshot. */
typedef struct td_stage {
  td_device *memory; /* NULL for the host */
  int buffer_count;
  void *buffers[TD_MAX_OPERANDS];
  int64_t sizes[TD_MAX_OPERANDS];   /* of each buffer */
  int64_t bytes;                    /* of them all */
  td_array arrays[TD_MAX_OPERANDS]; /* indexed like the signature's operands */
} td_stage;

/* Copies the bytes that the call's arrays span, the outputs' too, to `memory`: NULL, or a device. Either that or the
   call's own memory must be the host, unless they are the same. An array with no data gets memory that is not
   initialised. Free the stage whether this fails or not. */
td_status td_stage_arrays(const td_resolved *call, td_device *memory, td_stage *stage, td_error *err);
/* The same memory, not initialised, with `margin` more bytes, a multiple of the alignment, at both ends of a buffer. */
td_status td_stage_room(const td_resolved *call, td_device *memory, int64_t margin, td_stage *stage, td_error *err);
/* Makes `call` use the stage's arrays. */
void td_stage_bind(const td_stage *stage, td_resolved *call);
void td_stage_free(td_stage *stage);

/* Takes a call's host arrays to its device, launches it, and brings the outputs' elements back. */
td_status td_launch_from_host(const td_resolved *call, td_error *err);

#endif
