/* The three kinds of recorded case. */
#ifndef TESTS_CONFORMANCE_CASES_H
#define TESTS_CONFORMANCE_CASES_H

#include "examples/elements.h"
#include "tandem.h"
#include "tests/conformance/reader.h"

/* One case, from after its name to its `end`. */
typedef struct trial {
  reader *in;
  token name;
  td_device *device;
  td_error err;
  char failure[1200]; /* empty while it passes */
} trial;

/* Keeps the first reason. Returns false. */
__attribute__((format(printf, 2, 3))) bool trial_fail(trial *t, const char *format, ...);
/* Whether the status is TD_OK; if not, the case fails with the message in `err`. */
bool trial_ok(trial *t, td_status status);
/* A zeroed host array of a shape that the file gave; one with no data after a fault in the file. */
td_array trial_array(trial *t, td_dtype dtype, int rank, const int64_t *shape);
/* Calls a kernel that is made for this case alone. */
td_status trial_call(trial *t, td_body_fn *body, const void *user, const td_arg *args, const td_debug *debug);

void run_window_case(trial *t);
void run_layout_case(trial *t);
void run_kernel_case(trial *t);

typedef struct named_kernel {
  const char *name;
  td_body_fn *body;
  const char *aliased; /* the input whose memory the output shares, or NULL */
} named_kernel;

/* Each list ends with a NULL name. */
extern const named_kernel indexing_kernels[], reducing_kernels[], matrix_kernels[];

#endif
