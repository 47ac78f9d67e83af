/* Conversions that a kernel's author did not write, and so must not change a value unseen. */
#include <math.h>

#include "core/ir/range.h"
#include "core/ir/ref.h"
#include "core/ir/scalar.h"
#include "core/trace/builder.h"

enum { MODEST_SIZE = 1024, DEEPEST_SUM = 8 };

static td_range modest_range(const td_builder *b, const td_node *x) {
  td_ranges *ranges = td_ranges_new(b->arena);
  ranges->largest_size = MODEST_SIZE;
  return td_range_of(ranges, x);
}

static bool is_total(const td_node *x) {
  return (x->op == TD_OP_REDUCE || x->op == TD_OP_SCAN) && x->attrs.combine == TD_OP_ADD;
}

static double largest_magnitude(const td_builder *b, const td_node *x) {
  if (is_total(x)) return x->args[0]->type.shape[x->attrs.axis] * largest_magnitude(b, x->args[0]);
  bool widens = x->op == TD_OP_CAST && x->type.dtype == TD_I64 && td_dtype_in(x->args[0]->type.dtype, TD_INTEGER);
  if (widens || x->op == TD_OP_RESHAPE) return largest_magnitude(b, x->args[0]);
  td_range range = modest_range(b, x);
  return fmax(-(double)range.low, (double)range.high);
}

/* Whether it adds to scratch that states how it combines. That adds in its own dtype, in parts that no one step sees.
 */
static bool accumulates_in_parts(const td_node *x) {
  for (int i = 0; x->op == TD_OP_ADD && i < x->arg_count; i++) {
    const td_node *term = x->args[i]->op == TD_OP_CAST ? x->args[i]->args[0] : x->args[i];
    if (term->op == TD_OP_LOAD && td_stack_of(term->args[0]).root->attrs.combine == TD_OP_ADD) return true;
  }
  return false;
}

/* Whether Pallas would have computed this integer in 32 bits: it is made of sizes, indices and data of that width, and
   does not outgrow it by design, as `i << 40` and a sum of such data do. */
static bool is_32_bit_arithmetic(td_builder *b, const td_node *x) {
  if (b->nodes[x->id].is_wide_data || (b->nodes[x->id].has_wide_sum && !accumulates_in_parts(x))) return false;
  td_range range = modest_range(b, x);
  bool is_unknown = range.low == INT64_MIN && range.high == INT64_MAX;
  return is_unknown || (range.low >= -(INT64_C(1) << 33) && range.high <= INT64_C(1) << 33);
}

/* The low bits of a sum need only those of its terms. So `total += x.sum()` stays in the dtype of both, and remains an
   accumulation for a reduction axis. */
static td_node *low_bits(td_builder *b, td_node *x, td_dtype dtype, int depth) {
  if (x->op == TD_OP_CAST && x->args[0]->type.dtype == dtype) return x->args[0];
  bool is_sum = x->op == TD_OP_ADD || x->op == TD_OP_RESHAPE || x->attrs.combine == TD_OP_ADD;
  if (!is_sum || td_ops[x->op].op_class != TD_PURE || depth == DEEPEST_SUM) return td_convert(b, x, dtype);
  td_node *args[2];
  for (int i = 0; i < x->arg_count; i++) args[i] = low_bits(b, x->args[i], dtype, depth + 1);
  return td_record(b, (td_node){.op = x->op,
                                .type = td_with_dtype(x->type, dtype),
                                .arg_count = x->arg_count,
                                .args = args,
                                .attrs = x->attrs});
}

static td_node *is_negative(td_builder *b, td_node *x) {
  return td_binary_op(b, TD_OP_LT, x, td_constant(b, x->type.dtype, 0));
}

static td_node *keeps_value(td_builder *b, td_node *x, td_node *converted) {
  td_node *back = td_convert(b, converted, x->type.dtype), *same = td_binary_op(b, TD_OP_EQ, back, x);
  if (td_dtype_in(x->type.dtype, TD_SIGNED) == td_dtype_in(converted->type.dtype, TD_SIGNED)) return same;
  td_node *is_signed = td_dtype_in(x->type.dtype, TD_SIGNED) ? x : converted;
  return td_binary_op(b, TD_OP_AND, same, td_unary_op(b, TD_OP_NOT, is_negative(b, is_signed)));
}

static td_node *is_finite(td_builder *b, td_node *x) {
  td_node *magnitude = td_unary_op(b, TD_OP_ABS, td_convert(b, x, TD_F64));
  return td_binary_op(b, TD_OP_LT, magnitude, td_constant(b, TD_F64, td_bits_from_double(TD_F64, INFINITY)));
}

