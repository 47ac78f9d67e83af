/* One comparison of a call with the interpreter, step by step. Each step allocates from `arena`, whose guard is set. */
#ifndef TD_TOOLS_DIFF_COMPARISON_H
#define TD_TOOLS_DIFF_COMPARISON_H

#include "runtime/stage.h"
#include "tools/diff/diff.h"

typedef struct td_comparison {
  td_arena *arena;
  td_diff_options options;
  td_resolved call;                  /* bound to `before` */
  td_stage before, expected, actual; /* on the host and laid out alike, with guard bytes around each buffer */
  td_stage remote;                   /* the same on the device, while it runs */
  const td_order *order;             /* the device's; NULL for the interpreter's own */
  td_order device_order;
  bool follows_order; /* the interpreter adds in that order too */
  /* For each output, dense: the difference that an element may show, or TD_NOT_WRITTEN by the interpreter. With no
     `data`, nothing is known of what was written, and nothing may differ. */
  td_array allowed[TD_MAX_OPERANDS];
  const td_node *steering; /* an op whose control flow or addresses may differ with no fault; or NULL */
} td_comparison;

/* Entries of `allowed` that are no difference. The second is for an element outside the sample. */
enum { TD_NOT_WRITTEN = -1, TD_MUST_CHANGE = -2 };

/* comparison.c. Set `arena` and `options` in a zeroed comparison, and end it whether these fail or not. */

/* Copies the call's arrays. */
td_status td_comparison_begin(td_comparison *c, const td_resolved *call, td_error *err);
td_status td_comparison_find_order(td_comparison *c, td_error *err);
/* Fills `expected` and `allowed` by running `ir`, a private bound form of the call, at `point` or else as sampled. */
td_status td_comparison_expect(td_comparison *c, td_ir *ir, const td_coords *point, td_error *err);
/* Expects again, now in the device's order, which leaves no room for what an inconclusive comparison could not bound.
   Needs td_can_settle. */
td_status td_comparison_settle(td_comparison *c, td_error *err);
/* With `like` there is no device, and following its order would compare the interpreter with itself. */
static inline bool td_can_settle(const td_comparison *c) {
  return c->order && c->call.device->driver && !c->follows_order;
}
/* After a sampled td_comparison_expect, runs the call itself in full, and marks each element outside the sample that it
   clearly changes. A later run that leaves such an element as it was is wrong. */
td_status td_comparison_find_stores(td_comparison *c, td_error *err);
/* Fills `actual` by running `call` on the copied arrays. It may be another trace with operands of the same names. */
td_status td_comparison_run(td_comparison *c, const td_resolved *call, td_error *err);
void td_comparison_end(td_comparison *c);

td_ir *td_private_form(const td_comparison *c);
/* Runs `ir` in the interpreter, printing nothing. */
td_status td_interpret_form(const td_comparison *c, const td_ir *ir, const td_binding *binding, const td_order *order,
                            const td_coords *point, td_error *err);
/* A new dense host array of zeros with the shape of `like`. */
td_array td_dense_like(td_arena *arena, const td_array *like, td_dtype dtype);

/* diff.c */

/* Checks them, and sets `has_tolerance` exactly if they state one. */
td_status td_check_diff_options(td_diff_options *options, td_error *err);
/* Refuses a call whose device is the interpreter, in its own order. */
td_status td_require_second_mode(const td_resolved *call, td_error *err);

/* judge.c */

typedef enum td_verdict { TD_SAME, TD_CLOSE, TD_UNCHECKED, TD_WRONG } td_verdict;

td_diff_output *td_judge_output(const td_comparison *c, int operand);
/* Of the element at this row-major position, which it describes unless it is the same. */
td_verdict td_judge_element(const td_comparison *c, int operand, int64_t position, td_diff_element *element);
/* Counts the bytes that changed outside the outputs' elements, and appends a line for each buffer that has any. */
int64_t td_judge_strays(const td_comparison *c, td_text *out);

/* cause.c. Takes an element of this output that has the verdict, and finds the first op behind it that has it too.
   Fills the report's `point` and `cause`, and appends what was found. */
td_status td_find_cause(const td_comparison *c, int operand, const td_coords *element, td_verdict verdict,
                        td_diff_report *report, td_text *out, td_error *err);

/* reproducer.c. `*folder` gets the name that was used. */
td_status td_write_reproducer(const td_comparison *c, const char *report, const char **folder, td_error *err);

/* report.c */

/* "dot at gemm.c:12" */
const char *td_op_text(td_arena *arena, const td_node *node);
/* Why the modes need not agree to the bit, or NULL. */
const char *td_why_inexact(const td_comparison *c);
/* " is 2, not 3 (1 ULPs)", to follow the element's place. */
void td_append_element(td_text *out, const td_comparison *c, int operand, const td_diff_element *element);
/* To leave room for the cause, the message lists only the worst element of each output. */
td_status td_fail_with_report(td_error *err, td_status status, const td_text *report);
/* Judges every output and the guard bytes, into `report` and as text, which replaces that in `out`. */
void td_judge_all(const td_comparison *c, td_diff_report *report, td_text *out);

#endif
