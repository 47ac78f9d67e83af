/* A value's slack is how far another mode's value may lie from the interpreter's with no fault in either. These write
   the ops that compute it, element by element, beside the ops of the kernel. Infinity means that nothing is known. */
#ifndef TD_TOOLS_DIFF_BOUNDS_SLACK_H
#define TD_TOOLS_DIFF_BOUNDS_SLACK_H

#include "core/ir/order.h"
#include "tools/diff/bounds/rewrite.h"

/* What is known of how the device adds. */
typedef struct td_known_order {
  const td_order *order; /* or NULL */
  bool is_followed;      /* by the interpreter, as far as it can */
} td_known_order;

typedef struct td_slack {
  td_cursor at;
  td_dtype dtype; /* of every slack: f32, or f64 in a kernel that has any */
  td_known_order device;
  td_node **of; /* by node id: a tile of the node's shape, or NULL if the modes must agree */
} td_slack;

/* The order's entry for this node, or NULL. `order` may be NULL. */
const td_op_order *td_order_for(const td_order *order, const td_node *node);
bool td_is_8_bit_float_dot(const td_node *node);
/* Whether a value may differ between modes that agree on its arguments. */
bool td_adds_slack(const td_node *node, td_known_order device);
/* Whether combining elements of this dtype depends on their order. */
bool td_rounds(td_op combine, td_dtype dtype);

/* Of a pure op, from those of its arguments. */
td_node *td_slack_of_value(td_slack *s, td_node *node);
/* What a WRITE or an UPDATE of a running total may cost, where the device may take the terms in another order. */
td_node *td_slack_of_accumulating(td_slack *s, td_node *store);
/* `slack`, but infinite where `doubt`, another slack or NULL, is not zero. */
td_node *td_slack_unless(td_slack *s, td_node *slack, td_node *doubt);

/* The first op whose control flow or addresses may differ between modes, or NULL. Slack does not cover what follows. */
const td_node *td_find_steering(const td_ir *ir, td_known_order device);
/* Gives outputs a twin that the kernel fills with the slack of each element that it writes; `twins` gets their operand
   numbers, or -1. With `derive` false every slack is zero, and a twin only marks what was written. Returns false if the
   twins that matter do not fit in the signature. */
bool td_track_slack(td_ir *ir, bool derive, td_known_order device, int twins[TD_MAX_OPERANDS]);

#endif
