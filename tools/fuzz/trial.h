/* Trying recipes on a device. Each trial runs in a worker process, so that a crash or a hang is one more failure, and
   some workers compile while others use the device. */
#ifndef TD_TOOLS_FUZZ_TRIAL_H
#define TD_TOOLS_FUZZ_TRIAL_H

#include "tools/fuzz/coverage.h"

/* What is on trial. */
typedef struct fuzz_subject {
  const char *mode;   /* as for td_device_open */
  const char *target; /* if given, its code is generated and the interpreter follows its order, with no device */
  bool compiles;      /* that code goes through NVRTC too */
  int64_t largest;    /* bytes of generated source past which a kernel loses steps, or 0 */
} fuzz_subject;

typedef struct fuzz_trial {
  fuzz_recipe recipe;
  char save_as[1024]; /* if not empty, reports name this with ".td", and a difference is explained and saved there */
} fuzz_trial;

/* How a trial that did not fail ended. Only the first two have passed. */
typedef enum fuzz_outcome {
  FUZZ_EXACT,
  FUZZ_TOLERATED,
  FUZZ_UNDECIDED, /* the modes differ, where no error bound can be derived */
  FUZZ_UNSUPPORTED,
  FUZZ_TOO_LARGE,
  FUZZ_OUTCOME_COUNT
} fuzz_outcome;

typedef struct fuzz_result {
  td_error error; /* TD_OK unless it failed */
  fuzz_outcome outcome;
  bool was_shortened; /* to fit the subject's `largest` */
  fuzz_recipe taken;
  uint8_t possible_cuts[FUZZ_CUTS];
  fuzz_coverage coverage;
  char text[1 << 15]; /* what to save as a .td file; empty if it was not drawn, or does not fit */
} fuzz_result;

/* In this process. `report` gets the result before the device is used, and again at the end. */
void fuzz_try(const fuzz_trial *trial, const fuzz_subject *subject,
              void (*report)(const fuzz_result *result, bool is_final));

typedef struct fuzz_workers fuzz_workers;

/* The caller must not have opened a device or started a thread. */
fuzz_workers *fuzz_start_workers(int count, fuzz_subject subject, int seconds);
void fuzz_stop_workers(fuzz_workers *pool);
/* Whether SIGINT or SIGTERM has come since they started. */
bool fuzz_is_interrupted(void);
bool fuzz_has_idle_worker(const fuzz_workers *pool);
void fuzz_submit(fuzz_workers *pool, int64_t tag, const fuzz_trial *trial);
/* Waits for any submitted trial. False if there is none, or once the user has interrupted the command. */
bool fuzz_collect(fuzz_workers *pool, int64_t *tag, fuzz_result *result);

/* Whether two failures look like one fault. */
bool fuzz_fail_alike(const fuzz_result *a, const fuzz_result *b);
/* Replaces a failure by the simplest that fails alike, of those found in so many seconds. */
void fuzz_shrink(fuzz_workers *pool, fuzz_result *failure, double seconds);

#endif
