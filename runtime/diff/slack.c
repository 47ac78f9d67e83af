/* The slack of each pure op. */
#include "runtime/diff/slack.h"

#include <math.h>

#include "core/scalar.h"

#define OP(op, ...) td_put_op(&s->at, TD_OP_##op, __VA_ARGS__)

static td_node *number(td_slack *s, double value) { return td_put_number(&s->at, s->dtype, value); }
static td_node *real(td_slack *s, td_node *x) { return td_put_cast(&s->at, x, s->dtype); }
static td_node *magnitude(td_slack *s, td_node *x) { return OP(ABS, real(s, x)); }
static td_node *times(td_slack *s, td_node *x, double factor) { return OP(MUL, x, number(s, factor)); }
/* Either may be NULL, which is zero. */
static td_node *plus(td_slack *s, td_node *a, td_node *b) { return a && b ? OP(ADD, a, b) : a ? a : b; }
static td_node *is_zero(td_slack *s, td_node *x) { return OP(EQ, x, number(s, 0)); }
static td_node *only_if(td_slack *s, td_node *doubt, td_node *x) { return OP(SELECT, is_zero(s, doubt), doubt, x); }
static td_node *of_arg(td_slack *s, const td_node *node, int i) { return s->of[node->args[i]->id]; }

static td_node *shaped(td_slack *s, td_node *x, const td_node *like) {
  if (td_same_shape(&x->type, &like->type)) return x;
  return td_put(&s->at, TD_OP_BROADCAST, td_with_dtype(like->type, s->dtype), 1, &x);
}

static td_node *of_arg_or_zero(td_slack *s, const td_node *node, int i) {
  return of_arg(s, node, i) ? of_arg(s, node, i) : shaped(s, number(s, 0), node->args[i]);
}

static bool is_float(td_dtype dtype) { return td_dtype_in(dtype, TD_FLOAT); }

/* The gap above 1, and the gap above 0. Integers do not round. */
static double epsilon(td_dtype dtype) {
  return is_float(dtype) ? td_bits_to_double(dtype, td_bits_from_double(dtype, 1) + 1) - 1 : 0;
}
static double least(td_dtype dtype) { return is_float(dtype) ? td_bits_to_double(dtype, 1) : 0; }

/* At least so many units in the last place of x; none if it is not finite. */
static td_node *ulps_of(td_slack *s, td_node *x, double count) {
  td_dtype dtype = x->type.dtype;
  td_node *size = magnitude(s, x);
  td_node *ulps = plus(s, times(s, size, count * epsilon(dtype)), number(s, count * least(dtype)));
  return OP(SELECT, OP(LT, size, number(s, INFINITY)), ulps, number(s, 0));
}

td_node *td_slack_of_rounding(td_slack *s, td_node *x) { return ulps_of(s, x, 2); }

td_node *td_slack_unless(td_slack *s, td_node *slack, td_node *doubt) {
  return doubt ? OP(SELECT, is_zero(s, doubt), slack, number(s, INFINITY)) : slack;
}

const td_op_order *td_order_for(const td_order *order, const td_node *node) {
  for (int i = 0; order && i < order->op_count; i++)
    if (order->ops[i].op == node->origin) return &order->ops[i];
  return NULL;
}

bool td_rounds(td_op combine, td_dtype dtype) {
  return is_float(dtype) && (combine == TD_OP_ADD || combine == TD_OP_MUL);
}

static td_scalar_op scalar_op(const td_node *node) {
  return (td_scalar_op){node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype};
}

bool td_is_8_bit_float_dot(const td_node *node) {
  return node->op == TD_OP_DOT && td_dtype_in(node->args[0]->type.dtype, TD_DTYPE_RANGE(TD_E4M3, TD_E5M2));
}

bool td_adds_slack(const td_node *node, td_known_order device) {
  if (td_is_elementwise(node->op)) return td_scalar_ulps(scalar_op(node)) > 0;
  const td_op_order *order = td_order_for(device.order, node);
  if (device.is_followed && order && order->unit != TD_UNIT_UNMEASURED) return false;
  if (node->op == TD_OP_DOT) return is_float(node->type.dtype);
  return (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN) && td_rounds(node->attrs.combine, node->type.dtype);
}

/* Elementwise ops. `doubt` is the sum of the arguments' slacks. */

/* Runs the op itself at each corner of its arguments' ranges. For an op that is monotonic in each argument, those
   results span all that the device can have, rounding included: a cast to f16 has slack only beside a tie. */
