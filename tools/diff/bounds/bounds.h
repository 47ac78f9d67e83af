/* Running error analysis. A value's error bound is how far another mode's value may lie from the interpreter's with no
   fault in either. These write the ops that compute it, element by element, beside the ops of the kernel. Infinity
   means that nothing is known. */
#ifndef TD_TOOLS_DIFF_BOUNDS_BOUNDS_H
#define TD_TOOLS_DIFF_BOUNDS_BOUNDS_H

#include "core/ir/order.h"
#include "tools/diff/bounds/twins.h"

/* What is known of how the device adds. */
typedef struct td_known_order {
  const td_order *order; /* or NULL */
  bool is_followed;      /* by the interpreter, as far as it can */
} td_known_order;

typedef struct td_bounds {
  td_ir *ir;      /* whose cursor says where the ops go */
  td_dtype dtype; /* of every bound: f32, or f64 in a kernel that has any */
  td_known_order device;
  td_node **of; /* by node id: a tile of the node's shape, or NULL if the modes must agree */
} td_bounds;

bool td_is_8_bit_float_dot(const td_node *node);
/* Whether a value may differ between modes that agree on its arguments. */
bool td_adds_error(const td_node *node, td_known_order device);
/* Whether combining elements of this dtype depends on their order. */
bool td_rounds(td_op combine, td_dtype dtype);

/* Of a pure op, from those of its arguments. */
td_node *td_bound_of_value(td_bounds *s, td_node *node);
/* What a WRITE or an UPDATE of a running total may cost, where the device may take the terms in another order. */
td_node *td_bound_of_accumulating(td_bounds *s, td_node *store);
/* `bound`, but infinite where `incoming`, another bound or NULL, is not zero. */
td_node *td_bound_unless(td_bounds *s, td_node *bound, td_node *incoming);

/* Which values and memories of a kernel may differ between modes. */
typedef struct td_error_flow td_error_flow;

/* Changes nothing. With `derive` false, nothing may differ. */
td_error_flow *td_find_error_flow(td_ir *ir, bool derive, td_known_order device);
/* The first op whose control flow or addresses may differ between modes, or NULL. No bound covers what follows it. */
const td_node *td_find_steering(const td_error_flow *flow);
/* Gives the outputs of the flow's kernel a twin that the kernel fills with the bound of each element that it writes;
   `twins` gets their operand numbers, or -1. Where nothing may differ, a twin only marks what was written. Returns
   false if the twins that matter do not fit in the signature. */
bool td_propagate_bounds(td_error_flow *flow, int twins[TD_MAX_OPERANDS]);

#endif
