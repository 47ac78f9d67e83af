/* Whether a candidate of the tuner computes what the interpreter does for the call as it was given. */
#ifndef TD_RUNTIME_JUDGE_H
#define TD_RUNTIME_JUDGE_H

#include "runtime/stage.h"

typedef struct td_judge {
  td_resolved start; /* the call on `arrays` */
  td_stage arrays;   /* host copies, with poison in each output that the kernel must fill */
  struct td_reference *reference;
} td_judge;

/* Runs the interpreter on a sample of the grid. Free the judge whether this fails or not. */
td_status td_judge_new(const td_resolved *call, td_judge *judge, td_error *err);
/* Runs the candidate on fresh copies of the judge's arrays. TD_ERR_DIFFERENT says where its outputs differ. */
td_status td_judge_candidate(const td_judge *judge, const td_resolved *candidate, td_error *err);
void td_judge_free(td_judge *judge);

#endif
