/* Timing a kernel, and finding the config with which it runs fastest. docs/production.md is the manual. */
#ifndef TANDEM_TUNE_H
#define TANDEM_TUNE_H

#include "tandem/call.h"

/* The seconds that one call takes on its device: the median of runs over rotating copies of its arrays, 16 at most,
   that overflow the device's cache if the arrays are large enough. The caller's arrays do not change, and outputs may
   be left out or have no data. */
TD_API td_status td_time_with(td_kernel *kernel, const td_arg *args, double *seconds, const td_call_options *options,
                              td_error *err);
#define td_time(kernel, args, seconds, ...) \
  td_time_with(kernel, TD_ARG_LIST_(args), seconds, TD_CALL_TAIL_(__VA_ARGS__))

typedef enum td_trial_outcome {
  TD_TRIAL_TIMED,
  TD_TRIAL_UNFIT,  /* the kernel, the generator or the device refused it, or no error bound could check it */
  TD_TRIAL_WRONG,  /* its outputs are not the interpreter's */
  TD_TRIAL_UNTRIED /* time ran out, tandem failed, or the call states another value; a later td_tune tries it */
} td_trial_outcome;

/* What became of one config. */
typedef struct td_trial {
  const char *config; /* "bm=128 stages=3"; "default" for the call as it was given */
  td_trial_outcome outcome;
  bool is_recalled;   /* the outcome comes from the tuning file */
  double seconds;     /* of one call, if timed */
  const char *reason; /* if not */
} td_trial;

/* What a td_tune found. All that it points to lives as long as it does. */
typedef struct td_tune_report {
  const td_trial *const *trials; /* the default, then the space's configs in order */
  int trial_count;
  int new_count; /* of trials that were timed now, and not recalled */
  const td_trial *best;
  const char *bucket; /* the calls that it serves: "m<=1024" is m from 513 to 1024 */
  const char *file;   /* where the timings are kept; NULL if they could not be */
  const char *text;   /* all of this as a table */
} td_tune_report;

/* NULL is allowed. */
TD_API void td_tune_report_free(td_tune_report *report);

/* Only `space` is required. */
typedef struct td_tune_options {
  size_t size TD_ZERO;   /* of this struct; the macro sets it */
  td_device *on TD_ZERO; /* short for `call->on`, which it overrides */
  /* The configs to try: "bm=64,128 stages=3,4" is a product, and ";" separates the members of a list. A name is a
     compile-time parameter of the kernel, or warps, stages, cluster, split, portable or overlap. */
  const char *space TD_ZERO;
  const char *key TD_ZERO;  /* sizes, as in "m,n": a tuning serves up to each one's next power of two. Default: all */
  const char *file TD_ZERO; /* the tuning file; default: TANDEM_TUNING, else one in the cache's folder */
  double budget TD_ZERO;    /* seconds after which no further config is started; default 60 */
  int jobs TD_ZERO;         /* compiles at once; default: one for each core */
  td_tune_report **report TD_ZERO;     /* receives the result, which the caller frees; NULL after a failure */
  const td_call_options *call TD_ZERO; /* the stream, and the options that later calls will have */
  /* On the calling thread, as the work goes on. Returning false stops it with TD_ERR_CANCELLED. */
  bool (*on_progress)(void *user, int64_t done, int64_t total) TD_ZERO;
  void *user TD_ZERO;
} td_tune_options;

/* Checks and times each config that the tuning file does not know yet, and adds it to the file. From then on the
   fastest serves this kernel's calls that have the same dtypes, ranks, parameters, options and model of device, and
   sizes in the same bucket that divide into blocks as these do. It never replaces a value that a call states. It works
   on copies: the caller's arrays do not change, and outputs may be left out. */
TD_API td_status td_tune_with(td_kernel *kernel, const td_arg *args, const td_tune_options *options, td_error *err);
/* td_tune(kernel, args, &err, .on = gpu, .space = "bm=64,128 bn=128,256", .key = "m") */
#define td_tune(kernel, args, ...) \
  td_tune_with(kernel, TD_ARG_LIST_(args), TD_OPTIONS(td_tune_options, TD_REST_(__VA_ARGS__)), TD_FIRST_(__VA_ARGS__))

/* Makes every kernel of the process follow the fastest configs in a tuning file, and times nothing. TANDEM_TUNING=FILE
   does the same with no change to a program. */
TD_API td_status td_use_tuning(const char *path, td_error *err);

#endif
