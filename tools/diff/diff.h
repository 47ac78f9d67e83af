/* What the other tools need of the comparison of modes. */
#ifndef TD_TOOLS_DIFF_DIFF_H
#define TD_TOOLS_DIFF_DIFF_H

#include "runtime/call.h"
#include "tandem/diff.h"

/* td_diff for a call whose arrays all have their data. The options' `on` and `call` have been used already. */
td_status td_diff_resolved(const td_resolved *call, const td_diff_options *options, td_error *err);

td_status td_read_diff_options(td_diff_options *to, const td_diff_options *from, td_error *err);

/* A call's `print`, for runs that the caller did not ask for. */
void td_print_nothing(void *user, const char *text);

/* The N of a mode "diff:N", 1 for "diff", and 0 for any other mode. */
int64_t td_shadow_period(const char *mode);
/* Runs a call; through td_diff_resolved if TANDEM_MODE asks for that and it is this call's turn. */
td_status td_run_shadowed(const td_resolved *call, const void *unused, td_error *err);

/* The interpreter's results for one call, with a derived tolerance, to hold many configs against. */
typedef struct td_reference td_reference;

/* Copies the call's arrays; an output with no data is allowed. `sample` is as in td_diff_options, but a kernel that
   cannot be sampled is run in full. */
td_status td_reference_new(const td_resolved *call, int64_t sample, td_reference **reference, td_error *err);
/* Runs `candidate`, of any trace and config, on a fresh copy of those arrays. A difference gives TD_ERR_DIFFERENT,
   and one that no error bound covers gives TD_ERR_UNSUPPORTED. */
td_status td_reference_check(td_reference *reference, const td_resolved *candidate, td_error *err);
/* Whether the last check failed for want of an error bound, rather than because the candidate could not run. */
bool td_reference_was_inconclusive(const td_reference *reference);
void td_reference_free(td_reference *reference);

#endif
