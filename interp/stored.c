#include "interp/stored.h"

enum { SWIZZLED_PIECE = 16 };

static bool has_runs_of(const td_stored *stored, int64_t run) {
  int last = stored->type.rank - 1, size = td_sizes[stored->type.dtype];
  if (stored->type.shape[last] % run) return false;
  for (int64_t n = 0; n < stored->type.shape[last]; n++)
    if (stored->offsets[last][n] != stored->offsets[last][n - n % run] + n % run * size) return false;
  return true;
}

const td_stored *td_stored_new(td_arena *arena, const td_node *block) {
  if (!block->type.rank) return NULL;
  td_stored *stored = TD_NEW(arena, td_stored, 1);
  td_storage storage = td_storage_of(&block->type, block->attrs.transforms);
  *stored = (td_stored){.type = block->type, .swizzle = storage.swizzle, .run = 1};
  storage.swizzle = 0;
  for (int axis = 0; axis < block->type.rank; axis++) {
    stored->offsets[axis] = TD_NEW(arena, int64_t, block->type.shape[axis]);
    for (int64_t index[TD_MAX_RANK] = {0}; index[axis] < block->type.shape[axis]; index[axis]++)
      stored->offsets[axis][index[axis]] = td_storage_offset(&storage, index);
  }
  int64_t piece = SWIZZLED_PIECE / td_sizes[block->type.dtype];
  if (has_runs_of(stored, piece)) stored->run = piece;
  return stored;
}

static inline __attribute__((always_inline)) void copy_row(const td_stored *stored, char *storage, int64_t base,
                                                           char *row, int64_t stride, int64_t run, size_t bytes,
                                                           td_direction direction) {
  const int64_t *offsets = stored->offsets[stored->type.rank - 1];
  int swizzle = stored->swizzle;
  for (int64_t n = 0, side = stored->type.shape[stored->type.rank - 1]; n < side; n += run) {
    char *piece = storage + td_swizzled(base + offsets[n], swizzle);
    if (direction == TD_INTO_MEMORY) memcpy(piece, row + n * stride, bytes);
    else memcpy(row + n * stride, piece, bytes);
  }
}

void td_stored_copy(const td_stored *stored, char *storage, const td_tile_view *tile, td_direction direction) {
  const td_type *type = &stored->type;
  int last = type->rank - 1, size = td_sizes[type->dtype];
  int64_t index[TD_MAX_RANK] = {0}, stride = tile->strides[last];
  for (int axis = 0; axis >= 0;) {
    int64_t base = 0;
    char *row = tile->data;
    for (int n = 0; n < last; n++) {
      base += stored->offsets[n][index[n]];
      row += index[n] * tile->strides[n];
    }
    if (stored->run > 1 && stride == size)
      copy_row(stored, storage, base, row, stride, stored->run, SWIZZLED_PIECE, direction);
    else if (size == 2) copy_row(stored, storage, base, row, stride, 1, 2, direction);
    else if (size == 4) copy_row(stored, storage, base, row, stride, 1, 4, direction);
    else copy_row(stored, storage, base, row, stride, 1, (size_t)size, direction);
    for (axis = last - 1; axis >= 0 && ++index[axis] == type->shape[axis]; axis--) index[axis] = 0;
  }
}
