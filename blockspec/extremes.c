/* How far an index reaches. A range takes each factor by itself, so it cannot tell that start + 32 * i stays below n in
   a loop of (n - start) / 32 steps. With the ends of loops and quotients put in their places, such terms cancel. */
#include "blockspec/boxing.h"
#include "core/base/integer.h"

enum { MOST_SUBSTITUTIONS = 8 };

/* A polynomial equals its node modulo 2^64, and so wholly if it is modest. */
static td_poly exactly(td_boxing *x, const td_node *scalar) {
  td_poly value = td_index_poly(x, scalar, (td_lane_map){.all = 0});
  return !value.overflowed && td_keeps_to(x, td_poly_node(x, value), TD_MODEST) ? value : TD_NO_POLY;
}

static bool is_multiple(td_boxing *x, td_poly value, int64_t of) {
  if (value.overflowed || !td_is_power_of_two(of)) return false;
  return td_keeps_to(x, td_poly_node(x, value), (td_range){INT64_MIN, INT64_MAX, td_log2_up(of), false});
}

static td_poly end_of_loop(td_boxing *x, const td_node *loop, bool is_upper) {
  td_poly begin = exactly(x, loop->args[0]);
  if (!is_upper) return begin;
  td_poly end = exactly(x, loop->args[1]);
  int64_t step;
  bool has_whole_steps = td_is_const_int(loop->args[2], &step) && is_multiple(x, td_poly_sub(end, begin), step);
  return td_poly_plus(end, has_whole_steps ? -step : -1);
}

/* Of the quotient times its divisor. */
static td_poly end_of_quotient(td_boxing *x, const td_node *quotient, int64_t divisor, bool is_upper) {
  td_poly dividend = exactly(x, quotient->args[0]);
  if (dividend.overflowed || is_multiple(x, dividend, divisor)) return dividend;
  bool rounds_up = quotient->op == TD_OP_CDIV;
  if (quotient->op == TD_OP_TRUNC_DIV && !td_keeps_to(x, td_poly_node(x, dividend), TD_NATURAL)) return TD_NO_POLY;
  return td_poly_plus(dividend, rounds_up != is_upper ? 0 : is_upper ? divisor - 1 : 1 - divisor);
}

/* The most or the least that `coefficient` times a factor can be. The host knows its own numbers exactly. */
static td_poly end_of_term(td_boxing *x, const td_node *node, int64_t coefficient, bool is_upper) {
  if (!node || node->type.rank || td_is_on_host(node)) return TD_NO_POLY;
  is_upper = is_upper == (coefficient > 0);
  if (node->op == TD_OP_FOR) return td_poly_times(end_of_loop(x, node, is_upper), coefficient);
  int64_t divisor;
  bool divides = node->op == TD_OP_FLOOR_DIV || node->op == TD_OP_TRUNC_DIV || node->op == TD_OP_CDIV;
  if (!divides || !td_is_const_int(node->args[1], &divisor) || divisor < 1 || coefficient % divisor) return TD_NO_POLY;
  return td_poly_times(end_of_quotient(x, node, divisor, is_upper), coefficient / divisor);
}

/* The factor that was made last, of those made before `below`. The ends of a node have only earlier ones. */
static int latest_factor(const td_boxing *x, td_poly value, int below) {
  int latest = 0;
  TD_EACH_UNKNOWN(u, value) {
    const td_node *node = x->factors[u].node;
    if (node && node->id < below && (!latest || node->id > x->factors[latest].node->id)) latest = u;
  }
  return latest;
}

td_node *td_extreme_node(td_boxing *x, td_poly value, bool is_upper) {
  int below = INT32_MAX, substitutions = 0;
  for (int u; substitutions < MOST_SUBSTITUTIONS && (u = latest_factor(x, value, below));) {
    const td_node *node = x->factors[u].node;
    below = node->id;
    td_poly rest;
    int64_t coefficient;
    if (!td_poly_is_constant(td_poly_factor(value, u, &rest), &coefficient)) continue;
    td_poly bound = td_poly_add(rest, end_of_term(x, node, coefficient, is_upper));
    if (!bound.overflowed) value = bound, substitutions++;
  }
  return td_poly_node(x, value);
}

bool td_is_natural_in_call(td_boxing *x, td_poly value) {
  if (value.overflowed) return false;
  return td_keeps_to(x, td_poly_node(x, value), TD_NATURAL) ||
         td_keeps_to(x, td_extreme_node(x, value, false), TD_NATURAL);
}
