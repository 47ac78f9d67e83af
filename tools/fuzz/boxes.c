/* Drawing the ways in which kernels spell a block of a whole array: slices under edge masks, tiles of indices, gathered
   rows, and pointer arithmetic on a flat array. */
#include "tools/fuzz/author.h"

static td_val along(td_val run, const td_type *tile, int axis) {
  return td_reshape(run, td_dims(axis ? 1 : tile->shape[0], axis ? tile->shape[1] : 1));
}

static td_val index_run(fuzz_author *a, td_dtype dtype, const td_type *tile, int axis, td_val start) {
  return td_add(td_cast(td_arange(a->b, tile->shape[axis]), dtype), td_cast(start, dtype));
}

static td_val edge_mask(fuzz_author *a, td_val run, td_val end) {
  end = td_cast(end, td_dtype_of(run));
  switch (draw(a, 6)) {
  case 1: return td_ge(td_sub(end, 1), run);
  case 2: return td_and(td_lt(run, end), td_gt(run, draw(a, 3)));
  case 3: return td_lt(run, td_sub(end, td_cast(fuzz_index(a, 40), td_dtype_of(run))));
  default: return td_lt(run, end);
  }
}

fuzz_matrix fuzz_whole_matrix(fuzz_author *a, const td_type *tile, int summed, int steps) {
  fuzz_array *array = fuzz_add_array(a, tile->dtype, false);
  fuzz_matrix m = {.tile = *tile, .summed = summed, .spelling = (fuzz_spelling)draw(a, FUZZ_SPELLING_COUNT)};
  m.dtype = chance(a, 3) ? TD_I64 : TD_I32;
  if (!chance(a, 4)) array->layout = FUZZ_ALIGNED_ROWS;
  const fuzz_axis *moves = a->axis_count ? &a->axes[draw(a, a->axis_count)] : NULL;
  int64_t extents[2];
  for (int d = 0; d < 2; d++) {
    int blocks = d == summed ? steps : moves ? (int)td_larger(moves->extent, 1) : 1;
    extents[d] = (int64_t)tile->shape[d] * blocks - (chance(a, 2) ? draw(a, tile->shape[d]) : 0);
  }
  int64_t pitch = chance(a, 4) ? extents[1] : td_round_up(extents[1], 16);
  bool is_flat = m.spelling == FUZZ_POINTERS;
  array->array = is_flat ? (td_array){.dtype = tile->dtype, .rank = 1, .shape = {extents[0] * pitch}}
                         : (td_array){.dtype = tile->dtype, .rank = 2, .shape = {extents[0], extents[1]}};
  m.ref = td_input(a->b, array->name, tile->dtype, .block = is_flat ? td_dims(TD_WHOLE) : td_dims(TD_WHOLE, TD_WHOLE));
  for (int d = 0; d < 2; d++)
    m.ends[d] = is_flat || chance(a, 4) ? td_number(extents[d]) : td_extent(a->b, array->name, d);
  if (is_flat) m.pitch = chance(a, 2) ? td_number(pitch) : td_floor_div(td_extent(a->b, array->name, 0), extents[0]);
  m.start = td_mul(moves ? moves->index : td_full(a->b, TD_I64, TD_NO_DIMS, 0), tile->shape[!summed]);
  m.kept = index_run(a, m.dtype, tile, !summed, m.start);
  int bend = m.spelling == FUZZ_SLICES ? 0 : draw(a, 6);
  td_val end = td_cast(m.ends[!summed], m.dtype);
  if (bend == 1) m.kept = td_mod(m.kept, end);
  if (bend == 2) m.kept = td_min(m.kept, td_sub(end, 1));
  if (bend >= 4) m.kept = td_cast(td_load(fuzz_indices(a, tile->shape[!summed], (int)extents[!summed] + 2)), m.dtype);
  return m;
}

td_val fuzz_matrix_at(fuzz_author *a, const fuzz_matrix *m, td_val step) {
  const td_type *tile = &m->tile;
  td_val starts[2], runs[2], mask = td_full(a->b, TD_BOOL, fuzz_dims(tile), 1);
  starts[!m->summed] = m->start;
  starts[m->summed] = td_mul(step, tile->shape[m->summed]);
  runs[!m->summed] = m->kept;
  runs[m->summed] = index_run(a, m->dtype, tile, m->summed, starts[m->summed]);
  for (int d = 0; d < 2; d++) {
    if (!chance(a, 4)) mask = td_and(mask, along(edge_mask(a, runs[d], m->ends[d]), tile, d));
    runs[d] = along(runs[d], tile, d);
  }
  if (chance(a, 8)) mask = td_and(mask, fuzz_mask(a, tile));
  td_ref place =
      m->spelling == FUZZ_SLICES ? td_at(m->ref, td_ds(starts[0], tile->shape[0]), td_ds(starts[1], tile->shape[1]))
      : m->spelling == FUZZ_INDEX_TILES ? td_at(m->ref, runs[0], runs[1])
                                        : td_at(m->ref, td_add(td_mul(runs[0], td_cast(m->pitch, m->dtype)), runs[1]));
  return td_load(place, .mask = mask, .other = td_cast(PICK(a, 0, 0, 0, 2), tile->dtype));
}
