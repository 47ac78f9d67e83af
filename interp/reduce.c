/* Reductions and scans, in the order of core/ir/order.h. */
#include "core/base/integer.h"
#include "interp/worker.h"

/* By default the upper half folds onto the lower, again and again: pairwise, and long rows for the vector loops. */
static int halving_digits(int64_t side, td_order_digit *digits) {
  int count = td_log2_up(side);
  for (int n = 0; n < count; n++) digits[n] = (td_order_digit){(int64_t)1 << (count - 1 - n), 2};
  return count;
}

/* An invariant sum takes the same digits from the lowest up, so that it does not depend on how a row is cut. */
static void fold_neighbours_first(td_order_digit *digits, int count) {
  for (int n = 0; n < count; n++) digits[n].stride = (int64_t)1 << n;
}

static bool is_rounded(const td_node *node) {
  bool is_arithmetic = node->attrs.combine == TD_OP_ADD || node->attrs.combine == TD_OP_MUL;
  return is_arithmetic && td_dtype_in(node->type.dtype, TD_FLOAT);
}

static int reduce_digits(const td_node *node, const td_op_order *order, td_order_digit *digits, int64_t *padded) {
  int count = order ? order->digit_count : 0;
  if (count) memcpy(digits, order->digits, (size_t)count * sizeof *digits);
  else count = halving_digits(node->args[0]->type.shape[node->attrs.axis], digits);
  *padded = 1;
  for (int n = 0; n < count; n++) *padded *= digits[n].count;
  return count;
}

/* The padded tile, its first fold, and td_map's spare tiles for that. */
static int64_t padded_bytes(const td_node *node, int64_t padded) {
  return td_round_up(td_type_elements(&node->type) * padded * td_sizes[node->type.dtype], 64);
}

int64_t td_reduce_work_bytes(const td_node *node, const td_op_order *order) {
  td_order_digit digits[TD_MAX_ORDER_DIGITS];
  int64_t padded;
  reduce_digits(node, order, digits, &padded);
  return 2 * padded_bytes(node, padded) +
         TD_SPARE_TILES * td_divide_up(td_type_elements(&node->type) * padded, 2) * (int64_t)sizeof(td_bits);
}

/* The operand in row-major order, with the identity after its end along the axis, or after each slice. */
static const char *pad(const td_worker *worker, const td_node *node, const td_op_order *order, int64_t padded,
                       char *to) {
  const td_node *x = node->args[0];
  int axis = node->attrs.axis, side = x->type.shape[axis];
  if (padded == side) return td_elements(&x->type, td_tile_of(worker, x), to);
  td_type type = x->type;
  type.shape[axis] = (int32_t)padded;
  td_tile_view whole = td_dense_tile(to, &type);
  td_bits identity = td_identity(node->attrs.combine, type.dtype);
  int64_t slice = order && order->slice ? order->slice : side, room = slice < side ? order->padded_slice : padded;
  for (int64_t first = 0, place = 0; place < padded; first += slice, place += room) {
    int64_t count = td_larger(td_smaller(side - first, slice), 0);
    td_tile_view own = td_tile_from(&whole, axis, place), rest = td_tile_from(&whole, axis, place + count);
    td_tile_view source = td_tile_from(td_tile_of(worker, x), axis, count ? first : 0);
    type.shape[axis] = (int32_t)count;
    if (count) td_copy_tile(&type, &own, &source);
    type.shape[axis] = (int32_t)(room - count);
    if (count < room) td_copy_tile(&type, &rest, &(td_tile_view){.data = (char *)&identity});
  }
  return to;
}

static td_fold_loop *fold_loop(const td_isa *isa, const td_node *node) {
  switch (node->type.dtype == TD_F32 ? node->attrs.combine : TD_OP_NONE) {
  case TD_OP_ADD: return isa->fold_add;
  case TD_OP_MIN: return isa->fold_min;
  case TD_OP_MAX: return isa->fold_max;
  case TD_OP_FMAX: return isa->fold_fmax;
  default: return NULL;
  }
}

