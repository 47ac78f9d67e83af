/* What attention's operators share on the host. */
#ifndef TD_OPS_ATTENTION_CALL_H
#define TD_OPS_ATTENTION_CALL_H

#include "ops/operator.h"

enum { TD_BATCH, TD_HEADS, TD_POSITIONS, TD_HEAD_SIZE, TD_ATTENTION_RANK };

/* Checks q, k, v, and whichever of lengths, table, mask, query_ends and key_ends the operator has. */
td_status td_check_attention(td_request *request);
/* Gives the kernel the first setting, `causal`, and a mask of rank 4. */
td_status td_plan_attention(td_request *request);

#endif
