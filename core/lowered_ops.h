/* The ops that the generator adds. They stand here so that one printer serves every form of the IR. */
#ifndef TD_CORE_LOWERED_OPS_H
#define TD_CORE_LOWERED_OPS_H

#define TD_LOWERED_OPS(X) X(STRIDE, stride, TD_PURE) /* of operand `index` along axis, in elements */

#endif
