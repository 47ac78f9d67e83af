/* The recorded kernels that work element by element or move data. tests/pallas-cases/README.md describes each. */
#include "tests/conformance/cases.h"

static void add_ragged(td_builder *b) {
  td_dims block = td_dims(128), index = td_dims(td_parallel(b, 3));
  td_ref x = td_input(b, "x", TD_F32, .block = block, .index = index);
  td_ref y = td_input(b, "y", TD_F32, .block = block, .index = index);
  td_store(td_output(b, "o", TD_F32, .block = block, .index = index), td_add(td_load(x), td_load(y)));
}

static void add_broadcast(td_builder *b) {
  td_val i = td_parallel(b, 3), j = td_parallel(b, 3);
  td_ref x = td_input(b, "x", TD_BF16, .block = td_dims(8, 16), .index = td_dims(i, j));
  td_ref r = td_input(b, "r", TD_BF16, .block = td_dims(16), .index = td_dims(j));
  td_ref c = td_input(b, "c", TD_BF16, .block = td_dims(8, 1), .index = td_dims(i, 0));
  td_ref o = td_output(b, "o", TD_BF16, .block = td_dims(8, 16), .index = td_dims(i, j));
  td_val sum = td_add(td_add(td_cast(td_load(x), TD_F32), td_cast(td_load(r), TD_F32)), td_cast(td_load(c), TD_F32));
  td_store(o, td_cast(sum, TD_BF16));
}

static void transpose(td_builder *b) {
  td_val i = td_parallel(b, 3), j = td_parallel(b, 2);
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(8, 16), .index = td_dims(i, j));
  td_store(td_output(b, "o", TD_I32, .block = td_dims(16, 8), .index = td_dims(j, i)), td_transpose(td_load(x)));
}

static void prelu(td_builder *b) {
  td_val n = td_parallel(b, 2), c = td_parallel(b, 2), w = td_parallel(b, 2);
  td_dims block = td_dims(TD_SQUEEZED, 4, 32), index = td_dims(n, c, w);
  td_val x = td_load(td_input(b, "x", TD_F16, .block = block, .index = index));
  td_val slope = td_load(td_input(b, "slope", TD_F16, .block = td_dims(4), .index = td_dims(c)));
  td_store(td_output(b, "o", TD_F16, .block = block, .index = index),
           td_select(td_ge(x, 0), x, td_mul(td_expand(slope, 1), x)));
}

static void stencil_halo(td_builder *b) {
  td_val i = td_parallel(b, 4);
  td_ref x = td_input(b, "x", TD_F32, .block = td_dims(34), .offset = td_dims(td_mul(i, 32)), .halo = td_dims(1),
                      .halo_end = td_dims(29));
  td_val place = td_add(td_window_start(x, 0), td_arange(b, 34));
  td_val v = td_select(td_and(td_ge(place, 0), td_lt(place, 100)), td_load(x), 0);
  td_val left = td_slice(v, td_ds(0, 32)), middle = td_slice(v, td_ds(1, 32)), right = td_slice(v, td_ds(2, 32));
  td_store(td_output(b, "o", TD_F32, .block = td_dims(32), .index = td_dims(i)),
           td_add(td_sub(left, td_mul(middle, 2)), right));
}

static void int_division(td_builder *b) {
  td_val x = td_load(td_input(b, "a", TD_I32)), y = td_load(td_input(b, "b", TD_I32));
  td_store(td_output(b, "floordiv", TD_I32), td_floor_div(x, y));
  td_store(td_output(b, "mod", TD_I32), td_mod(x, y));
  td_store(td_output(b, "div", TD_I32), td_trunc_div(x, y));
  td_store(td_output(b, "rem", TD_I32), td_rem(x, y));
}

static void casts(td_builder *b) {
  td_val x = td_load(td_input(b, "x", TD_F32));
  td_store(td_output(b, "to_i32", TD_I32), td_cast(x, TD_I32));
  td_store(td_output(b, "to_f16", TD_F16), td_cast(x, TD_F16));
  td_store(td_output(b, "to_bf16", TD_BF16), td_cast(x, TD_BF16));
}

