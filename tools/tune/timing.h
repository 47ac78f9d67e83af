/* Timing calls as a benchmark does: many in a row, over rotating copies of their arrays, with the median kept. */
#ifndef TD_TOOLS_TUNE_TIMING_H
#define TD_TOOLS_TUNE_TIMING_H

#include "runtime/stage.h"

enum { TD_MOST_SAMPLES = 11 };

/* Copies of one call's arrays on its device: enough of them to overflow its cache, as far as memory allows. */
typedef struct td_rotation {
  td_stage *sets;
  int count;
} td_rotation;

/* Free the rotation whether this fails or not. */
td_status td_rotation_new(const td_resolved *call, td_rotation *rotation, td_error *err);
void td_rotation_free(td_rotation *rotation);

/* Set the first two fields and zero the rest. The call may have another trace than the rotation's, if its operands are
   the same; its arrays and its stream are changed. */
typedef struct td_timer {
  td_resolved *call;
  const td_rotation *rotation;
  int calls; /* in one sample */
  void *recording;
  int sample_count;
  double samples[TD_MOST_SAMPLES];
} td_timer;

/* Adds a sample, of which there must be room for one. */
td_status td_timer_sample(td_timer *timer, td_error *err);
/* Sorts them. */
double td_median(double *samples, int count);
/* For one call. */
static inline double td_timer_seconds(td_timer *timer) { return td_median(timer->samples, timer->sample_count); }
void td_timer_free(td_timer *timer);

#endif
