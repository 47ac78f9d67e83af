#include "core/ir/range.h"

#include "core/base/integer.h"

enum { ALL_ZEROS = 63 };

static td_range between(int64_t low, int64_t high, int zeros) {
  return (td_range){low, td_larger(low, high), (int)td_smaller(zeros, ALL_ZEROS), false};
}

static td_range whole_range(td_dtype dtype) {
  int bits = 8 * td_dtype_size(dtype);
  if (dtype == TD_BOOL) return between(0, 1, 0);
  if (bits == 64 || !td_dtype_in(dtype, TD_INTEGER)) return between(INT64_MIN, INT64_MAX, 0);
  if (td_dtype_in(dtype, TD_UNSIGNED)) return between(0, ((int64_t)1 << bits) - 1, 0);
  return between(-((int64_t)1 << (bits - 1)), ((int64_t)1 << (bits - 1)) - 1, 0);
}

bool td_range_fits(td_range range, td_dtype dtype) {
  td_range whole = whole_range(dtype);
  return range.low >= (dtype == TD_U64 ? 0 : whole.low) && range.high <= whole.high;
}

static td_range wrapped(td_dtype dtype, int zeros) {
  td_range range = whole_range(dtype);
  range.zeros = (int)td_smaller(zeros, ALL_ZEROS);
  range.may_wrap = true;
  return range;
}

static td_range either(td_range a, td_range b) {
  return between(td_smaller(a.low, b.low), td_larger(a.high, b.high), (int)td_smaller(a.zeros, b.zeros));
}

/* Sums, differences and products are extreme at the corners. */
static td_range arithmetic(td_op op, td_dtype dtype, td_range a, td_range b) {
  int zeros = op == TD_OP_MUL ? a.zeros + b.zeros : (int)td_smaller(a.zeros, b.zeros);
  int64_t low = INT64_MAX, high = INT64_MIN;
  for (int corner = 0; corner < 4; corner++) {
    int64_t x = corner & 1 ? a.high : a.low, y = corner & 2 ? b.high : b.low, value;
    if (op == TD_OP_ADD   ? __builtin_add_overflow(x, y, &value)
        : op == TD_OP_SUB ? __builtin_sub_overflow(x, y, &value)
                          : __builtin_mul_overflow(x, y, &value))
      return wrapped(dtype, zeros);
    low = td_smaller(low, value);
    high = td_larger(high, value);
  }
  return between(low, high, zeros);
}

static td_range comparison(td_op op, td_range a, td_range b) {
  bool apart = a.high < b.low || b.high < a.low;
  switch (op) {
  case TD_OP_LT: return between(a.high < b.low, a.low < b.high, 0);
  case TD_OP_LE: return between(a.high <= b.low, a.low <= b.high, 0);
  case TD_OP_EQ: return between(0, !apart, 0);
  default: return between(apart, 1, 0);
  }
}

static td_range binary_range(td_op op, td_dtype dtype, td_range a, td_range b) {
  bool natural = a.low >= 0 && b.low >= 0, divides = natural && b.low > 0;
  bool fixed_shift = b.low == b.high && b.low >= 0 && b.low < 8 * td_dtype_size(dtype) - 1;
  int common = (int)td_smaller(a.zeros, b.zeros);
  switch (op) {
  case TD_OP_ADD:
  case TD_OP_SUB:
  case TD_OP_MUL: return arithmetic(op, dtype, a, b);
  case TD_OP_MIN: return between(td_smaller(a.low, b.low), td_smaller(a.high, b.high), common);
  case TD_OP_MAX: return between(td_larger(a.low, b.low), td_larger(a.high, b.high), common);
  case TD_OP_LT:
  case TD_OP_LE:
  case TD_OP_EQ:
  case TD_OP_NE: return comparison(op, a, b);
  case TD_OP_FLOOR_DIV:
  case TD_OP_TRUNC_DIV:
    if (divides) return between(a.low / b.high, a.high / b.low, 0);
    if (b.low > 0) return between(a.low, td_larger(a.high, 0) / b.low, 0);
    break;
  case TD_OP_CDIV:
    if (divides) return between(td_divide_up(a.low, b.high), td_divide_up(a.high, b.low), 0);
    if (b.low > 0) return between(a.low, td_divide_up(td_larger(a.high, 0), b.low), 0);
    break;
  case TD_OP_MOD:
  case TD_OP_REM:
    if (divides) return between(0, td_smaller(a.high, b.high - 1), common);
    if (op == TD_OP_MOD && b.low > 0) return between(0, b.high - 1, common);
    break;
  case TD_OP_AND:
    if (a.low >= 0 || b.low >= 0)
      return between(0, td_smaller(a.low >= 0 ? a.high : INT64_MAX, b.low >= 0 ? b.high : INT64_MAX),
                     (int)td_larger(a.zeros, b.zeros));
    break;
  case TD_OP_OR:
  case TD_OP_XOR:
    if (natural && (a.high | b.high) < INT64_MAX / 2)
      return between(0, ((int64_t)1 << td_log2_up((a.high | b.high) + 1)) - 1, common);
    break;
  case TD_OP_SHL:
    if (fixed_shift) return arithmetic(TD_OP_MUL, dtype, a, between(1LL << b.low, 1LL << b.low, (int)b.low));
    break;
  case TD_OP_SHR:
    if (fixed_shift && a.low >= 0) return between(a.low >> b.low, a.high >> b.low, (int)td_larger(a.zeros - b.low, 0));
    break;
  default: break;
  }
  return wrapped(dtype, 0);
}

