/* The checked mode, as a run sees it. It looks at each step after it has run, and changes no result. */
#ifndef TD_INTERP_CHECK_CHECK_H
#define TD_INTERP_CHECK_CHECK_H

#include "interp/worker.h"

typedef struct td_checker td_checker;

/* Before any thread starts: sets up run->shadows in the worker's arena, and looks for operands that overlap. */
void td_check_start(td_worker *worker);
td_checker *td_checker_new(td_worker *worker);
/* Ahead of each parallel point. */
void td_check_point(td_checker *checker);
void td_check_step(td_checker *checker, const td_step *step);
/* After every thread has ended, with all their faults in this worker's list. `is_complete` if the whole grid ran. */
void td_check_end(td_worker *worker, bool is_complete);

#endif
