/* What each thread planned lately, so that a call with the same layouts skips the checks and the planning. */
#ifndef TD_OPS_RECENT_H
#define TD_OPS_RECENT_H

#include "ops/operator.h"

/* If these arguments were planned before, gives the request that plan's views and numbers. */
bool td_recall_plan(td_request *request);
/* For a request that has just been planned. */
void td_remember_plan(const td_request *request);
/* For every thread, since a new operator may get the address of one that is freed. */
void td_forget_plans(void);

#endif