static td_node *from_corners(td_slack *s, td_node *node, td_node *doubt) {
  td_node *ends[3][2] = {{NULL}}, *value = real(s, node), *top = value, *bottom = value;
  int varied = 0;
  for (int i = 0; i < node->arg_count; i++) {
    td_node *x = node->args[i], *slack = of_arg(s, node, i);
    if (!slack) continue;
    varied |= 1 << i;
    ends[i][0] = td_put_cast(&s->at, OP(SUB, real(s, x), slack), x->type.dtype);
    ends[i][1] = td_put_cast(&s->at, OP(NEG, OP(SUB, OP(NEG, real(s, x)), slack)), x->type.dtype); /* keeps -0 */
  }
  for (int corner = 0; corner <= varied; corner++) {
    if (corner & ~varied) continue;
    td_node *result = td_put_like(&s->at, node, node->type.dtype);
    for (int i = 0; i < node->arg_count; i++)
      if (ends[i][0]) result->args[i] = ends[i][corner >> i & 1];
    result = real(s, result);
    top = OP(MAX, top, result);
    bottom = OP(MIN, bottom, result);
  }
  td_node *reach = times(s, OP(MAX, OP(SUB, top, value), OP(SUB, value, bottom)), 1 + 2 * epsilon(s->dtype));
  reach = OP(SELECT, OP(EQ, reach, reach), reach, number(s, INFINITY));
  reach = OP(SELECT, OP(EQ, top, bottom), number(s, 0), reach);
  return only_if(s, doubt, OP(SELECT, OP(LT, doubt, number(s, INFINITY)), reach, doubt));
}

static td_node *of_select(td_slack *s, td_node *node) {
  td_node *a = of_arg_or_zero(s, node, 1), *b = of_arg_or_zero(s, node, 2), *chosen = OP(SELECT, node->args[0], a, b);
  if (!of_arg(s, node, 0)) return chosen;
  td_node *gap = magnitude(s, OP(SUB, real(s, node->args[1]), real(s, node->args[2])));
  gap = OP(SELECT, OP(EQ, gap, gap), times(s, gap, 1 + 2 * epsilon(s->dtype)), number(s, INFINITY));
  return OP(SELECT, is_zero(s, of_arg(s, node, 0)), chosen, plus(s, gap, OP(MAX, a, b)));
}

static td_node *of_comparison(td_slack *s, td_node *node, td_node *doubt) {
  td_node *gap = magnitude(s, OP(SUB, real(s, node->args[0]), real(s, node->args[1])));
  td_node *may_flip = OP(OR, OP(LE, gap, doubt), OP(EQ, doubt, number(s, INFINITY)));
  return only_if(s, doubt, real(s, may_flip));
}

static td_node *of_integer_op(td_slack *s, td_node *node, td_node *doubt) {
  if (node->type.dtype == TD_BOOL) return only_if(s, doubt, number(s, 1));
  switch (node->op) {
  case TD_OP_ADD:
  case TD_OP_SUB:
  case TD_OP_NEG:
  case TD_OP_ABS:
  case TD_OP_MIN:
  case TD_OP_MAX: return doubt;
  case TD_OP_CAST: return only_if(s, doubt, plus(s, doubt, ulps_of(s, node, 1)));
  default: return td_slack_unless(s, doubt, doubt);
  }
}

static td_node *passed_on(td_slack *s, td_node *node, td_node *doubt) {
  if (node->op == TD_OP_SELECT) return of_select(s, node);
  if (td_ops[node->op].result == TD_GIVES_BOOL) return of_comparison(s, node, doubt);
  if (!is_float(node->args[0]->type.dtype)) return of_integer_op(s, node, doubt);
  switch (node->op) {
  case TD_OP_BITCAST: return td_slack_unless(s, doubt, doubt);
  case TD_OP_SIN:
  case TD_OP_COS: return doubt;
  case TD_OP_EXP: /* these are monotonic only to within their rounding */
  case TD_OP_EXP2:
  case TD_OP_LOG:
  case TD_OP_LOG2:
  case TD_OP_TANH:
  case TD_OP_ERF: return plus(s, from_corners(s, node, doubt), only_if(s, doubt, ulps_of(s, node, 2)));
  case TD_OP_MOD: /* the corners straddle a jump, and may fall short of its ends */
  case TD_OP_REM:
  case TD_OP_ATAN2:
  case TD_OP_TAN: return times(s, from_corners(s, node, doubt), 2);
  case TD_OP_DIV:
  case TD_OP_DIV_APPROX:
  case TD_OP_FLOOR_DIV:
  case TD_OP_TRUNC_DIV: {
    td_node *reach = from_corners(s, node, doubt), *of_divisor = of_arg(s, node, 1);
    if (!of_divisor) return reach;
    td_node *may_be_zero = real(s, OP(LE, magnitude(s, node->args[1]), of_divisor));
    return td_slack_unless(s, reach, only_if(s, of_divisor, may_be_zero));
  }
  default: return from_corners(s, node, doubt);
  }
}

static td_node *of_elementwise(td_slack *s, td_node *node) {
  td_node *doubt = NULL;
  for (int i = 0; i < node->arg_count; i++) doubt = plus(s, doubt, of_arg(s, node, i));
  td_node *slack = doubt ? passed_on(s, node, doubt) : NULL;
  td_scalar_op op = scalar_op(node);
  if (td_scalar_ulps(op)) slack = plus(s, slack, ulps_of(s, node, td_scalar_ulps(op)));
  if (td_scalar_absolute_error(op) > 0) slack = plus(s, slack, number(s, td_scalar_absolute_error(op)));
  return slack;
}

