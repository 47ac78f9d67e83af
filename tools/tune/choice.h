/* What was tuned for a trace, and how a later call finds it. */
#ifndef TD_TOOLS_TUNE_CHOICE_H
#define TD_TOOLS_TUNE_CHOICE_H

#include "runtime/call.h"
#include "tools/tune/tuning_file.h"

enum { TD_MOST_MERGED_ARGS = 512 };

/* The size of that index is at most 2^power, and more than half of that. */
typedef struct td_key_size {
  int index, power;
} td_key_size;

/* The fastest config for one bucket. */
typedef struct td_choice {
  struct td_choice *older;
  /* The calls that it serves. */
  const char *target, *device, *bucket;
  td_config asked;
  td_key_size *sizes;
  int size_count;
  /* What they get. */
  const char *text;
  const td_arg *params;
  td_config config;
  const td_arg *checked; /* the sizes at which it was checked */
} td_choice;

/* Gives a call the config that was tuned for its bucket, unless that would override what it states, or was not checked
   on sizes like its own, or is refused by the kernel or the device. */
td_status td_follow_tuning(td_kernel *kernel, const td_arg *args, td_purpose purpose, td_resolved *call, td_error *err);
/* Fills in all of the call's record but its config and its result, from an arena whose guard is set. `key` lists the
   sizes that make the bucket; NULL is all of them. */
td_status td_describe_bucket(td_arena *arena, const td_resolved *call, const char *key, td_tuning_record *record,
                             td_error *err);
/* Puts the fastest config of each bucket that is about this trace ahead of `older`, and returns the list. */
td_choice *td_choices_from(td_arena *arena, const td_instance *instance, const td_tuning_records *records,
                           td_choice *older);
/* Makes the record's config the choice for its bucket, which is the call's. */
td_status td_choose(td_kernel *kernel, const td_resolved *call, const td_tuning_record *record, td_error *err);
/* What td_choose gave a kernel. */
void td_free_winners(void *list);
void td_forget_tuning_files(void);

/* A parameter or an option that a call states in `args` and `asked`, and a config would change; or NULL. */
const char *td_overridden_name(const td_arg *params, const td_config *config, const td_arg *args,
                               const td_config *asked);
/* What a size was when the choice was checked, or -1. */
int64_t td_checked_size(const td_choice *choice, const char *name);
/* Whether two calls have the same operands, with the same shapes. */
bool td_same_arrays(const td_resolved *a, const td_resolved *b);
/* Whether one trace can stand in for the other, given the same arrays. */
bool td_same_operands(const td_signature *a, const td_signature *b);
/* Writes `args` with `params` added, or in place of those of the same names. False if there are too many. */
bool td_merge_args(const td_arg *params, const td_arg *args, td_arg merged[TD_MOST_MERGED_ARGS]);

#endif
