/* Walks several tiles of one shape row by row, with as long rows as their strides allow. Axis 0 is the fastest. */
#ifndef TD_INTERP_ROWS_H
#define TD_INTERP_ROWS_H

#include "interp/tile.h"

typedef struct td_row_walk {
  int rank, tile_count;
  int64_t sides[TD_MAX_RANK], index[TD_MAX_RANK];
  int64_t strides[TD_MAX_ARITY + 1][TD_MAX_RANK];
  char *row[TD_MAX_ARITY + 1];
} td_row_walk;

static inline void td_start_walk(td_row_walk *walk, const td_type *type, const td_tile_view *const *tiles,
                                 int tile_count) {
  int rank = 0;
  walk->tile_count = tile_count;
  walk->sides[0] = 1;
  for (int n = 0; n < tile_count; n++) {
    walk->row[n] = tiles[n]->data;
    walk->strides[n][0] = 0;
  }
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    if (type->shape[axis] == 1) continue;
    bool merges = rank > 0;
    for (int n = 0; merges && n < tile_count; n++)
      merges = tiles[n]->strides[axis] == walk->strides[n][rank - 1] * walk->sides[rank - 1];
    if (merges) {
      walk->sides[rank - 1] *= type->shape[axis];
      continue;
    }
    for (int n = 0; n < tile_count; n++) walk->strides[n][rank] = tiles[n]->strides[axis];
    walk->index[rank] = 0;
    walk->sides[rank++] = type->shape[axis];
  }
  walk->rank = rank;
}

static inline bool td_next_row(td_row_walk *walk) {
  for (int axis = 1; axis < walk->rank; axis++) {
    bool wraps = ++walk->index[axis] == walk->sides[axis];
    int64_t move = wraps ? 1 - walk->sides[axis] : 1;
    for (int n = 0; n < walk->tile_count; n++) walk->row[n] += move * walk->strides[n][axis];
    if (!wraps) return true;
    walk->index[axis] = 0;
  }
  return false;
}

#endif
