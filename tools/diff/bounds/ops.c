/* The error bound of each pure op. */
#include "tools/diff/bounds/bounds.h"

#include <float.h>
#include <math.h>

#include "core/ir/scalar.h"

#define OP(op, ...) elementwise(s, TD_OP_##op, TD_NODES(__VA_ARGS__))

static td_node *elementwise(td_bounds *s, td_op op, int count, td_node *const *args) {
  return td_make_map(s->ir, op, td_ops[op].result == TD_GIVES_BOOL ? TD_BOOL : args[count - 1]->type.dtype, count,
                     args);
}

static td_node *converted(td_bounds *s, td_node *x, td_dtype dtype) {
  return td_make_map(s->ir, TD_OP_CAST, dtype, 1, &x);
}
static td_node *real(td_bounds *s, td_node *x) { return converted(s, x, s->dtype); }
static td_node *number(td_bounds *s, double value) {
  return td_make_constant(s->ir, s->dtype, td_bits_from_double(s->dtype, value));
}
static td_node *magnitude(td_bounds *s, td_node *x) { return OP(ABS, real(s, x)); }
static td_node *times(td_bounds *s, td_node *x, double factor) { return OP(MUL, x, number(s, factor)); }
/* Either may be NULL, which is zero. */
static td_node *plus(td_bounds *s, td_node *a, td_node *b) { return a && b ? OP(ADD, a, b) : a ? a : b; }
static td_node *is_zero(td_bounds *s, td_node *x) { return OP(EQ, x, number(s, 0)); }
static td_node *is_finite(td_bounds *s, td_node *size) { return OP(LT, size, number(s, INFINITY)); }
static td_node *only_if(td_bounds *s, td_node *incoming, td_node *x) {
  return OP(SELECT, is_zero(s, incoming), incoming, x);
}
static td_node *of_arg(td_bounds *s, const td_node *node, int i) { return s->of[node->args[i]->id]; }

static td_node *infinite_if_nan(td_bounds *s, td_node *bound) {
  return OP(SELECT, OP(EQ, bound, bound), bound, number(s, INFINITY));
}

static td_node *shaped(td_bounds *s, td_node *x, const td_node *like) { return td_make_full(s->ir, x, &like->type); }

static td_node *of_arg_or_zero(td_bounds *s, const td_node *node, int i) {
  return of_arg(s, node, i) ? of_arg(s, node, i) : shaped(s, number(s, 0), node->args[i]);
}

static bool is_float(td_dtype dtype) { return td_dtype_in(dtype, TD_FLOAT); }

/* The gap above 1, and the gap above 0. Integers do not round. */
static double epsilon(td_dtype dtype) {
  return is_float(dtype) ? td_bits_to_double(dtype, td_bits_from_double(dtype, 1) + 1) - 1 : 0;
}
static double least(td_dtype dtype) { return is_float(dtype) ? td_bits_to_double(dtype, 1) : 0; }

/* At least so many units in the last place of x; none if it is not finite. */
static td_node *ulps_of(td_bounds *s, td_node *x, double count) {
  td_dtype dtype = x->type.dtype;
  td_node *size = magnitude(s, x);
  td_node *ulps = plus(s, times(s, size, count * epsilon(dtype)), number(s, count * least(dtype)));
  return OP(SELECT, is_finite(s, size), ulps, number(s, 0));
}

/* `bound`, but infinite where a value of this size is near enough to overflow that another order might. */
static td_node *unless_overflows(td_bounds *s, td_node *bound, td_node *size, td_dtype dtype) {
  if (!is_float(dtype)) return bound;
  double greatest = td_bits_to_double(dtype, td_identity(TD_OP_MIN, dtype) - 1);
  return OP(SELECT, OP(LT, size, number(s, greatest / 2)), bound, number(s, INFINITY));
}

