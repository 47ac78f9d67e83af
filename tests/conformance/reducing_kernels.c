/* The recorded kernels with reductions, scans and loops. tests/pallas-cases/README.md describes each. */
#include "tests/conformance/cases.h"

static void row_reduce(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "x", 0), 4));
  td_val x = td_load(td_input(b, "x", TD_F32, .block = td_dims(4, TD_WHOLE), .index = td_dims(i, 0)));
  td_dims block = td_dims(4), index = td_dims(i);
  uint32_t row = td_axes(1);
  td_store(td_output(b, "max", TD_F32, .block = block, .index = index), td_reduce_max(x, .axes = row));
  td_store(td_output(b, "min", TD_F32, .block = block, .index = index), td_reduce_min(x, .axes = row));
  td_store(td_output(b, "prod", TD_F32, .block = block, .index = index), td_prod(x, .axes = row));
  td_store(td_output(b, "argmax", TD_I32, .block = block, .index = index), td_cast(td_argmax(x, .axes = row), TD_I32));
  td_store(td_output(b, "argmin", TD_I32, .block = block, .index = index), td_cast(td_argmin(x, .axes = row), TD_I32));
}

static td_val row_sum(td_val x) { return td_sum(x, .axes = td_axes(1), .keep_dims = true); }

static void softmax(td_builder *b) {
  td_dims block = td_dims(4, 64), index = td_dims(td_parallel(b, 3), 0);
  td_val x = td_load(td_input(b, "x", TD_F32, .block = block, .index = index));
  x = td_select(td_lt(td_arange(b, 64), 50), x, -INFINITY);
  td_val e = td_exp(td_sub(x, td_reduce_max(x, .axes = td_axes(1), .keep_dims = true)));
  td_store(td_output(b, "o", TD_F32, .block = block, .index = index), td_div(e, row_sum(e)));
}

static void layer_norm(td_builder *b) {
  td_dims block = td_dims(8, 64), index = td_dims(td_parallel(b, 2), 0);
  td_val x = td_cast(td_load(td_input(b, "x", TD_F16, .block = block, .index = index)), TD_F32);
  td_val gain = td_load(td_input(b, "gain", TD_F32)), bias = td_load(td_input(b, "bias", TD_F32));
  td_val d = td_sub(x, td_div(row_sum(x), 64));
  td_val normal = td_mul(d, td_rsqrt(td_add(td_div(row_sum(td_mul(d, d)), 64), 1e-5)));
  td_store(td_output(b, "o", TD_F16, .block = block, .index = index),
           td_cast(td_add(td_mul(normal, gain), bias), TD_F16));
}

static void cumsum(td_builder *b) {
  td_val i = td_parallel(b, 2), j = td_sequential(b, 4);
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(4, 32), .index = td_dims(i, j));
  td_ref o = td_output(b, "o", TD_I32, .block = td_dims(4, 32), .index = td_dims(i, j));
  td_ref carry = td_scratch(b, "carry", TD_I32, .block = td_dims(4, 1));
  TD_WHEN(td_eq(j, 0)) td_store(carry, 0);
  td_val sums = td_add(td_cumsum(td_load(x), 1), td_load(carry));
  td_store(o, sums);
  td_store(carry, td_slice(sums, TD_ALL, td_ds(31, 1)));
}

static void while_collatz(td_builder *b) {
  td_dims block = td_dims(8), index = td_dims(td_parallel(b, 4));
  td_ref value = td_var(b, "value", td_load(td_input(b, "x", TD_I32, .block = block, .index = index)));
  td_ref steps = td_var(b, "steps", td_full(b, TD_I32, block, 0));
  TD_WHILE(b, td_gt(td_reduce_max(td_load(value)), 1)) {
    td_val v = td_load(value), moves = td_gt(v, 1);
    td_val next = td_select(td_eq(td_mod(v, 2), 0), td_floor_div(v, 2), td_add(td_mul(v, 3), 1));
    td_store(value, td_select(moves, next, v));
    td_store(steps, td_add(td_load(steps), td_cast(moves, TD_I32)));
  }
  td_store(td_output(b, "o", TD_I32, .block = block, .index = index), td_load(steps));
}

const named_kernel reducing_kernels[] = {
    {"row_reduce", row_reduce, NULL},
    {"row_reduce_nan", row_reduce, NULL},
    {"softmax", softmax, NULL},
    {"layer_norm", layer_norm, NULL},
    {"cumsum", cumsum, NULL},
    {"while_collatz", while_collatz, NULL},
    {0},
};
