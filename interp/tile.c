#include "interp/tile.h"

#include "interp/rows.h"

td_around td_around_axis(const td_type *type, int axis) {
  td_around around = {1, type->shape[axis], 1};
  for (int n = 0; n < axis; n++) around.outer *= type->shape[n];
  for (int n = axis + 1; n < type->rank; n++) around.inner *= type->shape[n];
  return around;
}

void td_unravel(const td_type *type, int64_t element, int64_t *index) {
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    index[axis] = element % type->shape[axis];
    element /= type->shape[axis];
  }
}

td_tile_view td_dense_tile(void *data, const td_type *type) {
  td_tile_view tile = {.data = data, .form = TD_DENSE};
  int64_t stride = td_sizes[type->dtype];
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    tile.strides[axis] = stride;
    stride *= type->shape[axis];
  }
  return tile;
}

void td_settle(td_tile_view *tile, const td_type *type) {
  bool is_dense = true, is_uniform = true;
  int64_t stride = td_sizes[type->dtype];
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    if (type->shape[axis] == 1) continue;
    is_dense &= tile->strides[axis] == stride;
    is_uniform &= tile->strides[axis] == 0;
    stride *= type->shape[axis];
  }
  tile->form = is_dense ? TD_DENSE : is_uniform ? TD_UNIFORM : TD_STRIDED;
}

bool td_same_view(const td_tile_view *a, const td_tile_view *b, const td_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    if (type->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
  return a->data == b->data;
}

td_tile_view td_tile_from(const td_tile_view *tile, int axis, int64_t first) {
  td_tile_view part = *tile;
  part.data += first * tile->strides[axis];
  part.form = TD_STRIDED;
  return part;
}

static inline void fill_bytes(char *to, const char *element, int size, int64_t bytes) {
  static const td_bits spread[] = {[1] = 0x0101010101010101, [2] = 0x0001000100010001, [4] = 0x100000001, [8] = 1};
  td_bits word = td_load_bits(element, size) * spread[size], pattern[2] = {word, word};
  int64_t at = 0;
  if (!word && bytes > 256) {
    memset(to, 0, (size_t)bytes);
    return;
  }
  for (; at + 64 <= bytes; at += 64)
#pragma GCC unroll 4
    for (int n = 0; n < 64; n += 16) memcpy(to + at + n, pattern, 16);
  for (; at + 16 <= bytes; at += 16) memcpy(to + at, pattern, 16);
  for (; at < bytes; at += size) td_store_bits(to + at, word, size);
}

static inline __attribute__((always_inline)) void copy_rows(td_row_walk *walk, int size) {
  int64_t count = walk->sides[0], to_step = walk->strides[0][0], from_step = walk->strides[1][0];
  do {
    char *to = walk->row[0];
    const char *from = walk->row[1];
    if (to_step == size && from_step == size && count * size > 16) memmove(to, from, (size_t)(count * size));
    else if (to_step == size && from_step == 0) fill_bytes(to, from, size, count * size);
    else
      for (int64_t n = 0; n < count; n++)
        td_store_bits(to + n * to_step, td_load_bits(from + n * from_step, size), size);
  } while (td_next_row(walk));
}

static void copy_walk(td_row_walk *walk, td_dtype dtype) {
  switch (td_sizes[dtype]) {
  case 1: copy_rows(walk, 1); break;
  case 2: copy_rows(walk, 2); break;
  case 4: copy_rows(walk, 4); break;
  default: copy_rows(walk, 8);
  }
}

void td_copy_tile(const td_type *type, const td_tile_view *to, const td_tile_view *from) {
  td_row_walk walk;
  td_start_walk(&walk, type, (const td_tile_view *[]){to, from}, 2);
  copy_walk(&walk, type->dtype);
}

/* A row costs as much as several elements, so very short ones give way to the longest axis. */
static void lengthen_rows(td_row_walk *walk) {
  enum { SHORT_ROW = 4 };
  int longest = 0;
  for (int axis = 1; walk->sides[0] <= SHORT_ROW && axis < walk->rank; axis++)
    if (walk->sides[axis] > walk->sides[longest]) longest = axis;
  int64_t *lists[] = {walk->sides, walk->strides[0], walk->strides[1]};
  for (int n = 0; n < 3; n++) {
    int64_t first = lists[n][0];
    lists[n][0] = lists[n][longest], lists[n][longest] = first;
  }
}

const char *td_elements(const td_type *type, const td_tile_view *tile, void *spare) {
  if (tile->form == TD_DENSE) return tile->data;
  td_tile_view dense = td_dense_tile(spare, type);
  td_row_walk walk;
  td_start_walk(&walk, type, (const td_tile_view *[]){&dense, tile}, 2);
  lengthen_rows(&walk);
  copy_walk(&walk, type->dtype);
  return spare;
}

td_type td_distinct_part(td_type type, const td_tile_view *tile) {
  for (int axis = 0; axis < type.rank; axis++)
    if (tile->form == TD_UNIFORM || !tile->strides[axis]) type.shape[axis] = 1;
  return type;
}

void td_fill(char *to, const char *element, int size, int64_t count) { fill_bytes(to, element, size, count * size); }
