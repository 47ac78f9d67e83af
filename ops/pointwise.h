/* The parts of the pointwise template, for ready operators that check their own inputs. */
#ifndef TD_OPS_POINTWISE_H
#define TD_OPS_POINTWISE_H

#include "ops/operator.h"

td_status td_pointwise_plan(td_request *request);
void td_pointwise_body(td_builder *b);

/* The dtype that PyTorch promotes the request's inputs to, but for those marked `unpromoted`; TD_NO_DTYPE if that is
   all of them. */
td_status td_common_dtype(td_request *request, uint32_t unpromoted, td_dtype *common);

#endif
