/* Rows that an array of ascending ends cuts into segments: packed sequences, or the groups of a GEMM. */
#ifndef TD_OPS_SEGMENTS_H
#define TD_OPS_SEGMENTS_H

#include "ops/operator.h"

/* The window of the ends, and the rows that they cut. The host never reads a device's, so they are clamped. */
typedef struct td_segments {
  td_ref ends;
  td_val count, rows;
} td_segments;

typedef struct td_segment {
  td_val index, first, rows;
} td_segment;

td_segments td_declare_segments(td_builder *b, const char *ends, td_val rows);
td_segment td_segment_at(const td_segments *all, td_val index);

/* Blocks start where their segment does. This many tasks are enough for any ends; a few of them get no rows. */
td_val td_segment_tasks(const td_segments *all, int side);
/* The segment of one such task, and which of its blocks that is. */
td_segment td_segment_of_task(const td_segments *all, int side, td_val task, td_val *block);

#endif
