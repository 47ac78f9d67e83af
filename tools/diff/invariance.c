/* Whether a row's results change with the batch around it. Each run takes some of the rows, on copies of the arrays. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/ir/scalar.h"
#include "runtime/array.h"
#include "tools/diff/bounds/bounds.h"
#include "tools/diff/comparison.h"
#include "tools/diff/elements.h"

/* An op that rounds as it adds, with all that decides its order as text. */
typedef struct sum {
  const char *op, *order;
} sum;

typedef struct batch {
  td_arena *arena;
  int64_t first, count;
  td_array arrays[TD_MAX_OPERANDS];
  sum *sums;
  int sum_count, parts;
} batch;

typedef struct check {
  td_kernel *kernel;
  const td_arg *args;
  const td_batch_axis *given;
  const td_resolved *call;
  int axes[TD_MAX_OPERANDS]; /* -1 for an operand that every row shares */
  int64_t rows;
} check;

static td_status find_axes(check *c, td_error *err) {
  const td_signature *s = c->call->signature;
  bool has_output = false;
  c->rows = -1;
  for (int n = 0; n < s->operand_count; n++) c->axes[n] = -1;
  for (const td_batch_axis *given = c->given; given && given->operand; given++) {
    int n = td_find_operand(s, given->operand);
    if (n < 0 || given->axis < -s->operands[n].rank || given->axis >= s->operands[n].rank)
      return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": it has no operand \"%s\" with an axis %d", s->name,
                     given->operand, given->axis);
    c->axes[n] = given->axis < 0 ? given->axis + s->operands[n].rank : given->axis;
    int64_t rows = c->call->binding.arrays[n]->shape[c->axes[n]];
    if (rows < 2 || (c->rows >= 0 && rows != c->rows))
      return td_fail(err, TD_ERR_ARGUMENT,
                     "kernel \"%s\": axis %d of \"%s\" has %" PRId64 " rows; the batch needs one length, of 2 or more",
                     s->name, given->axis, given->operand, rows);
    c->rows = rows;
    has_output |= s->operands[n].is_output;
  }
  if (has_output) return TD_OK;
  return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": name the batch's axis in its inputs and in an output", s->name);
}

static td_array rows_of(td_array array, int axis, int64_t first, int64_t count) {
  if (axis < 0) return array;
  array.data = (char *)array.data + first * array.strides[axis] * td_dtype_size(array.dtype);
  array.shape[axis] = count;
  return array;
}

static const char *order_text(td_arena *arena, const td_node *node, const td_op_order *order) {
  const td_type *terms = &node->args[0]->type;
  td_text text = {.arena = arena};
  td_append(&text, "%d", terms->shape[node->op == TD_OP_DOT ? terms->rank - 1 : node->attrs.axis]);
  if (order) td_append(&text, " %d %d", (int)order->unit, order->promotes);
  for (int i = 0; order && i < order->digit_count; i++)
    td_append(&text, " %" PRId64 ":%" PRId64, order->digits[i].stride, order->digits[i].count);
  return text.data;
}

static td_status list_sums(batch *b, const td_ir *ir, const td_order *order, td_error *err) {
  td_arena *arena = b->arena;
  TD_GUARD(arena, err);
  b->parts = order && order->parts ? order->parts : 1;
  TD_WALK(node, &ir->top) {
    bool is_atomic = node->op == TD_OP_UPDATE && td_rounds(node->attrs.combine, node->type.dtype);
    if (!is_atomic && (td_is_elementwise(node->op) || !td_adds_error(node, (td_known_order){0}))) continue;
    const char *text = is_atomic ? NULL : order_text(arena, node, td_order_of(order, node));
    TD_PUSH(arena, b->sums, b->sum_count) = (sum){td_op_text(arena, node), text};
  }
  return TD_OK;
}

static td_status run_and_list(const td_resolved *call, const void *user, td_error *err) {
  td_order room;
  const td_order *order;
  TD_TRY(td_call_order(call, &room, &order, err));
  TD_TRY(list_sums(*(batch *const *)user, call->instance->bound, order, err));
  return td_run(call, err);
}

static td_status run_batch(const check *c, const td_array *before, batch *b, td_error *err) {
  const td_signature *s = c->call->signature;
  td_arg *args = NULL;
  int count = 0;
  for (const td_arg *arg = c->args; arg->name; arg++)
    if (arg->kind != TD_ARG_ARRAY && arg->kind != TD_ARG_NEW_ARRAY) TD_PUSH(b->arena, args, count) = *arg;
  for (int n = 0; n < s->operand_count; n++) {
    td_array rows = rows_of(before[n], c->axes[n], b->first, b->count);
    b->arrays[n] = td_dense_like(b->arena, &rows, rows.dtype);
    td_copy_elements(&b->arrays[n], &rows);
    TD_PUSH(b->arena, args, count) = td_bind_array(s->operands[n].name, &b->arrays[n]);
  }
  for (int n = 0; n < s->operand_count; n++)
    if (s->operands[n].alias >= 0) b->arrays[n] = b->arrays[s->operands[n].alias];
  TD_PUSH(b->arena, args, count) = (td_arg){0};
  td_call_options options = c->call->options;
  options.on = c->call->device, options.new_outputs = NULL, options.workspace = NULL;
  return td_call_by(c->kernel, args, &options, run_and_list, &b, err);
}

