/* The recorded matrix products and attention. tests/pallas-cases/README.md describes each. */
#include "tests/conformance/cases.h"

typedef struct product {
  td_val j, k;
  td_ref a, b, o;
} product;

static product declare_product(td_builder *b, int bm, int bn, int bk) {
  td_val i = td_parallel(b, td_cdiv(td_extent(b, "a", 0), bm));
  product p = {.j = td_parallel(b, td_cdiv(td_extent(b, "b", 1), bn))};
  p.k = td_sequential(b, td_cdiv(td_extent(b, "a", 1), bk));
  p.a = td_input(b, "a", TD_NO_DTYPE, .block = td_dims(bm, bk), .index = td_dims(i, p.k));
  p.b = td_input(b, "b", TD_NO_DTYPE, .block = td_dims(bk, bn), .index = td_dims(p.k, p.j));
  p.o = td_output(b, "o", TD_NO_DTYPE, .block = td_dims(bm, bn), .index = td_dims(i, p.j));
  return p;
}

static td_ref accumulate(td_builder *b, product p) {
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_shape_of(p.o));
  TD_WHEN(td_is_first(p.k)) td_store(acc, 0);
  td_store(acc, td_add(td_load(acc), td_dot(td_load(p.a), td_load(p.b))));
  return acc;
}

static void matmul(td_builder *b, int bm, int bn, int bk) {
  product p = declare_product(b, bm, bn, bk);
  td_ref acc = accumulate(b, p);
  TD_WHEN(td_is_last(p.k)) td_store(p.o, td_cast(td_load(acc), td_dtype_of(p.o)));
}

static void matmul_f32(td_builder *b) { matmul(b, 16, 8, 16); }
static void matmul_f16(td_builder *b) { matmul(b, 64, 64, 64); }

static void matmul_ragged_bf16(td_builder *b) {
  product p = declare_product(b, 16, 16, 16);
  td_val inside = td_lt(td_arange(b, 16), td_sub(40, td_mul(p.k, 16)));
  td_val lhs = td_select(inside, td_load(p.a), 0), rhs = td_select(td_expand(inside, 1), td_load(p.b), 0);
  TD_WHEN(td_eq(p.k, 0)) td_store(p.o, 0);
  td_store(p.o, td_dot(lhs, rhs, .acc = td_load(p.o)));
}

static void matmul_gelu(td_builder *b) {
  product p = declare_product(b, 16, 16, 16);
  td_ref bias = td_input(b, "bias", TD_F32, .block = td_dims(16), .index = td_dims(p.j));
  td_ref acc = accumulate(b, p);
  TD_WHEN(td_is_last(p.k)) {
    td_val z = td_add(td_load(acc), td_load(bias));
    td_val inner = td_mul(td_add(z, td_mul(td_mul(td_mul(z, 0.044715), z), z)), 0.7978845608);
    td_store(p.o, td_mul(td_mul(z, 0.5), td_add(td_tanh(inner), 1)));
  }
}

static td_val entry(td_ref table, td_val t) { return td_load(td_at(table, t)); }

static td_val starts_a_run(td_ref table, td_val t) {
  return td_or(td_eq(t, 0), td_ne(entry(table, t), entry(table, td_max(td_sub(t, 1), 0))));
}

static void block_sparse_matmul(td_builder *b) {
  td_val j = td_parallel(b, 2), t = td_sequential(b, 6);
  td_ref row = td_input(b, "row", TD_I32), col = td_input(b, "col", TD_I32);
  td_ref blocks = td_input(b, "blocks", TD_F16, .block = td_dims(TD_SQUEEZED, 16, 16), .index = td_dims(t, 0, 0));
  td_ref rhs = td_input(b, "b", TD_F16, .block = td_dims(16, 16), .index = td_dims(entry(col, t), j));
  td_ref o = td_output(b, "o", TD_F32, .block = td_dims(16, 16), .index = td_dims(entry(row, t), j));
  TD_WHEN(starts_a_run(row, t)) td_store(o, 0);
  td_store(o, td_dot(td_load(blocks), td_load(rhs), .acc = td_load(o)));
}

static void grouped_matmul(td_builder *b) {
  td_val t = td_sequential(b, 5);
  td_ref offsets = td_input(b, "offsets", TD_I32), tiles = td_input(b, "tile", TD_I32);
  td_val tile = entry(tiles, t), group = entry(td_input(b, "group", TD_I32), t);
  td_ref a = td_input(b, "a", TD_BF16, .block = td_dims(16, 16), .index = td_dims(tile, 0));
  td_ref w = td_input(b, "w", TD_BF16, .block = td_dims(TD_SQUEEZED, 16, 16), .index = td_dims(group, 0, 0));
  td_ref o = td_output(b, "o", TD_F32, .block = td_dims(16, 16), .index = td_dims(tile, 0));
  TD_WHEN(starts_a_run(tiles, t)) td_store(o, 0);
  td_val m = td_add(td_mul(tile, 16), td_iota(b, td_dims(16, 1), 0));
  td_val in_group = td_and(td_ge(m, entry(offsets, group)), td_lt(m, entry(offsets, td_add(group, 1))));
  td_store(o, td_select(in_group, td_dot(td_load(a), td_load(w)), td_load(o)));
}

