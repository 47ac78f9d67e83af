/* The tuning file: a line with its version, then one line for each config that was tried, in sorted order. */
#ifndef TD_TOOLS_TUNE_TUNING_FILE_H
#define TD_TOOLS_TUNE_TUNING_FILE_H

#include "core/base/arena.h"
#include "tandem/tune.h"

/* The columns of a line, with tabs between them. */
typedef enum td_tuning_column {
  TD_COLUMN_KERNEL, /* its name, for people */
  TD_COLUMN_TRACE,  /* a hash of its text */
  TD_COLUMN_TARGET,
  TD_COLUMN_DEVICE,
  TD_COLUMN_BUCKET, /* "m<=1024", then the options that the calls have; or "any" */
  TD_COLUMN_CONFIG,
  TD_COLUMN_SIZES,  /* that the bucket's timings refer to */
  TD_COLUMN_RESULT, /* "26510 ns", "unfit: why" or "wrong: why" */
  TD_TUNING_COLUMNS
} td_tuning_column;

typedef struct td_tuning_record {
  const char *columns[TD_TUNING_COLUMNS];
} td_tuning_record;

typedef struct td_tuning_records {
  td_tuning_record *items;
  int count;
  const char *comments; /* the lines that people added, or NULL */
} td_tuning_records;

/* The records in sorted order. A file that does not exist has none, unless it `must_exist`. */
td_status td_read_records(td_arena *arena, const char *path, bool must_exist, td_tuning_records *records,
                          td_error *err);
/* Merges `added` into the file, which other processes may be doing too. If it `is_expendable`, a file that cannot be
   read is started afresh. */
td_status td_add_records(const char *path, bool is_expendable, const td_tuning_records *added, td_error *err);

/* Whether they are about one trace, device and bucket. */
bool td_same_bucket(const td_tuning_record *a, const td_tuning_record *b);
/* Between a trial's outcome, seconds and reason, and the result column. The arena's guard must be set. */
const char *td_result_text(td_arena *arena, const td_trial *trial);
bool td_read_result(const char *text, td_trial *trial);

#endif