const td_step *td_step_reduce(td_worker *worker, const td_step *step) {
  const td_node *node = step->node;
  td_order_digit digits[TD_MAX_ORDER_DIGITS];
  int64_t side, size = td_sizes[node->type.dtype];
  const td_order *orders = worker->run->options.order;
  const td_op_order *order = td_order_of(orders, node);
  int digit_count = reduce_digits(node, order, digits, &side);
  bool is_invariant = orders && orders->is_invariant && !order && is_rounded(node);
  if (is_invariant) fold_neighbours_first(digits, digit_count);
  td_around around = td_around_axis(&node->args[0]->type, node->attrs.axis);
  char *to = worker->work, *other = to + padded_bytes(node, side), *spare = other + padded_bytes(node, side);
  const char *from = pad(worker, node, order, side, other);
  td_fold_loop *fold = fold_loop(worker->run->plan->isa, node);
  if (fold && !order && !is_invariant && around.inner == 1 && side >= TD_GROUP) {
    fold((void *)td_own_tile(worker, step)->data, (const void *)from, around.outer, side, (void *)to);
    return step + 1;
  }

  for (int n = 0; n < digit_count; n++) {
    td_order_digit digit = digits[n];
    if (digit.count == 1) continue;
    side /= digit.count;
    int64_t width = digit.stride * around.inner;
    td_type rows = {node->type.dtype, 2, {(int32_t)(around.outer * side / digit.stride), (int32_t)width}};
    td_tile_view sum = td_dense_tile(to, &rows);
    td_tile_view first = {.data = (char *)from, .strides = {digit.count * width * size, size}};
    td_settle(&first, &rows);
    td_tile_view term = first;
    for (int64_t at = 1; at < digit.count; at++) {
      term.data += width * size;
      td_map(&step->mapping, &rows, &sum, (const td_tile_view *[]){at == 1 ? &first : &sum, &term}, spare, NULL);
    }
    for (int later = n + 1; later < digit_count; later++)
      if (digits[later].stride > digit.stride) digits[later].stride /= digit.count;
    from = to;
    to = other;
    other = sum.data;
  }
  memcpy(td_own_tile(worker, step)->data, from, (size_t)(around.outer * around.inner * size));
  return step + 1;
}

/* What lies past the line's end would only change what lies past it, so nothing is padded. */
static void scan_line(const td_mapping *combine, char *line, int64_t stride, int64_t side, td_order_digit digit) {
  int size = td_sizes[combine->scalar.result];
  for (int64_t group = 0; group + digit.stride < side; group += digit.stride * digit.count) {
    int64_t end = td_smaller(side, group + digit.stride * digit.count);
    td_bits before = td_load_bits(line + (group + digit.stride - 1) * stride, size);
    for (int64_t run = group + digit.stride; run < end; run += digit.stride) {
      td_bits last = 0;
      for (int64_t at = run; at < td_smaller(end, run + digit.stride); at++) {
        last = combine->function((td_bits[]){before, td_load_bits(line + at * stride, size)});
        td_store_bits(line + at * stride, last, size);
      }
      before = last;
    }
  }
}

const td_step *td_step_scan(td_worker *worker, const td_step *step) {
  const td_node *node = step->node;
  const td_op_order *order = td_order_of(worker->run->options.order, node);
  td_around around = td_around_axis(&node->type, node->attrs.axis);
  td_order_digit ascending = {1, around.side};
  bool is_stated = order && order->digit_count;
  int64_t size = td_sizes[node->type.dtype];
  const td_tile_view *out = td_own_tile(worker, step);
  td_copy_tile(&node->type, out, td_tile_of(worker, node->args[0]));
  for (int64_t outer = 0; outer < around.outer; outer++)
    for (int64_t inner = 0; inner < around.inner; inner++)
      for (int n = 0; n < (is_stated ? order->digit_count : 1); n++)
        scan_line(&step->mapping, out->data + (outer * around.side * around.inner + inner) * size, around.inner * size,
                  around.side, is_stated ? order->digits[n] : ascending);
  return step + 1;
}
