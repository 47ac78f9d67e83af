/* Random numbers that use all 64 bits of a draw: each counter gives several, side by side along the last axis. */
#include <math.h>

#include "core/ir/build.h"
#include "core/ir/scalar.h"
#include "core/trace/builder.h"

static td_node *with(td_builder *b, td_op op, td_node *x, double number) {
  td_dtype dtype = x->type.dtype;
  td_bits bits = td_dtype_in(dtype, TD_FLOAT) ? td_bits_from_double(dtype, number) : (td_bits)number;
  return td_binary_op(b, op, x, td_constant(b, dtype, bits));
}

/* With one more axis, of side 1. */
static td_node *draw(td_builder *b, td_val seed, td_val counter) {
  td_refuse_in_template(b);
  td_node *key = td_random_key(b, seed), *bits = td_binary_op(b, TD_OP_RANDOM_BITS64, key, td_random_key(b, counter));
  td_type type = td_with_new_axis(b, bits->type, bits->type.rank, 1);
  return td_reshaped(b, bits, &type);
}

static td_node *merge_last_axes(td_builder *b, td_node *x) {
  td_type type = x->type;
  if (type.rank == 1) return x;
  type.shape[type.rank - 2] *= type.shape[type.rank - 1];
  type.shape[--type.rank] = 0;
  return td_reshaped(b, x, &type);
}

static td_node *part_number(td_builder *b, const td_node *bits, int count) {
  td_type type = bits->type;
  type.shape[type.rank - 1] = count;
  return td_index_along(b, &type, type.rank - 1);
}

/* Fills a float's significand from the top of an unsigned integer. */
static td_node *uniform(td_builder *b, td_node *bits, td_dtype dtype) {
  int digits = dtype == TD_F64    ? 53
               : dtype == TD_F32  ? 24
               : dtype == TD_F16  ? 11
               : dtype == TD_BF16 ? 8
               : dtype == TD_E4M3 ? 4
                                  : 3;
  td_node *whole = with(b, TD_OP_SHR, bits, 8 * td_dtype_size(bits->type.dtype) - digits);
  whole = td_convert(b, whole, dtype == TD_F64 ? TD_F64 : TD_F32);
  return td_convert(b, with(b, TD_OP_MUL, whole, ldexp(1, -digits)), dtype);
}

static td_node *draws(td_builder *b, td_node *bits, td_dtype dtype) {
  td_need_dtype(b, dtype);
  if (dtype == TD_BOOL) td_reject(b, "gives integers or floats; compare those to make bools");
  int size = td_dtype_size(dtype);
  td_node *shift = td_convert(b, with(b, TD_OP_MUL, part_number(b, bits, 8 / size), 8 * size), TD_U64);
  td_node *parts = merge_last_axes(b, td_convert(b, td_binary_op(b, TD_OP_SHR, bits, shift), td_unsigned_of(size)));
  return td_dtype_in(dtype, TD_FLOAT) ? uniform(b, parts, dtype) : td_convert(b, parts, dtype);
}

td_val td_trace_random_draws(td_loc loc, td_val seed, td_val counter, td_dtype dtype) {
  td_builder *b = td_either_builder(seed.builder, counter.builder);
  TD_ENTER(b, loc, "random_draws", td_invalid(b));
  return td_val_of(b, draws(b, draw(b, seed, counter), dtype));
}

/* Both of the numbers that Box and Muller's method gives. */
static td_node *normal_draws(td_builder *b, td_node *bits) {
  td_node *first = uniform(b, td_convert(b, bits, TD_U32), TD_F32);
  td_node *second = uniform(b, td_convert(b, with(b, TD_OP_SHR, bits, 32), TD_U32), TD_F32);
  td_node *radius = td_normal_radius(b, first), *angle = with(b, TD_OP_MUL, second, 2 * M_PI);
  td_node *x = td_binary_op(b, TD_OP_MUL, radius, td_unary_op(b, TD_OP_COS, angle));
  td_node *y = td_binary_op(b, TD_OP_MUL, radius, td_unary_op(b, TD_OP_SIN, angle));
  return merge_last_axes(b, td_elementwise_op(b, TD_OP_SELECT, with(b, TD_OP_EQ, part_number(b, bits, 2), 0), x, y));
}

td_val td_trace_random_normal_draws(td_loc loc, td_val seed, td_val counter) {
  td_builder *b = td_either_builder(seed.builder, counter.builder);
  TD_ENTER(b, loc, "random_normal_draws", td_invalid(b));
  return td_val_of(b, normal_draws(b, draw(b, seed, counter)));
}
