/* What the tuner chose for a trace, and how a later call finds it. */
#ifndef TD_RUNTIME_CHOICE_H
#define TD_RUNTIME_CHOICE_H

#include "runtime/call.h"

enum { TD_MOST_KEY_SIZES = 16, TD_MOST_TUNED_PARAMS = 16, TD_MOST_MERGED_ARGS = 512 };

/* The calls that one tuning serves, besides their trace. */
typedef struct td_bucket {
  const td_device *device;
  td_config config; /* as the calls ask for it */
  int size_count;
  int sizes[TD_MOST_KEY_SIZES];  /* indices into the signature's */
  int powers[TD_MOST_KEY_SIZES]; /* each size is at most 2 to this power, and more than half that */
} td_bucket;

typedef struct td_choice {
  struct td_choice *older;
  td_bucket bucket;
  td_config config;
  td_arg params[TD_MOST_TUNED_PARAMS + 1];
} td_choice;

/* The latest choice that serves the call, or NULL. */
td_status td_choice_for(const td_resolved *call, const td_choice **choice, td_error *err);
/* Writes `params`, then those of `args` that have other names. False if there are too many. */
bool td_merge_args(const td_arg *params, const td_arg *args, td_arg merged[TD_MOST_MERGED_ARGS]);

#endif