/* What an index counts up to from 0, if it is along a grid axis; else NULL. */
static td_node *extent_of(const td_node *index) {
  if (index->op == TD_OP_AXIS) return index->args[0];
  if (index->op != TD_OP_POINT) return NULL;
  return index->arg_count ? index->args[0] : index->region->owner->args[index->attrs.axis];
}

bool td_is_below(td_ranges *ranges, const td_node *a, const td_node *b) {
  a = td_unbroadcast(a);
  if (a->op == TD_OP_FOR) return a->args[1] == b;
  if (extent_of(a)) return extent_of(a) == b;
  return a->op == TD_OP_MOD && a->args[1] == b && td_range_of(ranges, b).low > 0;
}

bool td_is_one_less(const td_node *value, const td_node *end) {
  int64_t fixed, other;
  if (td_is_const_int(end, &fixed)) return fixed > INT64_MIN && td_is_const_int(value, &other) && other == fixed - 1;
  if ((value->op != TD_OP_ADD && value->op != TD_OP_SUB) || value->args[0] != end) return false;
  return td_is_const_int(value->args[1], &other) && other == (value->op == TD_OP_SUB ? 1 : -1);
}

/* An index that runs backward, as end - 1 - index, covers the same range. */
static bool reverses_index(const td_node *node) {
  return node->op == TD_OP_SUB && extent_of(node->args[1]) && td_is_one_less(node->args[0], extent_of(node->args[1]));
}

static td_range elementwise_range(td_ranges *ranges, const td_node *node) {
  td_dtype dtype = node->type.dtype;
  td_range args[3];
  for (int i = 0; i < node->arg_count; i++) {
    args[i] = td_range_of(ranges, node->args[i]);
    td_dtype given = node->args[i]->type.dtype;
    if (!td_dtype_in(given, TD_LOGICAL) || !td_range_fits(args[i], given)) return wrapped(dtype, 0);
  }
  if (reverses_index(node)) return args[1];
  if (node->op == TD_OP_SELECT) return either(args[1], args[2]);
  if (node->op == TD_OP_CAST && dtype != TD_BOOL) return between(args[0].low, args[0].high, args[0].zeros);
  if (node->op == TD_OP_NEG) return arithmetic(TD_OP_SUB, dtype, between(0, 0, ALL_ZEROS), args[0]);
  return node->arg_count == 2 ? binary_range(node->op, dtype, args[0], args[1]) : wrapped(dtype, 0);
}

static td_range derive(td_ranges *ranges, const td_node *node) {
  int64_t value, largest = ranges->largest_size;
  if (td_is_const_int(node, &value)) return between(value, value, value ? __builtin_ctzll((uint64_t)value) : ALL_ZEROS);
  switch (node->op) {
  case TD_OP_SIZE: return between(ranges->least_size, largest, ranges->size_zeros[node->attrs.index]);
  case TD_OP_IOTA: return between(0, node->type.shape[node->attrs.axis] - 1, 0);
  case TD_OP_AXIS: return between(0, td_larger(td_range_of(ranges, extent_of(node)).high, 1) - 1, 0);
  case TD_OP_POINT:
    return between(0, td_larger(td_smaller(td_range_of(ranges, extent_of(node)).high, largest), 1) - 1, 0);
  case TD_OP_BROADCAST:
  case TD_OP_RESHAPE:
  case TD_OP_TRANSPOSE: return td_range_of(ranges, node->args[0]);
  case TD_OP_FOR: {
    td_range begin = td_range_of(ranges, node->args[0]), end = td_range_of(ranges, node->args[1]);
    td_range step = td_range_of(ranges, node->args[2]);
    int zeros = step.low > 0 ? (int)td_smaller(begin.zeros, step.zeros) : 0;
    return between(begin.low, end.high > begin.low ? end.high - 1 : begin.low, zeros);
  }
  default: return td_is_elementwise(node->op) ? elementwise_range(ranges, node) : whole_range(node->type.dtype);
  }
}

static bool is_pending(const td_ranges *ranges, const td_node *node) {
  return node && td_dtype_in(node->type.dtype, TD_LOGICAL) && !td_lookup(&ranges->known, node);
}

static td_node *find_range(td_node *node, void *state) {
  td_ranges *ranges = state;
  td_node *extent = extent_of(node);
  if (is_pending(ranges, extent)) return extent;
  for (int i = 0; i < node->arg_count; i++)
    if (is_pending(ranges, node->args[i])) return node->args[i];
  td_range range = derive(ranges, node);
  if (!td_range_fits(range, node->type.dtype)) range = wrapped(node->type.dtype, range.zeros);
  td_remember(ranges->arena, &ranges->known, node, td_arena_copy(ranges->arena, &range, sizeof range));
  return NULL;
}

td_ranges *td_ranges_new(td_arena *arena) {
  return td_arena_copy(arena, &(td_ranges){.arena = arena, .largest_size = INT64_MAX}, sizeof(td_ranges));
}

td_range td_range_of(td_ranges *ranges, const td_node *node) {
  if (is_pending(ranges, node)) td_work_back(ranges->arena, (td_node *)node, find_range, ranges);
  const td_range *range = td_lookup(&ranges->known, node);
  return range ? *range : wrapped(node->type.dtype, 0);
}

td_node *td_assume_range(td_ranges *ranges, td_node *node, td_range range) {
  range.may_wrap = false;
  td_remember(ranges->arena, &ranges->known, node, td_arena_copy(ranges->arena, &range, sizeof range));
  return node;
}

int td_known_multiple(td_ranges *ranges, const td_node *node, int limit) {
  return (int)td_smaller((int64_t)1 << td_smaller(td_range_of(ranges, node).zeros, 30), limit);
}