static td_node *to_float(td_builder *b, td_node *x, td_dtype dtype) {
  td_node *converted = td_convert(b, x, dtype);
  bool holds_every_integer = dtype == TD_BF16 || td_dtype_size(dtype) > 2;
  if (!b->nodes[x->id].is_on_host || dtype == TD_F64 || (holds_every_integer && td_dtype_in(x->type.dtype, TD_LOGICAL)))
    return converted;
  td_require_at_launch(b, td_binary_op(b, TD_OP_EQ, is_finite(b, x), is_finite(b, converted)),
                       td_arena_format(b->arena,
                                       "%.200s is in the range of %s, which it meets; cast that to a wider dtype",
                                       td_expression_text(b->arena, b->signature, x), td_dtype_name(dtype)));
  return converted;
}

static td_node *to_integer(td_builder *b, td_node *x, td_dtype dtype, td_val mask) {
  if (td_dtype_in(x->type.dtype, TD_FLOAT))
    td_reject(b,
              "this result is %s, which an output of %s would cut; state the output's dtype, or convert with td_cast",
              td_dtype_name(x->type.dtype), td_dtype_name(dtype));
  td_range range = td_range_of(td_ranges_new(b->arena), x);
  if (td_range_fits(range, x->type.dtype) && td_range_fits(range, dtype)) return td_convert(b, x, dtype);
  bool is_always_run = b->depth == 0 && !mask.kind, is_checked_on_host = b->nodes[x->id].is_on_host && is_always_run;
  bool has_indices = !b->is_elementwise;
  if (!is_checked_on_host && has_indices && td_dtype_size(dtype) >= 4 && is_32_bit_arithmetic(b, x))
    return low_bits(b, x, dtype, 0);

  td_node *converted = td_convert(b, x, dtype), *fits = keeps_value(b, x, converted);
  const char *text = td_arena_format(b->arena, "each %s that becomes %s fits in it; use a wider dtype, or cast to wrap",
                                     td_dtype_name(x->type.dtype), td_dtype_name(dtype));
  if (mask.kind) fits = td_binary_op(b, TD_OP_OR, fits, td_unary_op(b, TD_OP_NOT, td_node_of(b, mask, TD_BOOL)));
  if (is_checked_on_host) td_require_at_launch(b, fits, text);
  else td_record(b, (td_node){.op = TD_OP_ASSERT, TD_ARGS(fits), .attrs.text = text});
  return converted;
}

static td_node *convert(td_builder *b, td_val value, td_dtype dtype, td_val mask) {
  td_need_dtype(b, dtype);
  td_node *x = td_node_of(b, value, dtype);
  if (x->type.dtype == dtype) return x;
  if (!b->loc.file) td_blame(b, x);
  return td_dtype_in(dtype, TD_FLOAT) ? to_float(b, x, dtype) : to_integer(b, x, dtype, mask);
}

td_val td_trace_convert(td_builder *b, td_loc loc, td_val x, td_dtype dtype, td_val mask) {
  TD_ENTER(b, loc, "trace_convert", td_invalid(b));
  return td_val_of(b, convert(b, x, dtype, mask));
}

bool td_trace_is_on_host(td_val x) {
  if (!x.builder) return true;
  TD_ENTER(x.builder, x.builder->loc, "trace_is_on_host", false);
  return x.builder->nodes[td_node_of(x.builder, x, TD_NO_DTYPE)->id].is_on_host;
}

td_traced_node td_describe_node(const td_builder *b, td_node *node) {
  bool is_on_host = td_is_leaf(node), is_wide_data = node->op == TD_OP_LOAD || node->op == TD_OP_ATOMIC;
  if (td_is_elementwise(node->op) && node->type.rank == 0)
    is_on_host =
        !td_scalar_ulps((td_scalar_op){node->op, node->type.dtype, node->args[node->arg_count - 1]->type.dtype});
  is_wide_data |= node->op == TD_OP_SCALAR || node->attrs.combine == TD_OP_MUL;
  if (node->op == TD_OP_CONST) is_wide_data = (int64_t)node->attrs.bits != (int32_t)node->attrs.bits;
  bool is_wide = td_dtype_size(node->type.dtype) == 8, is_integer = td_dtype_in(node->type.dtype, TD_INTEGER);
  bool has_wide_sum = is_wide && is_integer && is_total(node) && largest_magnitude(b, node) > INT32_MAX;
  for (int i = 0; i < node->arg_count; i++) {
    if (!node->args[i]) continue;
    has_wide_sum |= b->nodes[node->args[i]->id].has_wide_sum;
    is_on_host &= b->nodes[node->args[i]->id].is_on_host;
    is_wide_data |= b->nodes[node->args[i]->id].is_wide_data;
  }
  return (td_traced_node){node, b->entry, is_on_host, is_wide_data && is_wide, has_wide_sum && is_wide, NULL, 0};
}
