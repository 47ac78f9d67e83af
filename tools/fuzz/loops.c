/* A loop of several dots, as attention and its gradients have: shared operands, paged and gathered rows, lengths that
   the kernel loads, and tasks of uneven length. */
#include "tools/fuzz/author.h"

typedef struct dot_loop {
  fuzz_author *a;
  td_dtype dtype;
  int rows, keys, head; /* of a block */
  int64_t all_rows, all_keys;
  td_val block, step, page;
} dot_loop;

static td_ref matrix(fuzz_author *a, td_dtype dtype, bool is_output, int64_t rows, int64_t columns, td_dims block,
                     td_dims index) {
  fuzz_array *array = fuzz_add_array(a, dtype, is_output);
  if (!chance(a, 6)) array->layout = FUZZ_ALIGNED_ROWS;
  array->array = (td_array){.dtype = dtype, .rank = 2, .shape = {rows, columns}};
  td_spec spec = {.size = sizeof spec, .block = block, .index = index};
  if (chance(a, 4)) spec.shape = td_dims(rows, columns);
  return (is_output ? td_trace_output : td_trace_input)(a->b, HERE, array->name, dtype, &spec);
}

/* A block that every step of a task uses. */
static td_val queries(const dot_loop *l) {
  fuzz_author *a = l->a;
  if (!chance(a, 5))
    return td_load(matrix(a, l->dtype, false, l->all_rows, l->head, td_dims(l->rows, l->head), td_dims(l->block, 0)));
  td_val picked = td_load(fuzz_indices(a, l->rows, (int)l->all_rows));
  td_ref all = matrix(a, l->dtype, false, l->all_rows, l->head, td_dims(TD_WHOLE, l->head), td_dims(0, 0));
  return td_load(td_at(all, picked, TD_ALL));
}

static td_ref keys(const dot_loop *l) {
  return matrix(l->a, l->dtype, false, l->all_keys, l->head, td_dims(l->keys, l->head), td_dims(l->page, 0));
}

static td_val key_places(const dot_loop *l, td_dims shape, int axis) {
  return td_add(td_mul(l->step, l->keys), td_iota(l->a->b, shape, axis));
}

static void add_grid(dot_loop *l) {
  fuzz_author *a = l->a;
  /* With more tasks than a GPU runs at once, a block takes several. */
  int blocks = l->rows <= 64 && chance(a, 12) ? 150 : 1 + draw(a, 5), steps = 1 + draw(a, blocks > 5 ? 2 : 7);
  l->all_rows = (int64_t)blocks * l->rows - (chance(a, 2) ? draw(a, l->rows) : 0);
  l->all_keys = (int64_t)steps * l->keys - (chance(a, 2) ? draw(a, l->keys) : 0);
  fuzz_add_axis(a, TD_AXIS_PARALLEL, blocks);
  l->block = a->axes[0].index;
  td_val extent = td_size(a->b, "g1");
  if (chance(a, 3)) extent = td_min(extent, td_add(l->block, 1));
  else if (chance(a, 3)) extent = td_min(extent, td_add(td_load(td_at(fuzz_indices(a, blocks, steps), l->block)), 1));
  l->page = l->step = td_trace_axis(a->b, HERE, TD_AXIS_SEQUENTIAL, extent);
  a->axes[a->axis_count++] = (fuzz_axis){l->step, steps, TD_AXIS_SEQUENTIAL};
  if (chance(a, 4)) l->page = td_load(td_at(fuzz_indices(a, steps, steps), l->step));
  else if (chance(a, 4)) l->page = td_min(l->step, l->block); /* as a causal kernel avoids fetching what it masks */
  else if (chance(a, 6)) l->page = td_sub(steps - 1, l->step);
}

static td_val scores(const dot_loop *l, td_val q, td_ref k) {
  fuzz_author *a = l->a;
  td_val s = td_dot(q, td_transpose(td_load(k)));
  if (chance(a, 3)) {
    td_val other_q = chance(a, 2) ? q : queries(l);
    s = td_mul(s, td_dot(other_q, td_transpose(td_load(chance(a, 2) ? k : keys(l)))));
  }
  if (chance(a, 3))
    s = td_mul(s, td_load(matrix(a, TD_F32, false, l->all_rows, a->axes[1].extent, td_dims(l->rows, 1),
                                 td_dims(l->block, l->step))));
  if (!chance(a, 2)) return s;
  td_val row = td_add(td_mul(l->block, l->rows), td_iota(a->b, td_dims(l->rows, 1), 0));
  return td_select(td_le(key_places(l, td_dims(1, l->keys), 1), row), s, 0);
}

static td_val values(const dot_loop *l, td_ref k) {
  fuzz_author *a = l->a;
  td_ref v = chance(a, 2) ? keys(l) : k;
  if (chance(a, 3)) v = td_at(v, TD_ALL, td_ds(l->head / 2 * draw(a, 2), l->head / 2));
  if (!chance(a, 3)) return td_load(v);
  td_val length = td_load(td_at(fuzz_indices(a, a->axes[0].extent, (int)l->all_keys), l->block));
  return td_load(v, .mask = td_lt(key_places(l, td_dims(l->keys, 1), 0), length), .other = td_number(0));
}

static void accumulate(const dot_loop *l, td_val weights, td_val v, td_val fade) {
  fuzz_author *a = l->a;
  int width = fuzz_type_of(v).shape[1];
  td_ref total = td_scratch(a->b, NEW_NAME(a, "total"), TD_F32, .block = td_dims(l->rows, width));
  td_dtype stored = chance(a, 2) ? l->dtype : TD_F32;
  td_ref out = matrix(a, stored, true, l->all_rows, width, td_dims(l->rows, width), td_dims(l->block, 0));
  TD_WHEN(td_is_first(l->step)) td_store(total, 0);
  td_store(total, td_dot(weights, v, .acc = fade.kind ? td_mul(td_load(total), fade) : td_load(total)));
  TD_WHEN(td_is_last(l->step)) td_store(out, td_cast(td_load(total), stored));
}

void fuzz_dot_loop(fuzz_author *a) {
  dot_loop l = {.a = a, .dtype = chance(a, 2) ? TD_BF16 : TD_F16};
  l.rows = PICK(a, 64, 128, 64, 128, 16, 32, 192);
  l.keys = PICK(a, 64, 32, 128, 16);
  l.head = PICK(a, 64, 32, 128);
  add_grid(&l);
  td_val q = queries(&l);
  td_ref k = keys(&l);
  td_val s = td_min(td_max(scores(&l, q, k), -4), 4), fade = {0};
  if (chance(a, 2)) fade = td_mul(td_reduce_max(s, .axes = td_axes(1), .keep_dims = true), 0.25);
  if (chance(a, 3)) s = td_exp2_approx(s);
  accumulate(&l, td_cast(s, l.dtype), values(&l, k), fade);
  if (chance(a, 4)) accumulate(&l, td_cast(td_abs(s), l.dtype), values(&l, k), (td_val){0});
}
