/* The order in which a target adds things up, as plain data that the interpreter can follow. */
#ifndef TD_CORE_IR_ORDER_H
#define TD_CORE_IR_ORDER_H

#include "core/ir/ir.h"

enum { TD_MAX_ORDER_DIGITS = 40, TD_PROMOTION_DEPTH = 128 };

/* The part index / stride % count of an index along the axis that is reduced or scanned. */
typedef struct td_order_digit {
  int64_t stride, count;
} td_order_digit;

typedef enum td_dot_unit {
  TD_UNIT_FMA, /* acc = fma(a, b, acc) for ascending k, in acc's dtype; also any tensor core for integers */
  /* Tensor cores take k in ascending steps, the last filled with zeros. interp/tensor_core.c has their parameters. */
  TD_UNIT_AMPERE, /* and Ada */
  TD_UNIT_HOPPER,
  TD_UNIT_BLACKWELL,
  TD_UNIT_FP8_AS_F16, /* mma.sync of 8-bit floats on sm_90 and sm_100, which ptxas makes of two for f16 and an add */
  TD_UNIT_UNMEASURED  /* a tensor core whose rounding is not known */
} td_dot_unit;

static inline bool td_is_modelled(td_dot_unit unit) { return unit != TD_UNIT_FMA && unit != TD_UNIT_UNMEASURED; }

/* What computes the `_approx` ops. */
typedef enum td_approximator {
  TD_BY_DEFINITION,   /* core/scalar */
  TD_BY_SPECIAL_UNIT, /* NVIDIA's special function unit, as interp/special_unit.c models it */
  TD_BY_UNMEASURED
} td_approximator;

/* The digits of a REDUCE or a SCAN cover its axis, which the identity pads to their product.

   REDUCE folds each digit away in turn: x[0] + x[1], then + x[2], and so on up to its count.

   A SCAN's digits come with ascending strides. At each, `count` neighbouring runs that are already scanned become one:
   with t[j] the last element of run j as it was, each element e of run j > 0 becomes (t[0] + ... + t[j - 1]) + e, the
   bracket summed from the left. */
typedef struct td_op_order {
  const td_node *op; /* the traced op */
  int digit_count;
  td_order_digit digits[TD_MAX_ORDER_DIGITS];
  int64_t slice, padded_slice; /* if not 0, a REDUCE first pads each so many elements of its axis to so many */
  td_dot_unit unit;            /* of a DOT */
  bool promotes;               /* it sums each TD_PROMOTION_DEPTH of k from zero, and adds that to its accumulator */
} td_op_order;

typedef struct td_order {
  td_op_order *ops;
  int op_count;
  int parts; /* of the reduction axis, each of cdiv(extent, parts) steps and merged in ascending order; 0 if whole */
  td_approximator approximator;
  bool is_invariant; /* a REDUCE that is not among the ops folds neighbours, then neighbouring pairs, and so on */
} td_order;

/* How the target orders this op, or NULL. `order` may be NULL. */
static inline const td_op_order *td_order_of(const td_order *order, const td_node *node) {
  for (int i = 0; order && i < order->op_count; i++)
    if (order->ops[i].op == node->origin) return &order->ops[i];
  return NULL;
}

#endif
