/* Comparing a device with the interpreter, and finding the cause of a difference. docs/diff.md is the manual.

     if (td_diff(kernel, args, &err, .on = gpu, .exact = true) != TD_OK) puts(err.message); */
#ifndef TANDEM_DIFF_H
#define TANDEM_DIFF_H

#include "tandem/call.h"
#include "tandem/debug.h"

/* One element, as the interpreter and as the device computed it. */
typedef struct td_diff_element {
  td_coords index;
  double expected, actual;
  double allowed; /* the difference that would have passed */
  double ulps;    /* values of its dtype from one to the other; infinite if only one is NaN */
} td_diff_element;

/* The most elements that an output lists. */
#define TD_DIFF_WORST 5

/* How one output compared. */
typedef struct td_diff_output {
  const char *name;
  td_dtype dtype;
  int64_t compared;  /* elements: all, or those that the sampled points wrote */
  int64_t unequal;   /* of them, those whose bits differ; any NaN equals any NaN */
  int64_t failed;    /* of those, the ones that differ by more than is allowed */
  int64_t unbounded; /* elements for which no tolerance could be derived */
  double most_ulps, largest_difference;
  double largest_allowed; /* among the bounded elements */
  int worst_count;
  td_diff_element worst[TD_DIFF_WORST]; /* failed elements, the furthest beyond their tolerance first */
  const char *pattern;                  /* where the failed elements lie, in words; empty if there are none */
  int64_t unchecked; /* unbounded elements whose bits differ. They are not among `failed`, but they do not pass */
} td_diff_output;

/* What a td_diff found. All that it points to lives as long as it does. A string that does not apply is empty. */
typedef struct td_diff_report {
  bool passed;
  const char *text; /* all of the report, as lines for people */
  int output_count;
  const td_diff_output *const *outputs;
  int64_t stray_bytes;    /* that the device changed in an input, or around or between an output's elements */
  const char *inexact;    /* why the kernel cannot be exact on this device, with the op and its line */
  td_coords point;        /* the grid point that was run again, along the parallel axes; its rank is -1 if none was */
  const char *cause;      /* the first op that differed there, such as "dot" */
  td_loc cause_loc;       /* its line */
  const char *reproducer; /* the folder that was written */
  const char *steering; /* a branch, loop or store that rounding may steer, which the derived tolerance cannot follow */
  bool inconclusive; /* it did not pass, but shows no fault: all that differs is unchecked, or comes with `steering` */
} td_diff_report;

/* NULL is allowed. */
TD_API void td_diff_report_free(td_diff_report *report);

typedef struct td_diff_options {
  size_t size TD_ZERO;   /* of this struct; the macros set it */
  td_device *on TD_ZERO; /* short for `call->on`, which it overrides */
  /* The interpreter follows the order of the device's sums, and the bits must be equal. A kernel that cannot be exact
     gives TD_ERR_UNSUPPORTED, naming the op. Default: each element has a tolerance derived from the kernel and data. */
  bool exact TD_ZERO;
  /* Any of these replaces the derived tolerance by absolute + relative * |expected|, or `ulps` if that allows more.
     td_diff(..., .ulps = 0) allows nothing; in a struct that you fill yourself, zeros need `has_tolerance`. */
  double absolute TD_ZERO, relative TD_ZERO, ulps TD_ZERO;
  int64_t sample TD_ZERO;  /* compare only what so many grid points write, spread over the grid. Default: all */
  bool skip_cause TD_ZERO; /* do not run a failing point again to find the first op that differs */
  /* A folder to create if the modes differ, for td_diff_replay. If the name is taken, a number is added. */
  const char *reproducer TD_ZERO;
  /* Receives the report, for the caller to free, if the status is TD_OK or TD_ERR_DIFFERENT; else NULL. */
  td_diff_report **report TD_ZERO;
  const td_call_options *call TD_ZERO; /* the stream, warps, passes and so on, as for td_call */
  bool has_tolerance TD_ZERO;          /* the three numbers are the tolerance even if all are 0 */
  const char *as_written_ TD_ZERO;     /* the macro's options, since C cannot tell a 0 from a field left out */
} td_diff_options;

/* Runs a kernel in the interpreter and on a device, each on its own copy of the arrays, and waits for both. The outputs
   then hold the device's results, as after td_call. A difference gives TD_ERR_DIFFERENT, with a short form of the
   report in `err`; so does one for which no tolerance can be derived. The interpreter is no second mode, unless it
   computes `like` a target: that gives TD_ERR_NO_DEVICE. */
TD_API td_status td_diff_with(td_kernel *kernel, const td_arg *args, const td_diff_options *options, td_error *err);
/* td_diff(kernel, args, &err, .on = gpu, .exact = true, .report = &report) */
#define td_diff(kernel, args, ...) td_diff_with(kernel, TD_ARG_LIST_(args), TD_DIFF_TAIL_(__VA_ARGS__))
#define TD_DIFF_TAIL_(...) TD_DIFF_OPTIONS_(TD_REST_(__VA_ARGS__)), TD_FIRST_(__VA_ARGS__)
#define TD_DIFF_OPTIONS_(...) TD_OPTIONS(td_diff_options, __VA_ARGS__.as_written_ = TD_DIFF_TEXT_(__VA_ARGS__))
#define TD_DIFF_TEXT_(...) #__VA_ARGS__

/* Repeats the comparison that a reproducer records, and follows no tuning. Options that are given replace the
   recorded ones; so `call->like` alone replays in the interpreter, with no device. */
TD_API td_status td_diff_replay_with(const char *folder, const td_diff_options *options, td_error *err);
#define td_diff_replay(folder, ...) td_diff_replay_with(folder, TD_DIFF_TAIL_(__VA_ARGS__))

/* The axis along which an operand has the rows of a batch. A list ends with a NULL operand. */
typedef struct td_batch_axis {
  const char *operand;
  int axis;
} td_batch_axis;

/* Makes the call, after it has checked that smaller batches of the same rows give the same bits in the outputs that
   `axes` names. If they do not, it gives TD_ERR_DIFFERENT and names the ops whose order changed. */
TD_API td_status td_check_invariance_with(td_kernel *kernel, const td_arg *args, const td_batch_axis *axes,
                                          const td_call_options *options, td_error *err);
/* td_check_invariance(kernel, args, axes, &err, .like = "sm_90a", .invariant = true) */
#define td_check_invariance(kernel, args, axes, ...)                                                             \
  td_check_invariance_with(kernel, TD_ARG_LIST_(args), axes, TD_OPTIONS(td_call_options, TD_REST_(__VA_ARGS__)), \
                           TD_FIRST_(__VA_ARGS__))

#endif