static int64_t count_differences(const td_array *got, const td_array *wanted) {
  int64_t count = 0;
  TD_EACH_ELEMENT(at, got) {
    td_bits a = td_bits_at(got, at.offset), b = td_bits_at(wanted, td_offset_of(wanted, &at.index));
    count += a != b && !(isnan(td_bits_to_double(got->dtype, a)) && isnan(td_bits_to_double(got->dtype, b)));
  }
  return count;
}

static bool has_sum(const batch *b, const sum *wanted) {
  for (const sum *s = b->sums; s < b->sums + b->sum_count; s++)
    if (s->order && !strcmp(s->op, wanted->op) && !strcmp(s->order, wanted->order)) return true;
  return false;
}

static void append_causes(td_text *out, const batch *part, const batch *whole) {
  size_t length = out->length;
  for (const sum *s = part->sums; s < part->sums + part->sum_count; s++) {
    if (!s->order) td_append(out, "\n  the %s adds floats in no fixed order", s->op);
    else if (!has_sum(whole, s)) td_append(out, "\n  the %s adds in another order", s->op);
    else if (part->parts != whole->parts) td_append(out, "\n  the %s is in a reduction axis", s->op);
  }
  if (part->parts != whole->parts)
    td_append(out, "\n  that axis is split into %d parts, not %d", part->parts, whole->parts);
  if (out->length == length)
    td_append(out,
              "\n  no sum changes its order, so a row's result depends on other rows, or on its place or their number");
  else
    td_append(out,
              "\n  keep block sizes along a sum, and splits, the same for every batch, and set the option `invariant`");
}

static td_status compare_batches(const check *c, const batch *part, const batch *whole, td_error *err) {
  const td_signature *s = c->call->signature;
  for (int n = 0; n < s->operand_count; n++) {
    if (!s->operands[n].is_output || c->axes[n] < 0) continue;
    td_array wanted = rows_of(whole->arrays[n], c->axes[n], part->first, part->count);
    int64_t differing = count_differences(&part->arrays[n], &wanted);
    if (!differing) continue;
    td_text causes = {.arena = part->arena};
    append_causes(&causes, part, whole);
    return td_fail(err, TD_ERR_DIFFERENT,
                   "kernel \"%s\" is not invariant: with only the %s %" PRId64 " of its %" PRId64 " rows, %" PRId64
                   " of their %" PRId64 " elements of \"%s\" change%s",
                   s->name, part->first ? "last" : "first", part->count, c->rows, differing, td_array_elements(&wanted),
                   s->operands[n].name, causes.data);
  }
  return TD_OK;
}

static td_status try_rows(const check *c, const td_array *before, const batch *whole, int64_t first, int64_t count,
                          td_error *err) {
  batch part = {.arena = whole->arena, .first = first, .count = count};
  TD_TRY(run_batch(c, before, &part, err));
  return compare_batches(c, &part, whole, err);
}

static td_status try_batches(check *c, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  TD_TRY(find_axes(c, err));
  td_array *before = TD_NEW(arena, td_array, c->call->signature->operand_count);
  for (int n = 0; n < c->call->signature->operand_count; n++) {
    const td_array *array = c->call->binding.arrays[n];
    before[n] = td_dense_like(arena, array, array->dtype);
    if (array->data) TD_TRY(td_array_move(&before[n], array, c->call->options.stream, err));
  }
  batch *whole = TD_NEW(arena, batch, 1);
  *whole = (batch){.arena = arena, .count = c->rows};
  TD_TRY(run_batch(c, before, whole, err));
  /* 1, 3, 7 and so on lie between the sizes at which kernels change their plans, and move each row within its block. */
  for (int64_t count = 1; count / 2 < c->rows - 1; count = 2 * count + 1) {
    int64_t rows = td_smaller(count, c->rows - 1);
    TD_TRY(try_rows(c, before, whole, c->rows - rows, rows, err));
  }
  /* In those, each row still has all that follow it. */
  return try_rows(c, before, whole, 0, 1, err);
}

static td_status run_checked(const td_resolved *call, const void *user, td_error *err) {
  check c = *(const check *)user;
  c.call = call;
  TD_TRY(try_batches(&c, err));
  return td_run(call, err);
}

td_status td_check_invariance_with(td_kernel *kernel, const td_arg *args, const td_batch_axis *axes,
                                   const td_call_options *options, td_error *err) {
  return td_call_by(kernel, args, options, run_checked, &(check){.kernel = kernel, .args = args, .given = axes}, err);
}
