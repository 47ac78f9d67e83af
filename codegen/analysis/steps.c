#include "codegen/analysis/steps.h"

enum { LARGEST_STEP = 32 << 10, DEEPEST_INDEX = 8, NOT_LINEAR = -1 };

int64_t td_fixed_step(td_compiler *c, const td_node *loop) {
  int64_t step;
  bool is_small = td_is_const_int(loop->args[2], &step) && step <= LARGEST_STEP;
  return is_small && td_range_of(c->ranges, loop->args[1]).high <= INT64_MAX / 2 ? step : 0;
}

/* How much `value` grows for each 1 that the loop's index does. */
static int64_t slope_of(const td_node *value, const td_node *loop, int depth) {
  if (value == loop || !td_is_inside(value, loop)) return value == loop;
  if (!depth || (value->op != TD_OP_ADD && value->op != TD_OP_SUB && value->op != TD_OP_MUL)) return NOT_LINEAR;
  int64_t a = slope_of(value->args[0], loop, depth - 1), b = slope_of(value->args[1], loop, depth - 1), factor;
  if (a < 0 || b < 0 || a + b > LARGEST_STEP) return NOT_LINEAR;
  if (value->op != TD_OP_MUL) return value->op == TD_OP_ADD ? a + b : b ? NOT_LINEAR : a;
  bool is_scaled = td_is_const_int(value->args[1], &factor) || td_is_const_int(value->args[0], &factor);
  return is_scaled && factor >= 0 && factor <= LARGEST_STEP ? (a + b) * factor : NOT_LINEAR;
}

int td_advancing_dim(const td_compiler *c, const td_node *read, const td_node *loop, int64_t step) {
  if (read->op != TD_OP_READ || !td_is_read_only(c, td_memory_of(read)) || !td_is_dense(read)) return -1;
  if (td_is_inside(read->args[TD_ACCESS_VALUE], loop)) return -1;
  int found = -1;
  for (int d = 0; d < td_access_rank(read); d++) {
    td_node **dim = td_access_dim(read, d);
    int64_t slope = slope_of(dim[TD_DIM_START], loop, DEEPEST_INDEX);
    if (slope_of(dim[TD_DIM_LOW], loop, 0) || slope_of(dim[TD_DIM_HIGH], loop, 0)) return -1;
    if (slope && (found >= 0 || slope * step != td_side_along(read, d))) return -1;
    if (slope) found = d;
  }
  return found;
}