static void strided_slice(td_builder *b) {
  td_val i = td_parallel(b, 3);
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(8, 24), .index = td_dims(i, 0));
  td_ref o = td_output(b, "o", TD_I32, .block = td_dims(4, 16), .index = td_dims(i, 0));
  td_store(td_at(o, TD_ALL, td_ds(0, 8, 2)), td_load(td_at(x, td_ds(1, 4, 2), td_ds(2, 8, 3))));
  td_store(td_at(o, TD_ALL, td_ds(1, 8, 2)), td_load(td_at(x, td_ds(0, 4, 2), td_ds(i, 8, 3))));
}

static void gather(td_builder *b) {
  td_val i = td_parallel(b, 3);
  td_val r = td_load(td_input(b, "r", TD_I32, .block = td_dims(8), .index = td_dims(i)));
  td_val c = td_load(td_input(b, "c", TD_I32, .block = td_dims(8), .index = td_dims(i)));
  td_ref x = td_input(b, "x", TD_F16);
  td_store(td_output(b, "rows", TD_F16, .block = td_dims(8, 16), .index = td_dims(i, 0)), td_load(td_at(x, r)));
  td_store(td_output(b, "points", TD_F16, .block = td_dims(8), .index = td_dims(i)), td_load(td_at(x, r, c)));
}

static void nested_views(td_builder *b) {
  td_val i = td_parallel(b, 3);
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(2, 12, 16), .index = td_dims(i, 0, 0));
  td_ref o = td_output(b, "o", TD_I32, .block = td_dims(TD_SQUEEZED, 8, 8), .index = td_dims(i, 0, 0));
  td_ref from = td_at(td_at(x, 1, td_ds(2, 8), td_ds(1, 14)), td_ds(td_add(i, 1), 4), td_ds(3, 8));
  td_store(o, -1);
  td_store(td_at(td_at(o, td_ds(2, 6)), td_ds(1, 2), td_ds(4, 4)), td_load(td_at(from, td_ds(1, 2), td_ds(0, 4, 2))));
}

static void masked_load_store(td_builder *b) {
  td_val start = td_mul(td_parallel(b, 3), 16), n = td_add(start, td_arange(b, 16));
  td_ref x = td_input(b, "x", TD_I32);
  td_input(b, "init", TD_I32);
  td_ref o = td_output(b, "o", TD_I32, .alias = "init");
  td_val v = td_load(td_at(x, td_ds(start, 16)), .mask = td_lt(n, 37), .other = td_number(-5));
  td_store(td_at(o, td_ds(start, 16)), td_mul(v, 2), .mask = td_and(td_lt(n, 45), td_ne(td_mod(n, 3), 0)));
}

static void inplace_update(td_builder *b) {
  td_val t = td_parallel(b, 3);
  td_dims block = td_dims(4, 16), chosen = td_dims(td_load(td_at(td_input(b, "where", TD_I32), t)), 0);
  td_ref x = td_input(b, "x", TD_F32, .block = block, .index = chosen);
  td_ref u = td_input(b, "u", TD_F32, .block = block, .index = td_dims(t, 0));
  td_ref o = td_output(b, "o", TD_F32, .block = block, .index = chosen, .alias = "x");
  td_store(o, td_add(td_mul(td_load(x), 2), td_load(u)));
}

static void histogram(td_builder *b) {
  td_val i = td_parallel(b, 5);
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(64), .index = td_dims(i));
  td_input(b, "init", TD_I32);
  td_ref o = td_output(b, "o", TD_I32, .alias = "init");
  td_atomic_add(td_at(o, td_load(x)), 1, .mask = td_lt(td_add(td_mul(i, 64), td_arange(b, 64)), 300));
}

const named_kernel indexing_kernels[] = {
    {"add_ragged", add_ragged, NULL},
    {"add_broadcast", add_broadcast, NULL},
    {"transpose", transpose, NULL},
    {"prelu", prelu, NULL},
    {"stencil_halo", stencil_halo, NULL},
    {"int_division", int_division, NULL},
    {"casts", casts, NULL},
    {"strided_slice", strided_slice, NULL},
    {"gather", gather, NULL},
    {"nested_views", nested_views, NULL},
    {"masked_load_store", masked_load_store, "init"},
    {"inplace_update", inplace_update, "x"},
    {"histogram", histogram, "init"},
    {0},
};