/* `bound`, but infinite where it reaches past an end of the integers of x's dtype. */
static td_node *unless_wraps(td_bounds *s, td_node *bound, td_node *x) {
  td_dtype dtype = x->type.dtype;
  td_node *room = td_dtype_in(dtype, TD_SIGNED) ? OP(MAX, x, OP(NOT, x)) : OP(MIN, x, OP(NOT, x));
  if (td_dtype_in(dtype, TD_SIGNED))
    room = OP(SUB, td_make_constant(s->ir, dtype, td_identity(TD_OP_MIN, dtype)), room);
  return OP(SELECT, OP(LE, bound, real(s, room)), bound, number(s, INFINITY));
}

/* Any bound would do for a zero of uncertain sign: a division or a bitcast only needs to see that it is not 0. */
static td_node *of_signs(td_bounds *s, td_node *a, td_node *b) {
  td_node *tiny = number(s, FLT_MIN);
  return OP(ABS, OP(SUB, OP(COPYSIGN, tiny, a), OP(COPYSIGN, tiny, b)));
}

/* `bound`, with so many ULPs of any value within it of x. */
static td_node *with_ulps(td_bounds *s, td_node *bound, td_node *x, double count) {
  return plus(s, bound ? times(s, bound, 1 + count * epsilon(x->type.dtype)) : NULL, ulps_of(s, x, count));
}

static td_node *of_rounding(td_bounds *s, td_node *x) {
  return unless_overflows(s, ulps_of(s, x, 2), magnitude(s, x), x->type.dtype);
}

td_node *td_bound_of_accumulating(td_bounds *s, td_node *store) {
  td_node *bound = of_rounding(s, store->args[TD_ACCESS_VALUE]);
  if (store->op != TD_OP_UPDATE) return bound;
  /* CUDA's atomic sum in f32 takes a subnormal term, total or result for zero. */
  if (store->type.dtype == TD_F32) bound = plus(s, bound, number(s, 3 * FLT_MIN));
  return plus(s, bound, of_rounding(s, store));
}