/* Sums, products and dots */

/* Two orders of a sum of n terms. Terms of one sign can lose the same way at each step, which the total bounds. The
   rounding errors of terms that cancel grow like a random walk. */
static td_node *of_reordering(td_slack *s, td_node *total, td_node *magnitudes, double n, double unit) {
  td_node *of_total = times(s, magnitude(s, total), unit * n);
  return plus(s, of_total, times(s, magnitudes, unit * fmin(2 * (n - 1), 4 * sqrt(n))));
}

/* An infinity or a NaN among the terms gives the same result in any order. */
static td_node *if_finite(td_slack *s, td_node *node, td_node *slack) {
  slack = OP(SELECT, OP(EQ, slack, slack), slack, number(s, INFINITY));
  return OP(SELECT, OP(LT, magnitude(s, node), number(s, INFINITY)), slack, number(s, 0));
}

static td_node *fold(td_slack *s, const td_node *like, td_op combine, td_node *x) {
  td_node *folded = td_put_like(&s->at, like, s->dtype);
  folded->attrs.combine = combine;
  folded->args[0] = x;
  return folded;
}

static td_node *of_fold(td_slack *s, td_node *node) {
  td_op combine = node->attrs.combine;
  td_node *terms = node->args[0], *slack = of_arg(s, node, 0);
  double n = terms->type.shape[node->attrs.axis], unit = epsilon(node->type.dtype) / 2;
  if (combine == TD_OP_MIN || combine == TD_OP_MAX) return fold(s, node, TD_OP_MAX, slack);
  td_node *sizes = magnitude(s, terms), *folded = fold(s, node, combine, plus(s, sizes, slack));
  if (combine == TD_OP_ADD)
    return if_finite(s, node,
                     plus(s, slack ? fold(s, node, combine, slack) : NULL, of_reordering(s, node, folded, n, unit)));
  td_node *growth = slack ? magnitude(s, OP(SUB, folded, fold(s, node, combine, sizes))) : NULL;
  return if_finite(s, node, plus(s, plus(s, growth, times(s, folded, 4 * n * unit)), ulps_of(s, node, n)));
}

static td_node *dot(td_slack *s, const td_node *like, td_node *a, td_node *b, td_node *acc) {
  td_node *args[] = {a, b, acc ? acc : shaped(s, number(s, 0), like)};
  return td_put(&s->at, TD_OP_DOT, td_with_dtype(like->type, s->dtype), 3, args);
}

static td_node *of_dot(td_slack *s, td_node *node) {
  td_node *sizes[3], *slacks[3];
  for (int i = 0; i < 3; i++) {
    sizes[i] = shaped(s, magnitude(s, node->args[i]), i < 2 ? node->args[i] : node);
    slacks[i] = of_arg(s, node, i);
    if (i < 2 && slacks[i] && node->attrs.flags & TD_FLAG_TF32)
      slacks[i] = only_if(s, slacks[i], plus(s, slacks[i], times(s, sizes[i], 0x1p-10)));
  }
  td_node *passed = slacks[2] ? shaped(s, slacks[2], node) : NULL;
  if (slacks[0]) passed = dot(s, node, slacks[0], sizes[1], passed);
  if (slacks[1]) passed = dot(s, node, plus(s, sizes[0], slacks[0]), slacks[1], passed);

  /* Matrix units cut rather than round, and those for 8-bit floats keep few bits. */
  const td_op_order *order = td_order_for(s->device.order, node);
  double unit =
      td_is_8_bit_float_dot(node) && !(order && order->unit == TD_UNIT_FMA) ? 0x1p-13 : epsilon(node->type.dtype);
  double n = node->args[0]->type.shape[node->type.rank - 1] + 1;
  td_node *own = of_reordering(s, node, dot(s, node, sizes[0], sizes[1], sizes[2]), n, unit);
  own = plus(s, own, number(s, n * least(node->type.dtype)));
  if (!td_adds_slack(node, s->device)) own = only_if(s, passed, own);
  return if_finite(s, node, plus(s, passed, own));
}

static td_node *of_rearrangement(td_slack *s, td_node *node) {
  td_node *args[2];
  for (int i = 0; i < node->arg_count; i++) args[i] = of_arg_or_zero(s, node, i);
  td_node *slack = td_put_like(&s->at, node, s->dtype);
  for (int i = 0; i < node->arg_count; i++) slack->args[i] = args[i];
  return slack;
}

td_node *td_slack_of_value(td_slack *s, td_node *node) {
  if (td_is_elementwise(node->op)) return shaped(s, of_elementwise(s, node), node);
  if (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN) return of_fold(s, node);
  return node->op == TD_OP_DOT ? of_dot(s, node) : of_rearrangement(s, node);
}
