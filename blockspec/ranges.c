/* Just enough interval arithmetic to see that the usual computed slice cannot leave its ref. */
#include "blockspec/lowering.h"
#include "core/base/integer.h"

static const td_range unknown = {INT64_MIN, INT64_MAX};

/* Sums and products of such numbers cannot overflow. */
static bool is_small(td_range range) { return range.low >= -INT32_MAX && range.high <= INT32_MAX; }

static td_range product(td_range x, td_range y) {
  int64_t a = x.low * y.low, b = x.low * y.high, c = x.high * y.low, d = x.high * y.high;
  return (td_range){td_smaller(td_smaller(a, b), td_smaller(c, d)), td_larger(td_larger(a, b), td_larger(c, d))};
}

static td_range counting(td_range begin, td_range end) {
  return (td_range){begin.low, end.high > begin.low ? end.high - 1 : begin.low};
}

static td_range range_of(const td_node *node, const td_range *ranges) {
  int64_t value;
  if (node->type.dtype != TD_I64) return unknown;
  if (td_is_const_int(node, &value)) return (td_range){value, value};
  td_range x = node->arg_count > 0 && node->args[0] ? ranges[node->args[0]->id] : unknown;
  td_range y = node->arg_count > 1 && node->args[1] ? ranges[node->args[1]->id] : unknown;
  bool small = is_small(x) && is_small(y);
  switch (node->op) {
  case TD_OP_IOTA: return (td_range){0, node->type.shape[node->attrs.axis] - 1};
  case TD_OP_AXIS: return counting((td_range){0, 0}, x);
  case TD_OP_FOR: return counting(x, y);
  case TD_OP_BROADCAST:
  case TD_OP_RESHAPE:
  case TD_OP_TRANSPOSE: return x;
  case TD_OP_ADD: return small ? (td_range){x.low + y.low, x.high + y.high} : unknown;
  case TD_OP_SUB: return small ? (td_range){x.low - y.high, x.high - y.low} : unknown;
  case TD_OP_MUL: return small ? product(x, y) : unknown;
  case TD_OP_MIN: return (td_range){td_smaller(x.low, y.low), td_smaller(x.high, y.high)};
  case TD_OP_MAX: return (td_range){td_larger(x.low, y.low), td_larger(x.high, y.high)};
  case TD_OP_MOD: return y.low > 0 ? (td_range){0, y.high - 1} : unknown;
  case TD_OP_FLOOR_DIV: return x.low >= 0 && y.low > 0 ? (td_range){x.low / y.high, x.high / y.low} : unknown;
  default: return unknown;
  }
}

td_range *td_find_ranges(td_arena *arena, const td_ir *traced) {
  td_range *ranges = TD_NEW(arena, td_range, traced->node_count);
  TD_WALK(node, &traced->top) ranges[node->id] = range_of(node, ranges);
  return ranges;
}