td_node *td_bound_unless(td_bounds *s, td_node *bound, td_node *incoming) {
  return incoming ? OP(SELECT, is_zero(s, incoming), bound, number(s, INFINITY)) : bound;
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

bool td_adds_error(const td_node *node, td_known_order device) {
  bool is_followed = device.is_followed && device.order;
  if (is_followed && td_is_approximate(node->op)) return device.order->approximator == TD_BY_UNMEASURED;
  if (td_is_elementwise(node->op)) return td_scalar_ulps(scalar_op(node)) > 0;
  const td_op_order *order = td_order_of(device.order, node);
  if (is_followed && order && order->unit != TD_UNIT_UNMEASURED) return false;
  if (node->op == TD_OP_DOT) return is_float(node->type.dtype);
  return (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN) && td_rounds(node->attrs.combine, node->type.dtype);
}

/* Elementwise ops. `incoming` is the sum of the arguments' bounds. */

/* Runs the op itself at each corner of its arguments' ranges. For an op that is monotonic in each argument, those
   results span all that the device can have, rounding included: a cast to f16 can differ only beside a tie. */
static td_node *from_corners(td_bounds *s, td_node *node, td_node *incoming) {
  td_node *ends[3][2] = {{NULL}}, *value = real(s, node), *top = value, *bottom = value;
  int varied = 0;
  for (int i = 0; i < node->arg_count; i++) {
    td_node *x = node->args[i], *bound = of_arg(s, node, i);
    if (!bound) continue;
    varied |= 1 << i;
    ends[i][0] = converted(s, OP(SUB, real(s, x), bound), x->type.dtype);
    ends[i][1] = converted(s, OP(NEG, OP(SUB, OP(NEG, real(s, x)), bound)), x->type.dtype); /* keeps -0 */
  }
  for (int corner = 0; corner <= varied; corner++) {
    if (corner & ~varied) continue;
    td_node *result = td_make_retyped(s->ir, node, node->type.dtype);
    for (int i = 0; i < node->arg_count; i++)
      if (ends[i][0]) result->args[i] = ends[i][corner >> i & 1];
    result = real(s, result);
    top = OP(MAX, top, result);
    bottom = OP(MIN, bottom, result);
  }
  td_node *reach = times(s, OP(MAX, OP(SUB, top, value), OP(SUB, value, bottom)), 1 + 2 * epsilon(s->dtype));
  reach = OP(SELECT, OP(EQ, top, bottom), of_signs(s, top, bottom), infinite_if_nan(s, reach));
  return only_if(s, incoming, OP(SELECT, is_finite(s, incoming), reach, incoming));
}

static td_node *of_select(td_bounds *s, td_node *node) {
  td_node *a = of_arg_or_zero(s, node, 1), *b = of_arg_or_zero(s, node, 2), *chosen = OP(SELECT, node->args[0], a, b);
  if (!of_arg(s, node, 0)) return chosen;
  td_node *x = real(s, node->args[1]), *y = real(s, node->args[2]);
  td_node *gap = infinite_if_nan(s, times(s, OP(ABS, OP(SUB, x, y)), 1 + 2 * epsilon(s->dtype)));
  if (is_float(node->type.dtype)) gap = OP(MAX, gap, of_signs(s, x, y));
  return OP(SELECT, is_zero(s, of_arg(s, node, 0)), chosen, plus(s, gap, OP(MAX, a, b)));
}

/* A cast to bool is a comparison with zero. That of a value with itself is a test for NaN. */
static td_node *of_comparison(td_bounds *s, td_node *node, td_node *incoming) {
  td_node *other = node->op == TD_OP_CAST ? number(s, 0) : real(s, node->args[1]);
  td_node *gap = magnitude(s, OP(SUB, real(s, node->args[0]), other));
  td_node *may_flip = OP(EQ, incoming, number(s, INFINITY));
  if (node->op == TD_OP_CAST || node->args[0] != node->args[1]) may_flip = OP(OR, OP(LE, gap, incoming), may_flip);
  return only_if(s, incoming, real(s, may_flip));
}

static td_node *of_integer_cast(td_bounds *s, td_node *node, td_node *incoming) {
  td_dtype from = node->args[0]->type.dtype, to = node->type.dtype;
  if (is_float(to)) {
    td_node *size = plus(s, magnitude(s, node->args[0]), incoming);
    return only_if(s, incoming, unless_overflows(s, with_ulps(s, incoming, node, 1), size, to));
  }
  bool keeps_sign = td_dtype_in(to, TD_SIGNED) || !td_dtype_in(from, TD_SIGNED);
  return from == TD_BOOL || (keeps_sign && td_dtype_size(to) > td_dtype_size(from)) ? incoming
                                                                                    : unless_wraps(s, incoming, node);
}

static td_node *of_integer_op(td_bounds *s, td_node *node, td_node *incoming) {
  if (node->type.dtype == TD_BOOL) return only_if(s, incoming, number(s, 1));
  switch (node->op) {
  case TD_OP_ADD:
  case TD_OP_SUB:
  case TD_OP_NEG:
  case TD_OP_ABS: return unless_wraps(s, incoming, node);
  case TD_OP_MIN:
  case TD_OP_MAX: return incoming;
  case TD_OP_CAST: return of_integer_cast(s, node, incoming);
  default: return td_bound_unless(s, incoming, incoming);
  }
}

/* `bound`, but infinite where an argument, at whose zero the op has a pole, may be on either side of it. */
static td_node *unless_zero(td_bounds *s, td_node *bound, const td_node *node, int arg) {
  td_node *incoming = of_arg(s, node, arg);
  if (!incoming) return bound;
  return td_bound_unless(s, bound, only_if(s, incoming, real(s, OP(LE, magnitude(s, node->args[arg]), incoming))));
}

/* Where the quotient may step to another integer, the remainder may be anywhere in its range. */
static td_node *of_remainder(td_bounds *s, td_node *node, td_node *incoming) {
  td_node *rest = magnitude(s, node), *divisor = magnitude(s, node->args[1]), *of_divisor = of_arg_or_zero(s, node, 1);
  td_node *steps = plus(s, OP(DIV, magnitude(s, node->args[0]), divisor), number(s, 2));
  td_node *drift = plus(s, of_arg(s, node, 0), only_if(s, of_divisor, OP(MUL, steps, of_divisor)));
  td_node *is_clear = OP(LT, plus(s, drift, ulps_of(s, node, 1)), OP(MIN, rest, OP(SUB, divisor, rest)));
  td_node *range = infinite_if_nan(s, times(s, plus(s, divisor, of_divisor), 2));
  return only_if(s, incoming, OP(MAX, from_corners(s, node, incoming), OP(SELECT, is_clear, number(s, 0), range)));
}

/* An angle jumps by a whole turn across the negative axis. */
static td_node *of_angle(td_bounds *s, td_node *node, td_node *incoming) {
  td_node *may_jump = OP(AND, OP(LE, magnitude(s, node->args[0]), incoming), OP(LE, real(s, node->args[1]), incoming));
  return only_if(s, incoming, plus(s, from_corners(s, node, incoming), times(s, real(s, may_jump), 2 * M_PI)));
}

/* The power of a negative base changes sign from one integer exponent to the next. */
static td_node *of_power(td_bounds *s, td_node *node, td_node *incoming) {
  td_node *bound = unless_zero(s, from_corners(s, node, incoming), node, 0);
  td_node *is_positive = OP(LT, number(s, 0), OP(COPYSIGN, number(s, 1), real(s, node->args[0])));
  return OP(SELECT, is_positive, bound, td_bound_unless(s, bound, of_arg(s, node, 1)));
}

static td_node *passed_on(td_bounds *s, td_node *node, td_node *incoming) {
  if (node->op == TD_OP_SELECT) return of_select(s, node);
  if (td_ops[node->op].result == TD_GIVES_BOOL || (node->op == TD_OP_CAST && node->type.dtype == TD_BOOL))
    return of_comparison(s, node, incoming);
  if (!is_float(node->args[0]->type.dtype)) return of_integer_op(s, node, incoming);
  switch (node->op) {
  case TD_OP_BITCAST: return td_bound_unless(s, incoming, incoming);
  case TD_OP_SIN:
  case TD_OP_COS: return incoming;
  case TD_OP_MOD:
  case TD_OP_REM: return unless_zero(s, of_remainder(s, node, incoming), node, 1);
  case TD_OP_ATAN2: return of_angle(s, node, incoming);
  case TD_OP_TAN: { /* the nearest pole is at least 1 / (1 + |tan|) away */
    td_node *is_clear = OP(LT, OP(MUL, incoming, plus(s, magnitude(s, node), number(s, 1))), number(s, 1));
    return only_if(s, incoming, OP(SELECT, is_clear, from_corners(s, node, incoming), number(s, INFINITY)));
  }
  case TD_OP_COSH: { /* both ends may overflow, and not what lies between */
    td_node *bound = from_corners(s, node, incoming);
    return OP(SELECT, is_finite(s, real(s, node)), bound, unless_zero(s, bound, node, 0));
  }
  case TD_OP_POW: return of_power(s, node, incoming);
  case TD_OP_DIV:
  case TD_OP_DIV_APPROX:
  case TD_OP_FLOOR_DIV:
  case TD_OP_TRUNC_DIV: return unless_zero(s, from_corners(s, node, incoming), node, 1);
  default: return from_corners(s, node, incoming);
  }
}

static td_node *of_elementwise(td_bounds *s, td_node *node) {
  td_node *incoming = NULL;
  for (int i = 0; i < node->arg_count; i++) incoming = plus(s, incoming, of_arg(s, node, i));
  td_node *bound = incoming ? passed_on(s, node, incoming) : NULL;
  td_scalar_op op = scalar_op(node);
  bool adds_error = td_adds_error(node, s->device);
  if (!adds_error && !(incoming && td_ops[op.op].ulps)) return bound;
  /* A function with the same bits in both modes is still monotonic only to within its error. */
  bool is_close = td_dtype_size(op.operand) < 4 || (op.op >= TD_OP_EXP && op.op <= TD_OP_ERF);
  bound = with_ulps(s, bound, node, is_close && !adds_error ? 2 : td_ops[op.op].ulps);
  if (td_scalar_absolute_error(op) > 0) bound = plus(s, bound, number(s, td_scalar_absolute_error(op)));
  return adds_error ? bound : only_if(s, incoming, bound);
}

/* Sums, products and dots */

/* An infinity or a NaN among the terms gives the same result in any order, so it counts as `otherwise`. */
static td_node *finite_magnitude(td_bounds *s, td_node *x, double otherwise) {
  td_node *size = magnitude(s, x);
  return OP(SELECT, is_finite(s, size), size, number(s, otherwise));
}

/* Two orders of a sum of n terms. Terms of one sign can lose the same way at each step, which the total bounds. The
   rounding errors of terms that cancel grow like a random walk. */
static td_node *of_reordering(td_bounds *s, td_node *total, td_node *magnitudes, double n, double unit) {
  td_node *of_total = times(s, finite_magnitude(s, total, 0), unit * n);
  return plus(s, of_total, times(s, magnitudes, unit * fmin(2 * (n - 1), 4 * sqrt(n))));
}

static td_node *fold(td_bounds *s, const td_node *like, td_op combine, td_node *x) {
  td_node *folded = td_make_retyped(s->ir, like, s->dtype);
  folded->attrs.combine = combine;
  folded->args[0] = x;
  return folded;
}

/* Any order's partial products lie between that of the factors below 1 and that of those above. */
static td_node *of_product(td_bounds *s, td_node *node, td_node *bound, double n) {
  td_dtype dtype = node->type.dtype;
  td_node *sizes = finite_magnitude(s, node->args[0], 1), *widened = plus(s, sizes, bound), *one = number(s, 1);
  td_node *most = fold(s, node, TD_OP_MUL, OP(MAX, widened, one)), *whole = fold(s, node, TD_OP_MUL, widened);
  td_node *growth = bound ? magnitude(s, OP(SUB, whole, fold(s, node, TD_OP_MUL, sizes))) : NULL;
  td_node *may_underflow =
      OP(LT, fold(s, node, TD_OP_MUL, OP(MIN, sizes, one)), number(s, 2 * least(dtype) / epsilon(dtype)));
  td_node *lost = OP(SELECT, may_underflow, times(s, most, n * least(dtype)), number(s, 0));
  td_node *own = infinite_if_nan(s, plus(s, plus(s, growth, lost), times(s, whole, 2 * n * epsilon(dtype))));
  /* Beside an infinite factor, one that may be zero or of either sign makes anything possible. */
  td_node *incoming = plus(s, real(s, may_underflow), bound ? fold(s, node, TD_OP_MAX, bound) : NULL);
  own = OP(SELECT, is_finite(s, magnitude(s, node)), own, td_bound_unless(s, incoming, incoming));
  return unless_overflows(s, own, most, dtype);
}

static td_node *of_fold(td_bounds *s, td_node *node) {
  td_op combine = node->attrs.combine;
  td_node *bound = of_arg(s, node, 0);
  double n = node->args[0]->type.shape[node->attrs.axis];
  if (td_picks(combine)) return fold(s, node, TD_OP_MAX, bound);
  if (!is_float(node->type.dtype)) {
    td_node *passed = fold(s, node, TD_OP_ADD, bound);
    return combine == TD_OP_ADD ? unless_wraps(s, passed, node) : td_bound_unless(s, passed, passed);
  }
  if (combine == TD_OP_MUL) return of_product(s, node, bound, n);
  td_node *sizes = fold(s, node, combine, plus(s, finite_magnitude(s, node->args[0], 0), bound));
  td_node *own = of_reordering(s, node, sizes, n, epsilon(node->type.dtype) / 2);
  return unless_overflows(s, plus(s, bound ? fold(s, node, combine, bound) : NULL, own), sizes, node->type.dtype);
}

static td_node *dot(td_bounds *s, const td_node *like, td_node *a, td_node *b, td_node *acc) {
  td_node *args[] = {a, b, acc ? acc : shaped(s, number(s, 0), like)};
  return td_make(s->ir, TD_OP_DOT, td_with_dtype(like->type, s->dtype), 3, args);
}

/* A tensor core aligns its products by their operands' exponents, and a subnormal has that of the least normal. */
static td_node *as_aligned(td_bounds *s, td_node *size, td_dtype dtype) {
  return only_if(s, size, OP(MAX, size, number(s, least(dtype) / epsilon(dtype))));
}

static td_node *of_dot(td_bounds *s, td_node *node) {
  td_node *sizes[3], *bounds[3];
  for (int i = 0; i < 3; i++) {
    sizes[i] = shaped(s, finite_magnitude(s, node->args[i], 0), i < 2 ? node->args[i] : node);
    bounds[i] = of_arg(s, node, i);
    if (i < 2 && bounds[i] && node->attrs.flags & TD_FLAG_TF32)
      bounds[i] = only_if(s, bounds[i], plus(s, bounds[i], times(s, sizes[i], 0x1p-10)));
  }
  td_node *passed = bounds[2] ? shaped(s, bounds[2], node) : NULL;
  if (bounds[0]) passed = dot(s, node, bounds[0], sizes[1], passed);
  if (bounds[1]) passed = dot(s, node, plus(s, sizes[0], bounds[0]), bounds[1], passed);
  if (!is_float(node->type.dtype)) return unless_wraps(s, passed, node);

  /* Tensor cores truncate rather than round, and those for 8-bit floats keep 13 bits. Where such a dot promotes its
     partial sums to f32, each has few terms, and the accumulator is none of them. */
  const td_op_order *order = td_order_of(s->device.order, node);
  bool is_short = td_is_8_bit_float_dot(node) && !(order && order->unit == TD_UNIT_FMA);
  bool promotes = is_short && !(node->attrs.flags & TD_FLAG_FAST_ACCUM);
  double n = node->args[0]->type.shape[node->type.rank - 1] + 1;
  for (int i = 0; i < 2; i++) sizes[i] = as_aligned(s, sizes[i], node->args[i]->type.dtype);
  td_node *total = plus(s, dot(s, node, sizes[0], sizes[1], sizes[2]), passed);
  td_node *own = of_reordering(s, node, total, n, is_short && !promotes ? 0x1p-13 : epsilon(node->type.dtype));
  own = plus(s, own, number(s, n * least(node->type.dtype)));
  if (promotes) {
    td_node *sum = dot(s, node, real(s, node->args[0]), real(s, node->args[1]), NULL);
    td_node *terms = dot(s, node, plus(s, sizes[0], bounds[0]), plus(s, sizes[1], bounds[1]), NULL);
    own = plus(s, own, of_reordering(s, sum, terms, fmin(n, TD_PROMOTION_DEPTH + 1), 0x1p-13));
  }
  own = unless_overflows(s, own, total, node->type.dtype);
  if (!td_adds_error(node, s->device)) own = only_if(s, passed, own);
  td_node *bound = infinite_if_nan(s, plus(s, passed, own));
  /* An infinite operand may meet one whose sign is uncertain. */
  return bounds[0] || bounds[1] ? OP(SELECT, is_finite(s, magnitude(s, node)), bound, number(s, INFINITY)) : bound;
}

static td_node *of_rearrangement(td_bounds *s, td_node *node) {
  td_node *args[2];
  for (int i = 0; i < node->arg_count; i++) args[i] = of_arg_or_zero(s, node, i);
  td_node *bound = td_make_retyped(s->ir, node, s->dtype);
  for (int i = 0; i < node->arg_count; i++) bound->args[i] = args[i];
  return bound;
}

td_node *td_bound_of_value(td_bounds *s, td_node *node) {
  if (td_is_elementwise(node->op)) return shaped(s, of_elementwise(s, node), node);
  if (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN) return of_fold(s, node);
  return node->op == TD_OP_DOT ? of_dot(s, node) : of_rearrangement(s, node);
}