typedef struct softmax_state {
  td_ref top, total, acc;
} softmax_state;

static td_val scores_of(td_val q, td_val k) { return td_mul(td_dot(q, td_transpose(k)), 0.25); }

static void update(softmax_state state, td_val s, td_val v) {
  td_val top = td_load(state.top), new_top = td_max(top, td_reduce_max(s, .axes = td_axes(1), .keep_dims = true));
  td_val p = td_exp(td_sub(s, new_top)), fade = td_exp(td_sub(top, new_top));
  td_store(state.top, new_top);
  td_store(state.total, td_add(td_mul(fade, td_load(state.total)), td_sum(p, .axes = td_axes(1), .keep_dims = true)));
  td_store(state.acc, td_add(td_mul(fade, td_load(state.acc)), td_dot(td_cast(p, td_dtype_of(v)), v)));
}

static void flash_attention(td_builder *b) {
  td_val h = td_parallel(b, 2), i = td_parallel(b, 2), j = td_sequential(b, 3);
  td_dims block = td_dims(TD_SQUEEZED, 16, 16);
  td_ref q = td_input(b, "q", TD_F32, .block = block, .index = td_dims(h, i, 0));
  td_ref k = td_input(b, "k", TD_F32, .block = block, .index = td_dims(h, j, 0));
  td_ref v = td_input(b, "v", TD_F32, .block = block, .index = td_dims(h, j, 0));
  td_ref o = td_output(b, "o", TD_F32, .block = block, .index = td_dims(h, i, 0));
  softmax_state state;
  state.top = td_scratch(b, "top", TD_F32, .block = td_dims(16, 1));
  state.total = td_scratch(b, "total", TD_F32, .block = td_dims(16, 1));
  state.acc = td_scratch(b, "acc", TD_F32, .block = td_dims(16, 16));
  TD_WHEN(td_eq(j, 0)) {
    td_store(state.top, -INFINITY);
    td_store(state.total, 0);
    td_store(state.acc, 0);
  }
  update(state, scores_of(td_load(q), td_load(k)), td_load(v));
  TD_WHEN(td_eq(j, 2)) td_store(o, td_div(td_load(state.acc), td_load(state.total)));
}

static void flash_attention_causal(td_builder *b) {
  td_val h = td_parallel(b, 2), i = td_parallel(b, 3);
  td_dims block = td_dims(TD_SQUEEZED, 16, 16), all_keys = td_dims(TD_SQUEEZED, 48, 16), square = td_dims(16, 16);
  td_ref q = td_input(b, "q", TD_BF16, .block = block, .index = td_dims(h, i, 0));
  td_ref k = td_input(b, "k", TD_BF16, .block = all_keys, .index = td_dims(h, 0, 0));
  td_ref v = td_input(b, "v", TD_BF16, .block = all_keys, .index = td_dims(h, 0, 0));
  td_ref o = td_output(b, "o", TD_BF16, .block = block, .index = td_dims(h, i, 0));
  softmax_state state;
  state.top = td_var(b, "top", td_full(b, TD_F32, td_dims(16, 1), -INFINITY));
  state.total = td_var(b, "total", td_full(b, TD_F32, td_dims(16, 1), 0));
  state.acc = td_var(b, "acc", td_full(b, TD_F32, square, 0));
  TD_FOR(b, j, 0, td_add(i, 1)) {
    td_index rows = td_ds(td_mul(j, 16), 16);
    td_val key = td_add(rows.start, td_iota(b, square, 1)), query = td_add(td_mul(i, 16), td_iota(b, square, 0));
    td_val s = td_select(td_gt(key, query), -INFINITY, scores_of(td_load(q), td_load(td_at(k, rows))));
    update(state, s, td_load(td_at(v, rows)));
  }
  td_store(o, td_cast(td_div(td_load(state.acc), td_load(state.total)), TD_BF16));
}

const named_kernel matrix_kernels[] = {
    {"matmul_f32", matmul_f32, NULL},
    {"matmul_f16", matmul_f16, NULL},
    {"matmul_ragged_bf16", matmul_ragged_bf16, NULL},
    {"matmul_gelu", matmul_gelu, NULL},
    {"block_sparse_matmul", block_sparse_matmul, NULL},
    {"grouped_matmul", grouped_matmul, NULL},
    {"flash_attention", flash_attention, NULL},
    {"flash_attention_causal", flash_attention_causal, NULL},
    {0},
};
